import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import edit

from flametwin import FlametwinError, Study
from flametwin.cfd_templates import available
from flametwin.expressions import Expression
from flametwin.solvers.templates import Template


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"parameters.coal_feed.range": [2.7, 2.5]},
            "parameters.coal_feed.range is [2.7, 2.5]; give the lower bound first",
        ),
        (
            {"parameters.coal_feed.rnage": [1, 2], "parameters.coal_feed.range": None},
            "rnage is not a setting; did you mean 'range'?",
        ),
        ({"samplng.seed": 1}, "samplng is not a setting; did you mean 'sampling'?"),
        ({"extractions.plane.plane.orign": [0, 0, 0]}, "did you mean 'origin'?"),
        ({"parameters.coal_feed.base": 9}, "base 9 is outside [2.5, 2.7]"),
        ({"parameters.coal_feed.range": [2.5]}, "range is [2.5]; give more values"),
        ({"sampling.method": "sobel"}, 'sampling.method is "sobel"; it should be'),
        ({"name": None}, "name is missing; add it"),
        ({"extractions.plane.volume": True}, "give exactly one of"),
        ({"constraints.inequalities": ["coal_fed > 1"]}, "did you mean 'coal_feed'?"),
        ({"scalars.outlet_T.of": "__import__('os')"}, "may not contain"),
        ({"fidelities.wedge.commands.mesh": ["blockMesh > log"]}, "put shell syntax in a script"),
        ({"fidelities.wedge.safer.relax": 1}, "safer.relax is not in numerics"),
        ({"fidelities.wedge.physics.coal_feed": 1}, "two placeholders called 'coal_feed'"),
        ({"parameters.T": {"range": [1, 2]}}, "has the name of a field"),
        ({"scalars.T": {"of": "T"}}, "the name 'T' is taken"),
    ],
)
def test_a_bad_setting_is_named_with_its_remedy(mock, changes, message):
    edit(mock, changes)
    with pytest.raises(FlametwinError, match=r"^study\.toml: ") as error:
        Study(mock.folder)
    assert message in str(error.value)


def test_a_file_saved_on_windows_reads_the_same(mock):
    path, before = mock.folder / "study.toml", mock.settings
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert mock.settings == before


@pytest.mark.parametrize(("name", "solver"), [(n, s) for n, solvers in available().items() for s in solvers])
def test_every_shipped_study_is_valid_and_can_be_planned(tmp_path, name, solver):
    from flametwin.campaign import plan
    from flametwin.storage.workspace import Workspace

    study = Workspace(Study.init(name, tmp_path / "s", solver).folder)
    totals = plan.wanted(study, 12, None)
    assert {fidelity.solver for fidelity in study.settings.fidelities.values()} == {solver}
    assert len(plan.plan(study, totals).added) == sum(totals.values())


def test_init_leaves_a_folder_with_files_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FlametwinError, match="not empty"):
        Study.init("kiln", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@given(st.floats(-9, 9), st.floats(0.1, 9))
def test_formulas_agree_with_python(a, b):
    found = Expression("where(0 < a < b or not b > 1, -a ** 2 / b, max(a, sqrt(b)))")({"a": np.array([a]), "b": b})
    assert found[0] == pytest.approx(-(a**2) / b if 0 < a < b or not b > 1 else max(a, b**0.5))


@given(
    st.recursive(
        st.sampled_from(["a", "b", "2", "(a > 1)", "(b < 1)", "(not a)"]),
        lambda part: st.builds("({}{} {} {})".format, st.sampled_from(["", "-"]), part, st.sampled_from("+-*<"), part),
        max_leaves=4,
    ),
    st.integers(-3, 3),
    st.integers(-3, 3),
)
def test_a_comparison_counts_as_one_or_zero(text, a, b):
    assert Expression(text)({"a": a, "b": np.array([b])}) == eval(text, {"a": a, "b": b})


def test_truths_and_whole_numbers_are_taken_as_reals():
    assert Expression("(a > 1) + (a > 0)")({"a": 2}) == 2
    assert Expression("a ** b")({"a": 2, "b": -1}) == 0.5


@pytest.mark.parametrize(
    "text", ["9" * 400, "a\0", "a.real", "a[0]", "open('x')", "lambda: 1", "'a'", "a if a else a", "(" * 600, "f(a)"]
)
def test_formulas_are_only_arithmetic(text):
    with pytest.raises(FlametwinError):
        Expression(text)


def test_templates_fill_placeholders_and_leave_all_else_alone(tmp_path):
    source = tmp_path / "t"
    source.mkdir()
    (source / "a").write_bytes(b"// 20 \xb0C\nv {{ v + 0.2 }}; on {{ on }}; w ${{ $v * 2 }}; s {#include x}\n")
    (source / "mesh").write_bytes(b"\0{{ binary }}")
    (source / "_macros").write_text("{% set x = 1 %}")
    Template(source).render(tmp_path / "out", {"v": 0.1, "on": True})
    assert (tmp_path / "out/a").read_bytes() == b"// 20 \xb0C\nv 0.3; on true; w ${{ $v * 2 }}; s {#include x}\n"
    assert (tmp_path / "out/mesh").read_bytes() == b"\0{{ binary }}"
    assert not (tmp_path / "out/_macros").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n{{ sped }}", r"a, line 2: unknown placeholder 'sped'; did you mean 'speed'\?"),
        ("{{ speed", "a, line 1: TemplateSyntaxError"),
        ("{{ speed.__class__.__mro__ }}", "SecurityError"),
    ],
)
def test_a_bad_template_is_named_by_file_and_line(tmp_path, text, message):
    (tmp_path / "a").write_text(text)
    with pytest.raises(FlametwinError, match=message):
        Template(tmp_path).texts({"speed": 1.0})
