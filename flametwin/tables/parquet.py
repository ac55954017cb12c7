"""Flat Parquet tables."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from flametwin.errors import FlametwinError
from flametwin.tables.blocks import Block, Source
from flametwin.tables.layout import Column, kind_of, split_unit


def open_parquet(path: Path) -> Source:
    from pyarrow.parquet import ParquetFile

    def blocks() -> Iterator[Block]:
        start = 1
        for batch in file.iter_batches():
            yield Block(np.arange(start, start + len(batch)), [_arrow_cells(item) for item in batch.columns])
            start += len(batch)

    try:
        file = ParquetFile(path)
        first = next(blocks(), None)
    except (pa.ArrowException, OSError) as error:
        raise FlametwinError(f"{path.name} is not a flat Parquet table ({error}); export it again") from error
    if first is None:
        raise FlametwinError(f"{path.name} is empty; export it again")
    columns = []
    for i, (name, cells) in enumerate(zip(file.schema_arrow.names, first.cells, strict=True)):
        named = bool(name) and not name.startswith("__index_level_")
        kind = kind_of("".join(cells.drop_null()[:1].cast(pa.string()).to_pylist()))
        columns.append(Column(name if named else f"column {i + 1}", split_unit(name)[1], kind, named))
    return Source(path, columns, file.metadata.num_rows, blocks())


def _arrow_cells(cells: Any) -> Any:
    if pa.types.is_floating(cells.type) or pa.types.is_decimal(cells.type):
        return cells.cast(pa.float64())
    return cells.cast(pa.string()).fill_null("")
