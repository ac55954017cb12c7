"""The settings that say what `serve` does unattended."""

import re
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from flametwin.sampling.plant.settings import Zone
from flametwin.schema import Label, Section, require_known

if TYPE_CHECKING:
    from flametwin.study import Settings

FlowName = Literal["generate", "rounds", "ingest", "train", "screen", "optimize", "sensitivity", "sensors"]


class Schedule(Section):
    """A run that `serve` starts again and again."""

    run: FlowName = Field(description="What is run.")
    cron: str | None = Field(None, description='When, such as `"0 22 * * *"` for each night at ten.')
    every_hours: float | None = Field(
        None, ge=1e-3, le=1e5, description="In place of `cron`: the interval, counted from a Monday's start."
    )
    time_zone: Zone | None = Field(None, description="Such as `Europe/Berlin`; by default the machine's.")
    options: dict[str, Any] = Field({}, description="The run's parameters, as in `{ more = 20, cases = 300 }`.")

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if (self.cron is None) == (self.every_hours is None):
            raise ValueError("give either `cron` or `every_hours`")
        return self


class Serve(Section):
    """What `serve` does unattended."""

    retrain: bool = Field(True, description="Train again when cases arrive.")
    quiet_seconds: PositiveFloat = Field(60, description="Retrain once nothing has arrived for this long.")
    longest_wait_seconds: PositiveFloat = Field(
        3600, description="While a campaign runs or cases keep coming, retrain this often."
    )
    settle_seconds: PositiveFloat = Field(30, description="A dropped file is whole once unchanged for this long.")
    patience_seconds: PositiveFloat = Field(
        600, description="How long a dropped result waits for its parameters, and a table for its files."
    )
    inbox_pattern: str | None = Field(
        None, description="How dropped files are named, such as `p{pressure}_T{inlet_T}.csv`."
    )
    poll_seconds: float = Field(5, ge=0.1, le=60, description="How often the study and the server are looked at.")
    schedules: dict[Label, Schedule] = Field({})

    def check_names(self, settings: "Settings") -> None:
        require_known("serve.inbox_pattern", re.findall(r"\{(\w+)\}", self.inbox_pattern or ""), settings.parameters)
        for name, schedule in self.schedules.items():
            if schedule.run == "screen" and not settings.plant:
                raise ValueError(f"serve.schedules.{name} screens a log; add a [plant] table that names it")
