import os
import shutil
import sys
from pathlib import Path

import cluster
import pytest
from hypothesis import settings
from support import require, require_openfoam, small_study

import flametwin
from flametwin.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public sample files, which are not part of the project."""
    folder = os.environ.get("FLAMETWIN_TEST_DATA")
    require(folder and Path(folder).is_dir(), "FLAMETWIN_TEST_DATA does not name the folder of public samples")
    return Path(folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def history(tmp_path_factory):
    """One private Prefect server for the whole run, with a history of its own."""
    folder = tmp_path_factory.mktemp("history")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLAMETWIN_HISTORY", str(folder))
        patch.setenv("PREFECT_HOME", str(folder / "client"))
        patch.setenv("MPIR_CVAR_ENABLE_HEAVY_YIELD", "1")  # MPICH's ranks would spin, on cores that others need
        patch.delenv("PREFECT_API_URL", raising=False)
        yield folder


@pytest.fixture
def run(monkeypatch, capsys):
    """A command in this process: its exit status, or message, and what it printed."""

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["flametwin", *map(str, words)])
        with pytest.raises(SystemExit) as end:
            main()
        return end.value.code, capsys.readouterr().out

    return run


@pytest.fixture
def mock(tmp_path):
    """A kiln study on a tiny mock mesh, with no cases."""
    return small_study(tmp_path / "kiln")


@pytest.fixture(scope="session")
def _solved(tmp_path_factory):
    study = small_study(tmp_path_factory.mktemp("solved") / "kiln")
    study.run(10, model="pod")
    return study.folder


@pytest.fixture
def solved(_solved, tmp_path):
    """A copy of a mock study with ten stored cases and a model."""
    return flametwin.Study(shutil.copytree(_solved, tmp_path / "copy", symlinks=True))


@pytest.fixture
def channel(tmp_path):
    """The blank study, whose OpenFOAM case solves in a fraction of a second."""
    require_openfoam()
    return flametwin.Study.init("blank", tmp_path / "channel")


@pytest.fixture
def browser():
    """Headless Chromium, driven by Playwright."""
    from playwright.sync_api import sync_playwright

    require(program := shutil.which("chromium"), "Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--enable-unsafe-swiftshader"])


@pytest.fixture(scope="session")
def _slurm():
    real = cluster.Slurm()
    yield real
    real.close()


@pytest.fixture
def slurm(_slurm, monkeypatch):
    """A real Slurm, which the commands of this test reach."""
    monkeypatch.setenv("SLURM_CONF", _slurm.environment["SLURM_CONF"])
    return _slurm


@pytest.fixture
def pbs(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("PATH", cluster.install_pbs(tmp_path_factory.mktemp("pbs")))
