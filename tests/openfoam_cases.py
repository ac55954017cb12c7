"""Render and solve single cases of the shipped OpenFOAM templates, without a campaign."""

import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from support import require_openfoam

from flametwin.campaign.harvest import Harvester
from flametwin.campaign.setup import Setup
from flametwin.cfd_templates import create_study
from flametwin.extraction.logs import read_solver_log
from flametwin.launchers.jobs import RUNNER
from flametwin.storage.cases import Attempt, Case
from flametwin.storage.workspace import Workspace

MAIN_SPECIES = ("FUEL", "O2", "CO2", "H2O", "N2")


def make_setup(template, fidelity, folder, edits=None):
    """A new study's fidelity. `edits` maps a file of the study to (old text, new text)."""
    create_study(template, folder, "openfoam")
    for name, (old, new) in (edits or {}).items():
        text = (folder / name).read_text()
        assert old in text
        (folder / name).write_text(text.replace(old, new))
    return Setup(Workspace(folder), fidelity)


def render(setup, changes):
    return setup.template.texts(setup.placeholders(setup.base | changes))


def patch_values(text, keyword="fixedValue; value uniform"):
    """The number after `keyword` in each patch of a field file that has one."""
    return {name: float(value) for name, value in re.findall(rf"(\w+)\s*\{{[^{{}}]*{keyword}\s+([\d.e+-]+);", text)}


def inflow(texts, species):
    """kg/s of a species through each inlet that has a mass flow."""
    fractions = patch_values(texts[f"0/{species}"])
    return np.array([flow * fractions[name] for name, flow in patch_values(texts["0/U"], "massFlowRate").items()])


def solve(setup, changes, short=False):
    """The case's folder, its solver's log, and what would be stored of it; if `short`, after a few iterations."""
    require_openfoam()
    folder = Path(tempfile.mkdtemp(dir=setup.study.folder))
    case = Case("a", setup.base | changes, "train", "test", attempts=[Attempt(1, "", "", "local")])
    setup.prepare(folder, case.parameters)
    if short:
        setup.solver.shorten(folder)
    subprocess.run(RUNNER, cwd=folder, check=True)
    log = read_solver_log(folder / setup.solver.solver_logs()[0])
    return folder, log, Harvester(setup.study, setup.name).harvest(case, folder)


def print_responses(template, fidelity, cases):
    with tempfile.TemporaryDirectory() as scratch:
        setup = make_setup(template, fidelity, Path(scratch))
        for name, changes in cases.items():
            _, log, found = solve(setup, changes)
            scalars = " ".join(f"{key}={value:.5g}" for key, value in found.scalars.items())
            print(fidelity, name, log.outcome, log.iterations, scalars, flush=True)
