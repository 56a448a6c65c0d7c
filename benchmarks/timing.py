"""Timing for the benchmarks."""

import time
from collections.abc import Callable

import numpy as np


def measure_median_seconds(function: Callable[[], object], repeats: int, warm_up: bool = True) -> float:
    if warm_up:
        function()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return float(np.median(times))
