"""The best linear estimate of an output from readings, learnt on an ensemble and judged on left-out members."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flametwin.space import Array
from flametwin.surrogates.calibration import LEVEL
from flametwin.surrogates.cases import Indices, Values
from flametwin.surrogates.ensemble import LowRank

Flags = NDArray[np.bool_]

DISTRUST = (0, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1, 3, 1e9)  # of a reading's variance, added to its noise
WORTHWHILE = 0.9  # of the mean square error without readings: a smaller gain on the model may be chance
DRAWS = 400  # pairs of a member and noise, from which intervals and limits are sized
SAMPLED_ANCHORS = 500
LEAST_LIMIT = 4.0  # standard deviations: a sound sensor passes it once in 16,000 readings
MARGIN = 1.25  # on the disagreement that left-out members show


class Gain(NamedTuple):
    """`weights` (sensor, mode) turn readings into coefficients; `half` (anchor,) is half of the 90 % interval."""

    weights: Array
    half: Values


@dataclass(frozen=True)
class Observer:
    """Sensors that read `seen` (member, sensor), plus noise of `variance` (sensor,).

    `centred` says that the members' own mean was taken off. Only the members `tested` are left out in turn.
    """

    seen: Array
    variance: Array
    tested: Indices
    centred: bool

    def gain(self, target: LowRank, modes: Values, sizes: Array) -> Gain:
        """For `target`, with its `modes` (mode, anchor) and the anchors' weights `sizes`."""
        weights, errors, _ = self._best(target)
        covariance = errors.T @ errors / len(errors) + (weights.T * self.variance) @ weights
        spread = np.sqrt(((covariance.astype(modes.dtype) @ modes) * modes).sum(axis=0).clip(0) + target.lost**2)
        sample = np.flatnonzero(spread * sizes > 0)
        sample = sample[:: len(sample) // SAMPLED_ANCHORS + 1]
        factor = 0.0
        if len(sample):
            rows, noise = self._draws
            misses = (errors[rows] + noise @ weights) @ modes[:, sample]
            ratios = np.hypot(misses, target.lost[sample]) / spread[sample]
            level = min(LEVEL * (1 + 1 / len(self.tested)), 0.97)  # a quantile of few members falls short
            shares = np.broadcast_to(sizes[sample], ratios.shape)
            factor = float(np.quantile(ratios, level, weights=shares, method="inverted_cdf"))
        return Gain(weights, factor * spread)

    def rms(self, target: LowRank, sizes: Array) -> float:
        """The cross-validated error in `target`."""
        return float(np.sqrt(self._best(target)[2] + np.average(target.lost**2, weights=sizes)))

    def disagreement(self, readings: Array) -> tuple[Array, Array]:
        """How far each reading (row, sensor) is from what the others imply, and each row from the members.

        Above 1, chance does not explain it.
        """
        each, together = _scores(readings, self._precision)
        return each / self._limits[0], together / self._limits[1]

    def without_offset(self, readings: Array, shared: Flags) -> Array:
        """`readings` (row, sensor), less the likeliest offset that the sensors `shared` have in common."""
        pattern = shared.astype(float)
        pull = self._precision @ pattern
        return np.asarray(readings - np.outer(readings @ pull / max(float(pull @ pattern), 1e-300), pattern))

    @property
    def detectable(self) -> Array:
        """(sensor,): the fault at which a sensor is flagged half of the time."""
        return np.asarray(self._limits[0] / np.sqrt(np.diag(self._precision)))

    @cached_property
    def _limits(self) -> Array:
        """On both `_scores`. Fields are not Gaussian, so left-out members raise these above a Gaussian's."""
        rows, noise = self._draws
        count, found = len(self.seen), []
        for row in np.unique(rows):
            own = self.seen[row]
            readings = own * (count / (count - 1) if self.centred else 1) + noise[rows == row]
            each, together = _scores(readings, np.linalg.inv(self._covariance - np.outer(own, own) / count))
            found.append([each.max(axis=1), together])
        least = (LEAST_LIMIT, LEAST_LIMIT - 1 + np.sqrt(len(self.variance)))
        return np.asarray(np.maximum(least, MARGIN * np.quantile(np.hstack(found), 0.98, axis=1)))

    def _best(self, target: LowRank) -> tuple[Array, Array, float]:
        """The best of `_left_out`, and its mean square error.

        A few members show correlations that are not there, so readings are trusted only as far as helps
        the members that are left out: for some outputs, not at all.
        """
        found = [self._left_out(target.coefficients, distrust) for distrust in DISTRUST]
        squares = [
            ((errors[self.tested] ** 2).mean(axis=0) + self.variance @ w**2) @ target.energy for w, errors in found
        ]
        best = int(np.argmin(squares)) if self.centred or min(squares) < WORTHWHILE * squares[-1] else -1
        return *found[best], squares[best]

    def _left_out(self, coefficients: Array, distrust: float) -> tuple[Array, Array]:
        """The weights (sensor, mode), and each member's error (member, mode) had it been left out."""
        count = len(self.seen)
        covariance = self._covariance + distrust * np.diag(np.diag(self._covariance))
        solved = np.linalg.solve(covariance, self.seen.T) / count
        leverage = (self.seen * solved.T).sum(axis=1) + self.centred / count
        weights = solved @ coefficients
        return weights, (coefficients - self.seen @ weights) / np.maximum(1 - leverage, 1e-9)[:, None]

    @cached_property
    def _covariance(self) -> Array:
        covariance = self.seen.T @ self.seen / len(self.seen)
        return np.asarray(covariance + np.diag(self.variance + 1e-7 * np.diag(covariance)))

    @cached_property
    def _precision(self) -> Array:
        return np.asarray(np.linalg.inv(self._covariance))

    @cached_property
    def _draws(self) -> tuple[Indices, Array]:
        noise = np.random.default_rng(0).standard_normal((DRAWS, len(self.variance))) * np.sqrt(self.variance)
        return np.resize(self.tested, DRAWS), noise


def _scores(readings: Array, precision: Array) -> tuple[Array, Array]:
    """In standard deviations: each reading given the others, and each row's Mahalanobis distance."""
    pull = readings @ precision
    return np.abs(pull) / np.sqrt(np.diag(precision)), np.sqrt((pull * readings).sum(axis=1).clip(0))


def alike(keys: NDArray[np.generic]) -> list[Indices]:
    """The rows of `keys` (row, column), in groups that are equal."""
    if len(keys) < 2:
        return [np.arange(1)] * len(keys)
    which = np.unique(keys, axis=0, return_inverse=True)[1]
    return np.split(np.argsort(which, kind="stable"), np.cumsum(np.bincount(which))[:-1])
