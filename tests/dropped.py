"""A study of two parameters that takes made-up Fluent exports."""

import numpy as np
from support import edit

from flametwin import Study

POINTS = np.random.default_rng(0).random((60, 2)).round(6)


def field(speed, inlet, points=POINTS):
    return inlet + 100 * np.sin(speed * points[:, 0]) + points[:, 1]


def export(path, speed, inlet, shift=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    table = np.column_stack([POINTS, field(speed, inlet) + shift])
    np.savetxt(path, table, "%.9E", ",", header="x-coordinate, y-coordinate, temperature", comments="")
    return path


def drop(study, count, seed, noise=0):
    """Files that are named after their values. `noise` spoils them, by that many kelvin."""
    rng = np.random.default_rng(seed)
    for speed, inlet in rng.uniform((1, 300), (3, 400), (count, 2)).round(3):
        export(study.folder / f"inbox/speed={speed}_inlet={inlet}.csv", speed, inlet, rng.normal(0, noise))


def study_of_exports(folder, **serve):
    study = Study.init("blank", folder)
    edit(
        study,
        {
            "parameters": {"speed": {"range": [1, 3], "unit": "m/s"}, "inlet": {"range": [300, 400], "unit": "K"}},
            "extractions": {"whole": {"volume": True, "fields": ["T"]}},
            "models.default": "pod",
            "serve": {"settle_seconds": 1e-9, **serve},
        },
    )
    return study


def assert_true_fields(study, count):
    data = study.snapshots()
    assert data.sizes["case"] == count
    assert np.allclose(data["T"], [field(*row, data["points"].values) for row in data["parameters"].values])
