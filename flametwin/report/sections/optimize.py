from typing import Any

from flametwin.storage.workspace import Workspace


def view(study: Workspace, pictures: dict[str, str]) -> dict[str, Any] | None:
    return None
