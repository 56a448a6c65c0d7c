"""A background thread for slow jobs, in which each job cancels the previous one."""

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from radarshot.web.failures import INPUT_ERRORS


class Worker:
    """Runs one job at a time.

    A job is a generator that yields a status text before each stage. It is canceled at its next yield when
    a newer job starts.

    Args:
        on_progress: Called after each stage.
    """

    def __init__(self, on_progress: Callable[[], None]) -> None:
        self.status: str | None = None
        self.error: Exception | None = None
        self._on_progress = on_progress
        self._current_job: Iterator[str] | None = None
        self._lock = threading.Lock()
        self._executor = ThreadPoolExecutor(1)

    def start(self, job: Iterator[str]) -> None:
        """Run `job` up to its first yield in the calling thread, and the rest in the background."""
        with self._lock:
            self._current_job, self.status, self.error = job, next(job, None), None
        self._executor.submit(self._run, job)

    def cancel(self) -> None:
        with self._lock:
            self._current_job = self.status = self.error = None

    def wait(self) -> None:
        self._executor.submit(lambda: None).result()

    def _run(self, job: Iterator[str]) -> None:
        while job is self._current_job:
            status: str | None = None
            job_error: Exception | None = None
            try:
                status = next(job, None)
            except INPUT_ERRORS as error:
                job_error = error
            except Exception:
                logging.exception("internal error")
                job_error = RuntimeError("Internal error. The terminal shows the traceback.")
            with self._lock:
                if job is self._current_job:
                    self.status, self.error = status, job_error
            self._on_progress()
            if status is None:
                return
