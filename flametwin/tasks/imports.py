"""Tasks that import dropped results, and show each imported file in the history."""

import os
from collections import Counter
from pathlib import Path
from typing import Any

from prefect import get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed, Failed

from flametwin.campaign import inbox_batches
from flametwin.campaign.judge import log_tail
from flametwin.storage.arrivals import Arrivals
from flametwin.storage.workspace import Workspace
from flametwin.tasks import artifacts

LOG_LINES = 12


@task(name="import inbox", task_run_name="import inbox", cache_policy=NO_CACHE, persist_result=False)
def import_inbox(study: Workspace) -> None:
    done = inbox_batches.take(study)
    for file in done.known:
        get_run_logger().info("%s was there already", file)
    for file, reason in done.refused.items():
        get_run_logger().warning("%s is set aside: %s", file, reason)


def record_imports(study: Workspace) -> str:
    """A task run for each file on the receipts that imports have left, and a table of them. Returns their counts."""
    arrivals = Arrivals(study.folder)
    receipts = arrivals.receipts()
    rows = [row for receipt in receipts for row in arrivals.read_receipt(receipt)]
    for row in rows:
        imported_file(row.get("case") or Path(row["file"]).name, row, return_state=True)
    if rows:
        artifacts.imports(study, rows)
    for receipt in receipts:
        receipt.unlink()
    counts = Counter(row["state"] for row in rows)
    held = f"; {counts['held']} held until `flametwin cases DIR adopt`" if counts["held"] else ""
    return f"{counts['stored']} stored, {counts['refused']} refused{held}"


@task(name="imported file", task_run_name="{name}", cache_policy=NO_CACHE, persist_result=False)
def imported_file(name: str, row: dict[str, Any]) -> Any:
    log = row.get("log")
    tail = log_tail(Path(log), LOG_LINES) if log and Path(log).is_file() and os.access(log, os.R_OK) else ""
    outcome = f"{row['state']}: {row['reason']}" if row["reason"] else row["state"]
    get_run_logger().info("%s was %s\n%s\n%s", row["file"], outcome, artifacts.values(row.get("parameters", {})), tail)
    return (Failed if row["state"] == "refused" else Completed)(message=outcome)
