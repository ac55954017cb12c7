"""Fields from readings, for any model.

Readings alone are regressed on the training cases. With conditions, they correct the model's prediction along
the errors that it made on held-out cases.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from flametwin.space import Array
from flametwin.surrogates.atlas import Atlas
from flametwin.surrogates.calibration import scale_of
from flametwin.surrogates.cases import Indices, Values
from flametwin.surrogates.ensemble import LowRank
from flametwin.surrogates.interpolation import Stencil
from flametwin.surrogates.kalman import Flags, Gain, Observer, alike
from flametwin.surrogates.layout import Layout
from flametwin.surrogates.model import Estimate, Query

UNFAMILIAR = 2.0  # times the disagreement that chance explains: past it, readings are like no training case
ABSENT = 999  # in place of a level
REMEMBERED = 512  # gains, each for one output and one set of working sensors

# For each sensor, the model's scale in half octaves, or ABSENT. Rows with the same levels share their gains.
Levels = tuple[int, ...]


class Verdict(NamedTuple):
    """What the readings were found to be.

    Attributes:
        fault: (case, sensor), set aside for disagreeing with the rest.
        conflict: (case,), the readings contradict the conditions, which were set aside.
        unfamiliar: (case,), like no training case, or implying conditions outside the ranges.
    """

    fault: Flags
    conflict: Flags
    unfamiliar: Flags


class Reconstruction(NamedTuple):
    """`outputs` has each mean and half of its interval. `conditions` are estimated where readings stand alone."""

    outputs: dict[str, tuple[Values, Values]]
    conditions: Array
    verdict: Verdict


@dataclass(frozen=True, eq=False)
class Sensing:
    """One layout of sensors on one twin. `stencil` is `atlas.locate(layout)`."""

    atlas: Atlas
    layout: Layout
    stencil: Stencil

    def reconstruct(self, names: Sequence[str], conditions: Array | None, readings: Array) -> Reconstruction:
        """`readings` is (case, sensor), NaN where missing. Without `conditions`, each row needs a reading."""
        count, twin = len(readings), self.atlas.twin
        fault, excess = np.zeros(readings.shape, bool), np.zeros(count)
        alone, outside = np.full(count, conditions is None), np.zeros(count, bool)
        surprise, scales = readings - self.members(True)[1], np.ones(readings.shape)
        prior: dict[str, Estimate] = {}
        if conditions is not None:
            prior = twin.estimates(Query(list(dict.fromkeys([*names, *self.layout.fields])), conditions))
            expected = self._read(lambda field: prior[field].mean, conditions)
            unsure = np.column_stack([scale_of(prior[field]) for field in self.layout.fields]).clip(1e-30, 1e30)
            errors = (readings - expected) / unsure
            fault, excess = self._screen(errors, unsure, False)
            alone = excess > 1
            surprise[~alone], scales[~alone] = errors[~alone], unsure[~alone]
        fault[alone], excess[alone] = self._screen(surprise[alone], scales[alone], True)
        surprise[fault], readings = np.nan, np.where(fault, np.nan, readings)
        used = np.zeros((count, len(twin.space.names))) if conditions is None else conditions.copy()
        shapes = {name: ((count, *twin.mean[name].shape), twin.mean[name].dtype) for name in names}
        outputs = {name: (np.empty(*shape), np.empty(*shape)) for name, shape in shapes.items()}
        levels = _levels(surprise, scales)
        for rows in alike(np.column_stack([alone, excess > 1, levels])):
            key, by_itself = tuple(levels[rows[0]].tolist()), bool(alone[rows[0]])
            known = surprise[np.ix_(rows, np.not_equal(key, ABSENT))]
            if by_itself:
                used[rows], outside[rows] = self._conditions(key, known)
            taught = self.layout.learnt and excess[rows[0]] <= 1  # a net is no guide to readings unlike its own
            own = [name for name in names if taught and name in twin.modelled]
            learnt = twin.estimates(Query(own, None if by_itself else used[rows], readings[rows])) if own else {}
            for name, (mean, half) in outputs.items():
                if name in learnt or name not in self.atlas.ensemble.outputs:
                    found = learnt.get(name) or Estimate(twin.mean[name][None])
                    mean[rows], half[rows] = found.mean, np.multiply.outer(scale_of(found), twin.widths[name])
                elif by_itself:
                    mean[rows], half[rows] = self._alone(name, key, known, used[rows])
                else:
                    found = Estimate(prior[name].mean[rows], scale_of(prior[name])[rows])
                    mean[rows], half[rows] = self._corrected(name, key, known, found)
        for row in np.flatnonzero(excess > 1):
            for _, half in outputs.values():
                half[row] *= excess[row]
        verdict = Verdict(fault, alone & (conditions is not None), outside | (excess > UNFAMILIAR))
        return Reconstruction(outputs, used, verdict)

    @cached_property
    def members(self) -> Callable[[bool], tuple[Array, Array, Array]]:
        """At the sensors: the anomalies or residuals (member, sensor), their mean, and the RMS that they leave out."""
        return lru_cache(self._members)

    @cached_property
    def observer(self) -> Callable[[bool, Levels], Observer]:
        return lru_cache(REMEMBERED)(self._observer)

    @cached_property
    def gain(self) -> Callable[[str, bool, Levels], Gain]:
        return lru_cache(REMEMBERED)(self._gain)

    def _members(self, alone: bool) -> tuple[Array, Array, Array]:
        atlas, ensemble = self.atlas, self.atlas.ensemble
        conditions = ensemble.conditions[: None if alone else ensemble.solved]

        def batch(rows: slice) -> Array:
            def values(field: str) -> Values:
                kept = atlas.part(field, alone).coefficients[rows] @ atlas.modes(field, alone)
                if not alone:
                    return atlas.spread(kept)
                return atlas.filled(field, kept + ensemble.outputs[field].mean, conditions[rows])

            return self._read(values, conditions[rows])

        seen = np.vstack([batch(rows) for rows in atlas.batches(len(conditions))])
        lost = {field: self.stencil(atlas.spread(atlas.part(field, alone).lost)) for field in set(self.layout.fields)}
        mean = seen.mean(axis=0) * alone
        return seen - mean, mean, np.array([lost[field][i] for i, field in enumerate(self.layout.fields)], float)

    def _observer(self, alone: bool, levels: Levels) -> Observer:
        seen, _, lost = self.members(alone)
        present = np.not_equal(levels, ABSENT)
        variance = self.layout.noise[present] ** 2 / 2.0 ** np.array(levels)[present] + lost[present] ** 2
        tested = np.arange(self.atlas.ensemble.solved) if alone else self.atlas.ensemble.tested
        return Observer(seen[:, present], variance, tested, alone)

    def _gain(self, name: str, alone: bool, levels: Levels) -> Gain:
        sizes = self.atlas.ensemble.weights if self.atlas.twin.quantities[name].is_field else np.ones(1)
        return self.observer(alone, levels).gain(self.atlas.part(name, alone), self.atlas.modes(name, alone), sizes)

    def _read(self, values: Callable[[str], Values], conditions: Array) -> Array:
        """(case, sensor), from each field's `values` (case, node)."""
        readings = np.empty((len(conditions), len(self.layout)))
        for field in set(self.layout.fields):
            own = np.flatnonzero([name == field for name in self.layout.fields])
            positions, stencil = self.layout.positions[own], self.stencil.at(own)
            readings[:, own] = self.atlas.read(values(field), conditions, positions, stencil)
        return readings

    def _screen(self, surprise: Array, scales: Array, alone: bool) -> tuple[Flags, Array]:
        """Set aside the worst sensor of a row until the rest agree, a quarter of them at most.

        Returns the faults, and the disagreement left, where 1 is the most that chance explains. If no minority
        is to blame, none is set aside. Conditions outvote one or two sensors.
        """
        present = np.isfinite(surprise).sum(axis=1)
        allowed = np.where((present < 3) & (not alone), present, (present + 1) // 4)
        trial, active = surprise.copy(), np.arange(len(surprise))
        fault, excess = np.zeros(surprise.shape, bool), np.full(len(surprise), np.inf)
        for dropped in range(allowed.max(initial=0) + 1):
            each, together = self._disagreement(trial[active], scales[active], alone)
            found = np.maximum(each.max(axis=1), together)
            better = (found <= 1) | (dropped == 0) | (found <= UNFAMILIAR) & (excess[active] > UNFAMILIAR)
            rows = active[better]
            fault[rows], excess[rows] = np.isnan(trial[rows]) & ~np.isnan(surprise[rows]), found[better]
            trial[active, each.argmax(axis=1)] = np.nan
            active = active[(each.max(axis=1) > 1) & (allowed[active] > dropped)]
        for row in np.flatnonzero(alone & (fault.sum(axis=1) > 1)):
            if self._offset_explains(surprise[row]):
                fault[row], excess[row] = (
                    False,
                    max(part.max() for part in self._disagreement(surprise[[row]], scales[[row]], alone)),
                )
        return fault, excess

    def _offset_explains(self, surprise: Array) -> bool:
        """One offset in all thermocouples, as from °C given for K, is likelier than several faults."""
        present = np.isfinite(surprise)
        observer = self.observer(True, tuple(np.where(present, 0, ABSENT).tolist()))
        shared = np.array([field == self.layout.fields[0] for field in self.layout.fields])[present]
        return all(
            part.max() <= 1 for part in observer.disagreement(observer.without_offset(surprise[None, present], shared))
        )

    def _disagreement(self, surprise: Array, scales: Array, alone: bool) -> tuple[Array, Array]:
        levels, each, together = _levels(surprise, scales), np.zeros(surprise.shape), np.zeros(len(surprise))
        for rows in alike(levels):
            if (present := levels[rows[0]] != ABSENT).any():
                observer = self.observer(alone, tuple(levels[rows[0]].tolist()))
                each[np.ix_(rows, present)], together[rows] = observer.disagreement(surprise[np.ix_(rows, present)])
        return each, together

    def _alone(self, name: str, levels: Levels, surprise: Array, conditions: Array) -> tuple[Values, Values]:
        gain, modes = self.gain(name, True, levels), self.atlas.modes(name, True)
        mean: Values = (surprise @ gain.weights).astype(modes.dtype) @ modes + self.atlas.ensemble.outputs[name].mean
        if not self.atlas.twin.quantities[name].is_field:
            return mean[:, 0], gain.half
        return self.atlas.filled(name, mean, conditions), self.atlas.spread(gain.half)

    def _corrected(self, name: str, levels: Levels, surprise: Array, prior: Estimate) -> tuple[Values, Values]:
        """The twin's own interval shrinks as the held-out errors do."""
        gain, modes, scale = self.gain(name, False, levels), self.atlas.modes(name, False), scale_of(prior)
        before = self.gain(name, False, (ABSENT,) * len(levels)).half
        change: Values = (scale[:, None] * surprise @ gain.weights).astype(modes.dtype) @ modes
        shrunk = np.divide(gain.half, before, out=np.ones_like(before), where=before > 0)
        if self.atlas.twin.quantities[name].is_field:
            change, shrunk = self.atlas.spread(change), self.atlas.spread(shrunk)
        else:
            change, shrunk = change[:, 0], shrunk[0]
        return prior.mean + change, np.multiply.outer(scale.astype(change.dtype), shrunk * self.atlas.twin.widths[name])

    def _conditions(self, levels: Levels, surprise: Array) -> tuple[Array, Flags]:
        """The likeliest conditions behind readings, and whether they are surely outside the ranges.

        They shape a moving mesh, and the detail between anchors.
        """
        known, space = self.atlas.ensemble.conditions, self.atlas.twin.space
        gain = self._parameter_gain(levels)
        estimate = known.mean(axis=0) + surprise @ gain.weights
        slack = 2 * gain.half + np.subtract(space.upper, space.lower) / 10
        outside = np.abs(estimate - estimate.clip(space.lower, space.upper)) > slack + 1e-9 * np.abs(estimate)
        return estimate.clip(known.min(axis=0), known.max(axis=0)), np.asarray(outside.any(axis=1))

    @cached_property
    def _parameter_gain(self) -> Callable[[Levels], Gain]:
        known = self.atlas.ensemble.conditions
        sizes = 1 / np.where(np.ptp(known, axis=0) > 0, known.var(axis=0), np.inf)
        part = LowRank.of(known - known.mean(axis=0), sizes)

        @lru_cache(REMEMBERED)
        def gain(levels: Levels) -> Gain:
            weights, half = self.observer(True, levels).gain(part, part.modes(), sizes)
            return Gain(weights @ part.modes(), half)

        return gain


def _levels(surprise: Array, scales: Array) -> Indices:
    return np.where(np.isnan(surprise), ABSENT, np.round(2 * np.log2(scales))).astype(np.intp)
