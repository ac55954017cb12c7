"""The flow that chooses where sensors go."""

from typing import Any

from prefect import flow

from flametwin.flows.history import run_name
from flametwin.storage.workspace import Workspace
from flametwin.tasks.models import write_report
from flametwin.tasks.sensors import survey_sensors


@flow(name="sensors", flow_run_name=run_name, persist_result=False)
def sensors(
    folder: str,
    count: int | None = None,
    field: str | None = None,
    noise: float | None = None,
    regions: list[str] | None = None,
    spacing: float | None = None,
) -> dict[str, Any]:
    """Place sensors beside the installed ones, try them on the test cases, and report. None leaves it to study.toml."""
    study = Workspace(folder)
    found = survey_sensors(
        study, {"count": count, "field": field, "noise": noise, "regions": regions, "spacing": spacing}
    )
    write_report(study)
    return found
