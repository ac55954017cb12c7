"""Fluent's legacy .cas and .dat: text or binary, gzipped or not."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from flametwin.errors import FlametwinError
from flametwin.extraction.readers.base import Array, Request, Result
from flametwin.extraction.readers.cells import Lists
from flametwin.extraction.readers.files import check_size, damaged, read_bytes
from flametwin.extraction.readers.fluent_case import Mesh, Section, Zone, pair, to_result

_NODES, _CELLS, _FACES, _GRID_SIZE, _CELL_TREE, _FACE_TREE, _INTERFACE, _DATA = 10, 12, 13, 33, 58, 59, 61, 300
_START = re.compile(rb'(?:\(0 "(SV_\w+), domain (\d+)[^\n]*\s*)?\((\d+) \(([\da-f ]+)\)\s*(\(?)')
_LINE_START = re.compile(rb"\n(?=\(\d)")
_BINARY_END = b"End of Binary Section"
_ZONE_NAME = re.compile(r"\n\((?:39|45) \((\d+) \S+ ([^\s()]+)")
# For files without the comments that name each variable.
_VARIABLES = {1: "SV_P", 3: "SV_T", 18: "SV_FLUX", 101: "SV_DENSITY", 111: "SV_U", 112: "SV_V", 113: "SV_W"}
_SPECIES = range(200, 250)
_DEAD_CELLS = (0, 32)


@dataclass(frozen=True)
class _Block:
    """A numbered section. Its thousands say how reals are stored: 0 as text, 2 in 4 bytes, 3 in 8."""

    path: Path
    number: int
    header: list[bytes]
    body: memoryview
    variable: str
    domain: int

    @property
    def kind(self) -> int:
        return self.number % 1000

    @property
    def binary(self) -> bool:
        return self.number >= 2000

    def spare_bytes(self, count: int) -> int:
        """What follows `count` binary reals: a closing bracket, or nothing."""
        spare = len(self.body) - count * (4 if self.number < 3000 else 8)
        if spare != 0 and (spare != 1 or bytes(self.body[-1:]) != b")"):
            raise _converted(self.path)
        return spare

    def reals(self, count: int) -> Array:
        if self.binary:
            self.spare_bytes(count)
            return np.frombuffer(self.body, "<f4" if self.number < 3000 else "<f8", count)
        values = np.fromstring(bytes(self.body), sep=" ")
        if len(values) != count:
            raise damaged(self.path, f"{len(values)} numbers in place of {count}")
        return values

    def integers(self) -> Array:
        if not self.binary:
            return np.array([int(word, 16) for word in bytes(self.body).split()], np.int64)
        if bytes(self.body[len(self.body) // 4 * 4 :]) not in (b"", b")"):
            raise _converted(self.path)
        return np.frombuffer(self.body, "<i4", len(self.body) // 4).astype(np.int64)


def _converted(path: Path) -> FlametwinError:
    return FlametwinError(
        f"{path} is damaged: a binary section has the wrong length, as after a conversion of line ends; "
        "copy it again in binary mode"
    )


def read(path: Path, request: Request) -> Result:
    case, data = pair(path)
    current = case
    try:
        mesh, cell_zones = _mesh(case)
        current = data
        return to_result((case, data), mesh, *_variables(data, mesh, cell_zones), request)
    except FlametwinError:
        raise
    except (ValueError, IndexError, KeyError) as error:
        raise damaged(current, "a section does not match its header") from error


def _blocks(path: Path, data: bytes, text: list[bytes]) -> Iterator[_Block]:
    """The sections that have a numeric header. What lies between them is added to `text`."""
    position = end = 0
    while line := _LINE_START.search(data, position):
        position = line.end()
        if not (match := _START.match(data, position)):
            continue
        text.append(data[end:position])
        number, start = int(match[3]), match.end()
        end = start
        if number % 1000 == _DATA and not match[5]:
            raise damaged(path, f"section {number} has no values")
        if match[5]:
            end = data.find(_BINARY_END if number >= 2000 else b")", start)
            if end < 0:
                raise damaged(path, f"section {number} does not end")
            if number >= 2000 and data[end - 1 : end] == b"\n":
                end -= 1
        position = end - 1
        name = (match[1] or b"").decode()
        yield _Block(path, number, match[4].split(), memoryview(data)[start:end], name, int(match[2] or 1))
    text.append(data[end:])
    if not data[-200:].rstrip().endswith(b")"):
        raise damaged(path, "the last section does not end")


def _mesh(path: Path) -> tuple[Mesh, set[int]]:
    """The mesh, and the ids of its cell zones."""
    text: list[bytes] = []
    found: dict[int, list[tuple[list[int], _Block]]] = defaultdict(list)
    totals = {}
    for block in _blocks(path, b"\n" + read_bytes(path), text):
        header = [int(word, 16) for word in block.header]
        if block.kind in (_NODES, _CELLS, _FACES) and header[0] == 0:
            totals[block.kind] = header[2]
        else:
            found[block.kind].append((header, block))
    if len(totals) < 3 or not found[_NODES] or not found[_FACES]:
        raise damaged(path, "no mesh")
    check_size(path, 8 * sum(totals.values()))
    settings = b"".join(text).decode("utf-8", "replace")
    dimension = 2 if "\n(2 2)" in settings or found[_NODES][0][0][4:] == [2] else 3
    points = np.full((totals[_NODES], dimension), np.nan)
    for (_, first, last, *_), block in found[_NODES]:
        points[first - 1 : last] = block.reals((last - first + 1) * dimension).reshape(-1, dimension)

    names = {int(zone): name for zone, name in _ZONE_NAME.findall(settings)}
    zones, parts = [], []
    for (zone, first, last, kind, shape), block in sorted(found[_FACES], key=lambda item: item[0][1]):
        zones.append(Zone(names.get(zone, f"zone-{zone}"), kind, first - 1, last))
        parts.append(_faces(block, last - first + 1, shape))
    sizes, items, sides = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
    if len(sizes) != totals[_FACES] or np.isnan(points).any():
        raise damaged(path, "some faces or nodes are missing")

    live_cells, live_faces = np.ones(totals[_CELLS], bool), np.ones(len(sizes), bool)
    for (_, first, last, kind, *_), _ in found[_CELLS]:
        live_cells[first - 1 : last] = kind not in _DEAD_CELLS
    for live, kind in ((live_cells, _CELL_TREE), (live_faces, _FACE_TREE), (live_faces, _INTERFACE)):
        for (first, last, *_), _ in found[kind]:
            live[first - 1 : last] = False
    mesh = Mesh(points, Lists.of(sizes, items - 1), sides - 1, zones, live_cells, live_faces, settings)
    return mesh, {header[0] for header, _ in found[_CELLS]}


def _faces(block: _Block, count: int, shape: int) -> tuple[Array, Array, Array]:
    """Sizes, nodes and sides (2, count). In a zone of mixed shapes each face begins with its size."""
    numbers = block.integers()
    if shape in (2, 3, 4):
        rows = numbers.reshape(count, shape + 2)
        return np.full(count, shape), rows[:, :shape].ravel(), rows[:, shape:].T
    listed, position, starts = numbers.tolist(), 0, np.empty(count, np.int64)
    for face in range(count):
        starts[face] = position
        position += listed[position] + 3
    sizes = numbers[starts]
    if position != len(numbers) or sizes.min() < 2:
        raise damaged(block.path, "a zone of faces has the wrong length")
    sides = starts + sizes + np.array([[1], [2]])
    return sizes, np.delete(numbers, np.concatenate([starts, *sides])), numbers[sides]


def _variables(
    path: Path, mesh: Mesh, cell_zones: set[int]
) -> tuple[dict[str, list[Section]], dict[str, list[Section]]]:
    """The variables on cells, and on faces."""
    on_cells: dict[str, list[Section]] = defaultdict(list)
    on_faces: dict[str, list[Section]] = defaultdict(list)
    endings = set()
    for block in _blocks(path, b"\n" + read_bytes(path), []):
        if block.kind == _GRID_SIZE and (cells := int(block.header[0])) not in (
            len(mesh.live_cells),
            mesh.live_cells.sum(),
        ):
            raise FlametwinError(
                f"{path} has {cells} cells and the case beside it {len(mesh.live_cells)}; give the data's own case"
            )
        if block.kind != _DATA or block.domain != 1:
            continue
        variable, zone, width, _, _, first, last = map(int, block.header)
        count = (last - first + 1) * width
        if block.binary:
            endings.add(block.spare_bytes(count))
        name = _VARIABLES.get(variable) or block.variable or f"SV_{variable}"
        if variable in _SPECIES:
            name = "SV_Y" if width > 1 else f"SV_Y_{variable - _SPECIES.start}"
        section = Section(first - 1, last, width, partial(_table, block, count, width))
        (on_cells if zone in cell_zones else on_faces)[name].append(section)
    if len(endings) > 1:  # A section has lost one byte, and its bracket would pass for part of a number.
        raise _converted(path)
    return dict(on_cells), dict(on_faces)


def _table(block: _Block, count: int, width: int) -> Array:
    return block.reals(count).reshape(-1, width)
