"""The last search's fronts, and every point that was sent to the solver to verify one."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from flametwin.analysis.fronts import Optimization, Trial
from flametwin.storage.files import read_json, require_format, write_json

FORMAT = 1
FOLDER = "optimize"


@dataclass
class Verification:
    """The trials of one front. Each is written here, with its prediction, before its case is queued."""

    base: Trial | None = None
    trials: list[Trial] = field(default_factory=list)

    @property
    def all(self) -> list[Trial]:
        return [self.base, *self.trials] if self.base else []


def read_optimization(study: Path) -> Optimization | None:
    """What `optimize` last found in a study's folder, if it has been run."""
    record = _read(study / FOLDER / "fronts.json")
    return TypeAdapter(Optimization).validate_python(record) if record else None


def save_optimization(study: Path, found: Optimization) -> None:
    write_json(study / FOLDER / "fronts.json", {"format": FORMAT, **asdict(found)})


def read_verifications(study: Path) -> dict[str, Verification]:
    """By the fingerprint of the question that each front answers."""
    record = _read(study / FOLDER / "trials.json").get("fronts", {})
    return TypeAdapter(dict[str, Verification]).validate_python(record)


def save_verifications(study: Path, verifications: dict[str, Verification]) -> None:
    fronts = {key: asdict(item) for key, item in verifications.items() if item.base}
    write_json(study / FOLDER / "trials.json", {"format": FORMAT, "fronts": fronts})


def _read(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    record: dict[str, Any] = read_json(path)
    require_format(path, record.pop("format", None), FORMAT)
    return record
