"""radarshot suggest"""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from radarshot.cli.display import AsJson, Data, PoolTracks, print_message
from radarshot.cli.read_options import with_reading_options
from radarshot.report.escaping import escape_terminal


@with_reading_options
def suggest(
    data: Data,
    count: Annotated[
        int, typer.Option("-n", "--count", metavar="N", min=1, help="The number of echoes.")
    ] = 10,
    labeled: Annotated[
        str | None,
        typer.Option(metavar="DATA|TARGETS", help="The echoes labeled so far, or their recognizer."),
    ] = None,
    tracks: PoolTracks = None,
    model: Annotated[
        str | None, typer.Option("--model", metavar="MODEL", help="A model file, or the name of a method.")
    ] = None,
    as_json: AsJson = False,
    *,
    reading: dict[str, Any],
) -> None:
    """List the unlabeled echoes whose labels would be most informative, the best first."""
    import radarshot as rs
    from radarshot.io import load_with_pool, recipe
    from radarshot.persistence.file_types import is_file_type
    from radarshot.recognition.gallery_file import load_gallery
    from radarshot.recognition.streams import assign_track_names

    method: Any = model
    examples: rs.Echoes | None
    if labeled is not None and Path(labeled).is_file() and is_file_type(Path(labeled), "recogniser"):
        gallery = load_gallery(labeled)
        pool = load_with_pool(None, data, like=recipe(gallery.support), **reading)[1]
        examples, method = gallery.support[~gallery.guessed], model or gallery.model
    else:
        examples, pool = load_with_pool(labeled, data, **reading)
    assert pool is not None
    names = None if tracks is None else assign_track_names(pool, tracks)
    rows = rs.suggest(pool, count, examples, tracks=names, model=method).tolist()
    if as_json:
        print(json.dumps([{"source": pool.source(row), "row": row} for row in rows]))
    else:
        print("".join(f"{escape_terminal(pool.source(row))}\n" for row in rows), end="")
    if len(rows) < count:
        print_message(f"There are only {len(rows)} distinct echoes left to label.")
