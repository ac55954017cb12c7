"""The settings that say what `optimize` looks for, and how long it tries to verify it."""

from typing import TYPE_CHECKING

from pydantic import Field, PositiveFloat, PositiveInt

from flametwin.analysis.goal import Goal
from flametwin.schema import require_known

if TYPE_CHECKING:
    from flametwin.study import Settings


class Optimize(Goal):
    """What `optimize` looks for: among parameters, scalars, `statistics`, and `max_T`, `std_T` and the like."""

    tolerance: float = Field(0.05, gt=0, lt=1, description="`--verify` ends when predictions are within this share.")
    rounds: PositiveInt = Field(6, description="The most points that `--verify` solves for a front, beside its base.")
    budget: PositiveFloat | None = Field(None, description="`--verify` starts no case after these core-hours.")

    def check_names(self, settings: "Settings") -> None:
        if not self.model_fields_set:
            return
        fields = [
            name
            for fidelity in settings.fidelities
            for extraction in settings.extractions_at(fidelity).values()
            for name in extraction.fields
        ]
        try:
            self.require_names(settings.parameters, settings.scalars, fields)
            for name, statistic in self.statistics.items():
                over = statistic.over or settings.learnt_extraction
                require_known(f"statistics.{name}.over", [over], settings.extractions)
        except ValueError as error:
            raise ValueError(f"optimize.{error}") from error
