"""The command line: argument parsing and display. Commands import lazily, so that `--help` is fast."""

import io
import re
import sys
import warnings
from typing import Annotated

import typer

from radarshot.cli import (
    adapt,
    demo,
    enroll,
    evaluate,
    export,
    identify,
    inspect,
    pretrain,
    reproduce,
    serve,
    simulate,
    suggest,
    train,
)
from radarshot.exceptions import Message, Option
from radarshot.report.escaping import escape_terminal

app = typer.Typer(
    help="Recognize radar targets from a few examples.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"]},
)
for command in (
    demo.demo,
    inspect.inspect,
    simulate.simulate,
    train.train,
    suggest.suggest,
    enroll.enroll,
    identify.identify,
    adapt.adapt,
    serve.serve,
    evaluate.evaluate,
    reproduce.reproduce,
    export.export,
    pretrain.pretrain,
):
    # An explicit short_help is wrapped instead of truncated.
    app.command(short_help=re.split(r"(?<=\.)\s", command.__doc__ or "")[0])(command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"radarshot {version('radarshot')}")
        raise typer.Exit


@app.callback()
def _add_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def _format_message(message: object) -> str:
    """Return an error or a warning with its parameters spelled as flags, and safe for a terminal."""
    text = message.format(Option.format_flag) if isinstance(message, Message) else str(message)
    return "\n".join(map(escape_terminal, text.splitlines()))


def main() -> None:
    # On Windows, redirected streams use a code page that lacks ×, ° and many class names.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {_format_message(message)}\n"
    try:
        app()
    except (ValueError, OSError, MemoryError) as error:
        sys.exit(f"Error: {_format_message(error)}")
