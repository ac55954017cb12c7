"""The task that places and judges a study's sensors."""

from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE

from flametwin.storage.workspace import Workspace


@task(name="survey sensors", task_run_name="survey sensors", cache_policy=NO_CACHE, persist_result=False)
def survey_sensors(study: Workspace, changes: dict[str, Any]) -> dict[str, Any]:
    from flametwin.report.sensor_survey import survey_study

    return survey_study(study, changes)
