"""The command that finds which parameters matter."""

from pathlib import Path
from typing import Annotated

import typer

from flametwin.cli.common import MOCK, Folder, open_study, print_table


def sensitivity(
    folder: Folder,
    output: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A scalar, or a statistic such as max_T; by default all.")
    ] = None,
    field: Annotated[str | None, typer.Option(help="The field to map; by default the primary one.")] = None,
    samples: Annotated[int | None, typer.Option(help="More give narrower confidence intervals.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write the maps to a .csv, .nc, .npz or .vtu file.")] = None,
) -> None:
    """Rank the parameters for each output, and map which one governs each part of a field."""
    from flametwin import export

    if out:
        export.require_format(out)
    study = open_study(folder)
    found = study.sensitivity(output, field=field, samples=samples)
    attrs, kinds = found.indices.attrs, (found.ranked_by, "first")
    for line in (*[MOCK] * attrs["mock"], *found.warnings, f"{attrs['method']}. ± is the 90 % confidence interval."):
        print(line)
    print_table(
        ["output", "parameter", found.ranked_by, "first order", "random forest"],
        (
            [row["output"], row["parameter"]]
            + [f"{row[kind]:z.3f} ± {row[f'{kind}_error']:.3f}" for kind in kinds]
            + [f"{row['forest']:.3f}"]
            for row in found.rows()
        ),
    )
    if out:
        print("Wrote", ", ".join(map(str, export.write(found.maps, out))))
    print(f"Plots and tables: {study.folder / 'sensitivity'}\nReport: {study.folder / 'report.html'}")
