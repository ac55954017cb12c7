from contextlib import ExitStack

import httpx
import pytest
from toy import flame

import flametwin
from flametwin.report.explorer.server import Explorer
from flametwin.space import Space


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "home"))


@pytest.fixture(scope="session")
def twin():
    space = Space(["feed", "air"], [2, 0], [3, 1], ["kg/s", ""], [2.5, 0.5], inequalities=["feed + air <= 3.8"])
    return flametwin.fit(flame(16), "pod", space=space)


@pytest.fixture
def serve(tmp_path):
    """Starts an explorer of a folder or a twin. Its `client` sends the secret."""
    with ExitStack() as stack:

        def start(what):
            if isinstance(what, flametwin.Twin):
                what.save(tmp_path / "twin")
                what = tmp_path / "twin"
            explorer = stack.enter_context(Explorer(what))
            client = httpx.Client(base_url=explorer.address, headers=explorer.headers, trust_env=False, timeout=120)
            explorer.client = stack.enter_context(client)
            return explorer

        yield start
