"""Conjugate cases: a solid zone has a temperature, and no velocity or species."""

import numpy as np
import pytest
import pyvista as pv
import xarray as xr
from support import edit

import flametwin
from flametwin import FlametwinError
from flametwin.campaign.harvest import Harvester
from flametwin.extraction import gate, scalars
from flametwin.extraction.readers import read
from flametwin.extraction.rows import Sampler
from flametwin.storage.cases import Attempt, Case
from flametwin.storage.sources import note_source
from flametwin.storage.workspace import Workspace
from flametwin.study import Extraction, Gate, Scalar

PLACES = {
    "volume": {"volume": True},
    "thinned": {"volume": True, "max_nodes": 20},
    "moving": {"volume": True, "moving": True},
    "plane": {"plane": {"origin": [0, 0, 0.4], "normal": [0, 0, 1]}},
    "grid": {"grid": {"lower": [0, 0, 0.4], "upper": [6, 2, 0.4], "shape": [12, 2, 1]}},
}


def zones(on_points=False, speed=2.0):
    """Gas from x = 0 to 4, and a solid from there to 6."""
    parts = [
        pv.ImageData(dimensions=(n, 3, 3), origin=(x, 0, 0)).cast_to_unstructured_grid() for n, x in ((5, 0), (3, 4))
    ]
    for part in parts:
        part["T"] = 300 + 50 * speed * (part.points if on_points else part.cell_centers().points)[:, 0]
    parts[0]["Ux"] = np.full(len(parts[0]["T"]), speed)
    return parts


@pytest.fixture
def result(tmp_path):
    def saved(parts):
        pv.MultiBlock(parts).save(tmp_path / "zones.vtm")
        return read(tmp_path / "zones.vtm")

    return saved


def row(result, place, fields=("T", "Ux"), stored=None):
    sampler = Sampler(Extraction(fields=fields, **PLACES[place]), None, stored)
    return xr.Dataset(sampler.variables(sampler.sample(result, list(fields)), result.units), attrs=sampler.attrs())


@pytest.mark.parametrize("on_points", [False, True])
def test_the_gate_judges_each_field_in_the_zones_that_have_it(result, on_points):
    def verdicts(parts, **rules):
        return {name: c.verdict for name, c in gate.physics(Gate(**rules), result(parts), {}, {}).items()}

    parts = zones(on_points)
    assert verdicts(parts, bounds={"Ux": [1, 3]}) == {"finite": "passed", "bounds": "passed", "mass": "unjudged"}
    assert verdicts(parts, bounds={"T": [300, 800]})["bounds"] == "failed"
    for zone, name in ((0, "Ux"), (0, "T"), (1, "T")):
        parts = zones(on_points)
        parts[zone][name][-1] = np.nan
        assert verdicts(parts) == {"finite": "failed"}


@pytest.mark.parametrize("on_points", [False, True])
@pytest.mark.parametrize("place", PLACES)
def test_solid_nodes_are_masked_only_where_a_stored_field_needs_it(result, place, on_points):
    found = row(result(zones(on_points)), place)
    first = found.isel(case=0)
    x = first["points"].values[:, 0]
    assert np.array_equal(first["mask"], x <= 4)
    np.testing.assert_allclose(first["Ux"], np.where(x <= 4, 2, np.nan))
    assert np.array_equal(np.isnan(first["T"]), x > 4)
    if place != "moving":
        xr.testing.assert_allclose(row(result(zones(on_points)[::-1]), place, stored=found), found)
    alone = row(result(zones(on_points)), place, ["T"])
    assert np.isfinite(alone["T"]).all() and ("mask" in alone) == (place == "grid")


def test_a_case_whose_solids_are_not_the_stores_is_refused(result):
    gas, solid = zones()
    conjugate = result([gas, solid])
    solid["Ux"] = np.zeros(solid.n_cells)
    filled = result([gas, solid])
    for first, second in ((conjugate, filled), (filled, conjugate)):
        with pytest.raises(FlametwinError, match="not the same as in the store"):
            row(second, "volume", stored=row(first, "volume"))
    assert row(conjugate, "volume").attrs["layout"] != row(filled, "volume").attrs["layout"]


@pytest.mark.parametrize(("of", "value"), [("1", 24), ("0 * T + 1", 24), ("Ux", 32), ("Ux > 0", 16)])
def test_a_statistic_is_taken_where_its_fields_are(result, of, value):
    found = scalars.evaluate({"s": Scalar(of=of, statistic="integral")}, result(zones()), {}, {}, {})
    assert found["s"] == pytest.approx(value)


@pytest.mark.parametrize(("values", "message"), [({"T": [1.0]}, "gives no Ux"), ({"T": [np.nan], "Ux": [1.0]}, "NaN")])
def test_a_boundary_with_no_good_values_is_not_stored(result, values, message):
    lid = pv.Plane(i_resolution=1, j_resolution=1)
    lid.cell_data.update({name: np.array(column) for name, column in values.items()})
    conjugate = result(dict(zip(["gas", "solid", "lid"], [*zones(), lid], strict=True)))
    with pytest.raises(FlametwinError, match=message):
        Sampler(Extraction(fields=["T", "Ux"], surface="lid"), None).sample(conjugate, ["T", "Ux"])


def test_conjugate_cases_become_a_twin_and_are_judged_once_each(tmp_path, monkeypatch):
    study = flametwin.Study.init("blank", tmp_path / "study")
    whole = {"whole": {"volume": True, "fields": ["T", "Ux"]}}
    tables = {"parameters": {"speed": {"range": [1, 4]}}, "extractions": whole, "scalars": {"mean": {"of": "Ux"}}}
    edit(study, tables | {"gate": {}})
    workspace, judged, physics = Workspace(study.folder), [], gate.physics
    monkeypatch.setattr(gate, "physics", lambda *arguments: judged.append(1) or physics(*arguments))
    harvester = Harvester(workspace, next(iter(workspace.settings.fidelities)))
    for speed in (1.0, 2.0, 3.0, 4.0):
        case = Case(f"at{speed}", {"speed": speed}, "train", "import", attempts=[Attempt(1, "", "", "import")])
        pv.MultiBlock(zones(speed=speed)).save(file := tmp_path / "zones.vtm")
        note_source(tmp_path, file, {})
        found = harvester.harvest(case, tmp_path)
        assert gate.admits(found.checks) and found.scalars == {"mean": pytest.approx(speed)}
        harvester.stores["whole"].extend([found.rows["whole"]])
    assert len(judged) == 4
    predicted = flametwin.fit(harvester.stores["whole"].open(), "pod").predict({"speed": 2.5})
    x = predicted["points"].values[:, 0]
    np.testing.assert_allclose(predicted["T"][0], np.where(x < 4, 300 + 125 * x, np.nan), rtol=0.01)
