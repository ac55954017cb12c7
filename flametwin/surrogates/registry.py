"""The models by name. An entry says what its model needs and costs, without importing it."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass

from flametwin.errors import FlametwinError, suggest
from flametwin.surrogates.model import Model, Training


@dataclass(frozen=True)
class Size:
    """The size of a job of training. `values` counts cases × nodes × fields, at both fidelities."""

    cases: int
    low_cases: int
    nodes: int
    fields: int
    values: int

    @classmethod
    def of(cls, training: Training) -> "Size":
        cases, low = training.cases, training.low
        values = sum(len(part) * part.nodes * len(part.fields) for part in (cases, low) if part)
        return cls(len(cases), len(low) if low else 0, cases.nodes, len(cases.fields), values)


@dataclass(frozen=True)
class Entry:
    """How to find a model, and what to expect of it.

    Attributes:
        target: "module:Class", under `flametwin.surrogates`.
        seconds: about how many CPU seconds the defaults take, with imports and folds, for `auto` to plan by.
        least_cases: the fewest training cases that it takes.
        folds: how many refits, each without another fifth of the cases, stand in for `held_out`.
        grid: whether it needs the nodes on a 2D grid.
        low_fidelity: whether it takes `[low, high]`.
        sensors: whether it predicts from readings; it is then a `SensorModel`.
        any_points: whether it predicts between the nodes by itself.
    """

    target: str
    seconds: Callable[[Size], float]
    least_cases: int = 3
    folds: int = 1
    grid: bool = False
    low_fidelity: bool = False
    sensors: bool = False
    any_points: bool = False

    def load(self) -> type[Model]:
        module, _, name = self.target.partition(":")
        model: type[Model] = getattr(importlib.import_module(f"flametwin.surrogates.{module}"), name)
        return model

    def lack(self, training: Training) -> str | None:
        """Why the data does not suit this model, and the remedy; None if it does."""
        if len(training.cases) < self.least_cases:
            return f"needs {self.least_cases} training cases and has {len(training.cases)}; add cases"
        if self.grid and len(training.cases.grid_shape or ()) != 2:
            return "needs nodes on a 2D grid; resample on to one, or give the snapshots their grid_shape"
        if training.low and not self.low_fidelity:
            return "takes one fidelity; give it the high fidelity alone"
        return None


MODELS: dict[str, Entry] = {
    "pod": Entry(
        "pod:Pod", lambda size: (2.5 if size.low_cases else 0.5) * size.fields + 7e-8 * size.values, low_fidelity=True
    ),
    "autoencoder": Entry("autoencoder.model:Autoencoder", lambda size: 12 + 0.02 * size.cases, least_cases=8),
    "pfcn": Entry("pfcn.model:Pfcn", lambda size: 12 + 2e-3 * size.nodes, least_cases=8, grid=True),
    "mfrnet": Entry(
        "mfrnet.model:Mfrnet",
        lambda size: 6 + 0.5 * size.fields + 1e-7 * size.values,
        low_fidelity=True,
        sensors=True,
        any_points=True,
    ),
}


def entry(name: str) -> Entry:
    if name not in MODELS:
        raise FlametwinError(f"there is no model {name!r}; {suggest(str(name), ['auto', *MODELS])}")
    return MODELS[name]
