"""The figures of a sensitivity analysis."""

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from flametwin.analysis.sensitivity import Sensitivity
from flametwin.report.drawing import canvas_of
from flametwin.report.figures import WIDTH
from flametwin.report.outputs import with_unit

BARS = {
    "total": ("Sobol, total", "#2b6cb0"),
    "shapley": ("Shapley effect", "#2b6cb0"),
    "first": ("First order", "#90c2ee"),
    "forest": ("Random forest", "#dd9a4a"),
}
MOST_OUTPUTS, MOST_PARAMETERS = 12, 12  # that are drawn, the strongest parameters first; the tables have them all
MOST_CURVES = 6
MOST_COLOURS = 9
STILL = 0.02  # of the top of the spread's scale: below it a node is not coloured


def indices_figure(found: Sensitivity) -> Figure:
    indices = found.indices.isel(output=slice(MOST_OUTPUTS), parameter=_strongest(found, MOST_PARAMETERS))
    outputs, names = indices["output"].values, indices["parameter"].values
    columns = min(len(outputs), 4)
    rows = -(-len(outputs) // columns)
    size = (min(WIDTH, 2.5 + 3.5 * columns), rows * (1 + 0.36 * len(names)) + 0.7)
    figure = Figure(figsize=size, layout="constrained")
    panels = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    kinds = [kind for kind in BARS if kind in indices]
    for axes, output in zip(panels, outputs, strict=False):
        part = indices.sel(output=output)
        for place, kind in enumerate(kinds):
            error = part[f"{kind}_error"].values if f"{kind}_error" in part else None
            places, (label, colour) = np.arange(len(names)) + 0.27 * (place - 1), BARS[kind]
            axes.barh(places, part[kind], 0.27, xerr=error, color=colour, label=label, error_kw={"linewidth": 0.8})
        axes.set_title(output, loc="left", fontsize="medium")
        axes.set_xlabel(f"Share of the variance\n(the forest's R² is {float(part['forest_r2']):z.2f})")
        axes.tick_params(labelbottom=True)
        axes.grid(axis="x", color="0.92")
        axes.set_axisbelow(True)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_yticks(range(len(names)), names)
    panels[0].set(ylim=(len(names) - 0.45, -0.55), xlim=(0, None))
    for axes in panels[len(outputs) :]:
        axes.remove()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    figure.supxlabel("Whiskers are 90 % confidence intervals of the sampling.", fontsize="small", color="0.4")
    return figure


def curves_figure(found: Sensitivity) -> Figure:
    """A row for each output, on one scale, so that slopes can be compared."""
    shown = _strongest(found, MOST_CURVES)
    curves, units = found.curves.isel(output=slice(MOST_OUTPUTS), parameter=shown), found.curves["setting"].units
    rows, columns = curves.sizes["output"], len(shown)
    figure = Figure(figsize=(min(WIDTH, 2.5 + 2.2 * columns), 1.9 * rows + 0.9), layout="constrained")
    panels = figure.subplots(rows, columns, sharex="col", sharey="row", squeeze=False)
    for (row, column), axes in np.ndenumerate(panels):
        curve = curves.isel(output=row, parameter=column)
        axes.fill_between(curve["setting"], curve["lower"], curve["upper"], color="#2b6cb0", alpha=0.18, linewidth=0)
        axes.plot(curve["setting"], curve["value"], color="#2b6cb0")
        axes.plot(curve["base"], curve["base_value"], "s", color="black", markersize=4)
        axes.set_xlabel(with_unit(curve["parameter"].item(), units[shown[column]]))
        label = with_unit(curve["output"].item(), found.indices["unit"][row].item())
        axes.set_ylabel(label.replace(" (", "\n(", 1), fontsize="small")
        axes.locator_params(nbins=4)
        axes.ticklabel_format(useOffset=False)
        axes.grid(color="0.92")
        axes.set_axisbelow(True)
        axes.spines[["top", "right"]].set_visible(False)
        axes.label_outer()
    figure.align_ylabels()
    note = "One parameter at a time from the base case (square), with 90 % intervals"
    rest = f"; the {columns} strongest." if columns < found.curves.sizes["parameter"] else "."
    figure.supxlabel(note + rest, fontsize="small", color="0.4")
    return figure


def map_figure(maps: xr.Dataset) -> Figure:
    """The field in the base case, how much it varies, and the parameter that accounts for most of that."""
    case, field = maps.isel(case=0), maps.attrs["primary"]
    canvas, spread, unit = canvas_of(case), case["spread"].values, case["spread"].attrs["units"]
    stacked = canvas.aspect < 0.5
    height = 3 * (0.72 * WIDTH * canvas.aspect + 0.45) if stacked else min(2.7 * canvas.aspect, 6.5) + 0.5
    width = WIDTH if stacked else min(WIDTH, 3 * (height / canvas.aspect + 1.3) + 0.8)
    figure = Figure(figsize=(width, height + 0.5), layout="constrained")
    panels = figure.subplots(*((3, 1) if stacked else (1, 3)), sharex=True, sharey=True)
    top = float(np.nanquantile(spread, 0.99))  # a few nodes on a front would otherwise take the whole scale
    images = [
        canvas.show(panels[0], case[field].values, cmap="inferno"),
        canvas.show(panels[1], spread, vmin=0, vmax=top),
    ]
    for axes, image, extend in zip(panels, images, ("neither", "max"), strict=False):
        bar = axes.inset_axes((1.015, 0, 0.015, 1) if stacked else (1.06, 0, 0.06, 1))
        figure.colorbar(image, cax=bar, extend=extend).set_label(with_unit(field, unit))
    governing = np.where(spread > STILL * top, case["governing"].values, np.nan)
    pixels = governing[canvas.nodes[canvas.nodes >= 0]]
    ranked, counts = np.unique(pixels[np.isfinite(pixels)].astype(int), return_counts=True)
    ranked = ranked[np.argsort(-counts, kind="stable")]
    labels = [str(name) for name in case["parameter"].values[ranked[:MOST_COLOURS]]]
    palette = [colormaps["tab10"](i) for i in (0, 1, 2, 3, 4, 5, 6, 8, 9)][: len(labels)]
    codes = np.where(np.isfinite(spread), len(labels) + 1.0, np.nan)
    for code, index in enumerate(ranked):
        codes[governing == index] = min(code, len(labels))
    labels, palette = [*labels, "another", "hardly varies"], [*palette, (0.3, 0.3, 0.3, 1), (1, 1, 1, 1)]
    canvas.show(panels[2], codes, cmap=ListedColormap(palette), vmin=-0.5, vmax=len(palette) - 0.5)
    keys = [Patch(facecolor=colour, edgecolor="0.6", label=name) for name, colour in zip(labels, palette, strict=True)]
    used = [key for code, key in enumerate(keys) if (codes == code).any()]
    panels[2].legend(handles=used, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
    for axes, title in zip(panels, ("Base case", "Standard deviation", "Governing parameter"), strict=True):
        axes.set_title(title, loc="left", fontsize="medium")
        axes.set(xlabel=canvas.labels[0], ylabel=canvas.labels[1])
        axes.locator_params("x", nbins=2 if canvas.aspect > 3 else "auto", min_n_ticks=1)
        axes.label_outer()
    figure.supxlabel(canvas.note or " ", fontsize="small", color="0.4")
    return figure


def _strongest(found: Sensitivity, count: int) -> list[int]:
    strength = found.indices[found.ranked_by].mean("output").values
    return [int(index) for index in np.argsort(-strength, kind="stable")[:count]]
