"""The flow that makes a twin."""

from prefect import flow

from flametwin.flows.history import exclusive, run_name
from flametwin.storage.models import Version
from flametwin.storage.workspace import Workspace
from flametwin.tasks.models import measure_drift, train_model, write_report


@flow(name="train", flow_run_name=run_name, persist_result=False)
def train(folder: str, model: str | None = None, launcher: str | None = None, keep_rollback: bool = False) -> Version:
    """Fit a twin to the stored cases, promote it if it is no worse, and report on the current one.

    With `keep_rollback`, a version that the study was rolled back to stays current.
    """
    study = Workspace(folder)
    with exclusive(study, "training"):
        measure_drift(study)
        version = train_model(study, model or study.settings.models.default, launcher, keep_rollback)
        write_report(study)
    return version
