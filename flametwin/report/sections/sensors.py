"""The last survey of sensors."""

from typing import Any

from flametwin.storage.sensors import read_survey
from flametwin.storage.workspace import Workspace


def view(study: Workspace, pictures: dict[str, str]) -> dict[str, Any] | None:
    if (survey := read_survey(study.folder)) is None:
        return None
    pictures |= survey["pictures"]
    current = study.registry.current()
    return survey | {"outdated": not current or (current.name, current.version) != (survey["model"], survey["version"])}
