"""The last sensitivity analysis of a study."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from flametwin.storage.files import read_json, require_format, write_json

FORMAT = 1
FOLDER = "sensitivity"


@dataclass
class Record:
    """`rows` are those of `Sensitivity.rows`."""

    model: str
    method: str
    field: str
    rows: list[dict[str, Any]]
    warnings: list[str]


def read_sensitivity(study: Path) -> Record | None:
    if not (path := study / FOLDER / "indices.json").exists():
        return None
    record = read_json(path)
    require_format(path, record.pop("format", None), FORMAT)
    return Record(**record)


def save_sensitivity(study: Path, record: Record) -> None:
    write_json(study / FOLDER / "indices.json", {"format": FORMAT, **asdict(record)})
