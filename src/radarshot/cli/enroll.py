"""radarshot enroll"""

from pathlib import Path
from typing import Annotated, Any

import typer

from radarshot.cli.display import FalseRejection, Overwrite, PoolTracks, list_input_paths, print_summary
from radarshot.cli.read_options import with_reading_options
from radarshot.exceptions import InvalidParameterError, Option
from radarshot.utils.formatting import format_list


@with_reading_options
def enroll(
    output: Annotated[Path, typer.Option("-o", "--output", metavar="TARGETS", help="The file to write.")],
    data: Annotated[str | None, typer.Argument(metavar="DATA", help="Labeled echoes to enroll.")] = None,
    model: Annotated[
        str | None,
        typer.Option(
            "--model", metavar="MODEL", help="A model file, matcher (default), template or pca-svm."
        ),
    ] = None,
    previous_path: Annotated[
        Path | None,
        typer.Option("--from", metavar="TARGETS", help="Start from the targets and model of this file."),
    ] = None,
    remove: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="With --from: drop a target, or one example by source."),
    ] = None,
    unlabeled: Annotated[
        str | None, typer.Option(metavar="DATA", help="Also learn from these echoes, which need no labels.")
    ] = None,
    tracks: PoolTracks = None,
    false_rejection: FalseRejection = None,
    overwrite: Overwrite = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Enroll targets from a few labeled echoes of each."""
    from radarshot.cli.outputs import check_nothing_is_lost
    from radarshot.io import load_with_pool, recipe
    from radarshot.io.clip_cutting import check_single_clips
    from radarshot.methods import resolve
    from radarshot.persistence.atomic import check_output
    from radarshot.recognition import FALSE_REJECTION, Gallery
    from radarshot.recognition.gallery_file import load_gallery, save_gallery
    from radarshot.recognition.semi_supervised import Pool
    from radarshot.recognition.streams import assign_track_names

    if previous_path is None and (data is None or remove):
        raise InvalidParameterError("Specify DATA to enroll, or --from TARGETS to change a recognizer.")
    if previous_path is not None and model is not None:
        raise InvalidParameterError("--model conflicts with --from, which keeps the enrolled model.")
    if tracks is not None and unlabeled is None:
        raise InvalidParameterError("--tracks applies to the unlabeled echoes, so it needs --unlabeled.")
    if reading and data is None and unlabeled is None:
        raise InvalidParameterError(
            t"{Option(min(reading))} applies to DATA or --unlabeled, but neither is given. The examples in "
            t"{previous_path} stay as they were read; enroll their raw files again to change that."
        )
    inputs = *list_input_paths(data, reading), unlabeled, model, previous_path
    check_output(output, *inputs, file_type="recogniser", overwrite=overwrite)
    if previous_path is not None:
        previous = load_gallery(previous_path, false_rejection)
        additions, pool = load_with_pool(data, unlabeled, like=recipe(previous.support), **reading)
        gallery = previous.update(remove or (), additions)
    else:
        support, pool = load_with_pool(data, unlabeled, **reading)
        assert support is not None
        if "cut" not in reading:
            check_single_clips(support)
        rate = FALSE_REJECTION if false_rejection is None else false_rejection
        gallery = Gallery(resolve(model), support, rate)
    if pool is not None:
        gallery = gallery.with_pool(
            Pool.of(pool, None if tracks is None else assign_track_names(pool, tracks))
        )
    if not overwrite:
        check_nothing_is_lost(
            output, [gallery.support, *([gallery.guesses.pool.echoes] if gallery.guesses else [])]
        )
    save_gallery(gallery, output, overwrite=overwrite)
    counts = [f"{name} ({shots})" for name, shots in zip(gallery.names, gallery.shots, strict=True)]
    method = gallery.model.method
    if getattr(gallery.model, "resonance", False):
        method += ", on resonance echoes (--model matcher:domain=profiles treats them as profiles)"
    rows = [
        ("Enrolled", format_list(counts, max_count=12)),
        ("Method", method),
        *gallery.expectation.to_rows(),
    ]
    if pool_summary := gallery.adaptation or gallery.guesses:
        rows += pool_summary.to_rows()
    print_summary([*rows, *gallery.threshold.to_rows(), ("Saved to", str(output))])
