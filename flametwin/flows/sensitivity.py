"""The flow that finds which parameters matter."""

from prefect import flow

from flametwin.analysis.sensitivity import SAMPLES, Sensitivity
from flametwin.campaign import questions
from flametwin.flows.history import run_name
from flametwin.storage.workspace import Workspace
from flametwin.tasks.analyses import analyse_sensitivity, retrain
from flametwin.tasks.models import write_report


@flow(name="sensitivity", flow_run_name=run_name, persist_result=False)
def sensitivity(
    folder: str, outputs: list[str] | None = None, field: str | None = None, samples: int = SAMPLES, seed: int = 0
) -> Sensitivity:
    """Indices, one-at-a-time curves and forest importances for the `outputs`, and a map of what governs `field`."""
    study = Workspace(folder)
    if questions.is_outdated(study):
        retrain(study)
    found = analyse_sensitivity(study, questions.outputs_of(study, outputs), field, samples, seed)
    write_report(study)
    return found
