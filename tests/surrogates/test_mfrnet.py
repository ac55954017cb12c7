"""MFRNet as users meet it: two fidelities, sensors, points, and training that goes on."""

import numpy as np
import pytest
import xarray as xr
from scipy.stats import qmc
from toy import flame, grid

from flametwin.dataset import snapshots, with_role
from flametwin.errors import FlametwinError
from flametwin.surrogates import fit, load
from flametwin.surrogates.validation import score

QUICK = {"steps": 60, "sensors": 8}
PAPER = {"preset": "paper", "steps": 5, "sensors": 8}
TESTS = 16


def temperature(unit, points):
    """A flame that moves and widens. With a z axis it is cooler, most of all at the side wall."""
    load, place, width, lift = unit.T[..., None]
    x, y, *z = points.T
    heat = np.exp(-(((x - 0.3 - 0.4 * place) / (0.25 + 0.15 * width)) ** 2) - ((y - 0.3 - 0.3 * lift) / 0.5) ** 2)
    return 500 + (900 + 400 * load) * heat * (0.9 - 0.4 * z[0] ** 2 if z else 1) - (40 if z else 0)


def furnace(cases, *shape):
    """The first `TESTS` cases are test cases. Only 3D has NO."""
    unit, points = qmc.Halton(4, seed=0).random(TESTS + cases), grid(*shape)
    t = temperature(unit, points)
    fields, scalars = ({"T": t, "O2": 0.23 - 1e-4 * (t - 400)}, {"outlet_CO": np.exp(3 * unit[:, 1] - 2 * unit[:, 0])})
    if len(shape) == 3:
        fields["NO"] = 1e-7 * t * points[:, 1]
        scalars = {"outlet_CO": 1.5 * scalars["outlet_CO"], "outlet_NO": fields["NO"].mean(axis=1)}
    data = snapshots(
        dict(zip(("load", "place", "width", "lift"), unit.T, strict=True)), points, fields, scalars=scalars
    )
    return data.assign(role=("case", np.where(np.arange(len(unit)) < TESTS, "test", "train")))


LOW, HIGH = furnace(70, 12, 10), furnace(10, 10, 9, 4)
TEST = with_role(HIGH, "test")
UNIT = TEST["parameters"].values
AT = dict(zip(TEST["parameter"].values, UNIT.T, strict=True))


@pytest.fixture(scope="module")
def twin():
    return fit([LOW, HIGH], "mfrnet", **QUICK)


@pytest.fixture(scope="module")
def paper():
    return fit([LOW, HIGH], "mfrnet", **PAPER)


def error(found, true):
    return np.linalg.norm(found - true) / np.linalg.norm(true - true.mean(axis=0))


def width(result):
    return (result["T_upper"] - result["T_lower"]).mean("node").values


def test_low_fidelity_cases_halve_the_error_and_help_what_they_lack(twin):
    both, alone = score(twin, TEST), score(fit(HIGH, "mfrnet", **QUICK), TEST)
    assert both["error"] < alone["error"] / 2
    assert both["fields"]["NO"]["error"] < alone["fields"]["NO"]["error"]
    assert both["scalars"]["outlet_CO"]["error"] < 0.1
    assert both["scalars"]["outlet_NO"]["error"] < 0.5
    assert both["fields"]["T"]["coverage"] > 0.8


@pytest.mark.parametrize("conditions", [None, AT])
def test_predicts_from_noisy_readings_of_the_high_fidelity(twin, conditions):
    readings = temperature(UNIT, twin.sensors)
    readings += twin.model.scalings.sensors.noise * np.random.default_rng(0).normal(size=readings.shape)
    result = twin.predict(conditions, sensors=readings)
    assert error(result["T"].values, TEST["T"].values) < 0.2
    assert (
        np.mean((result["T_lower"].values <= TEST["T"].values) & (TEST["T"].values <= result["T_upper"].values)) > 0.8
    )
    assert set(result) >= {"NO", "outlet_CO", "outlet_NO"}


def test_missing_readings_widen_the_intervals_of_their_own_row(twin):
    readings = temperature(UNIT[[0, 0, 1]], twin.sensors)
    whole = twin.predict(sensors=readings)
    readings[1, 2:] = np.nan
    result = twin.predict(sensors=readings)
    np.testing.assert_allclose(result["T"][[0, 2]], whole["T"][[0, 2]], rtol=1e-5)
    assert np.isfinite(result["T"]).all()
    assert width(result)[1] > 2 * width(whole)[1]


def test_with_no_reading_the_conditions_stand_alone(twin):
    nothing = np.full(8, np.nan)
    np.testing.assert_array_equal(twin.predict(AT, sensors=nothing)["T"], twin.predict(AT)["T"])
    with pytest.raises(FlametwinError, match="row 1 has no reading"):
        twin.predict(sensors=nothing)


def test_a_reading_that_no_case_comes_near_is_set_aside(twin):
    readings = temperature(UNIT[:2], twin.sensors)
    readings[1, 2] = 9999
    result = twin.predict(sensors=readings)
    assert np.argwhere(result["sensor_fault"].values).tolist() == [[1, 2]]
    readings[1, 2] = np.nan
    assert result["T"].identical(twin.predict(sensors=readings)["T"])


def test_predicts_between_the_nodes(twin):
    points = np.random.default_rng(0).random((100, 3))
    assert error(twin.predict(AT, points=points)["T"].values, temperature(UNIT, points)) < 0.2


def test_a_mesh_with_more_nodes_than_units_is_read_from_a_store_and_predicted_whole(tmp_path):
    flame(30, tests=8, shape=(40, 50)).to_zarr(tmp_path, consolidated=False, zarr_format=2)
    store = xr.open_zarr(tmp_path, chunks=None, consolidated=False)
    twin = fit(store, "mfrnet", units=500, **QUICK)
    assert len(twin.model.net.base.trunk.kept) == 500
    assert score(twin, with_role(store, "test"))["error"] < 0.1
    at, nodes = {"feed": 2.5, "air": 0.5}, [0, 777, 1999]
    found = twin.predict(at, points=store["points"].values[nodes])
    np.testing.assert_allclose(found["T"], twin.predict(at)["T"][:, nodes], rtol=1e-4)


def test_sensors_stand_where_the_user_puts_them():
    positions = [[0.5, 0.2], [0.5, 0.7], [0.25, 0.5]]
    assert fit(flame(8), "mfrnet", steps=1, sensors=positions).sensors.tolist() == positions


def test_sensors_of_an_earlier_twin_on_another_domain_are_placed_anew():
    data = flame(8)
    moved = fit(data.assign(points=data["points"] + 5), "mfrnet", steps=1, previous=fit(data, "mfrnet", steps=1))
    assert moved.sensors.min() >= 5


def test_placed_sensors_are_never_in_a_solid():
    data = flame(8)
    fluid = np.tile(np.abs(data["points"].values[:, 1] - 0.5) > 0.2, (8, 1))
    data = data.assign(mask=(("case", "node"), fluid), T=data["T"].where(fluid))
    assert (np.abs(fit(data, "mfrnet", steps=1).sensors[:, 1] - 0.5) > 0.2).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sensors": [[0.5, 7.0]]}, "outside the domain"),
        ({"sensors": [[0.5, 0.5], [0.5]]}, "give 2 numbers for each"),
        ({"sensors": 0}, "0 sensors"),
        ({"sensor_noise": float("inf")}, "sensor_noise"),
        ({"steps": 0}, "steps is 0"),
        ({"units": 1}, "units is 1"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(FlametwinError, match=message):
        fit(flame(8), "mfrnet", **options)


def test_a_scalar_whose_range_is_wide_at_one_fidelity_alone_is_a_logarithm_at_both():
    narrow = HIGH.assign(outlet_CO=HIGH["outlet_CO"] ** 0.3)
    assert fit([LOW, narrow], "mfrnet", steps=1).model.scalings.scalars["outlet_CO"].logarithmic


def test_fidelities_must_share_a_field():
    with pytest.raises(FlametwinError, match="a field that varies at both fidelities"):
        fit([LOW.drop_vars("T"), HIGH.drop_vars("O2")], "mfrnet")


def test_goes_on_from_its_last_weights_with_its_sensors_and_folds(twin):
    more = [furnace(82, 12, 10), furnace(12, 10, 9, 4)]
    later = fit(more, "mfrnet", previous=twin, steps=1, sensors=8)
    np.testing.assert_array_equal(later.sensors, twin.sensors)
    np.testing.assert_array_equal(later.model.net.base.branches.folds[:70], twin.model.net.base.branches.folds)
    assert score(later, TEST)["error"] < score(fit(more, "mfrnet", steps=1, sensors=8), TEST)["error"]


def test_more_high_fidelity_cases_alone_do_not_retrain_the_base_net(twin, tmp_path):
    twin.save(tmp_path)
    labels = set()
    more = [LOW, furnace(14, 10, 9, 4)]
    fit(more, "mfrnet", previous=load(tmp_path), progress=lambda *told: labels.add(told[2]), **QUICK)
    assert "mfrnet: expansion" in labels and "mfrnet: heads and branches" not in labels


class Killed(Exception):
    pass


@pytest.mark.parametrize(("name", "options"), [("twin", QUICK), ("paper", PAPER)])
def test_resumes_after_a_kill_and_ends_on_the_same_twin(name, options, request, tmp_path, monkeypatch):
    monkeypatch.setattr("flametwin.surrogates.neural.loop.SAVE_SECONDS", 0)
    first, second = [], []

    def kill(*told):
        first.append(told)
        if len(first) == 2:
            raise Killed

    with pytest.raises(Killed):
        fit([LOW, HIGH], "mfrnet", checkpoint=tmp_path, progress=kill, **options)
    resumed = fit([LOW, HIGH], "mfrnet", checkpoint=tmp_path, progress=lambda *told: second.append(told), **options)
    assert second[0] not in first
    xr.testing.assert_allclose(resumed.predict(AT), request.getfixturevalue(name).predict(AT))


@pytest.mark.parametrize("name", ["twin", "paper"])
def test_saved_twin_gives_the_same_from_sensors_at_points(name, request, tmp_path):
    twin = request.getfixturevalue(name)
    twin.save(tmp_path)
    asked = {"sensors": temperature(UNIT[:2], twin.sensors), "points": [[0.31, 0.52, 0.43]]}
    assert load(tmp_path).predict(**asked).identical(twin.predict(**asked))


def test_paper_preset_trains_its_later_stages_on_a_frozen_base(paper):
    weights = paper.model.net.weights
    other = fit([LOW, HIGH.assign(outlet_NO=-HIGH["outlet_NO"], O2=HIGH["O2"][:, ::-1])], "mfrnet", **PAPER)
    moved = {key.split(".")[0] for key, v in other.model.net.weights.items() if not np.array_equal(v, weights[key])}
    assert moved == {"expansion", "top_scalars"}


def test_paper_preset_goes_on_from_its_last_weights(paper):
    later = fit([LOW, HIGH], "mfrnet", previous=paper, seed=1, **PAPER)
    before, after = (twin.model.net.weights["base.trunk.weights.1"] for twin in (paper, later))
    assert 0 < np.abs(after - before).max() < 0.01
