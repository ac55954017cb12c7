"""Past each stated limit, the refusal gives a remedy and comes before the work."""

import numpy as np
import pytest
import xarray as xr
from support import edit

import flametwin
from flametwin import FlametwinError
from flametwin.extraction import rows
from flametwin.extraction.readers.files import MAX_BYTES
from flametwin.limits import MAX_CASES, MAX_NODES, MAX_PARAMETERS, MAX_VALUES
from flametwin.surrogates.intake import training_cases


def hollow(cases=3, nodes=2, parameters=1):
    """Snapshots of any size that take no memory. Their field is NaN, so reading it would give another message."""
    conditions = np.arange(cases * parameters, dtype=float).reshape(cases, parameters)
    variables = {
        "parameters": (("case", "parameter"), conditions),
        "points": (("node", "axis"), np.broadcast_to(0.0, (nodes, 1))),
        "T": (("case", "node"), np.broadcast_to(np.float32("nan"), (cases, nodes))),
    }
    return xr.Dataset(variables, {"case": range(cases), "parameter": [f"v{i}" for i in range(parameters)]})


@pytest.mark.parametrize(
    ("size", "message"),
    [
        ({"cases": MAX_CASES + 1}, "5,001 training cases, and the limit is 5,000; give fewer"),
        ({"parameters": MAX_PARAMETERS + 1}, "101 parameters, and the limit is 100; leave out"),
        ({"nodes": MAX_NODES + 1}, "20,000,001 nodes, and the limit is 20,000,000; give fewer nodes"),
        ({"cases": 1000, "nodes": MAX_VALUES // 1000 + 1}, "values in a field .* 2,000,000,000; .*max_nodes"),
    ],
)
def test_fit_refuses_before_it_reads_a_field(size, message):
    with pytest.raises(FlametwinError, match=message):
        flametwin.fit(hollow(**size))
    with pytest.raises(FlametwinError, match=message.split()[0]):
        flametwin.fit([hollow(**size), hollow(parameters=size.get("parameters", 1))])


def test_a_fit_takes_the_largest_study_that_can_be_generated():
    cases, _, space = training_cases(hollow(MAX_CASES, MAX_VALUES // MAX_CASES, MAX_PARAMETERS), None)
    assert (len(cases), len(space.names)) == (MAX_CASES, MAX_PARAMETERS)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"fidelities.wedge.cases": MAX_CASES + 1}, "cases is 5001; it should be less than or equal to 5000"),
        ({f"parameters.v{i}": {"range": [0, 1]} for i in range(MAX_PARAMETERS)}, "parameters: .* at most 100 "),
        (
            {"extractions.fine": {"fields": ["T"], "grid": {"lower": [0] * 3, "upper": [1] * 3, "shape": [999] * 3}}},
            "extractions.fine.grid: there are 997,002,999 nodes, and the limit is 20,000,000; lower shape",
        ),
    ],
)
def test_settings_past_a_limit_are_refused(mock, changes, message):
    with pytest.raises(FlametwinError, match=message):
        edit(mock, changes)
        mock.status()


def test_no_case_is_planned_that_could_not_be_learnt(mock):
    with pytest.raises(FlametwinError, match="5001 cases were asked for; ask for 1 to 5000"):
        mock.generate(MAX_CASES + 1)
    assert not mock.cases()


def test_a_fidelity_that_keeps_its_ratio_keeps_to_the_limit_too(tmp_path):
    study = flametwin.Study.init("grate-furnace", tmp_path / "k")
    edit(study, {"fidelities.2d.cases": 1, "fidelities.3d.cases": 1000})
    with pytest.raises(FlametwinError, match="6,000 cases wanted at fidelity 3d, and the limit is 5,000; ask for"):
        study.generate(6)


def test_too_many_results_are_refused_before_one_is_read(mock, tmp_path):
    parameters = mock.settings.parameters
    values = np.linspace(*np.transpose([item.range for item in parameters.values()]), MAX_CASES + 1)
    lines = [",".join([f"missing{index}.csv", *map(str, row)]) for index, row in enumerate(values)]
    (tmp_path / "cases.csv").write_text("\n".join([",".join(["file", *parameters]), *lines]))
    with pytest.raises(FlametwinError, match=r"5,001 cases .* the limit is 5,000; import fewer"):
        mock.import_cases(tmp_path / "cases.csv")
    assert not mock.cases()


def test_a_mesh_past_the_limit_is_stored_only_when_thinned(tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "MAX_NODES", 20)
    study = flametwin.Study.init("blank", tmp_path / "k", "mock")
    lines = [f"{x},{y},{300 + x * y}" for x in range(5) for y in range(5)]
    (tmp_path / "v1.csv").write_text("\n".join(["x,y,T", *lines]))
    (reason,) = study.import_cases(tmp_path / "v{speed}.csv").refused.values()
    assert "25 nodes, and the limit is 20; extract a plane or a grid, or thin them with max_nodes" in reason
    edit(study, {"extractions.whole.max_nodes": 20})
    assert study.import_cases(tmp_path / "v{speed}.csv").stored
    assert study.snapshots().sizes["node"] == 20


@pytest.mark.parametrize("name", ["huge.vtu", "huge.csv", "huge.cas.h5", "huge.cas.gz"])
def test_a_result_past_the_limit_is_not_opened(tmp_path, name):
    with (tmp_path / name).open("wb") as file:
        file.truncate(MAX_BYTES + 1)  # sparse, so it takes no disk
    with pytest.raises(FlametwinError, match="the limit of 16 GiB; export fewer fields, or a plane"):
        flametwin.read_result(tmp_path / name)
