"""No run is left looking alive.

A run is tagged with the name of a lock file in its study, which its process holds. A free lock means a killed run.
"""

import os
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas import filters
from prefect.client.schemas.objects import FlowRun, StateType
from prefect.states import Cancelled, Crashed

from flametwin.storage.files import is_locked, locked
from flametwin.storage.workspace import Workspace

SETTLE_SECONDS = 30

_TAG = re.compile(r"process-[0-9a-f]{8}")
_UNFINISHED = [StateType.PENDING, StateType.RUNNING, StateType.CANCELLING]
_OPEN_TASKS = filters.TaskRunFilter(
    state=filters.TaskRunFilterState(type=filters.TaskRunFilterStateType(any_=_UNFINISHED))
)


@contextmanager
def sign_of_life(study: Path) -> Iterator[IO[str]]:
    """A held lock, whose file name is the tag for the runs that live as long as it does."""
    with locked(study / ".locks" / f"process-{secrets.token_hex(4)}") as lock:
        yield lock


def sign(lock: IO[str], pid: int) -> None:
    """Say which process is to be interrupted if its run is cancelled."""
    print(os.uname().nodename, pid, file=lock, flush=True)


def tags_with(tags: list[str], lock: IO[str]) -> list[str]:
    """A run that is retried from the UI still has the tag of its first process."""
    return [*(tag for tag in tags if not _TAG.fullmatch(tag)), Path(lock.name).name]


def _lock_of(run: FlowRun) -> Path | None:
    tag = next(filter(_TAG.fullmatch, run.tags), None)
    return Path(str(run.parameters.get("folder"))) / ".locks" / tag if tag else None


def send(run: FlowRun, signal: int) -> None:
    """Signal the run's process, if that is on this machine."""
    with suppress(FileNotFoundError, ProcessLookupError):
        if (lock := _lock_of(run)) and is_locked(lock):
            host, _, pid = lock.read_text().strip().partition(" ")
            if host == os.uname().nodename:
                os.kill(int(pid), signal)


def close_dead(client: SyncPrefectClient, studies: list[Workspace] | None) -> list[FlowRun]:
    """Close the killed runs of these studies or, on the private server, of all. Returns the runs that live."""
    living, folders = [], [study.folder for study in studies or []]
    for run in client.read_flow_runs(flow_run_filter=_runs_in(_UNFINISHED)):
        lock = _lock_of(run)
        if lock is None or (studies and lock.parents[1] not in folders):
            continue
        # On a shared server, a lock that is not there may be on another machine's disk.
        if is_locked(lock) or (studies and not lock.exists()):
            living.append(run)
        else:
            close_ended(client, run.id)
    _close_late_tasks(client, [study.settings.name for study in studies or []])
    return living


def close_ended(client: SyncPrefectClient, id: UUID) -> FlowRun:
    """For a run whose process has gone: close it, unless it ended by itself."""
    run = client.read_flow_run(id)
    if run.state_type in _UNFINISHED:
        client.set_flow_run_state(id, Cancelled() if run.state_type == StateType.CANCELLING else _killed(), force=True)
        run = client.read_flow_run(id)
    if lock := _lock_of(run):
        lock.unlink(missing_ok=True)
    return run


def close_all(client: SyncPrefectClient) -> None:
    """For a server with no users left: wait for task states that are on their way, and close the runs still open."""
    for run in client.read_flow_runs(flow_run_filter=_runs_in(_UNFINISHED)):
        close_ended(client, run.id)
    before, deadline = None, time.monotonic() + SETTLE_SECONDS
    while time.monotonic() < deadline:
        _close_late_tasks(client, [])
        open_runs = client.read_task_runs(task_run_filter=_OPEN_TASKS)
        now = client.request("POST", "/task_runs/count", json={}).json(), {run.id for run in open_runs}
        if now == before:
            break
        before = now
        time.sleep(1 if open_runs else 0.1)
    for task in open_runs:
        client.set_task_run_state(task.id, _killed(), force=True)


def _close_late_tasks(client: SyncPrefectClient, tags: list[str]) -> None:
    """Tasks reach the server later than their run, so some open only after it has been closed."""
    ended = _runs_in([StateType.CRASHED, StateType.CANCELLED], tags)
    for task in client.read_task_runs(flow_run_filter=ended, task_run_filter=_OPEN_TASKS):
        client.set_task_run_state(task.id, _killed(), force=True)


def _runs_in(states: list[StateType], tags: list[str] | None = None) -> filters.FlowRunFilter:
    return filters.FlowRunFilter(
        state=filters.FlowRunFilterState(type=filters.FlowRunFilterStateType(any_=states)),
        tags=filters.FlowRunFilterTags(any_=tags) if tags else None,
    )


def _killed() -> Any:
    return Crashed(message="Its process was killed. Jobs run on, and the same command picks them up.")
