"""Jobs as detached processes on this machine."""

import contextlib
import os
import signal
import subprocess
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from flametwin.errors import FlametwinError
from flametwin.launchers.jobs import LOG, RUNNER, Request, job_id
from flametwin.launchers.runner import EXIT
from flametwin.storage.files import is_locked, locked
from flametwin.study import Launching


class LocalLauncher:
    """A job inherits a lock on its folder, which is its sign of life: process ids get reused."""

    name = "local"
    remote = False

    def __init__(self, settings: Launching) -> None:
        usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self.cores = settings.cores or usable or 1

    def require(self) -> None:
        return None

    def submit(self, folder: Path, request: Request) -> None:
        with locked(folder / "job.lock") as lock, (folder / LOG).open("a") as log:
            process = subprocess.Popen(
                RUNNER,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )
        threading.Thread(target=process.wait, daemon=True).start()

    def is_alive(self, folder: Path) -> bool:
        return is_locked(folder / "job.lock") and not (folder / EXIT).exists()

    def queued_as(self, folder: Path) -> str | None:
        return None

    def close(self, folder: Path) -> None:
        return None

    def cancel(self, folders: Sequence[Path]) -> None:
        for folder in folders:
            self._cancel(folder)

    def _cancel(self, folder: Path) -> None:
        while self.is_alive(folder) and job_id(folder) is None:
            time.sleep(0.01)
        if not self.is_alive(folder):
            return
        host, _, pid = str(job_id(folder)).rpartition(":")
        if host != os.uname().nodename:
            raise FlametwinError(f"the job in {folder} runs on {host}; cancel it from there")
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(pid), signal.SIGTERM)
