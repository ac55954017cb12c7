"""One contract for every solver. Fluent's is the stand-in."""

import shutil

import pytest
from fluent.studies import Site
from support import require_openfoam, small_study

import flametwin
from flametwin.campaign.judge import job_fault, solver_logs
from flametwin.campaign.setup import Setup
from flametwin.launchers import jobs, make_launcher
from flametwin.solvers import SOLVERS
from flametwin.solvers.base import Finished
from flametwin.storage.workspace import Workspace


@pytest.fixture(params=SOLVERS)
def setup(request, tmp_path, monkeypatch):
    if request.param == "fluent":
        folder = Site(tmp_path, monkeypatch).init().folder
    elif request.param == "openfoam":
        require_openfoam()
        folder = flametwin.Study.init("blank", tmp_path / "study").folder
    else:
        folder = small_study(tmp_path / "study").folder
    study = Workspace(folder)
    return Setup(study, study.fidelities()[0])


def solve(setup, name, adjust=None):
    setup.prepare(folder := setup.study.folder / name, setup.base, adjust=adjust)
    launchers = make_launcher(setup.study.settings.launcher)
    launchers.chosen.submit(folder, setup.request)
    launchers.wait(folder)
    logs = solver_logs(setup.solver, folder)
    assert job_fault(setup.solver, jobs.ending(folder), logs, folder) is None
    assert {log.outcome for log in logs} == {"converged"} and setup.solver.result(folder).exists()
    return folder


def test_a_case_is_solved_and_a_later_one_starts_from_it_after_pruning(setup):
    solver, first = setup.solver, solve(setup, "first")
    assert solver.started_from(first) == "cold" and solver.save_state(first) == solver.takes_starts
    for path in solver.bulk(first):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert jobs.ending(first).status == "finished" and solver_logs(solver, first)
    second = solve(setup, "second", lambda folder: solver.start_from(Finished([0], folder), [Finished([0], first)]))
    assert solver.started_from(second) == ("nearest" if solver.takes_starts else "cold")


def test_a_job_may_complete_its_case_again(setup):
    setup.prepare(folder := setup.study.folder / "job", setup.base)
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    setup.solver.complete(folder)
    assert {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()} == before


def test_a_revision_holds_when_the_study_moves(setup, tmp_path):
    moved = Workspace(shutil.copytree(setup.study.folder, tmp_path / "moved"))
    assert Setup(moved, setup.name).revision == setup.revision
