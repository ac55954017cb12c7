"""The flow that takes in results that were solved elsewhere."""

from typing import Any

from prefect import flow
from prefect.states import Completed

from flametwin.flows.history import exclusive, run_name
from flametwin.storage.workspace import Workspace
from flametwin.tasks.imports import import_inbox, record_imports


@flow(name="ingest", flow_run_name=run_name, persist_result=False)
def ingest(folder: str) -> Any:
    """Import what is whole in the inbox, set aside what is bad, and put every import into the history."""
    study = Workspace(folder)
    with exclusive(study, "ingest"):
        import_inbox(study)
        return Completed(message=record_imports(study))
