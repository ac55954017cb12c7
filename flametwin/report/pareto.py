"""The figure of a search: each front with its intervals, its base case, and what the solver found."""

from itertools import combinations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from flametwin.analysis.fronts import Front, Optimization, Point
from flametwin.report.figures import WIDTH
from flametwin.report.outputs import with_unit

FRONT, CHOSEN, SOLVED = "#2b6cb0", "#dd6b20", "#1a7f4b"
MOST_OBJECTIVES, MOST_FRONTS = 4, 12  # that are drawn; the table has them all


def pareto_figure(found: Optimization) -> Figure:
    """A panel for each front and pair of objectives. With one objective, the fronts share a panel."""
    names = list(found.objectives)[:MOST_OBJECTIVES]
    if len(names) == 1:
        figure = Figure(figsize=(7.5, 1.7 + 0.8 * len(found.fronts)), layout="constrained")
        _single(figure.add_subplot(), found, names[0])
    else:
        pairs = list(combinations(names, 2))
        panels = [(front, pair) for front in found.fronts[:MOST_FRONTS] for pair in pairs]
        columns = min(len(panels), 3)
        rows = -(-len(panels) // columns)
        size = (7.5, 5.2) if len(panels) == 1 else (WIDTH, 3.7 * rows + 0.7)
        figure = Figure(figsize=size, layout="constrained")
        for index, (front, pair) in enumerate(panels):
            peer = figure.axes[index % len(pairs)] if index >= len(pairs) else None
            _pair(figure.add_subplot(rows, columns, index + 1, sharex=peer, sharey=peer), found, front, pair)
    handles = {
        label: item for axes in figure.axes for item, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(handles.values(), handles, loc="outside upper center", ncols=4, frameon=False, fontsize="small")
    figure.supxlabel(" ", fontsize="small")  # room for the mock stamp
    return figure


def _pair(axes: Axes, found: Optimization, front: Front, pair: tuple[str, str]) -> None:
    def at(values: dict[str, float]) -> list[float]:
        return [values[name] for name in pair]

    places = np.array([at(point.values) for point in front.points])
    reaches = [_reach(front.points[::3], name) for name in pair]
    axes.errorbar(*places[::3].T, *reaches[::-1], "none", FRONT, 1, alpha=0.16, label="90 % intervals")
    axes.plot(*places.T, "o", color=FRONT, markersize=3, label="Pareto front, predicted")
    solved_base = front.solved_base.solved if front.solved_base else None
    base = at(solved_base or front.base.values)
    axes.axvline(base[0], color="0.6", linewidth=0.8, linestyle=":", zorder=1)
    axes.axhline(base[1], color="0.6", linewidth=0.8, linestyle=":", zorder=1)
    axes.plot(*base, "s", color="black", label=f"Base case, {'solved' if solved_base else 'predicted'}")
    ring = {"markersize": 11, "markerfacecolor": "none", "markeredgewidth": 1.5}
    axes.plot(*places[front.nearest_ideal], "o", color="0.25", label="Nearest the ideal", **ring)  # type: ignore[arg-type]
    if not front.verified:
        axes.plot(*places[front.chosen], "D", color=CHOSEN, markeredgecolor="white", markersize=8, label="Chosen")
    for trial in front.trials:
        if trial.solved:
            before, after = at(trial.predicted.values), at(trial.solved)
            axes.plot(*zip(before, after, strict=True), color=CHOSEN, linewidth=1)
            axes.plot(*before, "D", color=CHOSEN, markerfacecolor="white", markersize=5, label="Trial, predicted")
            axes.plot(*after, "D", color=CHOSEN, markersize=5, label="Trial, solved")
    if front.verified:
        best = at(front.optimum.values)
        axes.plot(*best, "*", color=SOLVED, markeredgecolor="white", markersize=17, label="Verified optimum")
    axes.set_title("\n".join(filter(None, (front.label, _gains(found, front, pair)))), loc="left", fontsize="medium")
    axes.set(xlabel=_label(found, pair[0]), ylabel=_label(found, pair[1]))
    axes.locator_params(nbins=6)
    axes.ticklabel_format(useOffset=False)
    axes.spines[["top", "right"]].set_visible(False)


def _single(axes: Axes, found: Optimization, name: str) -> None:
    for row, front in enumerate(found.fronts):
        for point, shift, style, label in (
            (front.base, -0.12, {"fmt": "s", "color": "black"}, "Base case"),
            (front.points[front.chosen], 0.12, {"fmt": "D", "color": CHOSEN}, "Optimum"),
        ):
            reach, label = _reach([point], name), f"{label}, predicted"
            axes.errorbar(point.values[name], row + shift, xerr=reach, capsize=3, label=label, **style)  # type: ignore[arg-type]
        if front.verified:
            solved = [front.reference[name], front.optimum.values[name]]
            axes.plot(solved, [row - 0.12, row + 0.12], "*", color=SOLVED, markersize=14, label="Solved", zorder=3)
    labels = ["\n".join(filter(None, (front.label, _gains(found, front, (name,))))) for front in found.fronts]
    axes.set_yticks(range(len(labels)), labels)
    axes.set(xlabel=_label(found, name), ylim=(len(labels) - 0.5, -0.5))
    axes.ticklabel_format(axis="x", useOffset=False)
    axes.spines[["top", "right"]].set_visible(False)


def _reach(points: list[Point], name: str) -> list[list[float]]:
    """Below and above each value, as error bars take them."""
    return [[abs(getattr(point, end)[name] - point.values[name]) for point in points] for end in ("lower", "upper")]


def _gains(found: Optimization, front: Front, names: tuple[str, ...]) -> str:
    changes = found.changes(front)
    text = ", ".join(f"{name} {100 * changes[name]:+.1f} %".replace("-", "−") for name in names)
    return f"{'Verified' if front.verified else 'Predicted'}: {text}" if len(found.fronts) == 1 else text


def _label(found: Optimization, name: str) -> str:
    return with_unit(name, found.units[name]) + (", maximised" if found.objectives[name] == "max" else "")
