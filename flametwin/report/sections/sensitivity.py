"""The last sensitivity analysis, as files in the study and as a section of its report."""

from typing import Any

from flametwin.analysis.sensitivity import Sensitivity
from flametwin.campaign.questions import is_current
from flametwin.report.importance import curves_figure, indices_figure, map_figure
from flametwin.report.outputs import save_picture, save_table, saved_pictures
from flametwin.storage.sensitivity import FOLDER, Record, read_sensitivity, save_sensitivity
from flametwin.storage.workspace import Workspace

PICTURES = {"sensitivity indices": "indices.png", "one at a time": "curves.png", "governing parameters": "map.png"}


def publish(study: Workspace, found: Sensitivity, model: str) -> None:
    folder, indices = study.folder / FOLDER, found.indices
    mock = indices.attrs["mock"]
    figures = (indices_figure(found), curves_figure(found), map_figure(found.maps))
    for name, figure in zip(PICTURES.values(), figures, strict=True):
        save_picture(folder / name, figure, mock)
    steps = found.curves[["setting", "value", "lower", "upper"]].to_dataframe(["output", "parameter", "step"])
    curves = steps.reset_index().drop(columns="step").dropna().to_dict("records")
    for name, rows in (("indices.csv", found.rows()), ("curves.csv", curves)):
        save_table(folder / name, [row | ({"data": "mock"} if mock else {}) for row in rows])
    save_sensitivity(study.folder, Record(model, indices.attrs["method"], found.field, found.rows(), found.warnings))


def view(study: Workspace, pictures: dict[str, str]) -> dict[str, Any] | None:
    if (record := read_sensitivity(study.folder)) is None:
        return None
    pictures |= saved_pictures(study.folder / FOLDER, PICTURES)
    return {"record": record, "current": is_current(study, record.model)}
