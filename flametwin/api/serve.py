"""A study that runs unattended, and its models' versions."""

import os
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING

from flametwin.api.base import StudyFolder
from flametwin.storage.arrivals import Arrivals, Drift
from flametwin.storage.models import Registry, Version
from flametwin.storage.workspace import Workspace

if TYPE_CHECKING:
    from flametwin.campaign.importing import Imported

PORT = 4200


class Serving(StudyFolder):
    def serve(
        self,
        *others: "StudyFolder | str | os.PathLike[str]",
        port: int = PORT,
        stop: threading.Event | None = None,
        say: Callable[[str], None] = print,
    ) -> None:
        """Serve this study and `others`, until Ctrl-C or SIGTERM, or until another thread sets `stop`.

        `port` is the UI's, and 0 takes a free one. `say` is given each line of news.
        """
        opened = (Workspace(item.folder if isinstance(item, StudyFolder) else os.fspath(item)) for item in others)
        studies = list({study.folder: study for study in (self._open(), *opened)}.values())
        with ExitStack() as stack:
            for study in studies:
                stack.enter_context(study.doing("server"))
            from flametwin.flows.service import Service

            Service(studies, say, stop or threading.Event()).run(port)

    def ingest(self) -> "Imported":
        """Import what is whole in `inbox/`, as `serve` does. Like `import_cases`, it starts no Prefect server."""
        from flametwin.campaign import inbox_batches

        study = self._open()
        with study.doing("ingest", wait=True):
            return inbox_batches.take(study)

    def models(self) -> list[Version]:
        """Every version that was trained, oldest first."""
        return Registry(self.folder).versions()

    def current_model(self) -> Version | None:
        return Registry(self.folder).current()

    def rollback(self, name: str | None = None, version: int | None = None) -> Version:
        """Make this version current, or else the one that was current before, and write the report.

        Unless it is the newest, `serve` leaves it current however often it retrains.
        """
        from flametwin.report.page import write_report

        study = self._open()
        chosen = study.registry.roll_back(name, version)
        write_report(study)
        return chosen

    def drift(self) -> list[Drift]:
        """Each model's error on the cases that came after it, oldest first."""
        return Arrivals(self.folder).drift()
