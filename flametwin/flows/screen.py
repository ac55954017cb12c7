"""The flow that screens a plant's log."""

from prefect import flow

from flametwin.flows.history import run_name
from flametwin.storage.workspace import Workspace
from flametwin.tasks.plant import screen_logs


@flow(name="screen", flow_run_name=run_name, persist_result=False)
def screen(folder: str, all_logs: bool = False) -> None:
    """Find the steady windows in the plant's newest log, or in all, and write them to `screened/`."""
    screen_logs(Workspace(folder), all_logs)
