"""Option types and terminal output that the commands share."""

import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from radarshot.report.escaping import escape_terminal

if TYPE_CHECKING:
    from radarshot.evaluation import Evaluation

Data = Annotated[str, typer.Argument(metavar="DATA", help="A file or directory of echoes.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Cluster = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace a file of another type, or one whose data would be lost.")
]
PoolTracks = Annotated[
    str | None,
    typer.Option(
        metavar="file|group|label|N",
        help="Unlabeled echoes form one track per file, group or label, or per N consecutive echoes.",
    ),
]
FalseRejection = Annotated[
    float | None,
    typer.Option(metavar="RATE", help="The fraction of known echoes that may be rejected; initially 0.05."),
]


def print_message(message: str) -> None:
    """Print `message` to standard error, with control characters escaped."""
    print(escape_terminal(message), file=sys.stderr)


def print_summary(rows: Sequence[tuple[str, str]]) -> None:
    """Print (name, value) rows to standard error as a two-column table."""
    width = max((len(name) for name, _ in rows), default=0) + 1
    for name, value in rows:
        print_message(f"{name + ':':<{width}} {value}")


def list_input_paths(data: str | None, read_options: dict[str, Any]) -> list[str | None]:
    """Return the paths that a command reads for its data, which it must never overwrite."""
    return [data, read_options.get("background"), read_options.get("sphere"), read_options.get("label_file")]


def print_table(rows: Sequence[Mapping[str, str]]) -> None:
    """Print `rows` to standard output, with their keys as the header."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (
        Column(Text(name), justify="right" if index else "left", overflow="fold")
        for index, name in enumerate(rows[0])
    )
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(escape_terminal(cell)) for cell in row.values()))
    Console(highlight=False, width=None if sys.stdout.isatty() else 200).print(table)


def print_evaluation(evaluation: Evaluation) -> None:
    from radarshot.report.tables import build_results_table, describe_protocol

    print_table(build_results_table(evaluation))
    print_message(describe_protocol(evaluation))
    for caution in evaluation.protocol.cautions:
        print_message(f"Caution: {caution}")
