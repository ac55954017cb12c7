"""What the twin does for every model, shown with `pod`."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from toy import conditions, flame, grid

from flametwin.dataset import snapshots, with_role
from flametwin.errors import FlametwinError
from flametwin.space import Space
from flametwin.surrogates import cases, fit, load
from flametwin.surrogates.validation import score

DATA = flame(24, tests=4)
AT = {"feed": 2.5, "air": 0.5}


@pytest.fixture(scope="module")
def twin():
    return fit(DATA, "pod")


def line(values, name="T", **more):
    """One parameter from 1 to 2, and the field `values(parameter, x)` on ten nodes."""
    a, x = np.linspace(1, 2, 9), np.linspace(0, 1, 10)
    return snapshots({"a": a}, x, {name: values(a[:, None], x)}, **more)


def test_a_table_gives_what_a_mapping_gives(twin):
    table = pd.DataFrame({"air": [0.2, 0.5], "feed": [2.1, 2.5]}, index=[7, 3])
    assert twin.predict(table).identical(twin.predict({"feed": [2.1, 2.5], "air": [0.2, 0.5]}))


def test_a_prediction_has_the_layout_of_snapshots(twin):
    result = twin.predict(AT)
    assert result["parameters"].values.tolist() == [[2.5, 0.5]]
    assert result["parameters"].attrs["units"] == ["kg/s", ""]
    assert result["points"].identical(DATA["points"]) and result["weights"].equals(DATA["weights"])


def test_changing_a_result_does_not_change_the_twin(twin):
    before = twin.predict(AT).copy(deep=True)
    result = twin.predict(AT)
    for name in ("T", "Uz", "NOx"):
        result[name] += 1000
    with pytest.raises(ValueError, match="read-only"):
        result["points"] *= 1000
    assert twin.predict(AT).identical(before)


def test_only_gives_scalars_without_any_field(twin):
    result = twin.predict(AT, only=["NOx"])
    assert "node" not in result.dims
    assert result["NOx"].item() == pytest.approx(125 * np.exp(0.5), rel=1e-3)


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        ({"feed": 3.2, "air": 0.5}, {}, "feed = 3.2 is outside the range"),
        ({"feed": 2.5}, {}, "no value for air"),
        (None, {}, "no value for feed, air"),
        ([2.5, 0.5], {}, "have no names"),
        (AT, {"only": ["NOX2"]}, "did you mean 'NOx'"),
        (AT, {"sensors": [1200.0]}, "give rows of 10"),
        (AT, {"points": [[0.5, 0.5, 0.5]]}, "give rows of 2"),
        (AT, {"points": [[0.5, np.nan]]}, "not finite"),
        (AT, {"points": [[0.5, 0.5], [0.5, 1.3]]}, r"\(0.5, 1.3\) is outside the domain"),
        ({"feed": np.full(10**6, 2.5), "air": 0.5}, {}, "predict fewer at a time"),
    ],
)
def test_bad_requests_are_refused(twin, given, options, message):
    with pytest.raises(FlametwinError, match=message):
        twin.predict(given, **options)


def test_extrapolation_stays_finite_and_says_that_it_is_unsure(twin):
    result = twin.predict({"feed": [2.5, 4, -5, 1e300], "air": 0.5}, extrapolate=True)
    assert all(np.isfinite(result[name]).all() for name in result.data_vars)
    width = (result["NOx_upper"] - result["NOx"]).values
    assert width[1] > 20 * width[0]


def test_a_space_sets_ranges_base_values_and_the_order_of_parameters(twin):
    space = Space(["air", "feed"], [0, 1], [1, 4], ["", "kg/s"], base=[0.5, 2.5], inequalities=["air < 0.9"])
    other = fit(DATA[["parameters", "points", "NOx", "T", "role"]], "pod", space=space)
    assert other.predict()["NOx"].item() == pytest.approx(twin.predict(AT)["NOx"].item(), rel=1e-3)
    assert other.predict({"feed": 3.9}).sizes["case"] == 1
    with pytest.raises(FlametwinError, match="break the constraint"):
        other.predict({"air": 0.95})


@pytest.mark.parametrize(
    ("name", "unit", "least", "most"),
    [("O2", "kg/kg", 0, 1), ("Ux", "m/s", -0.3, 1.3), ("CO", "ppm", 0, 1.3)],
)
def test_physical_bounds_hold_outside_the_data(name, unit, least, most):
    twin = fit(line(lambda a, x: (a - 1) + 0 * x, name, units={name: unit}), "pod")
    result = twin.predict({"a": [0.7, 2.3]}, extrapolate=True)
    for suffix in ("", "_lower", "_upper"):
        np.testing.assert_allclose(result[name + suffix][:, 0], [least, most], atol=0.01)


def test_outputs_that_never_vary_are_given_back_exactly():
    data = line(lambda a, x: 300 + x + 0 * a, scalars={"loss": np.full(9, 0.1)})
    with pytest.raises(FlametwinError, match="no field differs"):
        fit(data)
    result = fit(data.assign(p=line(lambda a, x: a * x)["T"])).predict({"a": 1.5})
    np.testing.assert_allclose(result["T_upper"][0], 300 + np.linspace(0, 1, 10))
    assert result["loss_lower"].item() == result["loss_upper"].item() == 0.1


def test_a_wall_that_moves_is_predicted_and_solids_hold_nan():
    data = flame(30, tests=6, shape=(10, 40))
    data["mask"] = data["points"].sel(axis="y", drop=True) < 0.5 + 0.4 * data["parameters"].sel(
        parameter="air", drop=True
    )
    data["mask"] = data["mask"].transpose("case", "node")
    data["T"] = data["T"].where(data["mask"])
    twin = fit(data.drop_vars(["O2", "NOx"]), "pod")
    result = twin.predict({"feed": 2.5, "air": [0.15, 0.85]})
    for name in ("T", "T_lower", "Uz"):
        assert (result[name].notnull() == result["mask"]).all()
    np.testing.assert_allclose(result["mask"].mean("node"), [0.56, 0.84], atol=0.03)
    scores = score(twin, with_role(data, "test"))
    assert scores["error"] < 0.1 and scores["wrong_mask"] < 0.02
    assert np.isnan(twin.predict({"feed": 2.5, "air": 0.15}, points=[[0.5, 0.95]])["T"].item())


def test_a_mesh_that_moves_is_predicted_and_sampled_where_it_is(tmp_path):
    length, height = conditions(12)
    points = grid(6, 8) * np.column_stack([length, 1 + height])[:, None]
    weights = np.outer(length * (1 + height), np.ones(48))
    data = snapshots({"length": length, "height": height}, points, {"T": 300 + 100 * points[..., 0]}, weights=weights)
    fit(data, "pod").save(tmp_path)
    twin, at = load(tmp_path), {"length": [2.2, 2.8], "height": 0.5}
    result = twin.predict(at)
    np.testing.assert_allclose(result["points"].max("node"), [[2.2, 1.5], [2.8, 1.5]], rtol=1e-3)
    np.testing.assert_allclose(result["weights"][:, 0], [3.3, 4.2], rtol=1e-2)
    np.testing.assert_allclose(twin.predict(at, points=[[1.7, 0.9]])["T"], 470, rtol=1e-3)


def test_a_lazy_store_that_is_never_cached_gives_the_same_twin(twin, tmp_path, monkeypatch):
    monkeypatch.setattr(cases, "CACHE_BYTES", 0)
    data = DATA.assign_coords(case=[f"c{i}" for i in range(24)])
    for name in ("role", "case", "parameter", "axis"):
        data[name] = data[name].astype(object)
    data.to_zarr(tmp_path, consolidated=False)
    stored = fit(xr.open_zarr(tmp_path, chunks=None, consolidated=False), "pod")
    assert stored.summary["cases"][:2] == ["c0", "c1"]
    assert stored.predict(AT).identical(twin.predict(AT))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (DATA, {"model": "pods"}, "did you mean 'pod'"),
        (DATA, {"model": "pod", "mode": 3}, "did you mean 'modes'"),
        (DATA, {"model": "pod", "modes": "many"}, "option modes is 'many'"),
        (DATA, {"model": "pod", "modes": 0}, "give 1 or more"),
        (DATA, {"modes": 3}, "auto has no option 'modes'"),
        (DATA, {"seed": -1}, "seed is -1"),
        (
            DATA.isel(case=[0, 1, 1, 23]),
            {},
            "needs 3 training cases at different conditions, and there are 2",
        ),
        (DATA.assign(T=DATA["T"].where(DATA["case"] != 5)), {}, "T holds NaN or infinity in case 5"),
        (DATA.assign(T_upper=DATA["T"]), {}, "name of an interval"),
        (DATA.drop_vars(["T", "O2", "Uz"]), {}, "no field"),
        ({"T": [1]}, {}, "not snapshots"),
        ([DATA] * 3, {}, r"\[low, high\]"),
        ([DATA.isel(parameter=[0]), DATA], {}, "give ones with feed, air"),
    ],
)
def test_unsuitable_data_and_options_are_refused(data, options, message):
    with pytest.raises(FlametwinError, match=message):
        fit(data, **options)


def test_saving_replaces_a_twin_and_nothing_else(twin, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for target in (tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(FlametwinError, match="other than a twin"):
            twin.save(target)
    folder = tmp_path / "twin"
    twin.save(folder)
    (folder / "notes.txt").write_text("mine too")
    twin.save(folder)
    assert sorted(path.suffix for path in folder.iterdir()) == [".json", ".safetensors", ".txt"]


def test_a_save_that_fails_leaves_the_old_twin(twin, tmp_path, monkeypatch):
    def full_disk(arrays, path):
        path.write_bytes(b"half")
        raise OSError("No space left on device")

    twin.save(tmp_path)
    monkeypatch.setattr("flametwin.surrogates.archive.save_file", full_disk)
    with pytest.raises(FlametwinError, match="No space left"):
        twin.save(tmp_path)
    assert load(tmp_path).predict(AT).identical(twin.predict(AT))
    assert len(list(tmp_path.iterdir())) == 2


def test_missing_damaged_and_newer_twins_are_named(twin, tmp_path):
    with pytest.raises(FlametwinError, match=r"holds no twin\.json"):
        load(tmp_path)
    twin.save(tmp_path)
    next(tmp_path.glob("*.safetensors")).write_bytes(b"cut short")
    with pytest.raises(FlametwinError, match="damaged"):
        load(tmp_path)
    (tmp_path / "twin.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(FlametwinError, match="has format 99"):
        load(tmp_path)


def test_a_saved_twin_predicts_without_heavy_libraries(twin, tmp_path):
    twin.save(tmp_path)
    script = (
        "import sys; from flametwin.surrogates import load;"
        f"twin = load(sys.argv[1]); at = twin.predict({AT}, points=twin.sensors)['T'];"
        f"twin.predict(sensors=at); twin.predict({AT}, sensors=at);"
        "print({'torch', 'prefect', 'vtkmodules', 'sklearn'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == "set()"


def test_a_case_in_another_unit_is_named(twin):
    assert twin.summary["outliers"] == []
    spoilt, id = DATA.copy(deep=True), twin.summary["cases"][5]
    spoilt["T"].loc[id] -= 1000
    assert id in fit(spoilt, "pod").summary["outliers"]
