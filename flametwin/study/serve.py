from typing import TYPE_CHECKING

from flametwin.schema import Section

if TYPE_CHECKING:
    from flametwin.study import Settings


class Serve(Section):
    """Serve."""

    def check_names(self, settings: "Settings") -> None:
        pass
