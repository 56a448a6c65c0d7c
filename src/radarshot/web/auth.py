"""Access control: only the page itself, and local programs that know its address, are answered."""

import secrets

from fastapi import Request
from fastapi.responses import JSONResponse
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_REQUEST_BYTES = 256 * 2**20

_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class AuthMiddleware:
    """Forwards requests under /`token`/ that have a loopback Host and no foreign Origin."""

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self.app, self.token = app, token
        self.allowed_hosts = (f"127.0.0.1:{port}", f"localhost:{port}")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
            await send(message)

        violation = self._find_violation(Request(scope))
        handler = JSONResponse({"error": violation[1]}, violation[0]) if violation else self.app
        await handler(scope | {"root_path": f"/{self.token}"}, receive, send_with_headers)  # type: ignore[operator]

    def _find_violation(self, request: Request) -> tuple[int, str] | None:
        """Return the status code and message with which to reject `request`, or None to accept it."""
        host, origin = request.headers.get("host"), request.headers.get("origin")
        if host not in self.allowed_hosts or origin not in (None, f"http://{host}"):
            return 403, f"The Host and Origin headers must be {' or '.join(self.allowed_hosts)}."
        token = request.scope["path"].removeprefix("/").partition("/")[0]
        if not secrets.compare_digest(token.encode(), self.token.encode()):
            return 403, "The token is missing or wrong. Use the full address that `radarshot serve` printed."
        if "transfer-encoding" in request.headers:
            return 411, "The Content-Length header is required."
        if int(request.headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
            megabytes = MAX_REQUEST_BYTES // 2**20
            return 413, f"The request exceeds {megabytes} MB. Pass large data to `radarshot serve` as a path."
        return None
