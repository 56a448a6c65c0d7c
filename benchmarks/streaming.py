"""Measures `radarshot identify` on a continuous recording of 20 frames a second, with a gesture every 4 s.

python benchmarks/streaming.py [--minutes 60] [--source stream|file]

"stream" is a pulsed sensor's text on standard input, which arrives one frame of 16 sweeps × 8 cells at a
time. "file" is an FMCW sensor's raw int16 frames of 3 antennas × 16 chirps × 64 samples, in a .npy file.
"""

import argparse
import contextlib
import io
import itertools
import sys
import tempfile
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil

import radarshot as rs
from radarshot.cli import app

FRAME_RATE, PULSES_PER_FRAME, FRAMES_PER_GESTURE = 20, 16, 80
CLASS_COUNT, SHOTS, CLIP_COUNT = 3, 5, 10


def simulate_frames(source: str) -> np.ndarray:
    """Return (classes, clips, frames, [antennas,] pulses, samples): a gesture, and then a still scene."""
    clips = rs.simulate.moving_targets("gestures", CLASS_COUNT, CLIP_COUNT, snr_db=60).values[:, 0, :1500]
    bursts = (clips - clips.mean(1, keepdims=True)).reshape(len(clips), 30, 50, 8)[:, :, :PULSES_PER_FRAME]
    frames = np.pad(bursts, [(0, 0), (10, FRAMES_PER_GESTURE - 40), (0, 0), (0, 0)]) + 3
    frames = frames.reshape(CLASS_COUNT, CLIP_COUNT, *frames.shape[1:])
    rng = np.random.default_rng(0)
    if source == "stream":
        return 100 * frames + rng.normal(0, 7, (*frames.shape, 2)) @ [1, 1j]
    spectra = (
        np.pad(frames.conj(), [(0, 0)] * 4 + [(4, 21)])[:, :, :, None]
        * np.exp(1j * np.arange(3))[:, None, None]
    )
    beats = 2048 + 1000 * np.fft.irfft(spectra)
    return (beats + rng.normal(0, 4, beats.shape)).astype(np.int16)


def sample_memory(samples: list[int], stop_event: threading.Event) -> None:
    while not stop_event.wait(0.1):
        samples.append(psutil.Process().memory_info().rss)


def run_benchmark(minutes: float, source: str) -> None:
    frames = simulate_frames(source)
    options = ["--axes", "frames,chirps=16,samples=8"]
    if source == "file":
        options = ["--axes", "frames,antennas,chirps,samples", "--domain", "fmcw"]
    options += ["--frame-rate", str(FRAME_RATE), "--cut", "events"]
    Path("examples").mkdir()
    for name, recording in zip("abc", frames[:, :SHOTS], strict=True):
        np.save(f"examples/{name}.npy", np.concatenate(recording))
    app(["enroll", "examples", "-o", "targets.safetensors", *options], standalone_mode=False)

    cycle = frames[:, SHOTS:].reshape(-1, *frames.shape[3:])
    frame_count = round(60 * minutes * FRAME_RATE)
    if source == "stream":
        lines = [",".join(f"{value:.0f}" for value in frame.flat).encode() + b"\n" for frame in cycle]
        stream = itertools.islice(itertools.cycle(lines), frame_count)
        sys.stdin = SimpleNamespace(buffer=SimpleNamespace(read1=lambda _: next(stream, b""), seekable=bool))
    else:
        with Path("long.npy").open("wb") as file:
            header = {"descr": "<i2", "fortran_order": False, "shape": (frame_count, *cycle.shape[1:])}
            np.lib.format.write_array_header_1_0(file, header)
            file.writelines(
                frame.tobytes() for frame in itertools.islice(itertools.cycle(cycle), frame_count)
            )

    memory, stop_event, start = [], threading.Event(), time.process_time()
    threading.Thread(target=sample_memory, args=(memory, stop_event), daemon=True).start()
    with contextlib.redirect_stdout(io.StringIO()) as output:
        data = "-" if source == "stream" else "long.npy"
        app(["identify", "targets.safetensors", data, "--csv"], standalone_mode=False)
    seconds = time.process_time() - start
    stop_event.set()
    labels = np.array([row.split(",")[1] for row in output.getvalue().splitlines()[1:]])
    expected = np.resize(np.repeat(list("abc"), CLIP_COUNT - SHOTS), frame_count // FRAMES_PER_GESTURE)
    accuracy = f"{np.mean(labels == expected):.0%} correct" if len(labels) == len(expected) else "unmatched"
    print(f"{minutes:g} minutes in {seconds:.1f} s of CPU time: {60 * minutes / seconds:.0f} times real time")
    print(f"{len(labels)} answers for {len(expected)} gestures, {accuracy}")
    print("Peak resident MB by quarter:", *(round(part.max() / 1e6) for part in np.array_split(memory, 4)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--source", choices=("stream", "file"), default="stream")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        run_benchmark(arguments.minutes, arguments.source)
