"""Which of a study's parameters matter."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from flametwin.api.base import StudyFolder, recording

if TYPE_CHECKING:
    from flametwin.analysis.sensitivity import Sensitivity


class Sensitivities(StudyFolder):
    def sensitivity(
        self,
        outputs: Sequence[str] | None = None,
        *,
        field: str | None = None,
        samples: int | None = None,
        seed: int = 0,
    ) -> "Sensitivity":
        """Analyse scalars and field statistics, map one field, and write it all to sensitivity/ and the report."""
        from flametwin.analysis.sensitivity import SAMPLES, require_options
        from flametwin.campaign import questions

        study = self._open()
        names, samples = questions.outputs_of(study, outputs), SAMPLES if samples is None else samples
        require_options(questions.learnt_fields(study), field, samples, seed)
        with recording(study):
            from flametwin.flows.sensitivity import sensitivity

            return sensitivity(str(self.folder), names, field, samples, seed)
