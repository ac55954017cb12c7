from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from flametwin.errors import FlametwinError
from flametwin.sampling.plant.times import settle_order, stamps_of_numbers, stamps_of_text, to_utc

DATES = {
    "day-first": ["%d/%m/%Y", "%d.%m.%y", "%-d-%-m-%Y", "%d-%b-%y", "%d %B %Y", "%a, %d %b %Y"],
    "month-first": ["%m/%d/%Y", "%-m/%-d/%y", "%b %d, %Y"],
    "year-first": ["%Y-%m-%d", "%Y/%-m/%-d", "%Y.%m.%d", "%Y年%-m月%-d日", "%Y%m%d", "%y/%m/%d"],
}
CLOCKS = [" %H:%M:%S", " %-H:%M:%S", " %I:%M:%S %p", " %H:%M:%S,000", " %H:%M:%S.%f"]
starts = st.datetimes(datetime(1990, 1, 1), datetime(2060, 1, 1)).map(lambda start: start.replace(microsecond=0))
logs = st.builds(
    lambda start, seconds, rows: pd.date_range(start, periods=rows, freq=f"{seconds}s", unit="us"),
    starts,
    st.sampled_from([1, 60, 3600, 86_400, 1_000_003]),
    st.integers(1, 20),
)
forms = st.sampled_from([(order, date + clock) for order in DATES for date in DATES[order] for clock in CLOCKS])


@given(logs, forms)
def test_written_times_read_back_and_an_unstated_order_is_never_guessed_wrong(times, form):
    files = [("log", stamps_of_text(pa.array([time.strftime(form[1]) for time in times.to_pydatetime()])))]
    np.testing.assert_array_equal(settle_order(files, form[0])[0], times)
    try:
        np.testing.assert_array_equal(settle_order(files, None)[0], times)
    except FlametwinError as error:
        assert "say which with date_order" in str(error)


@given(logs, st.sampled_from([("1899-12-30", "1D", 6), ("1970", "1s", 0), ("1970", "1ms", 0)]))
def test_counted_times_read_back(times, count):
    numbers = np.round((times - pd.Timestamp(count[0])) / pd.Timedelta(count[1]), count[2])
    np.testing.assert_array_equal(stamps_of_numbers(np.asarray(numbers)).readings[""], times)


@given(
    st.sampled_from(
        [("Europe/Berlin", "2024-10-27"), ("America/New_York", "2024-11-03"), ("Europe/London", "2024-03-31")]
    ),
    st.integers(1, 60),
    st.integers(0, 59),
    st.sampled_from([1, -1]),
)
def test_wall_clock_times_keep_their_instants_across_a_change(change, minutes, offset, direction):
    start = pd.Timestamp(change[1]) - pd.Timedelta(minutes=180 + offset)
    instants = pd.date_range(start, periods=900 // minutes, freq=f"{minutes}min", unit="us")[::direction]
    shown = instants.tz_localize("UTC").tz_convert(change[0]).tz_localize(None).to_numpy()
    np.testing.assert_array_equal(to_utc(shown, change[0], np.zeros(len(shown), int)), instants)
