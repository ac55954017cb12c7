"""Map a start on to a mesh that is numbered differently: each cell takes the values of the nearest."""

from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from flametwin.extraction.readers.foam_case import Piece
from flametwin.solvers.foam_state import Array, cell_centres
from flametwin.storage.files import read_json, write_json


def nearest_cells(state: Path, centres: Array) -> Array:
    """For each of `centres`, the nearest cell of the mesh that a state or a start is on."""
    return np.asarray(KDTree(np.load(state / "centres.npy")).query(centres)[1])


def map_start(case: Path) -> None:
    """Face fluxes and boundary values cannot be carried over, so they are left out."""
    start = case / "start"
    layout = read_json(start / "layout.json")
    nearest = nearest_cells(start, cell_centres(Piece(case, "0")))
    kept = []
    with (start / "values").open("rb") as source, (start / "mapped").open("wb") as target:
        for stretch in layout["stretches"]:
            values = np.fromfile(source, float, stretch["size"]).reshape(-1, stretch["width"])
            if stretch["patch"] is None and stretch["field"] not in layout["created"]:
                values[nearest].tofile(target)
                kept.append(stretch | {"size": len(nearest) * stretch["width"]})
    (start / "mapped").replace(start / "values")
    write_json(start / "layout.json", {"kind": "mapped", "stretches": kept, "created": {}})


if __name__ == "__main__":
    map_start(Path.cwd())
