"""Where the sensors stand, and what they are worth."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from flametwin.analysis.sensors import readings_of
from flametwin.report.drawing import canvas_of
from flametwin.report.figures import WIDTH, comparison
from flametwin.space import Array
from flametwin.surrogates import Twin
from flametwin.surrogates.placement import within
from flametwin.surrogates.sensing import ABSENT

MOST_LABELS = 30
TALLEST = 3  # height over width: labels need room
LETTER = (6.2, 12)  # points: the room that one letter of a label takes


def places(twin: Twin, survey: dict[str, Any]) -> Figure:
    """The field's 90 % interval with nothing known, and with the readings alone, on one colour scale."""
    field, rows = survey["field"], survey["sensors"]
    centre = dict(zip(twin.space.names, twin.atlas.ensemble.conditions.mean(axis=0), strict=True))
    case = twin.predict(centre, extrapolate=True, only=[field]).isel(case=0)
    canvas = canvas_of(case)
    halves = [twin.atlas.spread(twin.sensing.gain(field, True, (level,) * len(rows)).half) for level in (ABSENT, 0)]
    aspect = min(canvas.aspect, TALLEST)
    stacked = aspect < 0.5
    height = 2 * (0.82 * WIDTH * aspect + 0.45) if stacked else min(4.4 * aspect, 7)
    width = WIDTH if stacked else max(2 * height / aspect + 2, 6)
    figure = Figure(figsize=(width, height + 1.1), layout="constrained")
    panels = figure.subplots(*((2, 1) if stacked else (1, 2)), sharex=True, sharey=True)
    titles = ("Without readings", f"With {len(rows)} reading{'s' * (len(rows) > 1)}")
    top = max(float(np.quantile(halves[0], 0.995)), 1e-30)
    for axes, half, title in zip(panels, halves, titles, strict=True):
        image = canvas.show(axes, np.where(case[field].notnull(), half, np.nan), cmap="YlOrRd", vmin=0, vmax=top)
        axes.set(xlabel=canvas.labels[0], ylabel=canvas.labels[1], xlim=canvas.extent[:2], ylim=canvas.extent[2:])
        axes.set_title(title, loc="left")
        axes.label_outer()
    label = f"90 % interval of {field} (± {survey['unit']})".replace(" (± )", ", ±")
    figure.colorbar(image, ax=panels, aspect=30, pad=0.02).set_label(label, parse_math=False)
    notes = [canvas.note or f"{canvas.labels[0][0]} is stretched" * (aspect < canvas.aspect)]
    if survey["regions"]:
        allowed = within(case["points"].values, twin.geometry.axes, survey["regions"])
        canvas.show(panels[1], np.where(allowed, np.nan, 0.6), cmap="Blues", vmin=0, vmax=1, alpha=0.35)
        notes.append("no new sensor may stand in the shaded part")
    for axes in panels:
        axes.set_box_aspect(aspect)
    shown = ["xyz".index(text[0]) for text in canvas.labels]
    spots = np.array([[*row["position"], 0, 0] for row in rows])[:, shown]
    old = np.array([row["installed"] for row in rows])
    for own, marker, colour, name in ((old, "s", "black", "installed"), (~old, "o", "tab:blue", "placed")):
        if own.any():
            style = {"edgecolors": "white", "clip_on": False, "zorder": 3, "label": name}
            panels[1].scatter(*spots[own].T, s=50, c=colour, marker=marker, **style)
    if old.any():
        figure.legend(loc="outside upper right", ncols=2, frameon=False)
    figure.supxlabel("; ".join(filter(None, notes)), fontsize="small", color="0.4")
    figure.draw_without_rendering()
    _label(panels[1], spots, [row["name"] for row in rows[:MOST_LABELS]])
    return figure


def _label(axes: Axes, spots: Array, names: list[str]) -> None:
    """Each name goes to the nearest place inside the axes that is clear of the markers and the other names."""
    points = 72 / axes.figure.dpi
    centres, (low, high) = axes.transData.transform(spots) * points, axes.bbox.get_points() * points
    taken = [(centre, np.full(2, 4.0)) for centre in centres]
    turns = np.radians([90, 270, 0, 180, 45, 135, 225, 315])
    for name, spot, centre in zip(names, spots, centres, strict=False):
        half = np.multiply(LETTER, (len(name), 1)) / 2
        offsets = [(half + gap) * (np.cos(turn), np.sin(turn)) for gap in (8, 16, 26, 38, 52) for turn in turns]
        faults = [
            sum((np.abs(centre + offset - other) < half + size).all() for other, size in taken)
            + ((centre + offset - half < low) | (centre + offset + half > high)).any()
            for offset in offsets
        ]
        offset = offsets[int(np.argmin(faults))]
        taken.append((centre + offset, half))
        line = {"arrowstyle": "-", "linewidth": 0.6, "shrinkA": 0, "shrinkB": 3}
        text = axes.annotate(name, spot, tuple(offset), textcoords="offset points", arrowprops=line, parse_math=False)
        text.set(ha="center", va="center", fontsize=9, in_layout=False)
        text.set_bbox({"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.8})


def curve(survey: dict[str, Any]) -> Figure:
    """The cross-validated error against the number of sensors, for these and for random ones."""
    rows, random = survey["sensors"], survey["random"]
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="Number of sensors")
    axes.set_ylabel(f"RMS error in {survey['field']} ({survey['unit']})".removesuffix(" ()"), parse_math=False)
    counts = [0, *random["counts"]]
    low, median, high = ([survey["spread"], *random[key]] for key in ("low", "median", "high"))
    axes.fill_between(counts, low, high, color="0.88")
    axes.plot(counts, median, "--", color="0.35", label="at random: median, and 8 layouts in 10")
    old = sum(row["installed"] for row in rows)
    errors = [survey["spread"], *(row["rms"] for row in rows)]
    if old < len(rows):
        axes.plot(range(old, len(errors)), errors[old:], "o-", label="placed")
    if old:
        axes.plot(errors[: old + 1], "s-", color="black", label="installed")
    axes.set_title("From readings alone, cross-validated", loc="left")
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(color="0.92")
    axes.set_axisbelow(True)
    axes.legend(frameon=False)
    return figure


def reconstruction(twin: Twin, case: xr.Dataset, field: str) -> Figure:
    """One solved case, beside what its noisy readings alone give."""
    exact = readings_of(twin, case)
    readings = exact + twin.sensing.layout.noise * np.random.default_rng(0).standard_normal(exact.shape)
    found = twin.predict(sensors=readings, extrapolate=True, only=[field])
    figure = comparison(case.isel(case=0), found.isel(case=0), field)
    figure.axes[1].set_title("From readings", loc="left")
    if (figure.axes[0].get_box_aspect() or 0) > TALLEST:
        figure.axes[0].xaxis.set_major_locator(MaxNLocator(2, min_n_ticks=1))
    return figure
