"""The last search, as files in the study and as a section of its report."""

from typing import Any

from flametwin.analysis.fronts import Optimization
from flametwin.campaign.questions import is_current
from flametwin.report.outputs import save_picture, save_table, saved_pictures
from flametwin.report.pareto import pareto_figure
from flametwin.storage.optimization import FOLDER, read_optimization, save_optimization
from flametwin.storage.workspace import Workspace


def publish(study: Workspace, found: Optimization) -> None:
    save_picture(study.folder / FOLDER / "pareto.png", pareto_figure(found), found.mock)
    save_table(study.folder / FOLDER / "pareto.csv", found.rows())
    save_optimization(study.folder, found)


def view(study: Workspace, pictures: dict[str, str]) -> dict[str, Any] | None:
    if (found := read_optimization(study.folder)) is None:
        return None
    pictures |= saved_pictures(study.folder / FOLDER, {"pareto front": "pareto.png"})
    return {"found": found, "current": is_current(study, found.model)}
