"""The manual is true: its commands run, its settings are valid, its Python works and its links lead somewhere.

A ```sh block is run, on the mock solver. What never returns, or needs a licence, goes in ```console or ```text.
"""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tomlkit
import typer
from matplotlib.figure import Figure
from readers.conftest import fluent_h5
from support import edit
from toy import QUICK, grid

import flametwin
from flametwin.cfd_templates import available
from flametwin.cli import app, main
from flametwin.study import parse_settings

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"(?ms)^```(\w*)\n(.*?)^```$")
COMMANDS = typer.main.get_command(app).commands
SOLVING = {"check", "generate", "run", "rounds"}
SMALLER = {"--solver": "mock", "--launcher": "local", "--cases": "10", "--rounds": "1", "--target": "5"}


def blocks(page, *kinds):
    return [text for kind, text in BLOCK.findall(page.read_text()) if kind in kinds]


def prose(page):
    return BLOCK.sub("", page.read_text())


def pages(*kinds):
    """Runs a test on each page that has such a block, or on all."""
    chosen = [page for page in PAGES if not kinds or blocks(page, *kinds)]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


def lines(page, *kinds):
    """The words of each command. Outside ```sh, a command follows a prompt."""
    texts = [(kind, text) for kind in kinds for text in blocks(page, kind)]
    found = [
        line for kind, text in texts for line in re.findall("(?m)^(.+)" if kind == "sh" else r"(?m)^\$ (.+)", text)
    ]
    return [shlex.split(line, comments=True) for line in found]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)", prose(page))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pages()
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchors(target).count(anchor) == 1, f"{name}#{anchor}"


def test_the_readme_leads_to_every_page():
    assert [page.name for page in PAGES[1:] if f"](docs/{page.name})" not in PAGES[0].read_text()] == []


@pages()
def test_commands_are_those_of_the_command_line(page):
    assert not blocks(page, ""), "a block that names no language would not be checked"
    for program, *words in lines(page, "sh", "console", "text"):
        if program == "flametwin":
            COMMANDS[words[0]].make_context(words[0], words[1:])
    for name, rest in re.findall(r"`flametwin ([a-z]+)([^`]*)`", prose(page)):
        options = {option for parameter in COMMANDS[name].params for option in parameter.opts}
        assert set(re.findall(r"--[\w-]+", rest)) <= options
    for target in re.findall(r"(?m)(?:^|`|\$ )make ([a-z]+)(?=`|$| +#| [A-Z]+=)", page.read_text()):
        assert f"\n{target}:" in (ROOT / "Makefile").read_text()


def test_make_bench_takes_every_figure():
    script = [sys.executable, ROOT / "benchmarks/everything.py", "--dry-run"]
    planned = subprocess.run(script, capture_output=True, text=True, check=True).stdout
    shown = " ".join((ROOT / "docs/figures.md").read_text().split())
    assert set(re.findall(r"python benchmarks/(\w+\.py)", shown)) <= set(re.findall(r"\w+\.py", planned))
    assert [name for name in re.findall(r"\S+\.py", planned) if not (ROOT / name).exists()] == []


def test_the_python_page_names_the_whole_api():
    text = (ROOT / "docs/python.md").read_text()
    names = [*flametwin.__all__, *(name for name in dir(flametwin.Study) if not name.startswith("_"))]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", text)] == []


@pytest.fixture(scope="module")
def templates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("templates")
    made = [flametwin.Study.init(name, folder / name, "openfoam") for name in available()]
    made.append(flametwin.Study.init("kiln", folder / "logged", "openfoam", plant_log=True))
    return [tomllib.loads((study.folder / "study.toml").read_text()) for study in made]


def merged(old, new):
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: merged(old.get(key), value) for key, value in new.items()}


@pages("toml")
def test_settings_are_valid_in_a_shipped_study(page, templates):
    for text in blocks(page, "toml"):
        refusals = []
        for template in templates:
            try:
                parse_settings(tomlkit.dumps(merged(template, tomllib.loads(text))))
            except flametwin.FlametwinError as error:
                refusals.append(str(error))
        assert len(refusals) < len(templates), (text, refusals)


def write_exports():
    x, y = grid(5, 6).T
    speeds = [1, 2, 3, 4, 5]
    for speed in speeds:
        pd.DataFrame({"x": x, "y": y, "T": 300 + speed * x + y}).to_csv(f"run{speed}.csv", index=False)
    pd.DataFrame({"file": [f"run{speed}.csv" for speed in speeds], "speed": speeds}).to_csv("cases.csv", index=False)


def write_logs():
    noise = np.random.default_rng(0).normal(size=(2, 600))
    times = pd.date_range("2025-01-31 19:00", periods=600, freq="min", name="Time")
    log = pd.DataFrame({"Gas flow": 80 + noise[0], "O2": 3 + noise[1] / 10}, times)
    log[:300].to_csv("january.csv")
    log[300:].to_csv("february.csv")
    log.to_excel("log.xlsx")


def write_results():
    fluent_h5(Path(), stem="kiln")
    Path("kiln.trn").write_text("!    9 solution is converged\n")
    Path("plane.csv").write_text("east,y,Tgas,nox\n0,0,900,1e-4\n10,1,950,2e-4\n")


@pytest.fixture
def desk(page, tmp_path, monkeypatch):
    """A folder with the files that the page takes the reader to have."""
    monkeypatch.chdir(tmp_path)
    {"import": write_exports, "plant-logs": write_logs, "results": write_results}.get(page.stem, lambda: None)()


@pytest.fixture
def kiln(request):
    """Puts the tests' one trained mock study in a folder, so that commands find most of their work done."""

    def put(folder):
        shutil.copytree(request.getfixturevalue("solved").folder, folder, symlinks=True, dirs_exist_ok=True)
        quick = {"optimize.population": 20, "optimize.generations": 10, "rounds.cases": 1}
        edit(flametwin.Study(folder), quick | {"fidelities.wedge.cases": 10, "models.default": "pod"})

    return put


def shrink(folder):
    """A few small cases, of one field."""
    study = flametwin.Study(folder)
    changes = {f"extractions.{name}.fields": item.fields[:1] for name, item in study.settings.extractions.items()}
    for name, nodes in zip(study.settings.fidelities, (200, 1200), strict=False):
        small = {"cases": 4, "physics.nodes": nodes, "extra_fields": []}
        changes |= {f"fidelities.{name}.{key}": value for key, value in small.items()}
    edit(study, changes)


@pages("sh")
def test_commands_run(page, desk, kiln, monkeypatch):
    """Pictures are built and then saved blank: drawing them would take most of the time, and other tests do it."""
    save = Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda _, *given, **options: save(Figure((1, 1)), *given, **options))
    script = [words for program, *words in lines(page, "sh") if program == "flametwin"]
    solves = any(words[0] in SOLVING for words in script)
    if not any(words[0] == "init" for words in script):
        kiln("k")
    for words in script:
        words = [SMALLER.get(option, word) for option, word in zip(["", *words], words, strict=False)]
        to_solve = words[0] == "init" and solves
        added = ["--solver", "mock"] if to_solve else ["--samples", "256"] if words[0] == "sensitivity" else []
        monkeypatch.setattr(sys, "argv", ["flametwin", *words, *added])
        with pytest.raises(SystemExit) as end:
            main()
        assert not end.value.code, words
        if to_solve:
            (kiln if words[1] == "kiln" and "--plant-log" not in words else shrink)(words[2])


def temperature(feeds, points):
    x, y = np.asarray(points).T[:2]
    return 1200 + 800 * np.exp(-(((x - 40 * (np.c_[feeds] - 2)) / 15) ** 2) - y / 4)


def flames(count, gain=1.0):
    feeds, points = np.random.default_rng(count).permutation(np.linspace(2.5, 2.7, count)), grid(12, 8) * [60, 2.2]
    fields, scalars = {"T": gain * temperature(feeds, points)}, {"outlet_NOx": 100 * feeds**2}
    return flametwin.snapshots({"coal_feed": feeds}, points, fields, scalars=scalars, grid_shape=(12, 8))


class Reader(dict):
    """The names that examples take as given. Each is made when it is first used; readings follow the latest twin."""

    def __missing__(self, name):
        if name == "readings":
            return temperature([2.6], self["twin"].sensors)
        self[name] = {
            "flametwin": lambda: flametwin,
            "twin": lambda: flametwin.fit(self["data"], "pod"),
            "conditions": lambda: {"coal_feed": [2.6]},
            "xyz": lambda: [[20, 1], [30, 2]],
            "paths": lambda: ["january.csv", "february.csv"],
            **dict.fromkeys(["data", "train", "high"], lambda: flames(12)),
            **dict.fromkeys(["held", "unseen_cases"], lambda: flames(4)),
            "more_high": lambda: flames(14),
            **dict.fromkeys(["low", "more_low"], lambda: flames(20, 0.95)),
        }[name]()
        return self[name]


@pages("python")
def test_python_runs(page, desk, kiln, monkeypatch):
    fit = flametwin.fit

    def briefly(data, model="auto", **options):
        """TabPFN's weights are a download, which no test makes."""
        offline = {"regressor": "gp"} if options.get("regressor") == "tabpfn" else {}
        return fit(data, model, **options | QUICK.get(model, {}) | offline)

    monkeypatch.setattr(flametwin, "fit", briefly, raising=False)
    code = "\n".join(blocks(page, "python"))
    if '("k")' in code:
        kiln("k")
    exec(code, Reader())
