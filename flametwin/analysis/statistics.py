"""Fields reduced to one number for each case, and tables of cases that hold such numbers alone."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import xarray as xr

from flametwin.analysis.goal import Statistic
from flametwin.dataset import field_names, scalar_names
from flametwin.errors import FlametwinError
from flametwin.expressions import Expression
from flametwin.space import Array

BATCH_VALUES = 2**22  # of one field, in memory at a time


def batches(cases: int, nodes: int) -> Iterator[slice]:
    step = max(1, BATCH_VALUES // nodes)
    return (slice(start, start + step) for start in range(0, cases, step))


def fields_of(statistic: Statistic, data: xr.Dataset) -> set[str]:
    """What it reads, beside positions and parameters."""
    return statistic.names - {*"xyz", *map(str, data["parameter"].values)}


def tabulate(data: xr.Dataset, names: Iterable[str], statistics: Mapping[str, Statistic]) -> xr.Dataset:
    """The cases of some snapshots, in memory, with those of the scalars and statistics `names` that they can give."""
    table = data[[name for name in ("parameters", "role", "origin") if name in data]].compute()
    for name in names:
        if name in scalar_names(data):
            table[name] = data[name].compute()
        elif name in statistics and fields_of(statistics[name], data) <= set(field_names(data)):
            table[name] = ("case", reduce(data, name, statistics[name]), {"units": _unit(data, statistics[name])})
    return table


def reduce(data: xr.Dataset, name: str, statistic: Statistic) -> Array:
    """(case,), over the fluid's nodes. A lazy store is read a few cases at a time."""
    parts = batches(data.sizes["case"], data.sizes["node"])
    try:
        return np.concatenate([np.empty(0), *(_reduce(data.isel(case=part), statistic) for part in parts)])
    except FlametwinError as error:
        raise FlametwinError(f"the statistic {name}: {error}") from error


def _reduce(data: xr.Dataset, statistic: Statistic) -> Array:
    shape = (data.sizes["case"], data.sizes["node"])
    known = {name: data[name].values for name in fields_of(statistic, data)}
    known |= zip(map(str, data["parameter"].values), data["parameters"].values.T[:, :, None], strict=True)
    if statistic.names & {*"xyz"}:
        known |= zip("xyz", np.moveaxis(data["points"].values, -1, 0), strict=False)
    chosen = data["mask"].values if "mask" in data else np.ones(shape, bool)
    if statistic.where:
        chosen = np.logical_and(chosen, Expression(statistic.where)(known))
    if not chosen.any(axis=1).all():
        raise FlametwinError(f"{statistic.where!r} holds at no node of some case; loosen `where`")
    values = np.where(chosen, Expression(statistic.of)(known), 0).astype(float)
    if not np.isfinite(values).all():
        raise FlametwinError(f"{statistic.of!r} is not finite at every node; keep to where it is with `where`")
    if statistic.statistic == "min":
        return np.asarray(values.min(axis=1, where=chosen, initial=np.inf))
    if statistic.statistic == "max":
        return np.asarray(values.max(axis=1, where=chosen, initial=-np.inf))
    if statistic.statistic == "integral" and "weights" not in data:
        raise FlametwinError("these nodes have no areas or volumes to integrate over; take the mean")
    weights = chosen * (data["weights"].values if "weights" in data else 1.0)
    total, size = np.vecdot(values, weights), weights.sum(axis=1, dtype=float)
    if statistic.statistic == "std":
        return np.asarray(np.sqrt(np.vecdot((values - (total / size)[:, None]) ** 2, weights) / size))
    return np.asarray(total if statistic.statistic == "integral" else total / size)


def _unit(data: xr.Dataset, statistic: Statistic) -> str:
    is_field = statistic.of in data and statistic.statistic != "integral"
    return statistic.unit or (str(data[statistic.of].attrs.get("units", "")) if is_field else "")
