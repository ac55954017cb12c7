"""What every request must pass before its body is read."""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MOST_BYTES = 32 * 2**20

HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Guard:
    """Only the `public` paths, the page's own files, need no secret.

    The secret comes in a header and never in a cookie, which a browser would also send to other users' ports.
    """

    def __init__(self, app: ASGIApp, secret: str, public: set[str]) -> None:
        self.app, self.secret, self.public = app, secret.encode(), public

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        await (self._refusal(scope) or self.app)(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = Headers(scope=scope)
        scheme, _, given = headers.get("authorization", "").partition(" ")
        admitted = scheme.lower() == "bearer" and secrets.compare_digest(given.encode(), self.secret)
        if not admitted and scope["path"] not in self.public:
            detail = "the secret is missing or wrong; open the link that `flametwin explore` gave, or send its header"
            return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        if scope["method"] != "POST":
            return None
        if "content-length" not in headers or "transfer-encoding" in headers:
            return JSONResponse({"detail": "the body's length is not given; send Content-Length"}, 411)
        if int(headers["content-length"]) > MOST_BYTES:
            return JSONResponse({"detail": f"the body is over {MOST_BYTES >> 20} MiB; send fewer cases at a time"}, 413)
        if not headers.get("content-type", "").lower().startswith("application/json"):
            return JSONResponse({"detail": "the body is not marked as JSON; send Content-Type: application/json"}, 415)
        return None
