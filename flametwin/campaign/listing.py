"""The results that a user brings: a table of files and parameters, or a pattern over file names."""

import glob
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from flametwin.errors import FlametwinError, suggest
from flametwin.space import Space
from flametwin.tables import read_conditions, read_table
from flametwin.tables.layout import split_unit

_PLACE = re.compile(r"\{(\w+)\}")
_NUMBER = r"[-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?"


@dataclass(frozen=True)
class Entry:
    """`numbers` are the row's other numbers, which scalars can take as monitors."""

    file: Path
    parameters: dict[str, float]
    log: Path | None = None
    numbers: dict[str, float] = field(default_factory=dict)


def as_name(title: str) -> str:
    """A column's title as a name that a study can use."""
    return re.sub(r"\W+", "_", split_unit(title)[0], flags=re.ASCII).strip("_")


def survey(source: str) -> tuple[pd.DataFrame, dict[str, str]]:
    """The listing before any study is known: its table, with `file` as paths, and the units that it states."""
    table = _from_pattern(source) if _is_pattern(source) else read_table(source)
    return _with_paths(table, source), table.attrs.get("units", {})


def entries(source: str, space: Space, locate: Callable[[Path], Path] = Path) -> list[Entry]:
    """`locate` gives the place of each file that is named, if files have been moved since."""
    table = _with_paths(_from_pattern(source) if _is_pattern(source) else read_conditions(source, space), source)
    if missing := [name for name in space.names if name not in table]:
        raise FlametwinError(f"{source} gives no {', '.join(missing)}; give every parameter of the study")
    others = [name for name in table if name not in (*space.names, "file", "log")]
    if others and _is_pattern(source):
        raise FlametwinError(f"there is no parameter {others[0]!r}; {suggest(others[0], space.names)}")
    numbers = read_table(source).select_dtypes("number").filter(others) if others else table[[]]
    return [
        Entry(
            locate(row["file"]),
            {name: float(row[name]) for name in space.names},
            locate(row["log"]) if row.get("log") else log_beside(locate(row["file"])),
            {name: value for name, value in extra.items() if np.isfinite(value)},
        )
        for row, (_, extra) in zip(table.to_dict("records"), numbers.iterrows(), strict=True)
    ]


def match(pattern: str, text: str) -> dict[str, float]:
    """In `runs/p{pressure}_T{inlet_T}.csv`, each name in braces stands for a number, and `*` for anything."""
    parts = _PLACE.split(pattern)
    exact = f"({_NUMBER})".join("[^/]*?".join(map(re.escape, part.split("*"))) for part in parts[::2])
    found = re.fullmatch(exact, text)
    return dict(zip(parts[1::2], map(float, found.groups()), strict=True)) if found else {}


def _is_pattern(source: str) -> bool:
    if Path(source).is_dir():
        example = Path(source) / "run_{speed}.csv"
        raise FlametwinError(f"{source} is a folder; give a table of its files, or a pattern such as '{example}'")
    return bool(_PLACE.search(source)) and not Path(source).exists()


def _from_pattern(pattern: str) -> pd.DataFrame:
    whole = str(Path(pattern).expanduser().absolute())
    wild = re.sub(r"\*+", "*", "*".join(map(glob.escape, _PLACE.sub("*", whole).split("*"))))
    paths = sorted(glob.glob(wild))  # noqa: PTH207
    rows = [{"file": path, **values} for path in paths if (values := match(whole, path))]
    if not rows:
        raise FlametwinError(f"no file matches {pattern}; check the path, and put braces only where a number stands")
    return pd.DataFrame(rows)


def _with_paths(table: pd.DataFrame, source: str) -> pd.DataFrame:
    """Paths count from the table's own folder, and may have been typed on Windows."""
    table = table.rename(columns=lambda name: name.lower() if name.lower() in ("file", "log") else name)
    if "file" not in table:
        raise FlametwinError(f"{source} has no column `file`; add one that names each case's result")
    if not len(table):
        raise FlametwinError(f"{source} lists no cases; add a row for each")
    here = Path(source).absolute().parent

    def path_of(cell: Any) -> Path | None:
        text = "" if pd.isna(cell) else cell.strip() if isinstance(cell, str) else f"{cell:.15g}"
        return here / Path(text.replace("\\", "/")).expanduser() if text else None

    table = table.assign(**{name: table[name].map(path_of) for name in ("file", "log") if name in table})
    for row in table.index[table["file"].isna()][:1]:
        raise FlametwinError(f"{source}, row {row}: the file is not named; name it, or delete the row")
    return table


def log_beside(result: Path) -> Path | None:
    """A Fluent transcript of the same name, or the latest solver log of an OpenFOAM case."""
    if result.is_dir() or result.suffix == ".foam":
        logs = [*(result if result.is_dir() else result.parent).glob("log.*Foam")]
        return max(
            (log for log in logs if not log.name.endswith(("potentialFoam", "ToFoam"))),
            key=lambda p: p.stat().st_mtime,
            default=None,
        )
    transcript = result.with_name(re.sub(r"(\.(cas|dat))?(\.(h5|gz))?$|\.\w+$", "", result.name, count=1) + ".trn")
    return transcript if transcript.is_file() else None
