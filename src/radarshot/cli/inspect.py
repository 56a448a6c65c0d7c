"""radarshot inspect"""

import hashlib
import json
import os
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from radarshot.cli.display import AsJson, Data, Overwrite, list_input_paths, print_message
from radarshot.cli.read_options import with_reading_options
from radarshot.report.escaping import escape_terminal

if TYPE_CHECKING:
    import numpy as np

    from radarshot.echoes import Echoes
    from radarshot.report.inspection import Summary, TargetSummary

_MAX_LISTED_TARGETS = 40


@with_reading_options
def inspect(
    data: Data,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE.h5", help="Save the echoes as they were read."),
    ] = None,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE.png", help="Plot each target's profiles, resonances or spectrograms."),
    ] = None,
    profiles: Annotated[
        bool, typer.Option("--profiles", help="Convert the echoes to range profiles first.")
    ] = False,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Summarize the echoes in a file or directory, as radarshot reads them."""
    from radarshot.cli.outputs import check_nothing_is_lost
    from radarshot.dsp.profiles import range_profiles
    from radarshot.dsp.sweeps import is_wideband
    from radarshot.io import load
    from radarshot.io.readers import native_hdf5
    from radarshot.report import inspection
    from radarshot.report.figure_output import check_figure_path, save_figure

    origin = _hash_input_path(data)
    if output:
        native_hdf5.check_destination(
            output, *list_input_paths(data, reading), origin=origin, overwrite=overwrite
        )
    if plot:
        check_figure_path(plot, *list_input_paths(data, reading), overwrite=overwrite)

    echoes = load(data, **reading)
    if profiles and echoes.domain != "range":
        # The read options of the raw files do not apply to later files of profiles.
        echoes = range_profiles(echoes).replace(reading={}, calibration=None)
    if output and not overwrite:
        check_nothing_is_lost(output, [echoes])
    summary, magnitudes = inspection.summarize_echoes(echoes)
    if as_json:
        print(json.dumps(asdict(summary)))
    else:
        _print_summary(summary, magnitudes)
    if output:
        native_hdf5.write_echoes(echoes, output, overwrite, origin)
        print_message(f"Saved the echoes to {output}.")
    if plot:
        if echoes.is_clip:
            from radarshot.report.clip_plot import plot_clips

            figure = plot_clips(echoes, _load_first_recordings(data, reading))
        elif is_wideband(echoes):
            from radarshot.report.resonance import plot_resonances

            figure = plot_resonances(echoes.replace(values=echoes.by_channel[:, 0]))
        else:
            from radarshot.report.echo_plot import plot_echoes

            figure = plot_echoes(echoes, summary)
        save_figure(figure, plot, overwrite)
        print_message(f"Saved the plot to {plot}.")


def _load_first_recordings(data: str, reading: dict[str, Any]) -> list[Echoes]:
    """Read the first recordings again, uncut, if `reading` cuts them. Standard input is read only once."""
    from radarshot.io import load_batches
    from radarshot.io.options import SLOW_TIME_OPTIONS
    from radarshot.report.inspection import MAX_RECORDINGS, has_few_recordings

    if data == "-" or reading.get("cut", "windows" if "window" in reading else "none") == "none":
        return []
    cleared = dict.fromkeys(set(SLOW_TIME_OPTIONS) - {"frame_rate"})
    batches = load_batches(data, **reading | cleared | {"cut": "none"})
    recordings = islice((batch[row] for batch in batches for row in range(len(batch))), MAX_RECORDINGS)
    return [recording for recording in recordings if has_few_recordings(recording)]


def _hash_input_path(data: str) -> str | None:
    """Identify the input without revealing its path. Standard input has no identity, as it is read once."""
    path = os.fsencode(Path(data).expanduser().resolve())
    return None if data == "-" else f"inspect {hashlib.sha256(path).hexdigest()[:16]}"


def _print_summary(summary: Summary, magnitudes: list[np.ndarray]) -> None:
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from radarshot.report.inspection import describe_summary, format_sparkline

    console = Console(highlight=False)
    properties = Table.grid(padding=(0, 2))
    for name, value in describe_summary(summary).items():
        properties.add_row(Text(escape_terminal(name), "bold"), Text(escape_terminal(value), overflow="fold"))
    console.print(properties, "")

    rows = [_format_target_row(target, summary) for target in summary.targets[:_MAX_LISTED_TARGETS]]
    names = [name for name in rows[0] if any(row[name] for row in rows)]
    table = Table(*names, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(row[name], overflow="fold") for name in names))
    console.print(table)
    if len(summary.targets) > len(rows):
        console.print(f"... and {len(summary.targets) - len(rows):,} more; --json lists all.")

    if magnitudes and console.encoding.startswith("utf"):
        width = max(16, min(128, console.width - max(cell_len(row["target"]) for row in rows) - 2))
        heading = f"mean level over {summary.slow_time.bin_label}" if summary.slow_time else "mean profile"
        profiles = Table("target", heading, box=None, pad_edge=False)
        for row, magnitude in zip(rows, magnitudes, strict=False):
            profiles.add_row(Text(row["target"]), Text(format_sparkline(magnitude, width - 6), "cyan"))
        console.print("", profiles)
    for warning in summary.warnings:
        print_message(f"Warning: {warning}")


def _format_target_row(target: TargetSummary, summary: Summary) -> dict[str, str]:
    def format_span(angles: tuple[float, float] | None) -> str:
        return " to ".join(dict.fromkeys(f"{angle:.4g}°" for angle in angles or ()))

    first, length = target.first_cell or 0, target.length_cells
    return {
        "target": escape_terminal(target.label or "all"),
        "echoes": f"{target.echoes:,}",
        "groups": f"{target.groups:,}" if target.groups else "",
        "level": "" if target.level_db is None else f"{target.level_db:.1f} dB",
        "in cells": f"{first} to {(first + length - 1) % summary.cells}" if length and summary.cells else "",
        "length": f"{length * summary.cell_size:.3g} m" if length and summary.cell_size else "",
        "SNR": "" if target.snr_db is None else f"{round(target.snr_db)} dB",
        "azimuth": format_span(target.azimuth),
        "elevation": format_span(target.elevation),
    }
