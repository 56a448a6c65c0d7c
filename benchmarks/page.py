"""The page's latency after a label and behind a sensor, in Chromium: python benchmarks/page.py"""

import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import numpy as np
from playwright.sync_api import Page, expect, sync_playwright

import radarshot as rs
from radarshot.simulate.scenes import point_targets
from radarshot.web.journal import Journal
from radarshot.web.serializers import serialize_state
from radarshot.web.session import Session

CLASS_COUNT = 5
ECHOES_PER_SECOND, STREAM_SECONDS = 200, 10
TIMEOUT_MILLISECONDS = 600_000

# Presses a key, and returns the seconds until the label shows and until the predictions are updated.
TIME_KEY_PRESS = """async (key) => {
  const [start, seconds] = [performance.now(), []];
  const [labelCount, status] = ["#label-count", "#status"].map((name) => document.querySelector(name));
  const initialText = labelCount.textContent;
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  const conditions = [
    () => labelCount.textContent !== initialText,
    () => !/^(Enrolling|Predicting)/.test(status.textContent),
  ];
  for (const isMet of conditions) {
    while (!isMet()) await new Promise(requestAnimationFrame);
    seconds.push((performance.now() - start) / 1000);
  }
  return seconds;
}"""


@contextmanager
def open_page(echoes: rs.Echoes, follow: str | None = None) -> Iterator[tuple[Page, IO[str], Path]]:
    """Serve `echoes`, and yield the page, the server's standard input and a directory that it can follow."""
    with TemporaryDirectory() as directory, sync_playwright() as playwright:
        rs.save(echoes, Path(directory, "data.h5"))
        Path(directory, "incoming").mkdir()
        arguments = "-m radarshot serve data.h5 --no-browser --port 0 --labels labels"
        command = [sys.executable, *arguments.split(), *(["--follow", follow] if follow else [])]
        pipe = subprocess.PIPE
        with subprocess.Popen(
            command, cwd=directory, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True
        ) as server:
            try:
                page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
                page.set_default_timeout(TIMEOUT_MILLISECONDS)
                page.goto(server.stdout.readline())
                start = time.monotonic()
                page.wait_for_selector("body[aria-busy=false]")
                print(f"{len(echoes):,} echoes: ready in {time.monotonic() - start:.1f} s")
                yield page, server.stdin, Path(directory, "incoming")
            finally:
                server.terminate()


def measure_labeling(echo_count: int, label_count: int) -> None:
    echoes, class_size = point_targets(CLASS_COUNT, echo_count // CLASS_COUNT), echo_count // CLASS_COUNT
    with open_page(echoes.replace(labels=None)) as (page, _, _):
        ids = page.request.get(page.url + "api/dataset").json()["ids"]
        labels = {ids[row]: echoes.labels[row] for row in range(0, echo_count, class_size)}
        page.request.post(page.url + "api/labels", data={"labels": labels})
        expect(page.locator("#targets li")).to_have_count(CLASS_COUNT, timeout=TIMEOUT_MILLISECONDS)
        seconds = []
        # One label a second, so that each interrupts the label propagation after the previous one.
        for _ in range(label_count):
            time.sleep(1)
            previous_name = page.inner_text("#echo-name")
            page.keyboard.press("n")
            expect(page.locator("#echo-name")).not_to_have_text(previous_name, timeout=TIMEOUT_MILLISECONDS)
            row = int(page.inner_text("#echo-name").split()[-1])
            seconds.append(page.evaluate(TIME_KEY_PRESS, str(1 + row // class_size)))
        start = time.monotonic()
        page.wait_for_selector("body[aria-busy=false]")
        label_seconds, prediction_seconds = np.median(seconds, axis=0)
        print(
            f"  label {label_seconds:.2f} s, predictions {prediction_seconds:.2f} s, "
            f"propagation {time.monotonic() - start:.1f} s more"
        )


def measure_following(source: str) -> None:
    echoes = point_targets(CLASS_COUNT, ECHOES_PER_SECOND * STREAM_SECONDS // CLASS_COUNT)
    with open_page(echoes[::40], source) as (page, stdin, directory):
        start = time.monotonic()
        for index, values in enumerate(echoes.values):
            time.sleep(max(0, start + index / ECHOES_PER_SECOND - time.monotonic()))
            if source == "-":
                print(*values, sep=",", file=stdin, flush=True)
            else:
                np.save(directory / f"{index}.npy", values)
        end = time.monotonic()
        page.wait_for_function(
            f"() => document.querySelector('#query-count').textContent.startsWith('{len(echoes):,} ')"
        )
        rate = len(echoes) / (end - start)
        print(f"  following {source} at {rate:.0f}/s: the last shows after {time.monotonic() - end:.2f} s")


def measure_cpu_time(echo_count: int) -> None:
    """Print the server's CPU time after a label, which other load on the machine does not affect."""
    echoes = point_targets(CLASS_COUNT, echo_count // CLASS_COUNT)
    with TemporaryDirectory() as directory:
        rs.save(echoes.replace(labels=None), Path(directory, "data.h5"))
        session = Session(f"{directory}/data.h5", Journal(Path(directory, "labels")), {}, None)
        session.loader.wait()
        session.projector.wait()
        ids = session.get_dataset().ids
        session.set_labels(
            {ids[row]: echoes.labels[row] for row in range(0, echo_count, echo_count // CLASS_COUNT)}
        )
        session.trainer.wait(for_predictions=True)
        serialize_state(session, None)
        start, row = time.process_time(), echo_count // 10
        session.set_labels({ids[row]: echoes.labels[row]})
        serialize_state(session, None)
        seconds = {"label": time.process_time() - start}
        while session.trainer.status in ("Enrolling…", "Predicting…"):
            time.sleep(0.01)
        seconds["first predictions"] = time.process_time() - start
        for stage, for_predictions in (("semi-supervised recognizer", False), ("all predictions", True)):
            session.trainer.wait(for_predictions)
            seconds[stage] = time.process_time() - start
        print(
            f"{echo_count:,} echoes:", ", ".join(f"{stage} {value:.2f} s" for stage, value in seconds.items())
        )


if __name__ == "__main__":
    measure_cpu_time(2000)
    measure_cpu_time(50_000)
    measure_labeling(2000, 5)
    measure_following("-")
    measure_following("incoming")
    measure_labeling(50_000, 2)
