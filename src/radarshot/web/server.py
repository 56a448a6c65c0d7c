"""The HTTP server of one page."""

import hashlib
import mimetypes
import socket
import threading
from functools import partial
from pathlib import Path
from typing import Any

import typer
import uvicorn

from radarshot.exceptions import InvalidParameterError, Option
from radarshot.web.app import create_app
from radarshot.web.auth import AuthMiddleware
from radarshot.web.file_watcher import DirectoryWatcher, follow_standard_input
from radarshot.web.journal import Journal
from radarshot.web.query_history import QueryHistory
from radarshot.web.session import Session

_HOST = "127.0.0.1"
_DEFAULT_PORT = 8765


class PageServer:
    """Serves one source of echoes. `address` accepts connections at once, and `run` answers them.

    Args:
        source: The path of data or of a saved recognizer. With None, all echoes are uploaded.
        port: By default 8765, or any free port if that is in use.
        labels: The journal's directory. By default one for this source in the user's settings directory.
        model: A model file or a method name.
        follow: A directory to which a sensor writes, or "-" for standard input.
        read_options: The options of `load`.
    """

    def __init__(
        self,
        source: str | None,
        *,
        port: int | None = None,
        labels: Path | None = None,
        model: str | None = None,
        follow: str | None = None,
        read_options: dict[str, Any] | None = None,
    ) -> None:
        self.journal = Journal(labels or _get_default_directory(source))
        self._socket = _create_socket(port)
        port, token = self._socket.getsockname()[1], self.journal.record.token
        self.address = f"http://{_HOST}:{port}/{token}/"
        self.session = Session(source, self.journal, read_options or {}, model)
        history, self._stop_event = QueryHistory(self.session), threading.Event()
        self._follower: partial[None] | None = None
        if follow == "-":
            self._follower = partial(follow_standard_input, history)
        elif follow:
            self._follower = partial(DirectoryWatcher(Path(follow), history).run, self._stop_event)
        mimetypes.add_type(
            "text/javascript", ".js"
        )  # Windows may map it to text/plain, which browsers reject.
        config = uvicorn.Config(
            AuthMiddleware(create_app(self.session, history, follow), token, port),
            log_level="warning",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=2,
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        """Serve until Ctrl-C or `stop`."""
        threading.Thread(target=self._follower, daemon=True).start()
        try:
            self._server.run([self._socket])
        finally:
            self._stop_event.set()
            self.journal.close()

    def stop(self) -> None:
        self._server.should_exit = True


def _create_socket(port: int | None) -> socket.socket:
    try:
        return socket.create_server((_HOST, _DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _create_socket(0)
        raise InvalidParameterError(t"Cannot listen on {Option('port', port)}: {error.strerror}.") from None


def _get_default_directory(source: str | None) -> Path:
    path = Path(source or ".").resolve()
    digest = hashlib.sha256(f"{path} {source is None}".encode(errors="replace")).hexdigest()[:10]
    return Path(typer.get_app_dir("radarshot"), "labels", f"{path.name[:40]}-{digest}")
