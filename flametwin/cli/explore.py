"""The command that serves the live explorer."""

import contextlib
import os
import signal
import stat
import sys
from pathlib import Path
from typing import Annotated

import typer

from flametwin.cli.common import MOCK


def explore(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A study, or a saved twin.")],
    port: Annotated[int, typer.Option(min=0, max=65535, help="By default any free one.", show_default=False)] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page, when run in a terminal on a desktop.")] = True,
) -> None:
    """Serve a page with a slider for each parameter, and predictions as JSON."""
    from flametwin.report.explorer.server import HOST, Explorer

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Explorer(folder, port) as explorer, contextlib.suppress(KeyboardInterrupt):
        if explorer.source.current().mock:
            print(MOCK)
        link = f"the link in {explorer.private / 'link'}" if _others_can_read_output() else explorer.url
        print(f"Open {link}")
        print(f"From another machine, first: ssh -N -L {explorer.port}:{HOST}:{explorer.port} {os.uname().nodename}")
        print(f"For scripts: curl -H @{explorer.private / 'header'} {explorer.address}/openapi.json")
        print("Press Ctrl-C to stop.", flush=True)
        if browser and sys.stdout.isatty() and _has_desktop():
            explorer.open()
        explorer.wait()


def _others_can_read_output() -> bool:
    """As they can a batch job's log."""
    mode = os.fstat(1).st_mode
    return stat.S_ISREG(mode) and bool(mode & (stat.S_IRGRP | stat.S_IROTH))


def _has_desktop() -> bool:
    """Without one, a text browser would take over the terminal."""
    return sys.platform == "darwin" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
