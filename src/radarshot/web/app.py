"""The HTTP routes. Only `api/identify` is public; the others serve the page."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal, NamedTuple

from fastapi import Body, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import StringConstraints
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException

from radarshot.echoes import Echoes
from radarshot.exceptions import AmbiguousInputError, InvalidInputError, RadarshotError
from radarshot.web import options_form, serializers, uploads
from radarshot.web.failures import INPUT_ERRORS, process_with_bisection
from radarshot.web.identify_request import IdentifyRequest
from radarshot.web.query_history import Query, QueryHistory
from radarshot.web.session import Session

_MAX_UPLOAD_COUNT = 20_000

ClassName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]


class UploadForm(NamedTuple):
    files: list[uploads.Upload]
    options: dict[str, Any]


async def _parse_upload_form(request: Request) -> UploadForm:
    form = await request.form(max_files=_MAX_UPLOAD_COUNT)
    files = [(one.filename or "", one.file) for one in form.getlist("files") if isinstance(one, UploadFile)]
    if not files:
        raise InvalidInputError('The form field "files" holds no file.')
    fields = {name: text for name, text in form.items() if isinstance(text, str) and text}
    return UploadForm(files, options_form.parse_form(fields))


UploadDependency = Annotated[UploadForm, Depends(_parse_upload_form)]


def create_app(session: Session, history: QueryHistory, follow: str | None) -> FastAPI:
    """Create the routes. An edit returns the new state, and an invalid request {"error": message}."""
    app = FastAPI(openapi_url=None)
    for error_type in (*INPUT_ERRORS, RequestValidationError, HTTPException):
        app.add_exception_handler(error_type, _handle_error)

    def build_state_response(**extra_fields: Any) -> Response:
        # These are read first, so that work which finishes during serialization is fetched again.
        version, status = (
            session.version,
            session.loader.status or session.trainer.status or session.projector.status,
        )
        state = serializers.serialize_state(session, follow)
        return JSONResponse(
            state | {"runId": history.run_id, "version": version, "status": status} | extra_fields
        )

    def build_upload_response(form: UploadForm, errors: dict[str, Exception]) -> Response:
        """Record `errors`. Add an options form for the ambiguous files, which the page then sends again."""
        ambiguous = {name: error for name, error in errors.items() if isinstance(error, AmbiguousInputError)}
        for name, _ in form.files:
            history.clear_error(name)
        for name, error in errors.items():
            history.record_error(name, error)
        if not ambiguous:
            return build_state_response(failedCount=len(errors), question=None)
        name, error = next(iter(ambiguous.items()))
        question = {
            "message": serializers.format_error(name, error),
            "options": options_form.build_fields(form.options, error),
            "files": list(ambiguous),
        }
        return build_state_response(failedCount=len(errors), question=question)

    @app.get("/api/state")
    def get_state(seen: str = "") -> Response:
        return JSONResponse(None) if seen == f"{history.run_id}-{session.version}" else build_state_response()

    @app.get("/api/dataset")
    def get_dataset() -> Response:
        return JSONResponse(serializers.serialize_dataset(session))

    @app.get("/api/map")
    def get_map() -> Response:
        return JSONResponse(serializers.serialize_map(session))

    @app.get("/api/echoes/{echo_id}")
    def get_echo(echo_id: str) -> Response:
        with session.lock:
            row = session.find_row(echo_id)
            echo, label = session.get_dataset().echoes[row], session.labels.get_label(row)
            answer = session.trainer.result.predictions.get(row) if label is None else None
        return JSONResponse(serializers.serialize_echo(session, echo, label, answer))

    @app.get("/api/queries")
    def list_queries(seen_count: int = 0, error_version: int = -1) -> Response:
        return JSONResponse(serializers.serialize_queries(history, seen_count, error_version))

    @app.get("/api/queries/{query_id}")
    def get_query(query_id: str) -> Response:
        query = history.get_query(query_id)
        return JSONResponse(serializers.serialize_echo(session, query.echo, None, query.answer))

    @app.post("/api/options")
    def set_options(form: dict[str, str]) -> Response:
        session.reload(options_form.parse_form(form))
        return build_state_response()

    @app.post("/api/labels")
    def set_labels(
        labels: Annotated[dict[str, ClassName | None], Body(embed=True, min_length=1)],
    ) -> Response:
        session.set_labels(labels)
        return build_state_response()

    @app.post("/api/labels/clear")
    def clear_initial_labels() -> Response:
        session.clear_initial_labels()
        return build_state_response()

    @app.post("/api/classes/rename")
    def rename_class(
        old_name: Annotated[str, Body(embed=True)],
        new_name: Annotated[ClassName | None, Body(embed=True)] = None,
    ) -> Response:
        session.rename_class(old_name, new_name)
        return build_state_response()

    @app.post("/api/undo")
    def undo_edit() -> Response:
        session.undo()
        return build_state_response()

    @app.post("/api/redo")
    def redo_edit() -> Response:
        session.redo()
        return build_state_response()

    @app.post("/api/notices/dismiss")
    def dismiss_notice(notice_id: Annotated[str, Body(embed=True)]) -> Response:
        session.dismiss_notice(notice_id)
        return build_state_response()

    @app.post("/api/files")
    def add_files(form: UploadDependency) -> Response:
        parts, errors, origin = uploads.read_examples(
            form.files, session.query_options | form.options, session.dataset
        )
        if parts:
            session.add_echoes(parts, label_origin=origin)
        return build_upload_response(form, errors)

    @app.post("/api/files/remove")
    def remove_file(name: Annotated[str, Body(embed=True)]) -> Response:
        session.remove_file(name)
        return build_state_response()

    @app.post("/api/queries")
    def identify_files(form: UploadDependency) -> Response:
        session.trainer.wait()
        parts, errors, _ = uploads.read_queries(form.files, session.query_options | form.options)
        errors |= history.identify_all(parts)
        session.notify_change()
        return build_upload_response(form, errors)

    @app.post("/api/queries/enroll")
    def enroll_queries(
        ids: Annotated[list[str], Body(embed=True, min_length=1)],
        label: Annotated[ClassName, Body(embed=True)],
    ) -> Response:
        def join_queries(queries: Sequence[Query]) -> tuple[str, Echoes]:
            suffix = f" and {len(queries) - 1:,} more" if len(queries) > 1 else ""
            return queries[0].echo.source(0) + suffix, Echoes.concatenate([query.echo for query in queries])

        # Queries on different axes are stored separately. A single query always concatenates.
        parts = process_with_bisection(join_queries, [*map(history.get_query, ids)], lambda *_: None)
        session.add_echoes(list(parts), label)
        return build_state_response()

    @app.post("/api/errors/clear")
    def clear_errors() -> Response:
        history.clear_error()
        return build_state_response()

    @app.post("/api/identify", dependencies=[Depends(_require_json)])
    def identify(request: IdentifyRequest) -> Response:
        support = (session.trainer.result.recognizer or session.wait_for_recognizer()).gallery_.support
        try:
            answers = history.identify(request.to_echoes(support, session.query_options))
        except RadarshotError as error:
            raise InvalidInputError(request.describe_error(error)) from None
        return JSONResponse({"answers": [*map(serializers.serialize_answer, answers)]})

    @app.get("/api/download/{name}")
    def download_file(name: Literal["targets.safetensors", "targets.onnx", "labels.csv"]) -> Response:
        is_csv = name == "labels.csv"
        contents = serializers.format_labels_csv(session) if is_csv else _serialize_recognizer(session, name)
        headers = {"Content-Disposition": f'attachment; filename="{name}"'}
        return Response(contents, headers=headers, media_type="application/octet-stream")

    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return app


def _require_json(request: Request) -> None:
    content_type = request.headers.get("content-type", "missing")
    if not content_type.partition(";")[0].strip().lower().endswith("json"):
        raise InvalidInputError(f"The Content-Type header must be application/json, but is {content_type}.")


def _serialize_recognizer(session: Session, name: str) -> bytes:
    recognizer = session.wait_for_recognizer()
    with TemporaryDirectory(prefix="radarshot-") as directory:
        path = Path(directory, name)
        (recognizer.export if path.suffix == ".onnx" else recognizer.save)(path)
        return path.read_bytes()


def _handle_error(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code)
    if isinstance(error, RequestValidationError):
        problems = [f"{'.'.join(map(str, one['loc']))}: {one['msg']}." for one in error.errors()[:3]]
        return JSONResponse({"error": " ".join(problems)}, 400)
    return JSONResponse({"error": options_form.format_message(error)}, 400)
