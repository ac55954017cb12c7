"""The flow that takes in results that were solved elsewhere."""

from prefect import flow

from flametwin.flows.history import exclusive, run_name
from flametwin.storage.workspace import Workspace
from flametwin.tasks.imports import import_inbox, record_imports


@flow(name="ingest", flow_run_name=run_name, persist_result=False)
def ingest(folder: str) -> None:
    """Import what is whole in the inbox, set aside what is bad, and put every import into the history."""
    study = Workspace(folder)
    with exclusive(study, "ingest"):
        import_inbox(study)
        record_imports(study)
