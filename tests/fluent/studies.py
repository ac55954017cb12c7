"""Fluent studies on a base case of a dozen cells, solved by the stand-in."""

import json
import sys
from pathlib import Path

import h5py
import numpy as np
import pyvista as pv
import tomlkit
from fluent.stand_in import SPECIES, flame
from readers.conftest import box, fluent_h5

from flametwin.campaign import plan, trial
from flametwin.campaign.driver import Campaign
from flametwin.cfd_templates import _merge, create_study
from flametwin.launchers import make_launcher
from flametwin.storage.workspace import Workspace

HERE = Path(__file__).parent


def write_base(path, names, dimension=3, unused=(), more="", cells=3):
    grid = box((cells, 2, 2)).translate((0, 0, -1))
    if dimension == 2:
        flat = pv.ImageData(dimensions=(4, 3, 1)).cast_to_unstructured_grid()
        quads = flat.cell_connectivity.reshape(-1, 4)[:, [0, 1, 3, 2]]
        grid = pv.UnstructuredGrid({pv.CellType.QUAD: quads}, np.asarray(flat.points, float))
    stem = path.name.removesuffix(".cas.h5")
    fluent_h5(path.parent, grid, stem)
    path.with_name(f"{stem}.dat.h5").unlink()
    entries = " ".join(
        f'((name . "{name}") (description . "") (definition . "1") (parameterid . ""))' for name in names
    )
    uses = " ".join(f'(vmag (expr . "{name}"))' for name in names if name not in unused)
    with h5py.File(path, "r+") as file:
        del file["settings/Rampant Variables"]
        mixture = f"(materials ((gas mixture (chemical-formula . #f) (species (names ({' '.join(SPECIES)}) () ())))))"
        file["settings/Rampant Variables"] = np.bytes_([f"(37 (\n(named-expressions ({entries}))\n{mixture}\n{more}))"])
        file["settings/Thread Variables"] = np.bytes_([f"(39 (4 velocity-inlet inlet 1) ({uses}))"])


class Site:
    """A study, with a `fluent` on the PATH."""

    def __init__(self, root, monkeypatch):
        self.root, self.folder = root, root / "my study"
        program = root / "fluent"
        program.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{HERE / "stand_in.py"}" "$@"\n')
        program.chmod(0o755)
        monkeypatch.setenv("PATH", str(root), prepend=":")
        monkeypatch.setenv("STAND_IN", str(root))
        self.script()

    def init(self, template="kiln"):
        create_study(template, self.folder, "fluent")
        self.edit("[launcher]\ncores = 1\nlicence_wait_seconds = 0.01\n[sampling]\ntest_share = 0")
        settings = self.study.settings
        self.fidelity = next(iter(settings.fidelities))
        for spec in settings.fidelities.values():
            write_base(self.folder / spec.fluent.case, settings.parameters, spec.fluent.dimension)
        return self

    @property
    def study(self):
        return Workspace(self.folder)

    def edit(self, text):
        settings = tomlkit.parse((self.folder / "study.toml").read_text())
        _merge(settings, tomlkit.parse(text))
        (self.folder / "study.toml").write_text(tomlkit.dumps(settings))

    def set(self, table, text):
        self.edit(f"[fidelities.{self.fidelity}{'.' if table else ''}{table}]\n{text}")

    def change(self, old, new, name="case.jou"):
        path = self.folder / "templates/fluent" / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def checkpoint_after(self, seconds):
        self.set("", "time_limit_hours = 1")
        self.set("fluent", f"checkpoint_minutes = {60 - seconds / 60}")

    def script(self, *events):
        (self.root / "script").write_text("\n".join(events))

    @property
    def calls(self):
        return [json.loads(line) for line in (self.root / "calls").read_text().splitlines()]

    def setup(self):
        return trial.validate(self.study)[self.fidelity]

    def check(self):
        for setup in trial.validate(self.study).values():
            trial.try_short_case(setup, make_launcher(setup.study.settings.launcher), again=True)

    def generate(self, count, once=False):
        """Solve cases one by one, and return them in that order. With `once`, each gets a single attempt."""
        study = self.study
        campaign = Campaign(study, trial.validate(study), make_launcher(study.settings.launcher))
        plan.commit(study, dict.fromkeys(study.settings.fidelities, count))
        cases = []
        for case in campaign.due():
            while (case := campaign.advance(case)).state == "pending" and not once:
                pass
            cases.append(case)
        return cases

    def attempt(self, case, number=None):
        return self.study.ledger.attempt_folder(case, number)

    def assert_true_field(self, case):
        data = self.study.store(case.fidelity, "plane").open().sel(case=case.id)
        expected = flame(data["points"].values[:, 0], case.parameters.values())
        np.testing.assert_allclose(data["T"].values, expected, atol=0.01)
