"""Pictures and tables that an analysis leaves for slides and spreadsheets. Each is written in one step."""

import base64
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from flametwin.report.figures import address

PREFIX = "data:image/png;base64,"


def save_picture(path: Path, figure: Figure, mock: bool) -> None:
    figure.set_layout_engine("constrained", w_pad=0.08, h_pad=0.06)
    with _replacing(path) as draft:
        draft.write_bytes(base64.b64decode(address(figure, mock).removeprefix(PREFIX)))


def save_table(path: Path, rows: list[dict[str, Any]]) -> None:
    import pandas as pd

    from flametwin.tables import write_table

    with _replacing(path) as draft:
        write_table(pd.DataFrame(rows), draft)


def saved_pictures(folder: Path, names: dict[str, str]) -> dict[str, str]:
    """As `data:` addresses, for the report. `names` maps a name there to a file, which may have been deleted."""
    found = {name: folder / file for name, file in names.items() if (folder / file).exists()}
    return {name: PREFIX + base64.b64encode(path.read_bytes()).decode() for name, path in found.items()}


def with_unit(name: str, unit: str) -> str:
    """For an axis. A dollar sign in a unit stays one."""
    return (f"{name} ({unit})" if unit else name).replace("$", r"\$")


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
