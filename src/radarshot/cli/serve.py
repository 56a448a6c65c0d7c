"""radarshot serve"""

import os
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from threading import Thread
from typing import Annotated, Any

import typer

from radarshot.cli.display import print_message
from radarshot.cli.read_options import with_reading_options
from radarshot.exceptions import InputNotFoundError, InvalidParameterError, MissingDependencyError

_REQUIRED_MODULES = ("fastapi", "filelock", "python_multipart", "uvicorn")


@with_reading_options
def serve(
    source: Annotated[
        str | None,
        typer.Argument(metavar="[DATA or TARGETS]", help="Echoes, or a file from `radarshot enroll`."),
    ] = None,
    follow: Annotated[
        str | None,
        typer.Option(
            metavar="DIRECTORY|-", help="Identify what a sensor writes to a directory or to standard input."
        ),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option("--model", metavar="MODEL", help="A model file or a method name. Default: matcher."),
    ] = None,
    labels: Annotated[
        Path | None,
        typer.Option(metavar="DIRECTORY", help="Where to save the labels. Default: your settings directory."),
    ] = None,
    port: Annotated[
        int | None, typer.Option(metavar="N", min=0, max=65535, help="Default: 8765, or any free port.")
    ] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
    *,
    reading: dict[str, Any],
) -> None:
    """View and label echoes in the browser, and test the recognizer on new ones."""
    if not all(map(find_spec, _REQUIRED_MODULES)):
        raise MissingDependencyError(
            'serve needs the web extra. In the source directory, run: pip install ".[web]"'
        )
    if source == "-":
        source, follow = None, "-"
    if source is not None and not Path(source).exists():
        raise InputNotFoundError(f"path does not exist: {source}")
    if follow not in (None, "-") and not Path(follow).is_dir():
        raise InputNotFoundError(
            f"--follow {follow} is not a directory. Create it, or use - for standard input."
        )
    for path in filter(None, (source, follow)):
        if labels and labels.resolve().is_relative_to(Path(path).resolve()):
            raise InvalidParameterError(f"--labels {labels} is inside {path}, so it would be read as echoes.")
    import webbrowser

    from radarshot.web.dataset import is_recognizer
    from radarshot.web.server import PageServer

    if model and source and is_recognizer(source):
        raise InvalidParameterError(f"{source} already contains its model. Omit --model.")
    server = PageServer(source, port=port, labels=labels, model=model, follow=follow, read_options=reading)
    print(server.address, flush=True)
    print_message(f"Each edit is saved in {server.journal.directory}. Ctrl-C stops the server.")
    if not no_browser:
        Thread(target=webbrowser.open, args=[server.address], daemon=True).start()
    with suppress(KeyboardInterrupt):
        server.run()
    # Everything is saved, and a normal exit would wait for the threads that refit and that read the sensor.
    os._exit(0)
