"""The error of each model on the cases that came after it."""

from typing import Any

from flametwin.storage.arrivals import Arrivals
from flametwin.storage.workspace import Workspace

MAX_ROWS = 20


def view(study: Workspace, pictures: dict[str, str]) -> dict[str, Any] | None:
    found = Arrivals(study.folder).drift()
    return {"latest": found[::-1][:MAX_ROWS], "count": len(found)} if found else None
