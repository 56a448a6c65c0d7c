"""Recent queries and their answers: from uploads, from other programs, and from a followed sensor."""

import secrets
import threading
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from radarshot.echoes import Echoes
from radarshot.exceptions import InvalidParameterError
from radarshot.recognition import Drift, Gallery, Identification
from radarshot.recognition.drift_monitor import DriftMonitor
from radarshot.web.failures import process_with_bisection
from radarshot.web.session import Session

# Older queries are evicted beyond either limit, but never those of the latest call.
_MAX_QUERY_COUNT = 10_000
_MAX_QUERY_BYTES = 2**28
_MAX_ERROR_COUNT = 1000


class Query(NamedTuple):
    """Row `row` of `batch`, with its answer, which is None if no target was enrolled at the time."""

    id: str
    batch: Echoes
    row: int
    answer: Identification | None

    @property
    def echo(self) -> Echoes:
        return self.batch[self.row]


class QueryHistory:
    """The latest queries, each of which can be plotted or enrolled.

    Attributes:
        run_id: A random prefix of the query IDs, so that an ID from before a restart matches nothing.
        total_count: The number of queries so far, evicted ones included.
        errors: The error of each file or line that could not be used, by its name.
        error_version: Increases whenever `errors` changes.
    """

    def __init__(self, session: Session) -> None:
        self.session = session
        self.run_id = secrets.token_hex(4)
        self.total_count = self.error_version = 0
        self.errors: dict[str, Exception] = {}
        self._queries: dict[str, Query] = {}
        self._lock, self._monitor_lock = threading.Lock(), threading.Lock()
        self._monitor: DriftMonitor | None = None

    def identify(self, echoes: Echoes, retained_count: int = 0) -> list[Identification]:
        """Answer and record `echoes`. At least the latest `retained_count` queries stay in the history."""
        recognizer = self.session.trainer.result.recognizer
        answers = recognizer.identify(echoes) if recognizer else []
        if recognizer:
            self._monitor_drift(recognizer.gallery_, echoes)
        batch = echoes.replace(labels=None)
        capacity = min(_MAX_QUERY_COUNT, _MAX_QUERY_BYTES // echoes.values[0].nbytes)
        with self._lock:
            for row in range(len(echoes)):
                query_id = f"{self.run_id}-{self.total_count + row}"
                self._queries[query_id] = Query(query_id, batch, row, answers[row] if answers else None)
            self.total_count += len(echoes)
            excess_count = len(self._queries) - max(capacity, retained_count, len(echoes))
            for query_id in list(islice(self._queries, max(0, excess_count))):
                del self._queries[query_id]
        return answers

    def identify_all(self, parts: Sequence[tuple[str, Echoes]]) -> dict[str, Exception]:
        """Answer (name, echoes) pairs in as few batches as possible. Record and return the errors by name."""
        echo_count, errors = sum(len(echoes) for _, echoes in parts), {}

        def identify_parts(batch: Sequence[tuple[str, Echoes]]) -> None:
            self.identify(
                Echoes.concatenate([echoes.replace(labels=None) for _, echoes in batch]), echo_count
            )
            for name, _ in batch:
                self.clear_error(name)

        def record_part_error(part: tuple[str, Echoes], error: Exception) -> None:
            errors[part[0]] = error
            self.record_error(part[0], error)

        list(process_with_bisection(identify_parts, parts, record_part_error))
        return errors

    def get_drift(self) -> Drift | None:
        """Return any drift that the queries have shown since the recognizer was last trained."""
        monitor, recognizer = self._monitor, self.session.trainer.result.recognizer
        return monitor.drift if monitor and recognizer and monitor.gallery is recognizer.gallery_ else None

    def _monitor_drift(self, gallery: Gallery, echoes: Echoes) -> None:
        with self._monitor_lock:
            if self._monitor is None or self._monitor.gallery is not gallery:
                self._monitor = DriftMonitor(gallery)
            self._monitor.add(echoes)

    def record_error(self, name: str, error: Exception) -> None:
        with self._lock:
            # A traceback would keep the frames' arrays alive.
            self.errors = dict([*self.errors.items(), (name, error.with_traceback(None))][-_MAX_ERROR_COUNT:])
            self.error_version += 1

    def clear_error(self, name: str | None = None) -> None:
        """Remove the error of `name`, or all errors."""
        with self._lock:
            if name is None or name in self.errors:
                self.errors = {key: error for key, error in self.errors.items() if name not in (None, key)}
                self.error_version += 1

    def list_queries(self, seen_count: int) -> tuple[int, int, list[Query]]:
        """Return `total_count`, the number of queries held, and those held after the first `seen_count`."""
        with self._lock:
            newest = islice(reversed(self._queries.values()), max(0, self.total_count - seen_count))
            return self.total_count, len(self._queries), list(newest)[::-1]

    def get_query(self, query_id: str) -> Query:
        if (query := self._queries.get(query_id)) is None:
            raise InvalidParameterError(
                f"Answer {query_id} is no longer held: the server was restarted, or it is too old."
            )
        return query
