"""What a search finds, and what the solver says of it. All of it is plain JSON, and loads without numpy."""

from dataclasses import dataclass, field
from typing import Any, Literal

from flametwin.wording import number

Numbers = dict[str, float]
Senses = dict[str, Literal["min", "max"]]


@dataclass
class Point:
    """A condition, with the predicted objectives and constrained outputs, and their 90 % intervals."""

    parameters: Numbers
    values: Numbers
    lower: Numbers
    upper: Numbers


@dataclass
class Trial:
    """A point that was sent to the solver as `case`. `predicted` is what `model` said before that.

    `solved` is None until the case is stored. `step` is the distance, in shares of the ranges, from the nearest
    case that had been solved. `broken` lists the constraints that the solved values break.
    """

    case: str
    predicted: Point
    model: str
    step: float
    state: str = "pending"
    solved: Numbers | None = None
    broken: list[str] = field(default_factory=list)

    @property
    def errors(self) -> Numbers:
        """Of each prediction, as a share of the solved value."""
        return {name: share(self.predicted.values[name], value) for name, value in (self.solved or {}).items()}

    def miss(self, objectives: Senses) -> float:
        """The largest of the objectives' `errors`."""
        return max(abs(self.errors.get(name, float("inf"))) for name in objectives)


@dataclass
class Front:
    """The Pareto front at some `fixed` parameter values, in order of the first objective.

    `nearest_ideal` and `chosen` index `points`. `base` is the base case at the same fixed values. `verified` is the
    trial whose gain over `solved_base` the solver has confirmed, and `verdict` says how verification stands.
    """

    label: str
    fixed: Numbers
    points: list[Point]
    base: Point
    nearest_ideal: int
    chosen: int
    notes: list[str] = field(default_factory=list)
    solved_base: Trial | None = None
    trials: list[Trial] = field(default_factory=list)
    verified: Trial | None = None
    verdict: str = "Predicted only: the solver has not confirmed it."

    @property
    def optimum(self) -> Point:
        """The verified point with its solved values or, failing that, the chosen one with its predicted values."""
        if self.verified and (solved := self.verified.solved):
            return Point(self.verified.predicted.parameters, solved, solved, solved)
        return self.points[self.chosen]

    @property
    def reference(self) -> Numbers:
        """The base case's values: solved beside a verified optimum, and predicted beside a predicted one."""
        return (self.verified and self.solved_base and self.solved_base.solved) or self.base.values


@dataclass
class Optimization:
    """A front for each swept value. `units` covers parameters and outputs. `cases` are the training cases."""

    objectives: Senses
    constraints: list[str]
    units: dict[str, str]
    fronts: list[Front]
    model: str
    mock: bool
    warnings: list[str] = field(default_factory=list)
    cases: list[Numbers] = field(default_factory=list)
    fidelity: str = ""

    def gains(self, front: Front) -> Numbers:
        """Of the front's optimum over the base case, as shares of the base case's values. Positive is better."""
        return gains(self.objectives, front.optimum.values, front.reference)

    def changes(self, front: Front) -> Numbers:
        """The same for every output, where positive is higher."""
        return {name: share(value, front.reference[name]) for name, value in front.optimum.values.items()}

    def rows(self) -> list[dict[str, Any]]:
        """Every point as a row of a table. Predictions come with intervals, and solved cases with their ids."""
        rows = []
        for front in self.fronts:
            roles = {front.nearest_ideal: "nearest ideal", front.chosen: "chosen"}
            if front.chosen == front.nearest_ideal:
                roles[front.chosen] = "chosen, nearest ideal"
            rows.append(self._predicted(front, "base", front.base))
            rows += [self._predicted(front, roles.get(i, "front"), point) for i, point in enumerate(front.points)]
            base = front.solved_base
            for trial in (base, *front.trials):
                if trial and trial.solved:
                    role = "base" if trial is base else "verified" if trial == front.verified else "trial"
                    row = self._row(front, role, "solver", trial.predicted.parameters, trial.solved)
                    row |= self._gains(trial.solved, base.solved) if base and base.solved else {}
                    before = {f"{name}_predicted": value for name, value in trial.predicted.values.items()}
                    rows.append(row | before | {"case": trial.case})
        return rows

    def _predicted(self, front: Front, role: str, point: Point) -> dict[str, Any]:
        row = self._row(front, role, "twin", point.parameters, {})
        for name, value in point.values.items():
            row |= {name: value, f"{name}_lower": point.lower[name], f"{name}_upper": point.upper[name]}
        return row | self._gains(point.values, front.base.values)

    def _row(self, front: Front, role: str, source: str, parameters: Numbers, values: Numbers) -> dict[str, Any]:
        labels = {"front name": front.label, "point kind": role, "values from": source + " (mock)" * self.mock}
        return {**labels, **parameters, **values}

    def _gains(self, values: Numbers, base: Numbers) -> Numbers:
        return {f"{name}_gain_percent": 100 * gain for name, gain in gains(self.objectives, values, base).items()}


def share(value: float, reference: float) -> float:
    """How far a value lies above a reference, as a share of it; against a reference of zero, of the value."""
    return (value - reference) / (abs(reference) or abs(value) or 1)


def gains(objectives: Senses, values: Numbers, base: Numbers) -> Numbers:
    return {n: share(values[n], base[n]) * (1 if sense == "max" else -1) + 0.0 for n, sense in objectives.items()}


def label_of(swept: Numbers) -> str:
    return ", ".join(f"{name} = {number(value, 6)}" for name, value in swept.items())
