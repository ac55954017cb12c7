"""Fluent's .cas.h5 and .dat.h5 through Ansys's DPF server, for meshes that the built-in reader refuses."""

import importlib
from pathlib import Path
from typing import Any

import numpy as np

from flametwin.errors import FlametwinError
from flametwin.extraction.readers.base import Array, Quantity, Request, Result
from flametwin.extraction.readers.fluent_case import pair
from flametwin.extraction.readers.grids import attach, vtk_messages

# DPF reports a Fluent file's values in SI.
_RESULTS = ("temperature", "static_pressure", "density", "velocity", "mass_fraction")
_QUALIFIERS_PIN = 1000


def read(path: Path, request: Request) -> Result:
    case, data = pair(path)
    try:
        dpf = importlib.import_module("ansys.dpf.core")
    except ImportError as error:
        raise FlametwinError("reading through DPF needs ansys-dpf-core; install flametwin[fluent]") from error
    try:
        sources = dpf.DataSources()
        sources.set_result_file_path(str(case), "cas")
        sources.add_file_path(str(data), "dat")
        return _from_model(data, dpf.Model(sources), request)
    except (ValueError, RuntimeError, OSError, dpf.errors.DPFServerException) as error:
        cause = " ".join(str(error).split())[:200]
        raise FlametwinError(
            f"DPF could not read {data} ({cause}); it needs a licensed Ansys installation, "
            "which the default reader does not"
        ) from error


def _from_model(path: Path, model: Any, request: Request) -> Result:
    found, origins = [], {}
    for result in model.metadata.result_info.available_results:
        if result.name == "mass_fraction":
            for label in result.qualifier_labels.get("species", ()):
                name, _, number = label.rpartition(" (")  # As in "o2 (2)".
                found.append(Quantity(name, unit="kg/kg"))
                origins[name] = result.name, {"species": int(number.rstrip(")"))}
        elif result.name in _RESULTS:
            found.append(Quantity(result.name, result.n_components))
            origins[result.name] = result.name, {}
    plan = request.plan(path, found)
    region = model.metadata.meshed_region
    with vtk_messages():
        grid = importlib.import_module("ansys.dpf.core.vtk_helper").dpf_mesh_to_vtk(region)
    grid.clear_data()
    arrays, lacking = {}, {}
    for name in plan.sources:
        arrays[name], lacking[name] = _cells(model, region, *origins[name])
    attach(grid.cell_data, plan.fields(arrays))
    return plan.result(grid, lacking)


def _cells(model: Any, region: Any, name: str, qualifiers: dict[str, int]) -> tuple[Array, Array]:
    """A result in each cell, and the cells that lack it. DPF gives one field for each zone, in an order of its own."""
    operator = getattr(model.results, name).on_last_time_freq()
    if qualifiers:
        operator.connect(_QUALIFIERS_PIN, qualifiers)
    zones = [field for field in operator.eval() if field.location == "Elemental"]
    if not zones:
        raise ValueError(f"{name} has no cell values")
    values = np.full((region.elements.n_elements, *np.shape(zones[0].data)[1:]), np.nan)
    lacking = np.ones(len(values), bool)
    for field in zones:
        cells, present = region.elements.map_scoping(field.scoping)
        values[cells], lacking[cells] = np.asarray(field.data)[present], False
    return values, lacking
