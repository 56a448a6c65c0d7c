"""The default's speed beside aeon's MiniRocket, in one run: python benchmarks/minirocket.py

It needs the `bench` extra. MiniRocket is timed on one core and on all, and gets the better time.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

import joblib
import numpy as np
from aeon.classification.convolution_based import MiniRocketClassifier
from echo_types import iterate_echo_types
from timing import measure_median_seconds

import radarshot as rs
from radarshot.methods.matcher import scorer

EXAMPLES, MANY = 200, 2000
CALLS_PER_ROUND, LARGE_QUERY_COUNT = 100, 400


def format_speedup(
    function: Callable[[], object], peer_functions: list[Callable[[], object]], repeats: int
) -> str:
    """Short calls alternate in rounds, so that all functions see the same machine load."""
    rounds = 1 + repeats // CALLS_PER_ROUND
    times = [
        [measure_median_seconds(one, repeats // rounds) for one in (function, *peer_functions)]
        for _ in range(rounds)
    ]
    own, *peers = np.median(times, 0)
    peer = min(peers)
    return f"{1e3 * own:,.{2 if own < 0.01 else 0}f} ({peer / own:.1f}×)"


def convert_for_minirocket(echoes: rs.Echoes) -> np.ndarray:
    """MiniRocket takes no complex values: I and Q are channels, and of a sweep it gets the magnitudes."""
    values = echoes.by_channel
    if echoes.domain == "fmcw" and np.iscomplexobj(values):
        return np.concatenate([values.real, values.imag], 1)
    return np.abs(values) if np.iscomplexobj(values) else values


def enroll_support(support: rs.Echoes) -> rs.Recognizer:
    recognizer = rs.Recognizer().fit(support)
    assert recognizer.threshold_
    return recognizer


def measure_in_process(name: str, echoes: rs.Echoes) -> None:
    support, values, peer_values = echoes[:EXAMPLES], echoes.values, convert_for_minirocket(echoes)
    fits = [
        partial(MiniRocketClassifier(n_jobs=n).fit, peer_values[:EXAMPLES], support.labels) for n in (1, -1)
    ]
    recognizer, peers = enroll_support(support), [fit() for fit in fits]
    cells = [format_speedup(partial(enroll_support, support), fits, 3)]
    for count, repeats in ((MANY, 3), (1, 600)):
        predictions = [partial(peer.predict, peer_values[-count:]) for peer in peers]
        cells.append(format_speedup(partial(recognizer.identify, values[-count:]), predictions, repeats))
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def measure_cold_start(echoes: rs.Echoes, directory: Path) -> None:
    support = echoes[:EXAMPLES]
    enroll_support(support).save(directory / "targets.safetensors")
    joblib.dump(MiniRocketClassifier().fit(support.values, support.labels), directory / "peer.joblib")
    np.save(directory / "one.npy", echoes.values[-1:])
    script = "import joblib, numpy; print(joblib.load('peer.joblib').predict(numpy.load('one.npy')))"
    own_command, peer_command = (
        partial(subprocess.run, [sys.executable, *words], cwd=directory, check=True, capture_output=True)
        for words in (("-m", "radarshot", "identify", "targets.safetensors", "one.npy"), ("-c", script))
    )
    print(f"\nOne file, from a cold start: {format_speedup(own_command, [peer_command], 5)}")


def measure_scaling(directory: Path) -> None:
    echoes = next(iterate_echo_types(3000))[1]
    for count in (300, 3000):
        enrolling = measure_median_seconds(partial(enroll_support, echoes[:count]), 3, False)
        print(f"Enrolling {count:,} takes {enrolling:.2f} s.")
    enroll_support(echoes[:3000]).save(directory / "large.safetensors")
    opening = measure_median_seconds(partial(rs.Recognizer.load, directory / "large.safetensors"), 3)
    print(f"3,000 open in {opening:.2f} s.")


def measure_large_support(class_count: int, shots: int) -> None:
    """Time the first answer and single echoes, and compare the shortlist with the exhaustive search."""
    view_count = shots + max(1, LARGE_QUERY_COUNT // class_count)
    echoes = rs.simulate.point_targets(class_count, view_count)
    is_query = np.random.default_rng(0).random((class_count, view_count)).argsort().ravel() >= shots
    queries, start = echoes.values[is_query][:LARGE_QUERY_COUNT], time.perf_counter()
    recognizer = rs.Recognizer().fit(echoes[~is_query])
    recognizer.identify(queries[:1])
    first = time.perf_counter() - start
    one = measure_median_seconds(partial(recognizer.identify, queries[:1]), 50)
    actual = recognizer.identify(queries)
    with patch.object(scorer, "_MAX_EXHAUSTIVE_COUNT", np.inf):
        pairs = zip(actual, recognizer.identify(queries), strict=True)
    print(
        f"{class_count:,} classes × {shots:,}: first answer {first:.1f} s, then {1e3 * one:.1f} ms an echo; "
        f"{np.mean([a.label == b.label for a, b in pairs]):.1%} of the decisions equal the exhaustive ones."
    )


if __name__ == "__main__":
    print("Milliseconds, and how many times as fast as MiniRocket that is.\n")
    print(f"| Echoes | Enroll {EXAMPLES} | Identify {MANY:,} | Identify one |\n| --- | --- | --- | --- |")
    for title, one in iterate_echo_types(EXAMPLES + MANY):
        measure_in_process(title, one)
    with tempfile.TemporaryDirectory() as temporary_directory:
        measure_cold_start(next(iterate_echo_types(EXAMPLES + 1))[1], Path(temporary_directory))
        measure_scaling(Path(temporary_directory))
    for size in ((100, 50), (1000, 50), (10, 5000)):
        measure_large_support(*size)
