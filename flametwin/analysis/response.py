"""Numbers as functions of the conditions, at a cost that does not depend on the mesh.

A scalar is the twin's own. A field statistic is taken once from each solved case, and then learnt as a number.
That is far quicker than reducing a predicted field for each condition.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.spatial.distance import cdist

from flametwin.analysis.goal import Statistic, plain_statistics
from flametwin.analysis.statistics import batches, fields_of, reduce, tabulate
from flametwin.dataset import snapshots, with_role
from flametwin.errors import FlametwinError
from flametwin.expressions import Expression
from flametwin.sampling.design import sobol
from flametwin.space import Array
from flametwin.surrogates import Twin, fit
from flametwin.surrogates.intake import in_order
from flametwin.surrogates.model import Query

Data = xr.Dataset | Sequence[xr.Dataset] | None

STAND_INS = 200  # predicted fields that take the place of solved cases, where none are given
POOR = 0.3  # a cross-validated error above this earns a warning
REACH = 0.3  # of the ranges' diagonal: how far a solved case's correction carries


class Bands(NamedTuple):
    """Each is (case, output); `lower` to `upper` is the 90 % interval."""

    mean: Array
    lower: Array
    upper: Array


class Response:
    """The outputs `names`: parameters, scalars of the twin, and field statistics.

    Args:
        data: the solved cases, as snapshots or as `tabulate` gives them, or `[low, high]`.
        statistics: definitions, beside the plain ones such as `max_T`.

    Attributes:
        solved: the best fidelity's training cases with their outputs, if `data` was given.
        errors: each learnt output's cross-validated error.
    """

    def __init__(
        self, twin: Twin, names: Sequence[str], statistics: Mapping[str, Statistic] | None = None, data: Data = None
    ) -> None:
        self.twin, self.names, self.space = twin, list(names), twin.space
        self._own = [name for name in names if name in twin.scalars]
        self.units = dict(zip(self.space.names, self.space.units, strict=True))
        self.units |= {name: twin.quantities[name].unit for name in self._own}
        self.errors = {name: float(twin.summary["errors"][name]) for name in self._own}
        defined = {**plain_statistics(twin.fields), **(statistics or {})}
        levels = [data] if isinstance(data, xr.Dataset) else list(data or ())
        tables = [tabulate(with_role(in_order(item, self.space.names), "train"), names, defined) for item in levels]
        self.solved = tables[-1] if tables else None
        self._constants: dict[str, float] = {}
        self._doubts: dict[str, float] = {}
        self._learnt: Twin | None = None
        self._anchors: tuple[Array, Array] | None = None
        if rest := [name for name in names if name not in self.units]:
            self._learn(rest, tables or [self._stand_ins({name: defined[name] for name in rest})])

    def __call__(self, conditions: Array) -> Bands:
        """`conditions` (case, parameter) are taken as valid."""
        found = {name: (column,) * 3 for name, column in zip(self.space.names, conditions.T, strict=True)}
        found |= {name: (np.full(len(conditions), value),) * 3 for name, value in self._constants.items()}
        if self._own:
            found |= self.twin.bands(Query(self._own, conditions))
        if self._learnt:
            for name, (mean, lower, upper) in self._learnt.bands(Query(self._learnt.fields, conditions)).items():
                doubt = self._doubts.get(name, 0)
                found[name] = (mean[:, 0], lower[:, 0] - doubt, upper[:, 0] + doubt)
        bands = np.array([found[name] for name in self.names], float).transpose(1, 2, 0)
        if self._anchors:
            bands += self._closeness(conditions, self._anchors[0]) @ self._anchors[1]
        return Bands(*bands)

    def anchor(self, conditions: Array, values: Array) -> None:
        """Correct the outputs, so that they pass through solved `values` (case, output) and fade back around them.

        A model smooths over its cases, and a retrained one may not be promoted; this makes each solve count anyway.
        """
        self._anchors = None
        among = self._closeness(conditions, conditions) + 1e-6 * np.eye(len(conditions))
        self._anchors = conditions, np.linalg.solve(among, values - self(conditions).mean).astype(float)

    def _closeness(self, conditions: Array, others: Array) -> Array:
        """A Matérn 3/2 kernel."""
        reach = REACH * np.sqrt(len(self.space.names) / 3)
        distance = cdist(self.space.to_unit(conditions), self.space.to_unit(others)) / reach
        return np.asarray((1 + distance) * np.exp(-distance))

    def _learn(self, names: list[str], tables: list[xr.Dataset]) -> None:
        """Fit `pod` to the numbers as to fields of one node, which gives them intervals and the cheaper fidelity."""
        for name in names:
            if name not in tables[-1]:
                raise FlametwinError(f"the solved cases cannot give {name}; store its fields, or choose another output")
            self.units[name] = tables[-1][name].attrs.get("units", "")
            if not np.ptp(tables[-1][name].values):
                self._constants[name] = float(tables[-1][name][0])
        varying = [name for name in names if name not in self._constants]
        levels = []
        for table in tables[-2:]:
            values = {n: table[n].values[:, None] for n in varying if n in table and np.ptp(table[n].values)}
            if values:
                conditions = dict(zip(self.space.names, table["parameters"].values.T, strict=True))
                levels.append(snapshots(conditions, [0.0], values))
        if levels:
            self._learnt = fit(levels, "pod", space=self.space)
            self.errors |= self._learnt.summary["errors"]

    def _stand_ins(self, statistics: Mapping[str, Statistic]) -> xr.Dataset:
        """Statistics of predicted fields. How far the fields' own intervals move them is added to theirs."""
        space, parts = self.space, []
        conditions = np.array(space.region.points) if space.region else sobol(space, 0, STAND_INS)
        fields = [name for name in self.twin.fields if any(name in item.names for item in statistics.values())]
        shifts: dict[str, list[Array]] = {name: [] for name in statistics}
        for rows in batches(len(conditions), self.twin.mean[self.twin.fields[0]].size):
            asked = dict(zip(space.names, conditions[rows].T, strict=True))
            found = self.twin.predict(asked, only=fields or self.twin.fields[:1])
            parts.append(tabulate(found, statistics, statistics))
            for name, statistic in statistics.items():
                shifts[name].append(_shift(found, name, statistic))
        self._doubts = {name: float(np.concatenate(values).mean()) for name, values in shifts.items()}
        return xr.concat(parts, "case")


def _shift(predicted: xr.Dataset, name: str, statistic: Statistic) -> Array:
    """(case,): how far a statistic moves when its fields go to the top of their intervals, or to their far side."""
    moved = {}
    for field in fields_of(statistic, predicted) & Expression(statistic.of).names:
        values, upper = predicted[field], predicted[f"{field}_upper"]
        above = values >= values.mean("node") if statistic.statistic == "std" else True
        moved[field] = upper.where(above, predicted[f"{field}_lower"])
    return np.abs(reduce(predicted.assign(moved), name, statistic) - reduce(predicted, name, statistic))


def warnings_of(errors: Mapping[str, float]) -> list[str]:
    if not (poor := [f"{name} ({error:.2f})" for name, error in errors.items() if error > POOR]):
        return []
    return [
        f"The twin's cross-validated error is large for {', '.join(poor)}; a constant's is 1. More cases would help."
    ]


def values_in(table: xr.Dataset, names: Sequence[str]) -> Array:
    """(case, output) from a table of cases; an output may be a parameter."""
    columns = [table[name] if name in table else table["parameters"].sel(parameter=name) for name in names]
    return np.column_stack([column.values for column in columns]).astype(float)
