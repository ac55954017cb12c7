"""What a surrogate model must do, and what it is given. The `Twin` does everything else."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from flametwin.space import Array, Space
from flametwin.surrogates.cases import Cases, Indices

Progress = Callable[[int, int, str], None]


def silent(done: int, total: int, label: str) -> None:
    """Progress that goes nowhere."""


@dataclass(frozen=True)
class Training:
    """One job of training. No test case is in it.

    Attributes:
        cases: the cases to fit, at the highest fidelity.
        low: cheaper cases on nodes of their own; `cases.partners(low)` pairs the two.
        checkpoint: a folder, which exists, for this model on these data with these options alone.
        previous: an earlier model of the same kind to go on from. Its nodes and outputs may differ.
    """

    cases: Cases
    space: Space
    low: Cases | None = None
    seed: int = 0
    progress: Progress = silent
    checkpoint: Path | None = None
    previous: "Model | None" = None


@dataclass(frozen=True)
class Query:
    """What to predict. Only a model that reads sensors, or takes any points, is given those.

    Attributes:
        names: some of the model's `outputs`.
        conditions: (case, parameter), in the parameters' own units; None when sensors stand alone.
        sensors: (case, sensor) readings; NaN where one is missing.
        points: (point, axis); None for the nodes that the model was trained on.
    """

    names: Sequence[str]
    conditions: Array | None
    sensors: Array | None = None
    points: Array | None = None


class Estimate(NamedTuple):
    """One output in its own unit: `mean` is a new array, (case, node) for a field or (case,) for a scalar.

    `scale` (case,) says how unsure the model is of each case, on any fixed positive scale. The twin
    turns it into intervals. None means that all cases are alike.
    """

    mean: NDArray[np.floating]
    scale: Array | None = None


class HeldOut(NamedTuple):
    """`estimate(name)` predicts the training cases `rows`, each by a model that did not fit it."""

    rows: Indices
    estimate: Callable[[str], Estimate]


class Model(Protocol):
    """A map from conditions to some of the fields and scalars."""

    Options: ClassVar[type[Any]]
    """A frozen dataclass of settings with defaults. `fit` checks users' options against its types."""

    @classmethod
    def fit(cls, training: Training, options: Any) -> Self:
        """Train, or raise a `FlametwinError` that says what the data lacks."""

    @property
    def outputs(self) -> Sequence[str]:
        """The fields and scalars that it predicts. The twin covers the rest with `pod`."""

    def predict(self, query: Query) -> Mapping[str, Estimate]: ...

    def held_out(self, training: Training) -> HeldOut | None:
        """Held-out predictions, if training left some; with None the twin refits on folds to get them."""

    def state(self) -> Any:
        """All that `restore` needs: dataclasses, dicts and lists of JSON values and numpy arrays."""

    @classmethod
    def restore(cls, state: Any) -> Self:
        """The inverse of `state`, with dicts for dataclasses (`archive.revive` rebuilds those)."""


class SensorModel(Model, Protocol):
    """A model that is registered with `sensors=True`."""

    @property
    def scalings(self) -> Any:
        """Its `sensors.layout` is the `Layout` that the model was trained to read."""
