"""When things fall due, on a made-up clock."""

import socket

import pytest
from dropped import drop, study_of_exports
from support import edit

from flametwin import FlametwinError
from flametwin.campaign import plan, training
from flametwin.campaign.schedules import total_after
from flametwin.campaign.watch import Watcher
from flametwin.storage.workspace import Workspace


@pytest.fixture
def study(tmp_path):
    return study_of_exports(tmp_path / "study", quiet_seconds=60, longest_wait_seconds=1000)


def arrive(study, count, seed):
    drop(study, count, seed)
    study.import_cases(study.folder / "inbox/speed={speed}_inlet={inlet}.csv")


def announced(watcher, times, busy=()):
    return {now: len(cases) for now in times if (cases := watcher.arrived(now, busy))}


def test_a_burst_is_announced_once_when_it_has_ended(study):
    watcher = Watcher(Workspace(study.folder))
    for step in range(4):
        arrive(study, 2, step)
        assert not announced(watcher, range(50 * step, 50 * step + 50, 10))
    assert announced(watcher, range(200, 240, 10)) == {210: 8}
    training.train(watcher.study, None)
    assert not announced(watcher, range(240, 10**5, 1000))
    assert not announced(Watcher(watcher.study), (0, 100))


def test_a_long_campaign_is_trained_on_now_and_then_and_at_its_end(study):
    watcher = Watcher(Workspace(study.folder))
    with watcher.study.doing("campaign"):
        arrive(study, 5, 0)
        assert announced(watcher, range(0, 1100, 50)) == {1000: 5}
        training.train(watcher.study, None)
        arrive(study, 2, 1)
        assert not announced(watcher, range(1100, 1501, 50))
    assert announced(watcher, (1550, 1560)) == {1560: 2}


def test_cases_that_come_during_a_training_wait_for_it_and_a_failed_one_is_tried_ever_more_seldom(study):
    watcher = Watcher(Workspace(study.folder))
    arrive(study, 5, 0)
    assert not announced(watcher, range(0, 500, 10), busy={"train"})
    assert list(announced(watcher, range(500, 1000, 10))) == [500, 530, 590, 710, 950]


def test_with_no_retraining_cases_are_announced_once(study):
    edit(study, {"serve.retrain": False})
    arrive(study, 5, 0)
    assert announced(Watcher(Workspace(study.folder)), range(0, 500, 10)) == {60: 5}


def test_too_few_cases_start_no_training(study):
    arrive(study, 2, 0)
    assert not announced(Watcher(Workspace(study.folder)), range(0, 500, 50))


def test_an_import_asks_for_one_ingest_to_put_it_into_the_history(study):
    edit(study, {"serve.settle_seconds": 1000})
    watcher = Watcher(Workspace(study.folder))
    assert not watcher.wants_ingest(0, ())
    arrive(study, 1, 0)
    assert [now for now in range(1, 40) if watcher.wants_ingest(now, {"ingest"} if now < 5 else ())] == [5, 35]


def test_more_counts_from_the_finished_cases_and_stops_at_the_cap(study):
    arrive(study, 4, 0)
    workspace = Workspace(study.folder)
    assert [total_after(workspace, None, 20, most) for most in (None, 300, 10, 2)] == [24, 24, 10, 4]
    plan.commit(workspace, {"main": 10})
    assert [total_after(workspace, None, more, 300) for more in (20, 2)] == [24, 10]


@pytest.mark.parametrize(
    ("schedule", "words"),
    [
        ({"cron": "at night"}, "minute, hour"),
        ({"cron": "0 22 * * *", "every_hours": 24}, "either"),
        ({"every_hours": 24, "options": {"mor": 2}}, "did you mean 'more'"),
        ({"every_hours": 24, "options": {"folder": "/"}}, "takes no 'folder'"),
        ({"every_hours": 24, "options": {"more": "many"}}, "more.*integer"),
        ({"every_hours": 24, "time_zone": "Mars"}, "not a time zone"),
        ({"every_hours": 24, "run": "screen"}, r"\[plant\]"),
    ],
)
def test_a_faulty_schedule_is_refused_before_anything_starts(study, schedule, words):
    edit(study, {"serve.schedules.nightly": {"run": "generate", **schedule}})
    with pytest.raises(FlametwinError, match=f"serve.schedules.nightly.*{words}"):
        study.serve(port=0)


def test_a_port_in_use_and_a_second_serve_are_refused(study):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(FlametwinError, match="--port"):
        study.serve(port=taken.getsockname()[1])
    with Workspace(study.folder).doing("server"), pytest.raises(FlametwinError, match="already running"):
        study.serve(port=0)
