"""The live explorer."""

from typing import TYPE_CHECKING

from flametwin.api.base import StudyFolder

if TYPE_CHECKING:
    from flametwin.report.explorer.server import Explorer


class Exploring(StudyFolder):
    def explore(self, port: int = 0) -> "Explorer":
        """Serve the explorer's page and JSON predictions in the background, by default on any free port."""
        from flametwin.report.explorer.server import Explorer

        return Explorer(self.folder, port)
