"""CSV, in any dialect and encoding."""

import codecs
import csv
import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import clevercsv
import numpy as np
import pyarrow as pa
import pyarrow.csv

from flametwin.errors import FlametwinError
from flametwin.tables.blocks import HEAD_ROWS, Block, Source, block_of, layout_of
from flametwin.text import decode

HEAD_BYTES = 1 << 18
BLOCK_BYTES = 1 << 22


def open_delimited(path: Path) -> Source:
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if len(head) == HEAD_BYTES:  # stop between characters, in UTF-16 too
        cut = max(head.rfind(b"\n"), head.rfind(b"\r"))
        head = head[: cut - cut % 2 if b"\0" in head else cut]
    match = decode(head)
    if match is None or "\0" in str(match):
        raise FlametwinError(f"{path.name} is not a table; save it as CSV in UTF-8, .xlsx or Parquet")
    lines = list(itertools.islice(io.StringIO(str(match), newline=None), HEAD_ROWS))
    sample = "".join([line for line in lines if line.strip()][-12:])
    dialect = clevercsv.Detector().detect(sample, delimiters=list(",;\t|"))
    if dialect is None and sample:
        raise FlametwinError(f"{path.name}: its separator is unclear; save it as CSV with commas, or as .xlsx")
    delimiter = (dialect and dialect.delimiter) or "\t"
    try:
        rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise FlametwinError(f"{path.name} is not a table ({error}); save it again as CSV") from error
    columns, start = layout_of(path, rows)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    above = max((reader.line_num for _ in itertools.islice(reader, start)), default=0)
    expected = (1 + max(head.count(b"\n"), head.count(b"\r"))) * path.stat().st_size // len(head)
    floats: set[int] = set()

    def blocks(done: int) -> Iterator[Block]:
        for data in _chunks(path, match.encoding, delimiter, above):
            try:
                block = _parse(path, data, delimiter, done, len(columns), floats)
            except pa.ArrowInvalid:
                floats.clear()
                block = _parse(path, data, delimiter, done, len(columns), floats)
            done += len(block.rows)
            yield block

    return Source(path, columns, expected, blocks(start), delimiter, floats)


def _chunks(path: Path, encoding: str, delimiter: str, skip: int) -> Iterator[bytes]:
    """Whole lines as UTF-8, after the first `skip`."""
    with path.open("rb") as raw:
        file: Any = raw if encoding == "utf_8" else codecs.EncodedFile(raw, "utf_8", encoding, "replace")
        while data := file.read(BLOCK_BYTES) + file.readline():
            if not data.isascii():
                data = data.decode("utf_8_sig", "replace").encode()
            if skip:
                *skipped, data = re.split(rb"\r\n?|\n", data if data[-1] in b"\r\n" else data + b"\n", maxsplit=skip)
                skip -= len(skipped)
            if b'"' in data:  # Arrow sees a quote only at the very start of a cell
                data = data.replace(f'{delimiter} "'.encode(), f'{delimiter}"'.encode())
            if data:
                yield data


def _parse(path: Path, data: bytes, delimiter: str, start: int, width: int, floats: set[int]) -> Block:
    """Arrow splits the rows that have `width` cells; the odd ones are put back in their places."""
    odd: dict[int, list[str]] = {}

    def keep(row: Any) -> str:
        odd[row.number] = next(csv.reader([row.text[:100_000]], delimiter=delimiter), [])
        return "skip"

    names = [str(i) for i in range(width)]
    size = 1 << 18 if width < 500 and b'"' not in data else len(data) + 1
    for threads in (True, False):  # only on one thread does Arrow know an odd row's number
        odd.clear()
        table = pa.csv.read_csv(
            pa.py_buffer(data),
            pa.csv.ReadOptions(column_names=names, use_threads=threads, block_size=size),
            pa.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=keep
            ),
            pa.csv.ConvertOptions(
                column_types={name: pa.float64() if int(name) in floats else pa.string() for name in names},
                check_utf8=False,
            ),
        )
        if not odd:
            break
    numbers = np.arange(1, len(table) + len(odd) + 1)
    cells = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]
    for number, row in odd.items():
        if any(re.search(r"\d", cell) for cell in row[width:]):
            raise FlametwinError(
                f"{path.name}, row {start + number} has {len(row)} cells where the header has {width}; "
                f"name every column, and quote any cell that holds a {delimiter!r}"
            )
    if odd and floats:
        floats.clear()
        return _parse(path, data, delimiter, start, width, floats)
    if odd:
        extra = block_of(list(odd), list(odd.values()), width)
        order = np.argsort(np.concatenate([np.delete(numbers, extra.rows - 1), extra.rows]), kind="stable")
        cells = [pa.concat_arrays(pair).take(order) for pair in zip(cells, extra.cells, strict=True)]
    return Block(start + numbers, cells)
