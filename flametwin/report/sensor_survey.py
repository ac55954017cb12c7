"""A study's sensors: placed, tried on its test cases, drawn and stored."""

from typing import Any

from pydantic import ValidationError

from flametwin.analysis.sensors import place_sensors, survey
from flametwin.dataset import with_role
from flametwin.errors import FlametwinError
from flametwin.report import sensor_figures
from flametwin.report.figures import address
from flametwin.schema import explain
from flametwin.storage.sensors import equipped, save_survey
from flametwin.storage.workspace import Workspace
from flametwin.study.sensors import Sensors
from flametwin.surrogates import Twin
from flametwin.surrogates.placement import COUNT


def settings_with(study: Workspace, changes: dict[str, Any]) -> Sensors:
    """The `[sensors]` table with those of `changes` that are not None."""
    given = {key: value for key, value in changes.items() if value is not None}
    try:
        return Sensors.model_validate(study.settings.sensors.model_dump() | given)
    except ValidationError as error:
        raise FlametwinError(explain(error, Sensors)) from error


def with_new_sensors(study: Workspace, twin: Twin, settings: Sensors) -> Twin:
    """The twin with the installed sensors, then the new ones."""
    have = len(settings.installed)
    count = max(COUNT - have, 0) if settings.count is None else settings.count
    twin = equipped(study, twin) if have else twin
    if have and not count:
        return twin
    options = settings.model_dump(include={"field", "noise", "regions", "spacing"})
    return place_sensors(twin, count, keep=bool(have), **options)


def survey_study(study: Workspace, changes: dict[str, Any]) -> dict[str, Any]:
    """Store and return what `analysis.sensors.survey` finds for the current model."""
    settings, version = settings_with(study, changes), study.registry.current()
    twin = with_new_sensors(study, study.registry.load(version), settings)
    assert version is not None  # or `load` would have refused
    store = study.store(version.fidelity, version.extraction)
    with study.reading_rows():
        tests = with_role(store.open(), "test") if store.exists() and store.attrs() == version.store else None
        tests = tests if tests is not None and tests.sizes["case"] else None
        found = survey(twin, tests, field=settings.field, installed=len(settings.installed), regions=settings.regions)
        figures = {"sensor places": sensor_figures.places(twin, found), "sensor count": sensor_figures.curve(found)}
        if tests is not None:
            figures["sensor test case"] = sensor_figures.reconstruction(twin, tests.isel(case=[0]), found["field"])
    found |= {"model": version.name, "version": version.version, "mock": study.mock}
    pictures = {name: address(figure, study.mock) for name, figure in figures.items()}
    save_survey(study.folder, found | {"pictures": pictures})
    return found
