"""The report: one HTML file that needs nothing beside it."""

from datetime import datetime
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import xarray as xr

from flametwin import wording
from flametwin.campaign import training
from flametwin.campaign.status import case_table, status
from flametwin.dataset import with_role
from flametwin.report import figures
from flametwin.report.sections import drift, optimize, sensitivity, sensors
from flametwin.storage.files import write_text
from flametwin.storage.models import Version
from flametwin.storage.rounds import read_rounds
from flametwin.storage.starts import Policy
from flametwin.storage.workspace import Workspace
from flametwin.surrogates import Twin, validation

_PAGES = jinja2.Environment(
    loader=jinja2.PackageLoader("flametwin.report", "."), autoescape=True, undefined=jinja2.StrictUndefined
)
_PAGES.filters.update(number=wording.number, duration=wording.duration, percent=lambda share: f"{100 * share:.0f} %")
_SECTIONS = {"drift": drift, "optimize": optimize, "sensitivity": sensitivity, "sensors": sensors}


def write_report(study: Workspace) -> tuple[Path, dict[str, str]]:
    """Write report.html. Also returns its pictures as `data:` addresses, by name."""
    training.reconcile(study)
    cases, version = study.ledger.cases(), study.registry.current()
    twin = study.registry.load(version) if version else None
    view: dict[str, Any] = {"scores": None, "examples": [], "pictures": {}, "outdated": None, "plant": None}
    if version and twin:
        with study.reading_rows():
            view |= _tested(study, version, twin)
    if rounds := [item for item in read_rounds(study.folder) if item.validation_error is not None]:
        view["pictures"]["error against solver time"] = figures.address(figures.learning_curve(rounds), study.mock)
    if study.settings.plant and study.settings.plant.logs:
        from flametwin.report.plant_section import plant_section

        view["plant"] = plant_section(study, cases, view["pictures"])
    stored = [case.attempts[-1] for case in cases if case.state == "stored"]
    page = _PAGES.get_template("report.html").render(
        **view,
        sections={name: section.view(study, view["pictures"]) for name, section in _SECTIONS.items()},
        settings=study.settings,
        status=status(study),
        version=version,
        twin=twin,
        doubts=wording.doubts(twin.summary, view["scores"]) if twin else [],
        policies={name: Policy.of(study.folder, name) for name in study.fidelities()},
        cases=case_table(study, cases),
        accepted=[case for case in cases if case.accepted and case.state == "stored"],
        unjudged=sorted({f"{n} ({c[1]})" for item in stored for n, c in item.checks.items() if c[0] == "unjudged"}),
        written=datetime.now().strftime("%Y-%m-%d %H:%M"),
    )
    write_text(study.folder / "report.html", page)
    return study.folder / "report.html", view["pictures"]


def _tested(study: Workspace, version: Version, twin: Twin) -> dict[str, Any]:
    """The current twin on the test cases as they now stand, which may be more than it was first scored on."""
    store = study.store(version.fidelity, version.extraction)
    if not store.exists() or store.attrs() != version.store:
        return {"outdated": "The store was extracted again, or emptied, after this model was trained."}
    tests = with_role(store.open(), "test")
    if not tests.sizes["case"]:
        return {}
    scores = validation.score(twin, tests)
    errors = np.sqrt(scores["fields"][scores["primary"]]["squared_errors"])
    order = np.argsort(errors)
    chosen = {order[len(order) // 2]: "median", order[0]: "best", order[-1]: "worst"}
    examples = [
        {"rank": chosen[index], "id": scores["cases"][index], "rms": errors[index]}
        for index in order
        if index in chosen
    ]
    pictures = {
        f"{rank} test case": figures.address(_comparison(twin, tests.isel(case=index)), study.mock)
        for index, rank in chosen.items()
    }
    if scores["scalars"]:
        pictures["scalars"] = figures.address(figures.parity(scores["scalars"]), study.mock)
    spots = [
        {
            "id": id,
            "rms": rms,
            "true": true,
            "twin": ours,
            "apart": np.linalg.norm(np.subtract(true["position"], ours["position"])),
        }
        for id, rms, true, ours in zip(
            scores["cases"], errors, *map(scores["hot_spot"].get, ("true", "predicted")), strict=True
        )
    ]
    return {"scores": scores, "examples": examples, "pictures": pictures, "spots": spots}


def _comparison(twin: Twin, case: xr.Dataset) -> Any:
    conditions = dict(zip(case["parameter"].values, case["parameters"].values, strict=True))
    predicted = twin.predict(conditions, extrapolate=True, only=twin.fields[:1])
    return figures.comparison(case, predicted.isel(case=0), twin.fields[0])
