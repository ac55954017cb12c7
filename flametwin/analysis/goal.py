"""What a search is asked for. The same settings serve study.toml and a call on a bare twin."""

import itertools
import math
from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, ValidationError, field_validator, model_validator

from flametwin.analysis.fronts import Numbers, Senses
from flametwin.errors import FlametwinError, suggest
from flametwin.expressions import Expression
from flametwin.names import RESERVED
from flametwin.schema import Formula, Label, Name, Section, explain

Reduction = Literal["mean", "std", "min", "max", "integral"]
MOST_FRONTS = 50


class Statistic(Section):
    """One number for each case, taken from its stored fields. Adding one solves and extracts nothing."""

    of: Formula = Field(description="A field, or a formula over fields, parameters and x, y, z.")
    statistic: Reduction = Field("mean", description="Weighted by area or volume.")
    where: Formula | None = Field(None, description='Only where this holds, such as `"x < 0.4"`.')
    over: Label | None = Field(None, description="An extraction; by default the one that is learnt.")
    unit: str = Field("", description="Shown in tables and plots; by default the field's.")

    @property
    def names(self) -> set[str]:
        return Expression(self.of).names | Expression(self.where or "1").names


class Goal(Section):
    """Objectives and constraints name parameters, scalars, `statistics`, or `max_T`, `std_T` and the like."""

    minimize: list[Name] = Field([], description="Objectives to lower.")
    maximize: list[Name] = Field([], description="Objectives to raise.")
    constraints: list[Formula] = Field([], description='Such as `"max_T <= 2000"`.')
    fixed: dict[Name, float] = Field({}, description="Parameters that are held, as `capacity = 1`.")
    sweep: dict[Name, Annotated[list[float], Field(min_length=1)]] = Field(
        {}, description="A front for each value, as `capacity = [0.75, 1, 1.25]`."
    )
    statistics: dict[Name, Statistic] = Field({})
    choose: Literal["better", "ideal"] = Field(
        "better", description="The point nearest the ideal: among those that beat the base case, or among all."
    )
    population: int = Field(100, ge=8, le=5000, description="Individuals in each generation of NSGA-II.")
    generations: int = Field(200, ge=1, le=10_000, description="Of NSGA-II.")
    seed: int = Field(0, ge=0, description="The same seed gives the same front.")

    @field_validator("minimize", "maximize", "constraints", mode="before")
    @classmethod
    def _one_or_many(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(settings)
        except ValidationError as error:
            raise FlametwinError(explain(error, cls)) from error

    @property
    def objectives(self) -> Senses:
        return {name: "min" if name in self.minimize else "max" for name in (*self.minimize, *self.maximize)}

    @property
    def outputs(self) -> list[str]:
        """The objectives, then whatever else the constraints read."""
        read = sorted({name for rule in self.constraints for name in Expression(rule).names})
        return list(dict.fromkeys([*self.objectives, *read]))

    @property
    def sweeps(self) -> list[Numbers]:
        """The swept values of each front."""
        steps = itertools.product(*map(dict.fromkeys, self.sweep.values()))
        return [dict(zip(self.sweep, values, strict=True)) for values in steps]

    def require_names(self, parameters: Collection[str], scalars: Collection[str], fields: Collection[str]) -> None:
        """Each message starts with the key at fault."""
        for key in ("fixed", "sweep"):
            require_outputs(key, getattr(self, key), parameters, ())
        if len(self.fixed) + len(self.sweep) >= len(parameters):
            raise FlametwinError("fixed and sweep hold every parameter; leave one free to search")
        for name, statistic in self.statistics.items():
            if name in {*parameters, *scalars, *fields, *RESERVED}:
                raise FlametwinError(f"statistics.{name} has a name that is taken; call it something else")
            require_outputs(f"statistics.{name}", sorted(statistic.names), [*fields, *parameters, *"xyz"], ())
        read = [name for rule in self.constraints for name in Expression(rule).names]
        for key, names in (("minimize", self.minimize), ("maximize", self.maximize), ("constraints", read)):
            require_outputs(key, names, [*scalars, *self.statistics, *parameters], fields)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name in sorted({*self.minimize} & {*self.maximize}):
            raise ValueError(f"{name} is in both minimize and maximize; keep one")
        for name in sorted(self.fixed.keys() & self.sweep.keys()):
            raise ValueError(f"{name} is both fixed and swept; keep one")
        for rule in self.constraints:
            if not set(rule) & set("<>"):
                raise ValueError(f"the constraint {rule!r} sets no limit; compare with <= or >=")
        if (count := math.prod(map(len, self.sweep.values()))) > MOST_FRONTS:
            raise ValueError(f"sweep asks for {count} fronts; keep to {MOST_FRONTS}")
        return self


def plain_statistics(fields: Iterable[str]) -> dict[str, Statistic]:
    """Those that need no definition, such as `max_T`."""
    return {f"{kind}_{name}": Statistic(of=name, statistic=kind) for name in fields for kind in get_args(Reduction)}


def require_outputs(key: str, names: Iterable[str], known: Collection[str], fields: Collection[str]) -> None:
    """Refuse a name that is neither `known` nor a plain statistic of one of the `fields`."""
    every = [*known, *plain_statistics(fields)]
    for name in names:
        if name in fields:
            raise FlametwinError(f"{key} names the field {name}; give one number, such as max_{name} or std_{name}")
        if name not in every:
            raise FlametwinError(f"{key} names unknown {name!r}; {suggest(name, every)}")
