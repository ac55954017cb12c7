"""The UI's fixed port. The private server's own is chosen by chance, and may be in use by a campaign."""

import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from flametwin.errors import FlametwinError


class Doorway(socketserver.ThreadingTCPServer):
    """Passes bytes between each visitor and the loopback port `target`, which asks for the secret itself."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = 128
    target = 0

    def finish_request(self, request: "socketserver._RequestType", client_address: object) -> None:
        assert isinstance(request, socket.socket)
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.target)) as server:
            threading.Thread(target=_pass_on, args=(request, server), daemon=True).start()
            _pass_on(server, request)


@contextmanager
def doorway(port: int) -> Iterator[Doorway]:
    try:
        door = Doorway(("127.0.0.1", port), socketserver.BaseRequestHandler)
    except (OSError, OverflowError) as error:
        raise FlametwinError(f"port {port} cannot be used ({error}); give another with --port") from error
    with door:
        threading.Thread(target=door.serve_forever, daemon=True).start()
        try:
            yield door
        finally:
            door.shutdown()


def _pass_on(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(2**16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
