"""The mock solver, as the pipeline sees it. The program itself is `mock_program`."""

import re
import sys
from pathlib import Path

from flametwin.launchers.jobs import Step
from flametwin.solvers.base import Solver
from flametwin.study import Fidelity


class Mock(Solver):
    def __init__(self, fidelity: Fidelity) -> None:
        self.fidelity = fidelity

    def steps(self, folder: Path) -> list[Step]:
        return [Step([sys.executable, "-P", "-m", "flametwin.solvers.mock_program"], "log.mock", resumable=True)]

    def environment(self) -> dict[str, str]:
        return {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

    def solver_logs(self) -> list[str]:
        return ["log.mock"]

    def shorten(self, folder: Path) -> None:
        text = re.sub(r"(?m)^fault *=.*", 'fault = "none"', (folder / "case.toml").read_text())
        (folder / "case.toml").write_text(re.sub(r"(?m)^seconds *=.*", "seconds = 0", text))

    def result(self, folder: Path) -> Path:
        return folder / "result.vtm"

    def bulk(self, folder: Path) -> list[Path]:
        return list(folder.glob("result*"))
