"""Small twins on each kind of mesh, with a temperature that is known everywhere."""

from dataclasses import fields

import numpy as np
from toy import conditions, grid

import flametwin
from flametwin.storage.models import Registry, Version


def temperature(points, feed, air):
    x, y, z = np.moveaxis(np.pad(points, [(0, 0)] * (points.ndim - 1) + [(0, 3 - points.shape[-1])]), -1, 0)
    return 300 + 300 * feed * x + 400 * (0.5 + air) * y + 500 * z


def data_on(points, cases=8, **attrs):
    """`points` may be a function of `air`, for a mesh that moves."""
    feed, air = conditions(cases)
    xyz = np.array([points(share) for share in air]) if callable(points) else points
    values = {"T": temperature(xyz, feed[:, None], air[:, None])}
    values["O2"] = 0.2 - values["T"] / 20_000
    data = flametwin.snapshots({"feed": feed, "air": air}, xyz, values, scalars={"NOx": 50 * feed + air})
    return data.assign_attrs(mock=True, **attrs)


def cells(rows, columns, place=lambda corners, air: corners, moves=False, of_points=False):
    """Quadrilaterals of two triangles each, which `place` bends from the unit square."""
    corner = np.arange((rows + 1) * (columns + 1)).reshape(rows + 1, columns + 1)
    quads = np.stack([corner[:-1, :-1], corner[1:, :-1], corner[1:, 1:], corner[:-1, 1:]], axis=-1).reshape(-1, 4)
    triangles = quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3).astype(np.int32)

    def vertices(air):
        return place(grid(rows + 1, columns + 1), air)

    def nodes(air):
        return vertices(air) if of_points else vertices(air)[quads].mean(axis=1)

    data = data_on(nodes if moves else nodes(0), association="points" if of_points else "cells")
    corners = np.array([vertices(air) for air in data["parameters"].values[:, 1]]) if moves else vertices(0)
    data["vertices"] = (("case", "vertex", "axis")[-corners.ndim :], corners)
    data["triangles"] = (("triangle", "corner"), triangles)
    data["triangle_nodes"] = ("triangle", triangles[:, 0] if of_points else np.arange(len(triangles)) // 2)
    return data


def shell(corners, air=0):
    """The unit square, rolled into a tube along x."""
    x, angle = corners[:, 0], 2 * np.pi * corners[:, 1]
    return np.column_stack([x, 0.5 + 0.4 * np.cos(angle), 0.5 + 0.4 * np.sin(angle)])


def holed(points):
    return points[np.linalg.norm(points[:, :2] - 0.5, axis=1) > 0.25]


def scattered(count, axes):
    return np.random.default_rng(0).random((count, axes))


def masked():
    data = data_on(points := grid(40, 40), grid_shape=[40, 40])
    data["mask"] = (("case", "node"), np.tile(np.linalg.norm(points - 0.5, axis=1) > 0.25, (8, 1)))
    return data.assign({name: data[name].where(data["mask"]) for name in ("T", "O2")})


def arc():
    angle = np.linspace(0, np.pi / 2, 300)
    return np.column_stack([np.cos(angle), np.sin(angle)])


MESHES = {
    "cells": lambda: cells(40, 40),
    "corners": lambda: cells(40, 40, of_points=True),
    "moving": lambda: cells(40, 40, lambda corners, air: corners * [1, 0.6 + 0.4 * air], moves=True),
    "masked": masked,
    "blocks": lambda: data_on(holed(grid(40, 40) ** 1.2), association="cells"),
    "cloud": lambda: data_on(holed(scattered(6000, 2))),
    "moving cloud": lambda: data_on(lambda air: scattered(3000, 2) * [1, 0.6 + 0.4 * air]),
    "tilted": lambda: data_on(scattered(4000, 2) @ [[1, 0, 0.3], [0, 1, 0.1]]),
    "lattice": lambda: data_on(holed(grid(25, 25, 25)), association="cells"),
    "volume": lambda: data_on(holed(scattered(30_000, 3))),
    "surface": lambda: cells(40, 60, shell),
    "shell": lambda: data_on(shell(scattered(6000, 2))),
    "curve": lambda: data_on(arc()),
    "line": lambda: data_on(scattered(300, 1)),
    "diagonal": lambda: data_on(scattered(300, 1) * [0.2, 1, 0.1]),
}


def study_with(folder, *twins):
    """A study whose registry holds these twins as versions of pod, the first being current."""
    study = flametwin.Study.init("kiln", folder, "mock")
    registry = Registry(study.folder)
    blank = dict.fromkeys(item.name for item in fields(Version))
    for number, twin in enumerate(twins, 1):
        registry.add(Version(**blank | {"name": "pod", "version": number, "created": str(number)}), twin)
    registry.promote(registry.versions()[0])
    return study, registry
