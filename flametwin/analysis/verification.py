"""Which point the solver should try next, and what its answers show.

The first trial is the twin's own choice. An optimiser seeks out the places where a model is too hopeful, so after a
miss the search keeps to a trust region around the solved cases, sized for the next error to be within tolerance.
"""

from dataclasses import dataclass

import numpy as np

from flametwin.analysis.fronts import Front, Numbers, Point, Senses, Trial, gains
from flametwin.analysis.optimize import Infeasible, Near, Search
from flametwin.space import Array

SAME = 0.01  # in shares of the ranges: nearer than this to a solved trial, another would show nothing new
LEAST_RADIUS = 0.05
AIM = 0.5  # of the tolerance: the error that a trust region is sized for


@dataclass(frozen=True)
class Evidence:
    """The solver's answers for one front."""

    objectives: Senses
    tolerance: float
    base: Trial | None
    trials: list[Trial]

    def beats_base(self, values: Numbers | None) -> bool:
        """No worse on any objective, and better on one."""
        if not (values and self.base and self.base.solved):
            return False
        gained = gains(self.objectives, values, self.base.solved).values()
        return min(gained) >= 0 < max(gained)

    @property
    def settled(self) -> Trial | None:
        """The trial that came out as predicted: within tolerance, inside the constraints, and with its gain."""
        for trial in self.trials:
            kept_promise = self.beats_base(trial.solved) or not self.beats_base(trial.predicted.values)
            if trial.miss(self.objectives) <= self.tolerance and not trial.broken and kept_promise:
                return trial
        return None

    @property
    def best(self) -> Trial | None:
        """The settled trial or else, of those that beat the base case, the one whose smallest gain is largest."""
        if not (self.base and (base := self.base.solved)):
            return None
        winners = [trial for trial in self.trials if not trial.broken and self.beats_base(trial.solved)]
        winners.sort(key=lambda trial: -min(gains(self.objectives, trial.solved or base, base).values()))
        return self.settled or next(iter(winners), None)

    def judge(self, front: Front) -> None:
        """Write the trials, and what they show, into the front."""
        if self.base:
            front.solved_base, front.trials, front.verified = self.base, self.trials, self.best
            front.verdict = self.verdict

    @property
    def verdict(self) -> str:
        if self.base and not self.base.solved:
            return f"Not verified: the base case, {self.base.case}, is {self.base.state}, so no gain can be measured."
        if not (best := self.best):
            tried = sum(trial.solved is not None for trial in self.trials)
            broken = sorted({rule for trial in self.trials if self.beats_base(trial.solved) for rule in trial.broken})
            why = f"without breaking {' or '.join(broken)}" if broken else "inside the constraints"
            return f"Not verified: none of the {tried} solved point(s) beat the base case {why}."
        outcome = "Verified: the solver confirms the gain"
        if not self.beats_base(best.solved):
            outcome = "A trade-off: the solver confirms these values, which do not beat the base case on every count"
        if not best.step:
            return f"{outcome}, in case {best.case}, which had been solved before."
        miss = best.miss(self.objectives)
        how = f"was within {100 * miss:.1f} %" if miss <= self.tolerance else f"missed by {100 * miss:.1f} %"
        return f"{outcome}, in case {best.case}. The prediction made before that solve {how}."


def next_point(search: Search, swept: Numbers, evidence: Evidence) -> Point | None:
    """None if the search has come to rest on a point that is already solved."""
    centres = _conditions([trial for trial in (evidence.base, *evidence.trials) if trial and trial.solved])
    near = None
    if solved := [trial for trial in evidence.trials if trial.solved]:
        # Around a solved case the error grows about in step with the distance.
        shrink = np.clip(AIM * evidence.tolerance / max(solved[-1].miss(evidence.objectives), 1e-12), 0.1, 1)
        radius = max(LEAST_RADIUS, float(shrink * solved[-1].step))
        lent = _training_cases(search, swept, radius if len(solved) > 1 else np.inf)
        last, names = solved[-1], search.response.names
        missed = [abs(last.predicted.values[name] - (last.solved or {})[name]) for name in names]
        near = Near(np.vstack([lent, centres]), radius, np.array(missed) if last.broken else 0.0)
    try:
        front = search.front(swept, near)
    except Infeasible:
        front = search.front(swept)
    point = front.points[front.chosen]
    return None if was_tried(search, point, evidence) else point


def was_tried(search: Search, point: Point, evidence: Evidence) -> bool:
    """An optimum often lies on a constraint, and a hair's breadth from a trial that broke it."""
    trials = filter(None, (evidence.base, *evidence.trials))
    return any(distance(search, point, _conditions([t])) < (SAME / 100 if t.broken else SAME) for t in trials)


def _training_cases(search: Search, swept: Numbers, reach: float) -> Array:
    """Those within `reach` of the held values. One may beat every trial, and the twin is as sure there.

    Cases at other held values rely on what the twin knows of those parameters, so they are given one chance only.
    """
    space, held = search.space, search.goal.fixed | swept
    if search.solved is None:
        return np.empty((0, len(space.names)))
    offsets = space.to_unit(search.solved) - space.to_unit(space.conditions(held))
    return np.asarray(search.solved[np.linalg.norm(offsets[:, space.columns(list(held))], axis=1) <= reach])


def distance(search: Search, point: Point, others: Array) -> float:
    """To the nearest of `others` (case, parameter), in shares of the ranges."""
    here = search.space.to_unit(np.array([list(point.parameters.values())]))
    return round(float(np.linalg.norm(search.space.to_unit(others) - here, axis=1).min()), 8)


def _conditions(trials: list[Trial]) -> Array:
    return np.array([list(trial.predicted.parameters.values()) for trial in trials])
