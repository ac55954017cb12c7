"""The coke oven on real OpenFOAM. Run as a script, this solves the cases whose trends the docs give."""

import numpy as np
import pytest
from openfoam_cases import make_setup, print_responses, solve

from flametwin.cfd_templates import HERE
from flametwin.extraction.readers import read
from flametwin.study import read_settings

FLUE, DEPTH, PARTITION = 0.374, 0.35, 0.15
RANGES = {name: parameter.range for name, parameter in read_settings(HERE / "coke_oven").parameters.items()}


def at_end(names, end):
    return {name: RANGES[name][end] for name in names}


@pytest.fixture(scope="module")
def setup(tmp_path_factory):
    return make_setup("coke-oven", "2d", tmp_path_factory.mktemp("coke_oven"))


@pytest.fixture(scope="module")
def solved(setup):
    """A corner of the ranges that oscillates when the species are relaxed too little."""
    return solve(setup, dict(zip(RANGES, [145, 0.6, 1549, 4191, 0.238], strict=True)))


@pytest.fixture(scope="module")
def ends(setup):
    """A few iterations with every parameter at its lower bound, and at its upper."""
    return [(values, *solve(setup, values, short=True)) for values in (at_end(RANGES, 0), at_end(RANGES, 1))]


def test_a_hard_corner_converges_and_passes_the_gate(solved):
    _, log, found = solved
    assert log.outcome == "converged"
    assert {name: check.verdict for name, check in found.checks.items()} == dict.fromkeys(
        ("finite", "bounds", "lit", "mass"), "passed"
    )
    assert found.scalars == pytest.approx({"outlet_NOx": 117.9, "beta": 91.8}, rel=0.02)


def test_the_fuel_burns_out_at_an_excess_air_ratio_of_1_2(solved):
    outlet = read(solved[0], ["O2", "FUEL"]).surfaces["outlet"].cell_data
    spare_oxygen = 0.233 * 0.02674 * (1 - 1 / 1.2)
    assert outlet["flux"].sum() == pytest.approx(0.02674 + 0.002076, rel=1e-3)
    assert outlet["flux"] @ outlet["O2"] == pytest.approx(spare_oxygen, rel=0.03)
    assert outlet["flux"] @ outlet["FUEL"] < 1e-3 * 0.002076


def test_flue_gas_returns_through_the_window_and_beta_leaves_out_the_partition(solved):
    grid = solved[2].rows["grid"].isel(case=0)
    x, y, _ = grid["points"].values.T
    partition = (x > FLUE) & (x < FLUE + PARTITION)
    window = partition & (y > 0.05) & (y < 0.14)
    assert grid.attrs["grid_shape"] == [25, 200]
    assert np.array_equal(~grid["mask"].values, partition & ~window & (y < 5.411))
    assert (grid["Ux"].values[window] < 0).all()
    assert grid["beta"].item() == pytest.approx(np.nanstd(grid["T"].values), rel=1e-4)


def test_the_mesh_moves_and_keeps_its_numbering(ends):
    low, high = (read(folder, ["T"]).mesh for _, folder, _, _ in ends)
    assert np.array_equal(low.cell_connectivity, high.cell_connectivity)
    assert np.abs(low.points - high.points).max() == pytest.approx(0.792, abs=1e-3)


def test_each_parameter_sets_what_it_names(ends):
    for values, folder, _, found in ends:
        surfaces = read(folder, ["T"]).surfaces
        flow = {name: -surface.cell_data["flux"].sum() for name, surface in surfaces.items()}
        plane = found.rows["plane"].isel(case=0)
        x, y, _ = plane["points"].values.T
        window = plane["weights"].values[(x > FLUE) & (x < FLUE + PARTITION) & (y < 1)].sum() / PARTITION
        measured = {
            "spacing": 1000 * (surfaces["gas"].center[0] - surfaces["firstAir"].center[0]),
            "staging_ratio": flow["firstAir"] / (flow["firstAir"] + flow["secondAir"] + flow["thirdAir"]),
            "second_height": 1000 * surfaces["secondAir"].center[1],
            "third_height": 1000 * surfaces["thirdAir"].center[1],
            "egr_rate": window * DEPTH / (FLUE * DEPTH),
        }
        assert measured == pytest.approx(values, rel=1e-3)


if __name__ == "__main__":
    groups = [["spacing"], ["staging_ratio"], ["second_height", "third_height"], ["egr_rate"]]
    changes = [at_end(names, end) for names in groups for end in (0, 1)]
    print_responses("coke-oven", "2d", {"base": {}} | {str(change): change for change in changes})
