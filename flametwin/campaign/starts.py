"""Which finished cases a new one may start from."""

import contextlib
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from flametwin.campaign.plan import values_of
from flametwin.errors import FlametwinError
from flametwin.solvers import make_solver
from flametwin.solvers.base import Finished, Solver
from flametwin.storage.cases import Case
from flametwin.storage.starts import Policy
from flametwin.storage.workspace import Workspace

PASSED = "job.passed"  # left by a job whose case the driver has yet to store
TIGHTER = 0.1  # of the limits that a predicted start stops at, after a failed audit


class Starter:
    """Draws on training cases that passed the gate: nothing is ever fitted to a test case."""

    def __init__(self, study: Workspace) -> None:
        self.study = study
        self._solvers = {name: make_solver(spec) for name, spec in study.settings.fidelities.items()}
        self._pools: dict[str, dict[str, Finished]] = {}
        self._lock = threading.RLock()

    def start(self, solver: Solver, case: Case, folder: Path) -> float:
        """Give a rendered case the best start there is, and return the CPU seconds that this took."""
        mode = Policy.of(self.study.folder, case.fidelity).mode
        with self._lock:
            began = time.thread_time()
            new = Finished(values_of(self.study.settings.parameters, [case])[0], folder)
            new, *finished = [new] if mode == "cold" else self._with_neighbours(case, new)
            if finished and (mode == "predicted" or solver.tighten(folder, TIGHTER)):
                solver.start_from(new, finished)
            return time.thread_time() - began

    def keep(self, case: Case) -> float:
        """Keep a stored case's state for later ones, and return the CPU seconds that this took."""
        folder = self.study.ledger.attempt_folder(case)
        # A state that cannot be read only leaves later cases with one neighbour fewer.
        with self._lock, contextlib.suppress(FlametwinError):
            began = time.thread_time()
            if case.role == "train" and self._solvers[case.fidelity].save_state(folder):
                conditions = values_of(self.study.settings.parameters, [case])[0]
                self._pools.get(case.fidelity, {})[case.id] = Finished(conditions, folder)
            return time.thread_time() - began
        return 0.0

    def helpful_first(self, cases: list[Case]) -> list[Case]:
        """From the middle of the ranges outward, so that each case finds neighbours. Test cases keep their turn."""
        space = self.study.settings.space
        distance = np.linalg.norm(space.to_unit(values_of(space.names, cases)) - 0.5, axis=1)
        training = iter([cases[i] for i in np.argsort(distance, kind="stable") if cases[i].role == "train"])
        return [next(training) if case.role == "train" else case for case in cases]

    def forget(self) -> None:
        """Look again at which cases are stored."""
        self._pools.clear()

    def _with_neighbours(self, case: Case, new: Finished) -> list[Finished]:
        """`new`, then the others, nearest first. Until a fidelity has cases, a cheaper one's serve."""
        specs, space = self.study.settings.fidelities, self.study.settings.space
        levels = list(specs)[: list(specs).index(case.fidelity) + 1]
        levels = [name for name in reversed(levels) if specs[name].solver == specs[case.fidelity].solver]
        own, *cheaper = map(self.pool, levels)
        if not (pool := next(filter(None, (own, *cheaper)), None)):
            return [new]
        twins = {id: twin.folder for id, twin in cheaper[0].items()} if own and cheaper else {}
        if twins and case.role == "test":  # an audit starts as a training case would
            twins |= self._test_twin(replace(case, fidelity=levels[1]))
        others = [other._replace(twin=twins.get(id)) for id, other in pool.items()]
        offsets = space.to_unit(np.array([other.conditions for other in others])) - space.to_unit(new.conditions[None])
        order = np.argsort((offsets**2).sum(axis=1), kind="stable")
        return [new._replace(twin=twins.get(case.id)), *(others[index] for index in order)]

    def _test_twin(self, case: Case) -> dict[str, Path]:
        with contextlib.suppress(FileNotFoundError, FlametwinError):
            folder = self.study.ledger.attempt_folder(twin := self.study.ledger.reload(case))
            if twin.state == "stored" and self._solvers[case.fidelity].save_state(folder):
                return {case.id: folder}
        return {}

    def pool(self, fidelity: str) -> dict[str, Finished]:
        """The cases to start from, by id. Any whose state was never kept has it kept now."""
        if fidelity not in self._pools:
            self._pools[fidelity] = {}
            for case in self.study.ledger.cases(fidelity):
                passed = case.state == "running" and (self.study.ledger.attempt_folder(case) / PASSED).exists()
                if passed or case.state == "stored":
                    self.keep(case)
        return self._pools[fidelity]
