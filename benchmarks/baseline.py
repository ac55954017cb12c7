"""What users do today: a Sobol design from cold starts, fitted by EZyRB or by POD with scikit-learn.

It needs `pip install ezyrb==1.3.3`.
"""

from dataclasses import dataclass

import numpy as np
import xarray as xr

import flametwin
from flametwin.space import Space
from flametwin.surrogates.model import Query

MODES = 20


@dataclass
class Yardstick:
    """The fixed test cases, and the mean field that every model's error is measured against."""

    tests: xr.Dataset
    mean: np.ndarray
    space: Space

    def rms(self, predicted: np.ndarray) -> float:
        squares = (self.tests["T"].astype(float) - predicted) ** 2
        return float(np.sqrt(squares.weighted(self.tests["weights"]).mean()))

    def error(self, predicted: np.ndarray) -> float:
        return self.rms(predicted) / self.rms(self.mean)

    def of_twin(self, twin: flametwin.Twin) -> float:
        return self.error(twin.bands(Query(["T"], self.tests["parameters"].values))["T"].mean)

    def of_peer(self, peer, data: xr.Dataset) -> float:
        """Neither peer knows masks, so a solid node holds its mean over the cases in which it is fluid."""
        values = data["T"].fillna(data["T"].mean("case")).fillna(float(data["T"].mean())).values.astype(float)
        known, asked = (self.space.to_unit(part["parameters"].values) for part in (data, self.tests))
        for group in self.space.shares:  # the last share follows from the others, and would make the RBF singular
            known, asked = (np.delete(x, self.space.columns(group)[-1], axis=1) for x in (known, asked))
        return self.error(peer(known, values, asked))


def ezyrb(known: np.ndarray, values: np.ndarray, asked: np.ndarray) -> np.ndarray:
    from ezyrb import POD, RBF, Database, ReducedOrderModel

    if len(known) <= known.shape[1]:
        return np.full((len(asked), values.shape[1]), values.mean(axis=0))  # too few cases for its linear tail
    predicted = ReducedOrderModel(Database(known, values), POD(), RBF()).fit().predict(asked)
    return np.asarray(getattr(predicted, "snapshots_matrix", predicted))


def in_order(study: flametwin.Study, fidelity: str, extraction: str | None) -> tuple[xr.Dataset, np.ndarray]:
    """The stored T in the design's order, all for training, and the core-seconds spent up to each case."""
    rows = study.case_table(fidelity=fidelity)
    spent = np.cumsum([row["core_seconds"] for row in rows])
    stored = [index for index, row in enumerate(rows) if row["state"] == "stored"]
    data = study.snapshots(fidelity, extraction)
    data = data[[name for name in ("T", "parameters", "points", "weights", "mask") if name in data]]
    return data.sel(case=[rows[index]["id"] for index in stored]).load(), spent[stored]
