"""One array as a function of the conditions: a POD basis, and a regression of its coefficients."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from flametwin.space import Array
from flametwin.surrogates.basis import Basis, pod_coefficients
from flametwin.surrogates.cases import Values
from flametwin.surrogates.model import Estimate
from flametwin.surrogates.regions import Regions
from flametwin.surrogates.regression import Regression

if TYPE_CHECKING:
    from flametwin.surrogates.blending import Blend

DROPPED = 0.1  # of an easy case's left-out error: modes that add up to less would only slow predictions
FULL_EFFORT = 3
BATCH = 256  # conditions whose coefficients for every region are held at a time


@dataclass(frozen=True)
class Reduced:
    """`shape` is that of one case: (node,) for a field, () for a scalar, (node, axis) for points.

    With `regions`, the columns of `basis.modes` are sorted by region, and each region has coefficients of its own.
    """

    shape: list[int]
    basis: Basis
    regression: Regression
    regions: Regions | None = None

    @classmethod
    def fit(cls, conditions: Array, values: Values, weights: Array | None, modes: int, effort: int = 0) -> Self:
        """`values` is (case, *shape); `weights` (node,) is for a field."""
        from flametwin.surrogates.blending import Blend

        coefficients = pod_coefficients(values.reshape(len(values), -1), weights)[:, :modes]
        return cls.of(Blend(conditions, coefficients), values, coefficients, weights, effort)

    @classmethod
    def of(
        cls, blend: "Blend", values: Values, coefficients: Array, weights: Array | None = None, effort: int = 0
    ) -> Self:
        """From the leading `pod_coefficients` of `values`, and a blend that was learned for them.

        `effort` is how many kinds of process each region of a field tries; with 0 it has no regions.
        """
        remaining = np.cumsum((coefficients**2).mean(axis=0)[::-1])[::-1]
        easy = np.quantile(((blend.residuals @ coefficients) ** 2).sum(axis=1), 0.25)
        kept = coefficients[:, remaining > (DROPPED / max(effort, 1)) ** 2 * easy]
        basis = Basis.along(values.reshape(len(values), -1), kept)
        regions = None
        if effort:
            from flametwin.surrogates.dividing import divide

            regions = divide(blend, kept, basis, weights, effort)
        return cls(list(values.shape[1:]), basis, blend.regression(kept), regions)

    def predict(self, conditions: Array, hints: Array | None = None) -> Estimate:
        coefficients, scale = self.regression.predict(conditions, hints)
        values = np.empty((len(conditions), len(self.basis.mean)), self.basis.modes.dtype)
        for start in range(0, len(conditions), BATCH):
            rows = slice(start, start + BATCH)
            refined = self.refine(coefficients[rows], conditions[rows], None if hints is None else hints[rows])
            self._fill(refined, values[rows])
        return Estimate(values.reshape(len(values), *self.shape), scale)

    def refine(self, coefficients: Array, conditions: Array, hints: Array | None = None) -> Array:
        """(region, case, mode), from the `regression`'s (case, mode) at the same conditions."""
        if self.regions is None:
            return coefficients[None]
        return self.regions.coefficients(self.regression.scaling(conditions, hints), coefficients)

    @property
    def left_out_coefficients(self) -> Array:
        """(region, case, mode): each training case, predicted from the others."""
        return self.regression.left_out[None] + (0 if self.regions is None else self.regions.left_out)

    def left_out(self) -> Estimate:
        return Estimate(self.expand(self.left_out_coefficients), self.regression.left_out_scale)

    def expand(self, coefficients: Array) -> Values:
        """(region, case, mode) to (case, *shape)."""
        values = np.empty((coefficients.shape[1], len(self.basis.mean)), self.basis.modes.dtype)
        self._fill(coefficients, values)
        return values.reshape(len(values), *self.shape)

    def _fill(self, coefficients: Array, values: Values) -> None:
        coefficients = coefficients.astype(values.dtype)
        if self.regions is None:
            np.matmul(coefficients[0], self.basis.modes, out=values)
        else:
            self.regions.fill(coefficients, self.basis.modes, values)
        values += self.basis.mean
