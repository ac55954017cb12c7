"""Start, list and cancel jobs."""

import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from flametwin.errors import FlametwinError, suggest
from flametwin.launchers.jobs import Launcher
from flametwin.launchers.local import LocalLauncher
from flametwin.launchers.pbs import Pbs
from flametwin.launchers.runner import TICKET
from flametwin.launchers.slurm import Slurm
from flametwin.storage.files import read_json
from flametwin.study import Launching

LAUNCHERS: dict[str, Callable[[Launching], Launcher]] = {"local": LocalLauncher, "slurm": Slurm, "pbs": Pbs}


class Launchers:
    """New jobs go to the `chosen` launcher. One that an earlier command started stays with the launcher that has it."""

    def __init__(self, settings: Launching, name: str | None = None) -> None:
        self._all = {key: make(settings) for key, make in LAUNCHERS.items()}
        if (name := name or settings.kind) not in self._all:
            raise FlametwinError(f"there is no launcher {name!r}; {suggest(name, LAUNCHERS)}")
        self.chosen = self._all[name]

    def of(self, folder: Path) -> Launcher:
        try:
            return self._all[read_json(folder / TICKET)["launcher"]]
        except FileNotFoundError:
            return self._all["local"]

    def is_alive(self, folder: Path) -> bool:
        return self.of(folder).is_alive(folder)

    def wait(
        self, folder: Path, halt: threading.Event | None = None, tell: Callable[[str], None] | None = None
    ) -> bool:
        """Until the folder has no live job; False if `halt` was set first. `tell` hears its id in a queue."""
        launcher, since, halt = self.of(folder), time.monotonic(), halt or threading.Event()
        while launcher.is_alive(folder):
            if tell and (id := launcher.queued_as(folder)):
                tell(id)
                tell = None
            if halt.wait(min(5, (0.2 if launcher.remote else 0.02) + (time.monotonic() - since) / 500)):
                return False
        launcher.close(folder)
        return True

    def cancel(self, folders: Iterable[Path]) -> None:
        owners = {folder: self.of(folder) for folder in folders}
        for launcher in self._all.values():
            launcher.cancel([folder for folder, owner in owners.items() if owner is launcher])


def make_launcher(settings: Launching, name: str | None = None) -> Launchers:
    """For a command that starts jobs: it refuses at once if it cannot."""
    launchers = Launchers(settings, name)
    launchers.chosen.require()
    return launchers
