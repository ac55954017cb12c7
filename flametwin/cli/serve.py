"""Commands that run studies unattended, and look after their models."""

import functools
import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from flametwin.cli.common import MOCK, AsJson, Folder, open_study, print_table
from flametwin.errors import FlametwinError
from flametwin.wording import number


def serve(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="The studies' folders.")],
    port: Annotated[int, typer.Option(min=0, max=65535, help="The UI's port on loopback; 0 takes a free one.")] = 4200,
) -> None:
    """Start the Prefect UI, run the schedules, import from inbox/, and retrain as cases arrive."""
    open_study(folders[0]).serve(*folders[1:], port=port, say=functools.partial(print, flush=True))


def models(
    folder: Folder,
    action: Annotated[Literal["list", "rollback"], typer.Argument()] = "list",
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="The model's name.")] = None,
    version: Annotated[int | None, typer.Argument(metavar="[VERSION]", help="Its version.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the models' versions, or roll back to one: by default to the one that was current before."""
    study = open_study(folder)
    if action == "rollback":
        chosen = study.rollback(name, version)
        print(f"{chosen.title} is now current.")
        if chosen != study.models()[-1]:
            print("`serve` keeps it so, until you roll to the newest version or `flametwin train` makes a new one.")
        return
    if name:
        raise FlametwinError("a name and a version go with rollback; leave them out")
    versions, current = study.models(), study.current_model()
    if as_json:
        print(json.dumps([asdict(item) | {"current": item == current} for item in versions], indent=2))
    elif not versions:
        print("There is no model yet; `flametwin train` makes one.")
    else:
        rows = [item.row(current) for item in versions]
        print_table(
            list(rows[0]), ([number(v) if isinstance(v, float | None) else v for v in r.values()] for r in rows)
        )
        if study.status()["mock"]:
            print(MOCK)
