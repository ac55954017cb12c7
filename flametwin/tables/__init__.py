"""Users' tables: CSV in any dialect or encoding, Excel workbooks and Parquet."""

from flametwin.tables.frames import read_conditions, read_table
from flametwin.tables.writing import write_table

__all__ = ["read_conditions", "read_table", "write_table"]
