"""What each column of a log is: its time, a tag, a quality, or the names of a long log's tags."""

import re
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from flametwin.errors import FlametwinError
from flametwin.sampling.plant.times import counts_time
from flametwin.tables.blocks import Block, Source
from flametwin.tables.layout import fold, split_unit
from flametwin.tables.numbers import Numbers

SWITCHES = {
    **dict.fromkeys(["true", "on", "run", "running", "yes", "active", "alarm", "运行", "报警"], 1.0),
    **dict.fromkeys(["false", "off", "stop", "stopped", "no", "inactive", "normal", "停止", "正常"], 0.0),
}
_TIME = re.compile(r"time|date|stamp|zeit|datum|heure|时间|日期|^ts$")
_CLOCK = re.compile(r"\d\d?:\d\d")
_TAG = re.compile(r"(?:var|tag|point|item|variable|signal|sensor)(?:name|id)?|name|位号|点名|测点")
_VALUE = re.compile(r"(?:var|tag|real)?value|val|wert|valeur|数?值")
_QUALITY = re.compile(r"(.*?)[.:]?(quality(?:code)?|validity|status|质量)")
_COUNTER = re.compile(r"index|id|no\.?|nr\.?|#|row|record|unnamed:0|序号")
_SAMPLE = 200


@dataclass
class Roles:
    """Column numbers. `qualities` gives each quality column the value columns that it judges."""

    time: int
    clock: int | None = None
    tag: int | None = None
    unit: int | None = None
    values: list[int] = field(default_factory=list)
    switches: set[int] = field(default_factory=set)
    qualities: dict[int, list[int]] = field(default_factory=dict)


def find_roles(source: Source, block: Block) -> Roles:
    columns = source.columns
    names = [fold(split_unit(column.name)[0]) for column in columns]
    heads = [
        [cell.strip() for cell in cells[:_SAMPLE].cast(pa.string()).to_pylist() if cell and cell.strip()]
        for cells in block.cells
    ]
    dates = [i for i, column in enumerate(columns) if column.kind == "date"]
    roles = Roles(dates[0] if dates else _numeric_time(source, block, names))
    clocks = [i for i, head in enumerate(heads) if any(map(_CLOCK.match, head[:3]))]
    if clocks and not any(map(_CLOCK.search, heads[roles.time])):
        roles.clock = clocks[0]
    rest = [i for i in range(len(columns)) if i not in (roles.time, *dates, *clocks)]
    texts = [i for i in rest if columns[i].kind != "number" and heads[i]]
    values = [i for i in rest if _VALUE.fullmatch(names[i])]
    named = [i for i in rest if _TAG.fullmatch(names[i])] if len(values) == 1 else []
    repeats = roles.clock is None and len(set(heads[roles.time])) <= len(heads[roles.time]) / 2
    if tags := named or (texts if repeats and len(rest) - len(texts) in (1, 2) else []):
        roles.tag, roles.values = tags[0], (values or [i for i in rest if i not in texts])[:1]
        roles.unit = next((i for i in rest if names[i] in ("unit", "units", "uom", "单位")), None)
        roles.qualities = {i: roles.values for i in rest if _QUALITY.fullmatch(names[i])}
        return roles
    rest = [i for i in rest if (columns[i].named or heads[i]) and not _counts_rows(source, i, names[i], heads[i])]
    roles.qualities = _qualities(rest, names)
    roles.values = [i for i in rest if i not in roles.qualities]
    roles.switches = {i for i in texts if {cell.casefold() for cell in heads[i]} & SWITCHES.keys()}
    return roles


def _numeric_time(source: Source, block: Block, names: list[str]) -> int:
    """A column of serial days or epoch seconds: called a time, or else unnamed and running one way."""
    for i, column in enumerate(source.columns):
        if column.kind == "number" and (_TIME.search(names[i]) or not column.named):
            (values,) = Numbers(source, [i], ".").read(block)
            steps = np.diff(values[~np.isnan(values)])
            if counts_time(values) and (column.named or (steps >= 0).all() or (steps <= 0).all()):
                return i
    raise FlametwinError(
        f"{source.path.name} has no column of dates and times (its columns are "
        f"{', '.join(column.name for column in source.columns[:8])}); add one like 2024-01-31 13:05:00"
    )


def _counts_rows(source: Source, i: int, name: str, head: list[str]) -> bool:
    whole = [int(cell) for cell in head[:50] if cell.isdecimal()]
    if len(whole) < max(len(head[:50]) - 1, 1):
        return False
    if source.columns[i].named:
        return bool(_COUNTER.fullmatch(name))
    has_header = any(column.named for column in source.columns)
    return i == 0 and (has_header or whole == list(range(whole[0], whole[0] + len(whole))))


def _qualities(columns: list[int], names: list[str]) -> dict[int, list[int]]:
    """`FT1 quality` judges `FT1` or `FT1 value`. A plain `Quality` judges all since the last one."""
    stems = {re.sub(r"[.:]?(?:value|pv)$", "", names[i]): i for i in columns} | {names[i]: i for i in columns}
    found: dict[int, list[int]] = {}
    bare = []
    for i in columns:
        if (match := _QUALITY.fullmatch(names[i])) and match[1] in stems and match[2] != "status":
            found[i] = [stems[match[1]]]
        elif match and not match[1] and (match[2] != "status" or len(columns) == 2):
            bare.append(i)
    for before, i in zip([-1, *bare], bare, strict=False):
        found[i] = [j for j in columns if before < j and (j < i or len(bare) == 1)]
    return found
