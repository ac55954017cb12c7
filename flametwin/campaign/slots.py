"""How many jobs run at once, and whose turn it is."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from flametwin.study import Settings


class Halted(Exception):
    """The campaign is ending. Jobs run on, and the next one picks them up."""


class Turn(NamedTuple):
    """A job's place in the order, its case, and whether it gains by waiting for cases to start from."""

    rank: int
    fidelity: str
    id: str
    predicted: bool


class Slots:
    """Jobs are let in by rank, within the cores, licences and jobs allowed.

    Those with predicted starts go in waves that double: no more run at once than there are stored cases to start from.
    """

    def __init__(self, settings: Settings, cores: int, halt: threading.Event) -> None:
        self.stored: Counter[str] = Counter()  # training cases, by fidelity
        self.adopting: set[tuple[str, str]] = set()  # fidelity and id of running jobs that have yet to take their slot
        self._settings, self._cores, self._halt = settings, cores, halt
        self._jobs = min(filter(None, (settings.launcher.max_jobs, settings.launcher.licences)))
        self._running: list[Turn] = []
        self._waiting: list[Turn] = []
        self._changed = threading.Condition()

    def most(self, fidelity: str) -> int:
        """How many of a fidelity's jobs may ever run at once."""
        return max(1, min(self._jobs, self._cores // self._settings.fidelities[fidelity].cores))

    def wave(self, fidelity: str) -> int:
        return min(self.most(fidelity), max(self._settings.starts.first_wave, self.stored[fidelity]))

    @contextmanager
    def holding(self, turn: Turn, taken: bool = False) -> Iterator[None]:
        """Wait for a slot. A job that is running has `taken` one already."""
        with self._changed:
            self._waiting.append(turn)
            while not (taken or self._halt.is_set() or self._may_go(turn)):
                self._changed.wait(1)
            self._waiting.remove(turn)
            self.adopting.discard((turn.fidelity, turn.id))
            self._changed.notify_all()
            if self._halt.is_set():
                raise Halted
            self._running.append(turn)
        try:
            yield
        finally:
            with self._changed:
                self._running.remove(turn)
                self._changed.notify_all()

    def _may_go(self, turn: Turn) -> bool:
        """A cold job may pass those that wait for their wave, or for their twin at a cheaper fidelity."""
        if self.adopting or turn != min(other for other in self._waiting if other.predicted == turn.predicted):
            return False
        specs = self._settings.fidelities
        cores = sum(specs[other.fidelity].cores for other in (*self._running, turn))
        in_wave = sum(other.predicted and other.fidelity == turn.fidelity for other in self._running)
        fits = len(self._running) < self._jobs and (cores <= self._cores or not self._running)
        twin_runs = any(other.id == turn.id for other in self._running)
        return fits and not (turn.predicted and (twin_runs or in_wave >= self.wave(turn.fidelity)))
