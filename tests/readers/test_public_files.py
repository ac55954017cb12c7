"""Real files from public repositories, against figures found by other programs."""

import numpy as np
import pytest

from flametwin.errors import FlametwinError
from flametwin.extraction.logs import read_solver_log
from flametwin.extraction.monitors import read_monitors
from flametwin.extraction.readers import read


@pytest.fixture
def folder(public_data):
    return public_data / "solver_files"


@pytest.mark.parametrize(
    ("name", "points", "cells", "field", "low", "high"),
    [
        ("fluent_h5/mixing_elbow.cas.h5", 66417, 17822, "T", 292.970459, 313.150819),
        ("fluent_h5/mixing_elbow.dat.h5", 66417, 17822, "p", -0.345990, 1.146121),
        ("fluent_h5/FFF.cas.h5", 1430, 1344, "T", 371.079893, 372.134976),
        ("fluent_legacy/FFF-10.cas.gz", 54180, 53200, "T", 500, 500),
        ("fluent_legacy/FFF-10-00000.dat.gz", 54180, 53200, "Ux", -0.108889, -7.85e-9),
        ("fluent_ascii/3000000,2000.txt", 12210, 12210, "T", 296.909673, 1999.993806),
        ("fluent_ascii/3000000,2300.txt", 12210, 12210, "T", 296.9139358, 2299.992873),
        ("fluent_ascii/ulb_furnace_data_density", 28175, 28175, "rho", 0.187257996, 0.4143335037),
        # Two of its 9,526 rows repeat a point.
        ("cfx_csv/11_blades_mode_1_ND_0.csv", 9524, 9524, "Real Pressure", -2966.87214, 4718.09098),
        ("cfx_csv/R37_inlet.csv", 18, 18, "Total Pressure", 95604.855, 101877.182),
        ("tecplot/tecplot_ascii.dat", 180, 120, "Ux", 0, 1.1),
        ("openfoam/yNormal.vtp", 7083, 6851, "p", -104.881, 42.18439),
        ("ensight_openfoam_cavity/cavity.case", 882, 400, "p", -4.36666, 4.84854),
    ],
)
def test_results(folder, name, points, cells, field, low, high):
    mesh = read(folder / name).mesh
    assert (mesh.n_points, mesh.n_cells) == (points, cells)
    assert (np.nanmin(mesh[field]), np.nanmax(mesh[field])) == pytest.approx((low, high), rel=2e-6, abs=1e-11)


def test_cgns_zones_are_joined(folder):
    result = read(folder / "cgns/sqnz_s.adf.cgns")
    third_zone = result.mesh["rho"][2 * 896 :][:1024]
    assert (third_zone.min(), third_zone.max()) == pytest.approx((0.2702333, 0.6099333))
    assert {"entree", "sortie"} <= result.surfaces.keys()


def test_real_species_sum_to_one_and_the_inlet_flux_is_rho_u_a(folder):
    result = read(folder / "fluent_h5/FFF.cas.h5")
    np.testing.assert_allclose(sum(result.mesh[name] for name in ("CO2", "O2", "CH4", "air")), 1)
    inlet = result.surfaces["velocity-inlet-7"]
    np.testing.assert_allclose(-inlet["flux"], inlet["rho"] * inlet["Ux"] * inlet.compute_cell_sizes()["Length"])


def test_real_polyhedra_are_whole_and_mass_balances(folder):
    result = read(folder / "fluent_h5/mixing_elbow.cas.h5", ["T"])
    # Just off its plane of symmetry, a cut through the half elbow has the area of that plane.
    cut = result.mesh.slice("z", origin=(0, 0, 1e-4))
    assert cut.area == pytest.approx(result.surfaces["symmetry-xyplane"].area, rel=1e-3)
    net = sum(surface["flux"].sum() for surface in result.surfaces.values())
    assert result.closed
    assert abs(net) < 1e-4 * result.surfaces["outlet"]["flux"].sum()


@pytest.mark.parametrize("suffix", [".cas", ".dat"])
def test_the_damaged_pair_is_refused(folder, suffix):
    with pytest.raises(FlametwinError, match=r"cylinder_tutorial\.dat is damaged"):
        read(folder / f"fluent_legacy/damaged/cylinder_tutorial{suffix}")


@pytest.mark.parametrize(
    ("name", "outcome", "iterations"),
    [
        ("converged_axial_fan_DP1", "converged", 1287),
        ("diverged_fpe", "diverged", 0),
        ("licence_flexnet", "licence", 0),
        ("licence_no_context", "licence", 0),
        ("journal_run_completed", "not_converged", 200),
    ],
)
def test_transcripts(folder, name, outcome, iterations):
    log = read_solver_log(folder / f"fluent_logs/{name}.trn")
    assert (log.outcome, log.iterations) == (outcome, iterations)
    assert sum("invalid command" in error for error in log.errors) == 2 * name.startswith("journal")


def test_reports(folder):
    torque, heat, outputs, points = (
        read_monitors(folder / "fluent_reports" / name)
        for name in ("torque-rfile.out", "temperatura-rfile.out", "fluent-outputs.out", "DesignPoints.csv")
    )
    assert (len(torque["torque"]), torque["torque"][-1]) == (1287, 0.04807431004350726)
    assert [(len(column), column[-1]) for column in heat.values()] == [
        (2001, 2000),
        (2001, 414.1761981017664),
        (2001, 65),
    ]
    assert outputs == {"out-co2-op": 1.0519201294e-01, "out-tem-op": 1500}
    assert (len(points["torque-op"]), points["torque-op"][1]) == (5, 0.0481)
