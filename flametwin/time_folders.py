"""The folders in which OpenFOAM keeps a case's fields, one for each time."""

import re
from pathlib import Path

TIME = r"\d+(?:\.\d+)?(?:e[-+]?\d+)?"  # solvers/foam_run.py, which may import nothing, holds a copy


def time_folders(*folders: Path) -> list[Path]:
    """Those in any of `folders`, latest first; of equal times, that of the earlier folder first."""
    found = [path for folder in folders for path in folder.iterdir() if re.fullmatch(TIME, path.name)]
    return sorted(filter(Path.is_dir, found), key=lambda path: -float(path.name))
