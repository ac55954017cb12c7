"""One served run, in a process of its own."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from uuid import UUID

from prefect import tags
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.objects import FlowRun
from prefect.engine import handle_engine_signals
from prefect.flow_engine import run_flow
from prefect.states import Pending

from flametwin.flows import liveness
from flametwin.flows.deployments import load_flow
from flametwin.flows.history import connected
from flametwin.home import history_home


def start(client: SyncPrefectClient, run: FlowRun, flow: str, study: Path) -> "subprocess.Popen[bytes]":
    """The process inherits the run's sign of life. It finds the server by itself, so no secret is handed over."""
    with liveness.sign_of_life(study) as lock:
        client.update_flow_run(run.id, tags=[*run.tags, Path(lock.name).name])
        client.set_flow_run_state(run.id, Pending())
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, flow, str(run.id)],
            cwd=study,
            env=os.environ | {"FLAMETWIN_HISTORY": str(history_home())},
            stdin=subprocess.DEVNULL,
            pass_fds=[lock.fileno()],
            start_new_session=True,
        )
        liveness.sign(lock, process.pid)
    return process


def _run(flow: str, id: UUID) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a service or a background shell has it ignored
    with connected(), handle_engine_signals(id):
        with get_client(sync_client=True) as client:
            run = client.read_flow_run(id)
        with tags(*run.tags):
            run_flow(load_flow(flow), flow_run=run, return_type="state")


if __name__ == "__main__":
    try:
        _run(sys.argv[1], UUID(sys.argv[2]))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
