"""The `[plant]` table of study.toml."""

import re
import zoneinfo
from collections.abc import Collection
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PositiveFloat, model_validator

from flametwin.errors import FlametwinError
from flametwin.expressions import Expression
from flametwin.schema import Name, Section, require_known

DateOrder = Literal["day-first", "month-first", "year-first"]


def parse_formula(text: str) -> tuple[Expression, dict[str, str]]:
    """A formula over tags, and the tag behind each of its variables. Backticks quote a tag's name."""
    tags: dict[str, str] = {}

    def variable(match: re.Match[str]) -> str:
        name = f"tag_{len(tags) + 1}_"
        tags[name] = match[1]
        return name

    try:
        expression = Expression(re.sub(r"`([^`]+)`", variable, text))
    except FlametwinError as error:
        cause = re.sub(r"tag_\d+_", lambda match: f"`{tags.get(match[0], match[0])}`", str(error))
        raise FlametwinError(f"{cause}, with a tag such as `FT-101.PV` between backticks") from error
    if not expression.names:
        raise FlametwinError(f"{text!r} uses no tag; name one, as in `FT-101.PV` > 5")
    return expression, {name: tags.get(name, name) for name in sorted(expression.names)}


def zone(name: str) -> zoneinfo.ZoneInfo:
    try:
        return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise FlametwinError(f"{name!r} is not a time zone; give one such as Asia/Shanghai or UTC") from error


def _formula(text: str) -> str:
    parse_formula(text)
    return text


TagFormula = Annotated[str, AfterValidator(_formula)]
Zone = Annotated[str, AfterValidator(lambda name: zone(name).key)]


class Signal(Section):
    """Where in the log a parameter or a measured output is."""

    tag: str | None = Field(None, description="A tag's name, with or without the unit in its header.")
    formula: TagFormula | None = Field(
        None, description="In place of `tag`: arithmetic on tags, each between backticks."
    )
    unit: str | None = Field(
        None, description="Of the tag or formula; by default the one that the log states, else the study's."
    )
    tolerance: PositiveFloat | None = Field(
        None, description="A change this small, in the study's unit, is steady; by default, set by the noise."
    )

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.tag is None) == (self.formula is None):
            raise ValueError("give either `tag` or `formula`")
        return self


class Plant(Section):
    """A plant's logs, from which the sampling method `dcs` takes its conditions."""

    logs: list[str] = Field([], description="Files or patterns, relative to the study; a replay needs none.")
    date_order: DateOrder | None = Field(None, description="Needed only where the dates cannot settle it.")
    time_zone: Zone | None = Field(None, description="Of times without an offset, such as `Europe/Berlin`.")
    decimal: Literal[".", ","] | None = Field(None, description="Needed only if all numbers are like 1,234.")
    parameters: dict[Name, Signal] = Field(min_length=1, description="One left out keeps its base value.")
    measured: dict[Name, Signal] = Field({}, description="Readings to compare with the study's scalars.")
    running: TagFormula | None = Field(
        None, description="Holds while the plant runs; by default, while its flows are away from zero."
    )
    alarm: TagFormula | None = Field(None, description="Holds while the plant is in alarm.")
    window_minutes: PositiveFloat | None = Field(
        None, description="The shortest steady window; by default, set by the log's step."
    )
    settle_minutes: float = Field(0, ge=0, description="Left out after each change.")
    spacing: float = Field(
        0.03, gt=0, lt=1, description="Two cases differ by this share of some parameter's range, at least."
    )

    def check_names(self, parameters: Collection[str], scalars: Collection[str]) -> None:
        """Refuse a mapping on to something that the study does not have."""
        require_known("plant.parameters", self.parameters, parameters)
        require_known("plant.measured", self.measured, scalars)
