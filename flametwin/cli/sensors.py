"""The command that chooses where sensors go."""

from typing import Annotated

import typer

from flametwin.cli.common import MOCK, Folder, open_study, print_table
from flametwin.wording import number


def sensors(
    folder: Folder,
    count: Annotated[int | None, typer.Option(help="How many to place; by default, enough to make ten.")] = None,
    field: Annotated[str | None, typer.Option(help="What they read; by default the primary field.")] = None,
    noise: Annotated[float | None, typer.Option(help="A reading's standard deviation; by default 5 K.")] = None,
    region: Annotated[list[str] | None, typer.Option(help="Where they may stand, as 'x < 2'; repeatable.")] = None,
    spacing: Annotated[float | None, typer.Option(help="The least distance between two, in metres.")] = None,
) -> None:
    """Choose the best places for sensors, and show what their readings are worth."""
    study = open_study(folder)
    found = study.sensors(count, field=field, noise=noise, regions=region or None, spacing=spacing)
    if found["mock"]:
        print(MOCK)
    name, rows = found["field"], found["sensors"]

    def amount(value: float | None, unit: str = found["unit"]) -> str:
        return "none" if value is None else f"{number(value)} {unit}".rstrip()

    print_table(
        ["sensor", "", *"xyz"[: len(rows[0]["position"])], "reads", f"error in {name} so far", "smallest fault seen"],
        (
            [
                *(row["name"], "installed" if row["installed"] else "placed"),
                *(number(round(x, 6) + 0.0, 4) for x in row["position"]),
                *(row["field"], amount(row["rms"]), amount(row["detectable"], row["unit"])),
            ]
            for row in rows
        ),
    )
    print(
        f"From readings alone, the cross-validated error in {name} is {amount(rows[-1]['rms'])} RMS, against "
        f"{amount(found['random']['median'][-1])} for random places and {amount(found['spread'])} for the mean field."
    )
    if found["tested"]:
        print(f"On {found['cases']} test cases, with noisy readings:")
        scores = {kind: outputs[name] for kind, outputs in found["tested"].items()}
        print_table(
            ["from", f"error in {name}", "RMS", "in the 90 % interval"],
            (
                [kind, number(s["error"]), amount(s["rms"]), f"{100 * s['coverage']:.0f} %"]
                for kind, s in scores.items()
            ),
        )
    print(f"Wrote {study.folder / 'sensors' / 'sensors.csv'} and {study.folder / 'report.html'}")
