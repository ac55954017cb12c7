"""The mock program, and each combustor's mock physics held against its study."""

import re
import runpy
import shutil
import subprocess
import sys
import tempfile
import tomllib
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
import pyvista as pv

from flametwin.errors import FlametwinError
from flametwin.extraction import gate, scalars
from flametwin.extraction.readers import read
from flametwin.extraction.rows import Sampler
from flametwin.names import is_species
from flametwin.sampling.design import sobol
from flametwin.solvers import mock_program
from flametwin.solvers.templates import Template
from flametwin.study import read_settings

TEMPLATES = Path(str(files("flametwin.cfd_templates")))
PROGRAM = [sys.executable, "-m", "flametwin.solvers.mock_program"]
FIDELITIES = [("kiln", "wedge"), ("coke_oven", "2d"), ("grate_furnace", "2d"), ("grate_furnace", "3d")]


class Mock:
    """One combustor's mock at one fidelity. Keywords replace parameters and settings alike."""

    def __init__(self, scratch, name="kiln", fidelity="wedge"):
        self.scratch, self.fidelity, self.settings = scratch, fidelity, read_settings(TEMPLATES / name)
        for part in ("common", name):
            shutil.copytree(TEMPLATES / part / "mock", scratch / name, dirs_exist_ok=True)
        self.template = Template(scratch / name)
        self.spec = tomllib.loads((TEMPLATES / name / "mock.toml").read_text())["fidelities"][fidelity]
        self.base = {key: parameter.base_value for key, parameter in self.settings.parameters.items()}
        self.samplers = {k: Sampler(v, scratch) for k, v in self.settings.extractions_at(fidelity).items()}

    def render(self, **changes):
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        self.template.render(folder, self.base | self.spec["physics"] | self.spec["numerics"] | changes)
        return folder

    def solve(self, **changes):
        folder = self.render(**changes)
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(folder)
            assert mock_program.main() == 0
        return folder / "result.vtm"

    def extract(self, **changes):
        """The result, the study's extractions of it, and its scalars."""
        result = read(self.solve(**changes))
        samples = {name: s.sample(result, s.spec.fields) for name, s in self.samplers.items()}
        wanted = self.settings.scalars_at(self.fidelity)
        return result, samples, scalars.evaluate(wanted, result, samples, self.base | changes, {})

    def refusals(self, result, values):
        checks = gate.physics(self.settings.gate, result, values, self.base)
        return {name for name, check in checks.items() if check.verdict == "failed" and name != "mass"}

    def design(self, count):
        return [dict(zip(self.base, row, strict=True)) for row in sobol(self.settings.space, 0, count).tolist()]


@pytest.fixture
def kiln(tmp_path):
    return Mock(tmp_path)


@pytest.mark.parametrize(("name", "fidelity"), FIDELITIES)
def test_a_design_gives_what_the_study_names_and_passes_its_gate(tmp_path, name, fidelity):
    mock = Mock(tmp_path, name, fidelity)
    for condition in mock.design(12):
        result, _, values = mock.extract(nodes=2000, **condition)
        assert not mock.refusals(result, values)
        assert min(values.values()) > 0
        species = np.array([v for key, v in result.mesh.cell_data.items() if is_species(key)])
        assert species.min() >= 0
        assert species.sum(axis=0) == pytest.approx(1, abs=0.005)


@pytest.mark.parametrize(("name", "fidelity"), FIDELITIES)
def test_every_parameter_changes_the_temperature(tmp_path, name, fidelity):
    mock = Mock(tmp_path, name, fidelity)
    base = read(mock.solve(nodes=600)).mesh["T"]
    for key, parameter in mock.settings.parameters.items():
        assert np.abs(read(mock.solve(nodes=600, **{key: parameter.range[1]})).mesh["T"] - base).max() > 1


@pytest.mark.parametrize(("name", "fidelity"), FIDELITIES)
def test_the_mesh_has_its_size_and_gas_leaves_by_the_outlet(tmp_path, name, fidelity):
    mock = Mock(tmp_path, name, fidelity)
    blocks = pv.read(mock.solve())
    mesh, outlet = blocks["internalMesh"], blocks["boundary"]["outlet"]
    assert mesh.n_cells == pytest.approx(mock.spec["physics"]["nodes"], rel=0.02)
    assert mesh.compute_cell_sizes(length=False, area=False)["Volume"].min() > 0
    corners = outlet.points[outlet.regular_faces]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    velocity = np.column_stack([outlet[f"U{axis}"] for axis in "xyz"])
    assert ((normals * velocity).sum(axis=1) > 0).all()
    assert (mesh.find_containing_cell(corners.mean(axis=1) + 0.01 * np.sign(normals)) == -1).all()


def test_the_kilns_front_is_sharp_and_moves(kiln):
    fronts = []
    for speed in (31.5, 34.6):
        mesh = read(kiln.solve(coal_air=speed)).mesh
        centres = mesh.cell_centers().points
        axis = centres[:, 1] < 0.02
        x, slope = centres[axis, 0], np.gradient(mesh["T"][axis], centres[axis, 0])
        assert slope.max() > 1000  # K/m
        fronts.append(x[slope.argmax()])
    assert fronts[1] - fronts[0] > 0.5


def test_the_coke_ovens_mesh_moves_around_its_partition_and_keeps_its_numbering(tmp_path):
    mock = Mock(tmp_path, "coke_oven", "2d")
    (first, samples, _), (second, _, _) = (mock.extract(nodes=2000, **c) for c in mock.design(2))
    assert np.array_equal(first.mesh.cell_connectivity, second.mesh.cell_connectivity)
    assert np.abs(first.mesh.points - second.mesh.points).max() > 0.1
    x = samples["grid"].points[~samples["grid"].mask, 0]
    assert len(x) == 5 * 183
    assert 0.374 < x.min() < x.max() < 0.524


@pytest.mark.parametrize(
    ("changes", "sign"),
    [
        ({"spacing": 185}, -1),
        ({"staging_ratio": 0.6}, 1),
        ({"second_height": 2341, "third_height": 4191}, -1),
        ({"egr_rate": 0.269}, -1),
    ],
)
def test_the_coke_oven_follows_the_papers_trends(tmp_path, changes, sign):
    mock = Mock(tmp_path, "coke_oven", "2d")
    base, changed = mock.extract()[2], mock.extract(**changes)[2]
    assert {name: np.sign(changed[name] - base[name]) for name in base} == {"outlet_NOx": sign, "beta": sign}


def test_the_furnaces_air_shares_trade_co_against_no(tmp_path):
    mock = Mock(tmp_path, "grate_furnace", "3d")
    shares = [{key: value for key, value in c.items() if key.startswith("air_")} for c in mock.design(12)]
    outlets = [read(mock.solve(nodes=3000, **air)).surfaces["outlet"] for air in shares]
    co, no = (np.array([outlet[name].mean() for outlet in outlets]) for name in ("CO", "NO"))
    assert co.max() > 2 * co.min()
    assert no.max() > 1.2 * no.min()
    assert np.corrcoef(np.log(co), no)[0, 1] < -0.5


def test_the_2d_furnace_is_a_biased_3d_and_no_scaled_copy(tmp_path):
    flat, deep = (
        Mock(tmp_path, "grate_furnace", fidelity).extract(nodes=nodes)
        for fidelity, nodes in (("2d", 2000), ("3d", 12000))
    )
    assert set(deep[0].units) - set(flat[0].units) == {"NO", "HCN", "NH3"}
    low, high = flat[1]["plane"], deep[1]["plane"]
    assert low.points[:, :2] == pytest.approx(high.points[:, :2], abs=1e-4)
    unexplained = np.sqrt(1 - np.corrcoef(low.fields["T"], high.fields["T"])[0, 1] ** 2)
    assert 0.1 < unexplained < 0.6
    assert flat[0].surfaces["outlet"]["CO"].mean() < deep[0].surfaces["outlet"]["CO"].mean()


def test_the_3d_furnace_reaches_the_size_of_a_real_case():
    physics = runpy.run_path(str(TEMPLATES / "grate_furnace/mock/physics.py"))
    case = {"dimensions": 3, "nodes": 2_600_000}
    x, y, z = physics["vertices"](case)
    fluid = ~physics["solid"](case, (x[1:] + x[:-1]) / 2, (y[:, 1:] + y[:, :-1]) / 2, z)
    assert fluid.sum() * (z.size - 1) == pytest.approx(2_600_000, rel=0.02)


@pytest.mark.parametrize(
    ("changes", "code", "ending"),
    [
        ({}, 0, "Converged in {} iterations"),
        ({"fault": "diverge"}, 1, "Diverged"),
        ({"fault": "diverge", "fault_when": "coal_feed > 2.65"}, 0, "Converged in {} iterations"),
        ({"fault": "stall"}, 0, "Stopped at the iteration cap"),
        ({"max_iterations": 5}, 0, "Stopped at the iteration cap"),
        ({"fault": "divrge"}, 2, "Error: numerics.fault is 'divrge'; did you mean 'diverge'?"),
        ({"nodes": 0}, 2, "Error: physics.nodes is 0; give from 1 to 10000000"),
    ],
)
def test_the_log_and_the_exit_code_tell_the_outcome(kiln, monkeypatch, capsys, changes, code, ending):
    monkeypatch.chdir(folder := kiln.render(**{"nodes": 100} | changes))
    with pytest.raises(SystemExit) as stop:
        runpy.run_path(mock_program.__file__, run_name="__main__")
    first, *steps, last = capsys.readouterr().out.splitlines()
    assert "mock" in first
    assert all(re.fullmatch(rf"Iteration {n} residual \S+", line) for n, line in enumerate(steps, 1))
    assert (stop.value.code, last) == (code, ending.format(len(steps)))
    assert (folder / "result.vtm").exists() == (code == 0)


def test_safer_settings_cure_a_divergence(kiln):
    assert kiln.solve(**{"nodes": 100, "fault": "diverge"} | kiln.spec["safer"]).exists()


def test_a_hang_does_not_end(kiln):
    with subprocess.Popen(PROGRAM, cwd=kiln.render(nodes=100, fault="hang"), stdout=subprocess.PIPE) as run:
        try:
            assert [run.stdout.readline() for _ in range(2)][1].startswith(b"Iteration 1 ")
            with pytest.raises(subprocess.TimeoutExpired):
                run.wait(0.5)
        finally:
            run.kill()


def test_seconds_are_slept(kiln, monkeypatch):
    naps = []
    monkeypatch.setattr(mock_program.time, "sleep", naps.append)
    kiln.solve(nodes=100, seconds=7)
    assert sum(naps) == pytest.approx(7)


@pytest.mark.parametrize(("name", "fidelity"), FIDELITIES[:3])
def test_a_bad_result_under_a_good_log_is_refused(tmp_path, capsys, name, fidelity):
    mock = Mock(tmp_path, name, fidelity)
    assert mock.refusals(read(mock.solve(nodes=500, fault="nan")), {}) == {"finite"}
    assert "lit" in mock.refusals(read(mock.solve(nodes=500, fault="unlit")), {})
    with pytest.raises(FlametwinError):
        read(mock.solve(nodes=500, fault="half_file"))
    assert capsys.readouterr().out.count("Converged in") == 3
