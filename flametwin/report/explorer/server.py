"""A running explorer."""

import atexit
import os
import secrets
import socket
import threading
import time
import webbrowser
from pathlib import Path
from typing import Self

import uvicorn

from flametwin.errors import FlametwinError
from flametwin.home import data_home
from flametwin.report.explorer.app import make_app
from flametwin.report.explorer.source import Source
from flametwin.storage.files import remove_tree

HOST = "127.0.0.1"


class Explorer:
    """Serves a study or a saved twin from a thread, until it is closed or the process ends.

    Attributes:
        address: where it listens.
        url: the link to the page. It holds the secret, after a `#` so that no request line does.
        headers: what a script sends with each request.
        private: a folder that only this user can read, with the files `link`, `header` and `open.html`.
    """

    def __init__(self, folder: str | os.PathLike[str], port: int = 0) -> None:
        self.source = Source(Path(folder))
        try:
            listener = socket.create_server((HOST, port))
        except (OSError, OverflowError) as error:
            raise FlametwinError(f"cannot listen on port {port}: {error}; choose another, or leave it out") from error
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a small frame waits 40 ms for an ACK
        self.port: int = listener.getsockname()[1]
        secret = secrets.token_urlsafe(32)
        self.address = f"http://{HOST}:{self.port}"
        self.url = f"{self.address}/#{secret}"
        self.headers = {"Authorization": f"Bearer {secret}"}
        self.private = data_home() / "explorer" / f"{os.uname().nodename}-{self.port}"
        self._write_private()
        app = make_app(self.source, secret)
        config = uvicorn.Config(app, log_config=None, ws="none", lifespan="off", timeout_graceful_shutdown=2)
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()
        atexit.register(self.close)
        while self._thread.is_alive() and not self._server.started:
            time.sleep(0.01)

    def __repr__(self) -> str:
        return f"<Explorer of {self.source.folder} at {self.address}; its link is .url>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def open(self) -> None:
        """Show the page in a browser, by way of a private file: every user can read a command line."""
        webbrowser.open((self.private / "open.html").as_uri())

    def wait(self) -> None:
        self._thread.join()

    def close(self) -> None:
        atexit.unregister(self.close)
        if not self._server.should_exit:
            remove_tree(self.private)
        self._server.should_exit = True
        self.wait()

    def _write_private(self) -> None:
        remove_tree(self.private)
        self.private.mkdir(mode=0o700, parents=True)
        for name, text in {
            "link": self.url,
            "header": f"Authorization: {self.headers['Authorization']}",
            "open.html": f'<!doctype html><meta http-equiv="refresh" content="0;url={self.url}">',
        }.items():
            (self.private / name).touch(0o600)
            (self.private / name).write_text(text + "\n")
