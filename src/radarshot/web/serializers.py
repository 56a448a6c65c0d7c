"""A session as JSON for the page, and as CSV for download."""

import csv
import io
import math
import os
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from radarshot.echoes import Echoes
from radarshot.exceptions import InvalidInputError
from radarshot.preparation import conform_echoes
from radarshot.recognition import Identification
from radarshot.report import inspection
from radarshot.report.escaping import escape_spreadsheet
from radarshot.report.spectrogram import Spectrogram, adopt_axes
from radarshot.report.trace import Trace
from radarshot.utils.formatting import format_list
from radarshot.web.labels import UNLABELED
from radarshot.web.options_form import build_fields, format_message
from radarshot.web.query_history import QueryHistory
from radarshot.web.retraining import MAX_SUPPORT_COUNT
from radarshot.web.session import Session

type Json = dict[str, Any]

# Among the predicted class indices, an echo of no enrolled class. `UNLABELED` means no prediction.
UNKNOWN = -2
_ANGLES = ("azimuth", "elevation")
_NEIGHBOR_COUNT = 3
_MAX_PLOTTED_CHANNELS = 16
# The number of points sent for one echo, over all its channels.
_MAX_PLOTTED_POINTS = 2**15


def serialize_state(session: Session, follow: str | None) -> Json:
    """Everything that the page shows, apart from the map, the selected echo and the queries."""
    with session.lock:
        dataset, labels, result = session.dataset, session.labels, session.trainer.result
        record, added_files = session.journal.record, session.journal.list_added_files()
        notices, file_errors = _list_notices(session), dict(session.added_file_errors)
    load_error = session.loader.error
    facts, warnings = _summarize_echoes(dataset.echoes) if dataset else ({}, [])
    class_indices = {name: index for index, name in enumerate(labels.class_names)}
    predictions = [UNLABELED] * len(labels.class_indices)
    for row, answer in result.predictions.items():
        predictions[row] = (
            UNKNOWN if answer.label is None else class_indices.get(str(answer.label), UNLABELED)
        )
    errors = [error for error in (session.trainer.error, session.projector.error) if error]
    return {
        "title": Path(session.source).resolve().name if session.source else "radarshot",
        "stage": _get_stage(session, follow),
        "loadError": load_error and format_message(load_error),
        "options": build_fields(session.options, load_error) if session.is_data_source else [],
        "facts": facts,
        "warnings": [
            *map(format_message, [*errors, *warnings]),
            *(format_error(added_files[name], error) for name, error in file_errors.items()),
        ],
        "notices": notices,
        "addedFiles": added_files,
        "classNames": labels.class_names,
        "labels": labels.class_indices.tolist(),
        "predictions": predictions,
        "suggestions": [row for row in result.suggestions if labels.get_label(row) is None],
        "estimate": _serialize_estimate(session),
        "follow": "standard input" if follow == "-" else follow,
        "undo": record.edits[-1].description if record.edits else None,
        "redo": record.undone_edits[-1].description if record.undone_edits else None,
        "directory": str(session.journal.directory),
        "datasetRevision": dataset.revision if dataset else "",
        "mapVersion": session.map_version,
        "resultVersion": result.version,
    }


def serialize_dataset(session: Session) -> Json:
    """The ID of each echo, and the attributes by which the map can be colored."""
    if (dataset := session.dataset) is None:
        return {"revision": "", "ids": [], "groups": None, "angles": {}}
    result: Json = {"revision": dataset.revision, "ids": dataset.ids, "groups": None, "angles": {}}
    if dataset.echoes.groups is not None:
        names, indices = np.unique(dataset.echoes.groups, return_inverse=True)
        result["groups"] = {"names": names.astype(str).tolist(), "indices": indices.tolist()}
    for name in _ANGLES:
        angles = getattr(dataset.echoes, name)
        if angles is not None and len(np.unique(angles[np.isfinite(angles)])) > 1:
            result["angles"][name] = [angle if math.isfinite(angle) else None for angle in angles.tolist()]
    return result


def serialize_map(session: Session) -> Json:
    with session.lock:
        positions, version = session.positions, session.map_version
    x, y = positions.T.round(4).tolist()
    return {"version": version, "x": x, "y": y}


def serialize_queries(history: QueryHistory, seen_count: int, error_version: int) -> Json:
    """The queries after the first `seen_count`, and the errors if they are not at `error_version`."""
    total_count, held_count, queries = history.list_queries(seen_count)
    version, errors = history.error_version, history.errors
    return {
        "runId": history.run_id,
        "totalCount": total_count,
        "heldCount": held_count,
        "queries": [
            {"id": query_id, "source": batch.source(row), "answer": answer and serialize_answer(answer)}
            for query_id, batch, row, answer in queries
        ],
        "drift": drift.lines() if (drift := history.get_drift()) else [],
        "errorVersion": version,
        "errors": None if version == error_version else [format_error(*item) for item in errors.items()],
    }


def serialize_echo(session: Session, echo: Echoes, label: str | None, answer: Identification | None) -> Json:
    """One echo with its answer, to be plotted over its nearest labeled examples."""
    details = [
        f"{name} {angle[0]:.4g}°"
        for name in _ANGLES
        if (angle := getattr(echo, name)) is not None and np.isfinite(angle[0])
    ]
    details += [f"group {echo.groups[0]}"] if echo.groups is not None and echo.groups[0] != "" else []
    neighbors = []
    if (recognizer := session.trainer.result.recognizer) is not None:
        gallery = recognizer.gallery_
        order = np.argsort(gallery.scorer.distances(echo)[0])
        rows = [
            row for row in order if not gallery.guessed[row] and gallery.support.source(row) != echo.source(0)
        ]
        neighbors = [gallery.support[row] for row in rows[:_NEIGHBOR_COUNT]]
        if echo.domain == gallery.support.domain:
            echo = conform_echoes(echo, gallery.support)
        if echo.is_clip:
            echo = adopt_axes(echo, gallery.support)
    return _serialize_trace(session, echo) | {
        "label": label,
        "details": details,
        "answer": answer and serialize_answer(answer),
        "neighbors": [
            _serialize_trace(session, neighbor) | {"label": str(np.asarray(neighbor.labels)[0])}
            for neighbor in neighbors
        ],
    }


def serialize_answer(answer: Identification) -> Json:
    return {
        "label": answer.label,
        "probability": answer.probability,
        "novelty": min(answer.novelty, np.finfo("f").max.item()),  # JSON has no infinity.
        "nearest": answer.nearest,
    }


def format_error(name: str, error: Exception) -> str:
    """Return the message of `error`, starting with the `name` of its file or line."""
    file_name = re.sub(r",? (line|error) \d+$", "", name)
    message = format_message(error).removeprefix(f"{file_name}: ")
    return f"{name}: {message}"


def format_labels_csv(session: Session) -> bytes:
    """One row for each echo. The `label` column never holds a prediction."""
    session.trainer.wait(for_predictions=True)
    with session.lock:
        dataset, labels, predictions = session.dataset, session.labels, session.trainer.result.predictions
    if dataset is None:
        raise InvalidInputError("There are no echoes. Drop files on the page.")
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(("source", "label", "guess", "probability"))
    for row in range(len(dataset.ids)):
        label, answer = labels.get_label(row), predictions.get(row)
        cells = [dataset.echoes.source(row), label or "", "", ""]
        if label is None and answer is not None and answer.label is not None:
            cells[2:] = str(answer.label), f"{answer.probability:.4g}"
        writer.writerow(map(escape_spreadsheet, cells))
    # Without a byte-order mark, Excel does not read the file as UTF-8.
    return text.getvalue().encode("utf-8-sig")


def _get_stage(session: Session, follow: str | None) -> str:
    if session.loader.error:
        return "failed"
    if session.dataset is None and session.source is not None:
        return "loading"
    return "ready" if session.dataset or follow else "empty"


def _list_notices(session: Session) -> list[Json]:
    """The choices that are open to the user. The page posts to the route `action`, or dismisses the `id`."""
    record, source, notices = session.journal.record, session.source_dataset, []
    if record.edits and record.edits[-1].restores_source:
        text = (
            f"{Path(session.source or '').name} has changed since you edited its labels here. "
            "Its new labels are shown."
        )
        notices.append(
            {"id": f"source {record.source_digest}", "text": text, "dismissText": "Keep the new labels"}
            | {"action": "undo", "actionText": "Apply my earlier edits"}
        )
    origin = source.label_origin if source else None
    for edit in record.edits:
        origin = None if edit.clears_labels else edit.label_origin or origin
    if origin and session.dataset:
        names = np.unique(session.dataset.initial_labels[session.dataset.initial_labels != ""]).tolist()
        notice = {"id": origin, "text": f"The {origin} are not used as labels: they form no classes."}
        if names:
            notice["text"] = f"The labels come from the {origin}: {format_list(names)}."
            notice |= {"action": "labels/clear", "actionText": "Start unlabeled"}
        notices.append(notice | {"dismissText": "Keep them" if names else "Close"})
    return [notice for notice in notices if notice["id"] not in record.dismissed_notices]


@lru_cache(maxsize=1)
def _summarize_echoes(echoes: Echoes) -> tuple[dict[str, str], list[str]]:
    summary = inspection.summarize_echoes(echoes)[0]
    facts = inspection.describe_summary(summary, show_flags=False)
    del facts["targets"]  # The page lists them separately.
    return facts, summary.warnings


def _serialize_estimate(session: Session) -> Json | None:
    recognizer = session.trainer.result.recognizer
    if recognizer is None or len(recognizer.classes_) < 2:
        return None
    estimate = recognizer.expectation_
    (_, accuracy_text), *rows = estimate.to_rows()
    rows += recognizer.guesses_.to_rows() if recognizer.guesses_ else []
    if (labeled_count := (session.labels.class_indices != UNLABELED).sum()) > MAX_SUPPORT_COUNT:
        rows.append(
            ("Enrolled", f"{(~recognizer.gallery_.guessed).sum():,} of {labeled_count:,} labeled echoes")
        )
    return {
        "accuracy": estimate.accuracy,
        "accuracyText": accuracy_text,
        "classNames": estimate.targets.astype(str).tolist(),
        "confusion": estimate.confusion.tolist(),
        "rows": rows,
    }


def _serialize_trace(session: Session, echo: Echoes) -> Json:
    served_path = Path(session.source or "")
    directory = served_path if served_path.is_dir() else served_path.parent
    source = echo.source(0).removeprefix(f"{directory}{os.sep}")
    if echo.is_clip:
        image = Spectrogram.from_clip(echo)
        return {
            "source": source,
            "levels": np.round(255 * image.levels).astype(int).tolist(),
            "extent": [*map(float, image.extent)],
            "timeLabel": image.time_label,
            "binLabel": image.bin_label,
        }
    trace = Trace.from_echo(echo, echo.gain)
    values, positions = trace.channels[:_MAX_PLOTTED_CHANNELS], trace.positions
    if values.size > _MAX_PLOTTED_POINTS:  # Min-max decimation, which keeps every peak.
        starts = np.linspace(0, len(positions), _MAX_PLOTTED_POINTS // len(values) // 2, False, dtype=int)
        extremes = [extreme.reduceat(values, starts, axis=1) for extreme in (np.minimum, np.maximum)]
        values = np.stack(extremes, -1).reshape(len(values), -1)
        positions = np.linspace(positions[0], positions[-1], values.shape[1])
    return {
        "source": source,
        "channels": values.tolist(),
        "channelNames": echo.channel_names,
        "positions": positions.tolist(),
        "axisLabel": trace.axis_label,
        "isNormalized": echo.gain == "ignore",
    }
