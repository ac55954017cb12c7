"""`pod`: proper orthogonal decomposition with Gaussian processes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, ClassVar, Self

import numpy as np

from flametwin.errors import FlametwinError
from flametwin.surrogates.archive import revive
from flametwin.surrogates.cases import Cases
from flametwin.surrogates.guide import Guide, Link
from flametwin.surrogates.model import Estimate, HeldOut, Query, Training
from flametwin.surrogates.reduced import FULL_EFFORT, Reduced

BASIS_BYTES = 1.6e9  # all fields' modes together, so that the largest meshes train under 4 GB


@dataclass(frozen=True)
class PodOptions:
    """`modes` is the most POD modes that a field keeps."""

    modes: int = 128

    def __post_init__(self) -> None:
        if self.modes < 1:
            raise FlametwinError(f"modes is {self.modes}; give 1 or more")


@dataclass(frozen=True)
class Pod:
    """Each field and scalar has a basis and a regression of its own.

    With two fidelities, the part of an output in `links` is only what remains beside the `guide`'s share.
    """

    Options: ClassVar[type[Any]] = PodOptions

    parts: dict[str, Reduced]
    guide: Guide | None
    links: dict[str, Link]

    @classmethod
    def fit(cls, training: Training, options: PodOptions) -> Self:
        return cls.of(training, [*training.cases.fields, *training.cases.scalars], options)

    @classmethod
    def of(cls, training: Training, names: Sequence[str], options: PodOptions) -> Self:
        """Fit the fields and scalars `names` alone."""
        cases, low = training.cases, training.low
        low_names = [*low.fields, *low.scalars] if low and names else []
        steps = count(1)

        def modes(name: str) -> int:
            return min(options.modes, _room(training, name))

        def effort(name: str) -> int:
            return FULL_EFFORT if name == cases.fields[0] else 1

        def report(label: str) -> None:
            training.progress(next(steps), len(low_names) + len(names), f"pod: {label}")

        def alone(cases: Cases, name: str) -> Reduced:
            weights = cases.weights if name in cases.fields else None
            part = Reduced.fit(cases.conditions, cases.values(name), weights, modes(name), effort(name))
            report(f"low-fidelity {name}" if cases is low else name)
            return part

        if not (low and low_names):
            return cls({name: alone(cases, name) for name in names}, None, {})
        from flametwin.surrogates.linking import link, make_guide

        guide = make_guide({name: alone(low, name) for name in low_names}, low, cases)
        parts = {}
        links: dict[str, Link] = {}
        for name in names:
            parts[name], found = link(guide, cases, name, modes(name), effort(name))
            links |= {name: found} if found else {}
            report(name)
        return cls(parts, guide if links else None, links)

    @property
    def outputs(self) -> list[str]:
        return list(self.parts)

    def only(self, names: Sequence[str]) -> "Pod":
        links = {name: link for name, link in self.links.items() if name in names}
        return Pod({name: self.parts[name] for name in names}, self.guide if links else None, links)

    def predict(self, query: Query) -> dict[str, Estimate]:
        conditions, linked = (
            np.asarray(query.conditions),
            [name for name in query.names if name in self.links],
        )
        found = {name: self.parts[name].predict(conditions) for name in query.names if name not in linked}
        if self.guide and linked:
            low = self.guide.coefficients(conditions)
            for name in linked:
                link = self.links[name]
                remainder, scale = self.parts[name].predict(conditions, self.guide.hints(link.driver, low)[0])
                if link.gain.any():
                    self.guide.add(link, self.guide.parts[link.driver].refine(low[link.driver], conditions), remainder)
                found[name] = Estimate(remainder, scale)
        return found

    def held_out(self, training: Training) -> HeldOut:
        def estimate(name: str) -> Estimate:
            values, scale = self.parts[name].left_out()
            if self.guide and (link := self.links.get(name)):
                if link.gain.any():
                    self.guide.add(link, self.guide.unseen_refined[link.driver], values)
                for row, (true, optimism) in enumerate(zip(training.cases.values(name), link.optimism, strict=True)):
                    values[row] = true + optimism * (values[row] - true)
            if name in training.cases.scalars:
                values = values + (_scalar_optimism(training.cases) - 1) * (values - training.cases.values(name))
            return Estimate(values, scale)

        return HeldOut(np.arange(len(training.cases)), estimate)

    def state(self) -> Self:
        return self

    @classmethod
    def restore(cls, state: Any) -> Self:
        model: Self = revive(cls, state)
        return model


def _scalar_optimism(cases: Cases) -> float:
    """How much larger a scalar's errors are at new conditions than at left-out ones, as found on the combustors.

    A covariance that is tuned to one number for each case fits those cases too well, the more so the fewer they are.
    """
    return float(np.clip(5 * cases.conditions.shape[1] / len(cases), 2, 5))


def _room(training: Training, name: str) -> int:
    """How many modes of a field fit in memory. The primary field gets three times the others' share."""
    cases = training.cases
    nodes = sum(part.nodes * (len(part.fields) + 2) for part in (cases, training.low) if part)
    return max(1, int(BASIS_BYTES / (4 * nodes) * (3 if name == cases.fields[0] else 1)))
