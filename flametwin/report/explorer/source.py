"""The twin that a folder holds now: a study's current model, or a saved twin."""

import gc
import threading
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from flametwin.errors import FlametwinError
from flametwin.report.explorer.scene import Scene
from flametwin.storage import sensors
from flametwin.storage.models import Registry
from flametwin.storage.workspace import Workspace
from flametwin.study import read_settings
from flametwin.surrogates import Twin, load
from flametwin.surrogates.archive import INDEX
from flametwin.wording import error_summary

SENSOR_FILES = ("study.toml", f"{sensors.FOLDER}/survey.json")


class Unavailable(FlametwinError):
    """The folder's model cannot be read just now. An earlier one is never served in its place."""


@dataclass
class Served:
    """A twin, with the `model` that names it in every answer, and its `description` for pages and scripts."""

    twin: Twin
    title: str
    model: dict[str, Any]
    accuracy: str
    notes: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.model["id"] = uuid.uuid4().hex
        self.scene = Scene(self.twin)
        self.mock = bool(self.twin.attrs.get("mock"))
        self.description = self._describe()

    def _describe(self) -> dict[str, Any]:
        twin, space = self.twin, self.twin.space
        ranges = zip(space.names, space.lower, space.upper, self.scene.base, space.units, strict=True)
        fields, scalars = (
            [{"name": name, "unit": twin.quantities[name].unit} for name in names]
            for names in (twin.fields, twin.scalars)
        )
        return {
            "title": self.title,
            "model": self.model,
            "mock": self.mock,
            "accuracy": self.accuracy,
            "parameters": [
                {"name": name, "lower": low, "upper": high, "base": base, "unit": unit}
                | {"description": self.notes.get(name, "")}
                for name, low, high, base, unit in ranges
            ],
            "base": self.scene.base_name,
            "shares": space.shares,
            "inequalities": space.inequalities,
            "fields": fields,
            "scalars": scalars,
            "mesh": self.scene.describe(),
        }


class Source:
    """Looks at the folder on each call, and loads its twin again when that has been replaced."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.expanduser().resolve()
        self.is_study = (self.folder / "study.toml").is_file()
        if not self.is_study and not (self.folder / INDEX).is_file():
            raise FlametwinError(f"{folder} holds neither study.toml nor {INDEX}; give a study, or a saved twin")
        self._pointer = "models/current.json" if self.is_study else INDEX
        self._sensing: tuple[Any, Twin] | None = None
        self._lock = threading.Lock()
        self._stamp = self._look(self._pointer)
        self._served = self._load()

    def current(self) -> Served:
        with self._lock:
            try:
                if (stamp := self._look(self._pointer)) != self._stamp:
                    self._served, self._stamp = self._load(), stamp
                    gc.collect()  # a scene's caches refer to it, and would keep the old twin's gigabytes
            except (FlametwinError, OSError) as error:
                raise Unavailable(str(error)) from error
            return self._served

    def sensing(self, served: Served) -> Twin:
        """The served twin, reading the sensors that the study has now."""
        if not self.is_study:
            return served.twin
        stamp, known = (served.model["id"], self._look(*SENSOR_FILES)), self._sensing
        if known is None or known[0] != stamp:
            known = self._sensing = stamp, sensors.equipped(Workspace(self.folder), served.twin)
        return known[1]

    def _look(self, *names: str) -> list[tuple[int, int]]:
        paths = filter(Path.exists, (self.folder / name for name in names))
        return [(status.st_ino, status.st_mtime_ns) for status in map(Path.stat, paths)]

    def _load(self) -> Served:
        if not self.is_study:
            twin = load(self.folder)
            return Served(twin, self.folder.name, {"name": twin.name, "version": None}, "")
        registry, settings = Registry(self.folder), read_settings(self.folder)
        twin = registry.load(version := registry.current())
        assert version
        scores = version.primary_scores
        return Served(
            twin,
            settings.name,
            {"name": version.name, "version": version.version},
            error_summary(scores["field"], scores) if scores else "not tested, since no test case is stored",
            {name: parameter.description for name, parameter in settings.parameters.items()},
        )
