"""What all of a study's methods share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flametwin.campaign.status import status
from flametwin.storage.models import Registry
from flametwin.storage.workspace import Activity, Workspace
from flametwin.study import Settings

if TYPE_CHECKING:
    from flametwin.surrogates import Twin


class StudyFolder:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Workspace(Path(folder)).folder

    def __repr__(self) -> str:
        return f"Study({str(self.folder)!r})"

    @property
    def settings(self) -> Settings:
        return self._open().settings

    def status(self) -> dict[str, Any]:
        return status(self._open())

    def twin(self) -> "Twin":
        """The current model."""
        return Registry(self.folder).load()

    def _open(self, idle: Activity | None = None) -> Workspace:
        study = Workspace(self.folder)
        if idle:
            with study.doing(idle):  # refuse at once, and not after Prefect has started
                pass
        return study


@contextmanager
def recording(study: Workspace) -> Iterator[None]:
    """Flows that are imported and run inside go into Prefect's history."""
    from flametwin.flows import server

    if not os.environ.get("PREFECT_API_URL"):
        server.join()  # it starts on another core while this process imports Prefect
    from flametwin.flows import history

    with history.recording(study):
        yield
