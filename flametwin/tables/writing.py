"""Writing a table that a spreadsheet may open."""

from pathlib import Path
from typing import Any

import pandas as pd

from flametwin.errors import FlametwinError


def write_table(frame: pd.DataFrame, path: str | Path) -> None:
    """Write .csv, .tsv, .xlsx or .parquet, without the index. No text becomes a spreadsheet formula."""
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".tsv", ".xlsx", ".parquet"):
        raise FlametwinError(f"cannot write a table as {path.name}; end the name in .csv, .xlsx or .parquet")
    path.parent.mkdir(parents=True, exist_ok=True)
    if suffix == ".parquet":
        frame.to_parquet(path, index=False)
    elif suffix == ".xlsx":
        _write_workbook(frame, path)
    else:
        safe = frame.rename(columns=_inert).apply(lambda c: c.map(_inert) if c.dtype.kind == "O" else c)
        # Excel reads UTF-8 only after a byte-order mark, which other programs would rather not see.
        text = safe.to_csv(index=False, sep="\t" if suffix == ".tsv" else ",")
        path.write_text(text, encoding="utf-8" if text.isascii() else "utf-8-sig", newline="")


def _inert(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(tuple("=+-@\t\r")) else cell


def _write_workbook(frame: pd.DataFrame, path: Path) -> None:
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    zoned = frame.select_dtypes("datetimetz").columns  # Excel has no time zones
    frame = frame.astype(dict.fromkeys(zoned, str)).replace(ILLEGAL_CHARACTERS_RE, " ", regex=True)
    with path.open("wb") as file, pd.ExcelWriter(file, engine="openpyxl") as writer:
        frame.to_excel(writer, index=False)
        for row in writer.book.active.iter_rows():
            for cell in row:
                if cell.data_type == "f":
                    cell.data_type = "s"
