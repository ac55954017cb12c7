"""What flametwin adds to the solver's own time, and whether a campaign survives being killed.

python benchmarks/campaign.py overhead   64 cold kiln cases, beside the same commands through xargs
python benchmarks/campaign.py kills      one kiln campaign, whose driver is killed 20 times
python benchmarks/campaign.py scaling    the driver and `status` with 200 and with 2,000 small mock cases
"""

import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from data import CACHE, fresh_study

from flametwin.campaign.setup import Setup
from flametwin.storage.workspace import Workspace

CASES, KILLS = 64, 20


def generate(folder: Path, cases: int) -> list[str]:
    return [sys.executable, "-m", "flametwin", "generate", str(folder), "--cold", "--cases", str(cases)]


def timed(command: list[str], **options) -> float:
    began = time.perf_counter()
    subprocess.run(command, check=True, **options)
    return time.perf_counter() - began


def overhead() -> None:
    """flametwin starts a private Prefect server with an empty history, as on a first use."""
    study = fresh_study("kiln", "kiln-seed1", {"sampling.seed": 1})
    with tempfile.TemporaryDirectory() as scratch:
        ours = timed(generate(study.folder, CASES), env=os.environ | {"FLAMETWIN_HISTORY": f"{scratch}/history"})
        setup = Setup(Workspace(study.folder), "wedge")
        for case in study.cases():
            setup.prepare(Path(scratch, case.id), case.parameters)
        commands = setup.spec.commands
        script = " && ".join(['cd "$0"', *(f"{line} > log.{line}" for line in commands.mesh + commands.solve)])
        theirs = timed(
            ["xargs", "-P", str(len(os.sched_getaffinity(0))), "-n", "1", "sh", "-c", script],
            input="\n".join(case.id for case in study.cases()).encode(),
            cwd=scratch,
            env=os.environ | setup.solver.environment(),
        )
    state = study.status()
    print(f"{state['cases']['stored']} cases, {state['solver']['core_seconds']:.0f} core-seconds in the solver")
    print(f"flametwin {ours:.1f} s, xargs {theirs:.1f} s, ratio {ours / theirs:.3f}")


def kills() -> None:
    """A stand-in for the solver's program notes each start and then runs the real one."""
    shutil.rmtree(log := CACHE / "kills", ignore_errors=True)
    log.mkdir(parents=True)
    program = log / "simpleReactingParcelFoam"
    program.write_text(f'#!/bin/sh\npwd >> "{log}/starts"\nexec simpleReactingParcelFoam\n')
    program.chmod(0o755)
    study = fresh_study("kiln", "kiln-seed2", {"sampling.seed": 2, "fidelities.wedge.commands.solve": [str(program)]})
    rng, killed = random.Random(), 0
    while True:
        with subprocess.Popen(generate(study.folder, 100)) as driver:
            try:
                driver.wait(rng.uniform(0, 40) if killed < KILLS else None)
                break
            except subprocess.TimeoutExpired:
                driver.kill()
                killed += 1
    starts = [line for line in (log / "starts").read_text().splitlines() if "attempt-" in line]
    ids = study.snapshots()["case"].values.tolist()
    print(f"{killed} kills, exit status {driver.returncode}: {study.status()['cases']}")
    print(f"{len(starts)} solves of {len({Path(line).parent for line in starts})} cases")
    print(f"{len(ids)} rows in the store, {len(set(ids))} distinct")


DRIVER = """
import resource, sys, time
import flametwin.flows.generate
loading = time.process_time()
flametwin.Study(sys.argv[1]).generate(int(sys.argv[2]))
print(loading, time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20)
"""


def scaling() -> None:
    """The driver's own CPU time, without its jobs' or the Prefect server's."""
    studies = {}
    for cases in (200, 2000):
        study = studies[cases] = fresh_study("kiln", f"mock{cases}", {"fidelities.wedge.physics.nodes": 200}, "mock")
        printed = subprocess.check_output([sys.executable, "-c", DRIVER, study.folder, str(cases)])
        loading, seconds, memory = map(float, printed.split())
        assert study.status()["cases"]["stored"] == cases
        each = f"{1000 * seconds / cases:.0f} ms of CPU for each ({1000 * (seconds - loading) / cases:.0f} once loaded)"
        print(f"{cases} mock cases: {each}, {memory:.2f} GB")
    for cases, study in studies.items():
        status = [sys.executable, "-m", "flametwin", "status", str(study.folder)]
        print(f"status with {cases}: {min(timed(status, stdout=subprocess.DEVNULL) for _ in range(9)):.3f} s")


if __name__ == "__main__":
    {"overhead": overhead, "kills": kills, "scaling": scaling}[sys.argv[1]]()
