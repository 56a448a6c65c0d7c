"""radarshot identify"""

import csv
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from radarshot.cli.display import FalseRejection, Overwrite, list_input_paths, print_message, print_summary
from radarshot.cli.read_options import with_reading_options
from radarshot.exceptions import InvalidParameterError
from radarshot.report.escaping import escape_spreadsheet, escape_terminal

if TYPE_CHECKING:
    from radarshot.echoes import Echoes
    from radarshot.recognition import Identification
    from radarshot.recognition.drift_monitor import DriftMonitor

_MAX_EXPLAINED = 12
_FIELDS = ("source", "label", "probability", "novelty", "nearest")


@with_reading_options
def identify(
    enrolled: Annotated[Path, typer.Argument(metavar="TARGETS", help="A file from `radarshot enroll`.")],
    data: Annotated[str, typer.Argument(metavar="DATA", help="Echoes; - reads rows from standard input.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object per line.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE", help="Write to a file: CSV, unless --json."),
    ] = None,
    tracks: Annotated[
        str | None,
        typer.Option(
            metavar="all|file|group|label|N",
            help="One answer for all echoes, for each file, group or label, or per N consecutive echoes.",
        ),
    ] = None,
    explain: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.png", help=f"Plot the first {_MAX_EXPLAINED} echoes over their nearest examples."
        ),
    ] = None,
    false_rejection: FalseRejection = None,
    overwrite: Overwrite = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Identify the target of each echo, or reject it as unknown. Labeled echoes also give the accuracy."""
    from radarshot.echoes import Echoes
    from radarshot.io import load_batches, recipe
    from radarshot.io.options import ReadOptions
    from radarshot.persistence.atomic import check_output, write_atomically
    from radarshot.recognition.accuracy_estimate import ConfusionCounter
    from radarshot.recognition.drift_monitor import DriftMonitor
    from radarshot.recognition.gallery_file import load_gallery
    from radarshot.recognition.streams import identify_batches
    from radarshot.utils.progress import track_progress

    if as_json and as_csv:
        raise InvalidParameterError("--json conflicts with --csv.")
    if Path(data).suffix == ".safetensors" != enrolled.suffix:
        raise InvalidParameterError(f"The recognizer comes first: radarshot identify {data} {enrolled}")
    if output:
        check_output(
            output, enrolled, *list_input_paths(data, reading), file_type="answers", overwrite=overwrite
        )
    if explain:
        from radarshot.report import figure_output
        from radarshot.report.explanation import plot_explanation

        figure_output.check_figure_path(
            explain, enrolled, output, *list_input_paths(data, reading), overwrite=overwrite
        )
    gallery = load_gallery(enrolled, false_rejection)
    if not gallery.threshold.calibrated:
        print_summary(gallery.threshold.to_rows())

    first_echoes: list[Echoes] = []
    reading |= {"like": recipe(gallery.support)}
    batches = _collect_first_echoes(load_batches(data, **reading), first_echoes)
    has_times = ReadOptions.from_keywords(reading).cut_settings.get("cut", "none") != "none"
    counter = ConfusionCounter(gallery.names)
    answers = identify_batches(gallery, _report_drift(batches, DriftMonitor(gallery)), tracks, counter)
    with ExitStack() as stack:
        out = sys.stdout
        if output:
            temporary_path = stack.enter_context(write_atomically(output, "answers", overwrite))
            out = stack.enter_context(temporary_path.open("w", encoding="utf-8", newline=""))
        write = (
            _build_json_writer(out, has_times)
            if as_json
            else _build_csv_writer(out, has_times)
            if as_csv or output
            else _build_text_writer(out)
        )
        # On a terminal, the results themselves show the progress.
        for batch in (
            answers if out.isatty() or data == "-" else track_progress(answers, "Batches identified")
        ):
            write(batch)
            out.flush()
    print_summary(counter.to_rows())
    if has_times and not first_echoes:
        print_message("There is no clip to identify: nothing moved, or the recording is too short.")
    if explain and first_echoes:
        figure_output.save_figure(
            plot_explanation(gallery, Echoes.concatenate(first_echoes)), explain, overwrite
        )
        count = sum(map(len, first_echoes))
        print_message(f"Plotted {count} {'echo' if count == 1 else 'echoes'} in {explain}.")


def _report_drift(batches: Iterable[Echoes], monitor: DriftMonitor) -> Iterator[Echoes]:
    """Pass on `batches`, and test each after it has been answered."""
    for batch in batches:
        yield batch
        if drift := monitor.add(batch):
            print_summary(drift.to_rows())
    if drift := monitor.flush():
        print_summary(drift.to_rows())


def _collect_first_echoes(batches: Iterable[Echoes], first_echoes: list[Echoes]) -> Iterator[Echoes]:
    for batch in batches:
        if not first_echoes and (inherited := batch.notes.get("as before")):
            print_message(f"Read with the options of the enrolled echoes: {inherited}.")
        if count := min(len(batch), _MAX_EXPLAINED - sum(map(len, first_echoes))):
            first_echoes.append(batch[list(range(count))])
        yield batch


Writer = Callable[[list["Identification"]], Any]


def _get_time_field(answer: Identification, has_times: bool) -> dict[str, float | None]:
    """Return the extra field of clips that were cut from a recording: their start in seconds."""
    from radarshot.echoes import split_clip_source

    return {"time": split_clip_source(answer.source)[1]} if has_times else {}


def _build_json_writer(out: TextIO, has_times: bool) -> Writer:
    def format_line(answer: Identification) -> str:
        return json.dumps(
            {name: getattr(answer, name) for name in _FIELDS} | _get_time_field(answer, has_times)
        )

    return lambda answers: out.writelines(format_line(answer) + "\n" for answer in answers)


def _build_csv_writer(out: TextIO, has_times: bool) -> Writer:
    def format_row(answer: Identification) -> tuple[str | float | None, ...]:
        nearest = escape_spreadsheet(answer.nearest)
        label = "" if answer.label is None else nearest
        return (
            escape_spreadsheet(answer.source),
            label,
            f"{answer.probability:.6g}",
            f"{answer.novelty:.6g}",
            nearest,
            *_get_time_field(answer, has_times).values(),
        )

    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(_FIELDS + ("time",) * has_times)
    return lambda answers: writer.writerows(map(format_row, answers))


def _build_text_writer(out: TextIO) -> Writer:
    def format_line(answer: Identification) -> str:
        if answer.label is None:
            return escape_terminal(f"{answer.source}  unknown  (nearest {answer.nearest})")
        return escape_terminal(f"{answer.source}  {answer.nearest}  {answer.probability:.0%}")

    return lambda answers: out.writelines(format_line(answer) + "\n" for answer in answers)
