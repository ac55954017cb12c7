"""Fitting `pod` to two fidelities; `guide.py` gives the form."""

from dataclasses import replace

import numpy as np

from flametwin.space import Array
from flametwin.surrogates.basis import pod_coefficients
from flametwin.surrogates.blending import Blend
from flametwin.surrogates.cases import Cases, Indices, Values, blocks
from flametwin.surrogates.gains import Gains
from flametwin.surrogates.guide import Guide, Link
from flametwin.surrogates.interpolation import Locator
from flametwin.surrogates.reduced import Reduced
from flametwin.surrogates.regression import Regression

SAMPLED_NODES = 3000  # enough to choose a driver, and to learn how gains are spread


def make_guide(parts: dict[str, Reduced], low: Cases, cases: Cases) -> Guide:
    """`parts` is the model of the `low` cases."""
    axes = min(low.points.shape[1], cases.points.shape[1])
    lift = Locator(low.points[:, :axes]).spread(cases.points[:, :axes])
    parts = {name: part for name, part in parts.items() if len(part.basis.modes)}
    partners, sizes, unseen, refined = cases.partners(low), {}, {}, {}
    for name, part in parts.items():
        regression = part.regression
        sizes[name] = float(np.sqrt(regression.mean(low.conditions).var(axis=0).sum())) or 1.0
        predicted = regression.mean(cases.conditions)
        unseen[name] = np.where(partners[:, None] < 0, predicted, regression.left_out[partners])
        by_region = part.refine(predicted, cases.conditions)
        refined[name] = np.where(partners[:, None] < 0, by_region, part.left_out_coefficients[:, partners])
    return Guide(parts, sizes, lift, unseen, refined)


def link(guide: Guide, cases: Cases, name: str, modes: int, effort: int) -> tuple[Reduced, Link | None]:
    """The remainder and the link of one output; or the output alone, if that does better when left out."""
    values = cases.values(name)
    flat, weights = values.reshape(len(cases), -1), cases.weights if values.ndim == 2 else np.ones(1)
    plain = pod_coefficients(flat, weights)[:, :modes]
    alone = Blend(cases.conditions, plain)
    trial = _Trial(guide, cases.conditions, name, values, weights)
    if trial.squared_error >= trial.weighted_sum((alone.residuals @ trial.target) ** 2):
        return Reduced.of(alone, values, plain, weights, effort), None
    remainder, gain = trial.subtract(flat)
    coefficients = pod_coefficients(remainder, weights)[:, :modes]
    part = Reduced.of(trial.blend, remainder.reshape(values.shape), coefficients, weights, effort)
    left_out = part.regression.left_out + trial.unseen_shift(part.regression)
    part = replace(part, regression=replace(part.regression, left_out=left_out))
    return part, Link(trial.driver, gain.reshape(values.shape[1:]), trial.gains.optimism)


class _Trial:
    """A link, learned on a sample of the nodes. Its driver has the output's name, or else follows it best."""

    def __init__(self, guide: Guide, conditions: Array, name: str, values: Values, weights: Array) -> None:
        self.guide, self.conditions, self.seen = guide, conditions, guide.coefficients(conditions)
        self.is_field = values.ndim == 2
        usable = np.flatnonzero(weights)
        self.sample = usable[:: max(1, len(usable) // SAMPLED_NODES)]
        self.target = values.reshape(len(values), -1)[:, self.sample].astype(float)
        self.weight = weights[self.sample] / weights[self.sample].sum()
        centring = np.eye(len(values)) - 1 / len(values)
        fits = {
            driver: Gains(centring, self._source(driver), self.target, self.weight)
            for driver in ([name] if name in guide.parts else guide.parts)
        }
        self.driver = min(fits, key=lambda driver: fits[driver].misfit)
        source = self._source(self.driver)
        rough = pod_coefficients(self.target - fits[self.driver].mean * source, self.weight)
        self.blend = Blend(conditions, rough, *guide.hints(self.driver, self.seen))
        self.gains = Gains(self.blend.residuals, source, self.target, self.weight)
        gain = self.gains(source, self.target)
        remainder = self.target - gain * source
        # A new condition has no low-fidelity solution: judge the link by what the guide would have predicted.
        errors = self.blend.residuals @ remainder - self.unseen_shift(self.blend.regression(remainder))
        errors += gain * (source - self._source(self.driver, unseen=True))
        self.squared_error = self.weighted_sum((self.gains.optimism[:, None] * errors) ** 2)

    def weighted_sum(self, squares: Array) -> float:
        return float(squares.sum(axis=0) @ self.weight)

    def unseen_shift(self, regression: Regression) -> Array:
        """(case, target): how its predictions change when hints are predicted, not solved."""
        hints = [self.guide.hints(self.driver, given)[0] for given in (self.guide.unseen, self.seen)]
        new, old = (regression.mean(self.conditions, given) for given in hints)
        return new - old

    def subtract(self, values: Values) -> tuple[Values, Values]:
        """The remainder of `values` (case, node), and the gain at every node."""
        source = self._expand(self.driver)
        if source is None:
            return values, np.zeros_like(values[0])
        remainder, gain = np.empty_like(values), np.empty_like(values[0])
        for block in blocks(*values.shape):
            lifted = self._lift(source, block)
            gain[block] = self.gains(lifted, values[:, block])
            remainder[:, block] = values[:, block] - gain[block] * lifted
        return remainder, gain

    def _expand(self, driver: str, unseen: bool = False) -> Values | None:
        """None where a field would drive a scalar, or the reverse: it then gives hints alone."""
        part = self.guide.parts[driver]
        if bool(part.shape) != self.is_field:
            return None
        return part.expand(self.guide.unseen_refined[driver]) if unseen else part.predict(self.conditions).mean

    def _lift(self, source: Values, nodes: Indices | slice) -> Values:
        return self.guide.lift.at(nodes)(source) if self.is_field else source[:, None]

    def _source(self, driver: str, unseen: bool = False) -> Array:
        source = self._expand(driver, unseen)
        return 0 * self.target if source is None else self._lift(source, self.sample).astype(float)
