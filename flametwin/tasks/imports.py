"""Tasks that import dropped results, and show each imported file in the history."""

import os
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
    done, log = inbox_batches.take(study), get_run_logger()
    counts = map(len, (done.stored, done.known, done.refused))
    log.info("From the inbox, %d case(s) were stored, %d were there already, and %d were set aside", *counts)
    if done.held:
        log.warning("%d are held: if they match the solved cases, run `flametwin cases DIR adopt`", len(done.held))


def record_imports(study: Workspace) -> None:
    """A task run for each file on the receipts that imports have left, and a table of them all."""
    arrivals = Arrivals(study.folder)
    receipts = arrivals.receipts()
    rows = [row for receipt in receipts for row in arrivals.read_receipt(receipt)]
    for row in rows:
        imported_file(row.get("case") or Path(row["file"]).name, row, return_state=True)
    if rows:
        artifacts.imports(study, rows)
    for receipt in receipts:
        receipt.unlink()


@task(name="imported file", task_run_name="{name}", cache_policy=NO_CACHE, persist_result=False)
def imported_file(name: str, row: dict[str, Any]) -> Any:
    log = row.get("log")
    tail = log_tail(Path(log), LOG_LINES) if log and Path(log).is_file() and os.access(log, os.R_OK) else ""
    outcome = f"{row['state']}: {row['reason']}" if row["reason"] else row["state"]
    get_run_logger().info("%s was %s\n%s\n%s", row["file"], outcome, artifacts.values(row.get("parameters", {})), tail)
    return (Failed if row["state"] == "refused" else Completed)(message=outcome)
