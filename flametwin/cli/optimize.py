"""The command that searches for better conditions."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from flametwin.analysis.fronts import Front, Optimization
from flametwin.cli.common import MOCK, Folder, detachable, open_study, print_table
from flametwin.cli.study import Cold, Launcher
from flametwin.errors import FlametwinError
from flametwin.wording import number


def optimize(
    folder: Folder,
    verify: Annotated[bool, typer.Option("--verify", help="Solve the chosen points until twin and CFD agree.")] = False,
    minimize: Annotated[list[str] | None, typer.Option(metavar="NAME", help="In place of the study's.")] = None,
    maximize: Annotated[list[str] | None, typer.Option(metavar="NAME", help="In place of the study's.")] = None,
    constraint: Annotated[list[str] | None, typer.Option(metavar="RULE", help="Such as 'max_T <= 2000'.")] = None,
    fix: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="Hold a parameter.")] = None,
    sweep: Annotated[list[str] | None, typer.Option(metavar="NAME=A,B,C", help="A front for each value.")] = None,
    rounds: Annotated[int | None, typer.Option(help="Verify at most this many points of each front.")] = None,
    budget: Annotated[float | None, typer.Option(help="Start no verification after these core-hours.")] = None,
    launcher: Launcher = None,
    cold: Cold = False,
) -> None:
    """Find the Pareto front and the best point on it, and verify its gain in the solver."""
    held = _values("--fix", fix or [])
    for name in (name for name, values in held.items() if len(values) > 1):
        raise FlametwinError(f"--fix gives {name} several values; give one, with a decimal point, or use --sweep")
    study = open_study(folder)
    with detachable(folder) if verify else nullcontext():
        found = study.optimize(
            verify=verify,
            minimize=minimize,
            maximize=maximize,
            constraints=constraint,
            fixed={name: values[0] for name, values in held.items()},
            sweep=_values("--sweep", sweep or []),
            rounds=rounds,
            budget=budget,
            launcher=launcher,
            cold=cold,
        )
    _print(found, study.folder)


def _values(option: str, items: list[str]) -> dict[str, list[float]]:
    given: dict[str, list[float]] = {}
    for name, _, text in (item.partition("=") for item in items):
        if name.strip() in given:
            raise FlametwinError(f"{option} names {name} twice; name it once")
        try:
            given[name.strip()] = [float(value) for value in text.split(",")]
        except ValueError:
            raise FlametwinError(f"{option} {name}={text} has no numbers; write it as in load=1.1, no unit") from None
    return given


def _print(found: Optimization, folder: Path) -> None:
    for line in [MOCK] * found.mock + found.warnings:
        print(line)
    for front in found.fronts:
        print(
            f"\n{len(front.points)} point(s) on the front{f' at {front.label}' if front.label else ''}.", *front.notes
        )
        if front.trials:
            _print_trials(front)
        _print_gains(found, front)
        print(front.verdict)
    print()
    first = found.fronts[0]
    print_table(
        ["", "base", *(front.label or "optimum" for front in found.fronts), "unit"],
        (
            [name, "held" if name in first.fixed else base]
            + [number(front.optimum.parameters[name], 5) for front in found.fronts]
            + [found.units[name]]
            for name, base in first.base.parameters.items()
        ),
    )
    print(f"\nPlot and table: {folder / 'optimize'}/pareto.png and pareto.csv\nReport: {folder / 'report.html'}")


def _print_gains(found: Optimization, front: Front) -> None:
    best, changes = front.optimum, found.changes(front)
    kind = "solved" if front.verified else "predicted"
    rows = []
    for name, value in best.values.items():
        interval = [] if front.verified else [f"{number(best.lower[name], 5)} to {number(best.upper[name], 5)}"]
        numbers = [number(front.reference[name], 5), number(value, 5), *interval]
        rows.append([name, *numbers, f"{100 * changes[name]:+.1f} %", found.units[name]])
    print_table(
        ["", f"base, {kind}", f"optimum, {kind}", *["90 % interval"] * (not front.verified), "change", "unit"], rows
    )


def _print_trials(front: Front) -> None:
    print_table(
        ["round", "case", "", "predicted", "solved", "miss"],
        (
            [index, trial.case, name, number(value, 5)]
            + (
                [number(trial.solved[name], 5), f"{100 * trial.errors[name]:+.1f} %"]
                if trial.solved
                else [trial.state, ""]
            )
            for index, trial in enumerate(front.trials, 1)
            for name, value in trial.predicted.values.items()
        ),
    )
