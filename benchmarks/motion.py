"""Accuracy and speed on clips of moving targets: python benchmarks/motion.py [accuracy] [events] [speed]

The measured sets and recordings are read from $RADARSHOT_REFERENCE_DATA, and the peers need the `bench`
extra. The peers get the top 40 dB of the spectrogram, with its bins as channels. Times are CPU times.
"""

import argparse
import os
import time
import tracemalloc
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import fft

import radarshot as rs
from radarshot.evaluation.grouping import separate_groups
from radarshot.training.episodes import EpisodeSampler, get_class_indices
from radarshot.utils.progress import track_progress

WAYS = {"a121_gestures": 4, "soli_gestures": 5, "diat_usat": 5, "iurha_actions": 5, "iwr1843_activities": 5}
SHOTS, QUERY_COUNT, MAX_CLIPS, SEED = (1, 5), 15, 800, 0
METHODS, PEERS = ("matcher", "template"), ("1-NN", "MiniRocket", "MultiRocket + Hydra")


def get_data_directory() -> Path:
    return Path(os.environ["RADARSHOT_REFERENCE_DATA"])


def load_clips(name: str) -> rs.Echoes:
    clips = rs.load(get_data_directory() / "motion" / f"{name}.npz")
    return clips[np.sort(np.random.default_rng(SEED).permutation(len(clips))[:MAX_CLIPS])]


def create_peer(name: str) -> Any:
    from aeon.classification import convolution_based
    from sklearn import neighbors, pipeline, preprocessing

    if name == "1-NN":
        flatten = preprocessing.FunctionTransformer(lambda series: series.reshape(len(series), -1))
        return pipeline.make_pipeline(flatten, neighbors.KNeighborsClassifier(1))
    if name == "MiniRocket":
        return convolution_based.MiniRocketClassifier(random_state=SEED)
    return convolution_based.MultiRocketHydraClassifier(random_state=SEED)


def compute_peer_input(clips: rs.Echoes) -> np.ndarray:
    """Return (clips, channels * bins, frames) in dB, computed with SciPy as a user of a peer would."""
    values = clips.values
    if clips.pulses_per_frame:
        if clips.domain == "fmcw":
            values = fft.rfft(values * np.hanning(values.shape[3]).astype(np.float32))
        bursts = values.reshape(*values.shape[:2], -1, clips.pulses_per_frame, values.shape[3])
        window = np.hanning(clips.pulses_per_frame + 2)[1:-1, None].astype(np.float32)
        spectra = fft.fft((bursts - bursts.mean(3, keepdims=True)) * window, axis=3)
        power = fft.fftshift((np.abs(spectra) ** 2).sum(4), 3)
    else:
        power = values**2
    decibels = 10 * np.log10(np.maximum(power / power.max((1, 2, 3), keepdims=True), 1e-4))
    return decibels.swapaxes(2, 3).reshape(len(clips), -1, power.shape[2])


def measure_accuracy(name: str, model: str, shots: int, episode_count: int) -> float:
    clips, ways = load_clips(name), WAYS[name]
    if model in METHODS:
        options = {"seed": SEED, "queries": QUERY_COUNT, "baseline": None}
        return (
            rs.evaluate(clips, model, ways, shots, episode_count, **options)
            .result(model, shots)
            .accuracy.mean()
        )
    series, accuracies = compute_peer_input(clips), []
    split = separate_groups(clips, None, "groups", ways).split
    episodes = EpisodeSampler(clips, ways, shots, QUERY_COUNT, split=split).draw_episodes(episode_count, SEED)
    for episode in track_progress(episodes, f"{name}, {model}, {shots}-shot"):
        peer = create_peer(model).fit(series[episode.support.ravel()], get_class_indices(episode.support))
        accuracies.append(peer.score(series[episode.queries.ravel()], get_class_indices(episode.queries)))
    return float(np.mean(accuracies))


def report_accuracy(models: list[str], episode_count: int) -> None:
    print(f"Accuracy in % at 1 / 5 shots, over {episode_count} episodes with groups kept apart.\n")
    print_header("Set", *models)
    rows = []
    for name in WAYS:
        rows.append(
            [[measure_accuracy(name, model, shots, episode_count) for shots in SHOTS] for model in models]
        )
        print_row(name, *map(format_percentages, rows[-1]))
    print_row("Mean", *map(format_percentages, np.mean(rows, 0)))


def report_events() -> None:
    """Enroll the first five events of two recordings, and classify the rest. Then stream an hour."""
    paths = sorted((get_data_directory() / "formats" / "acconeer").glob("a121_tap_*.h5"))
    recordings = [rs.load(path, slow_time="keep").replace(labels=[path.stem]) for path in paths]
    events = [rs.dsp.cut_clips(recording) for recording in recordings]
    support = rs.Echoes.concatenate([clips[:5] for clips in events])
    queries = rs.Echoes.concatenate([clips[5:] for clips in events])
    print_header("Method", "Events", "Correct", "Unknown", "Incorrect")
    for method in METHODS:
        labels = np.array([result.label for result in rs.Recognizer(method).fit(support).identify(queries)])
        correct_count, unknown_count = np.sum(labels == queries.labels), labels.tolist().count(None)
        event_counts = " + ".join(str(len(clips)) for clips in events)
        print_row(
            method, event_counts, correct_count, unknown_count, len(labels) - correct_count - unknown_count
        )

    recording, recognizer = recordings[0], rs.Recognizer().fit(support)
    frames = [
        recording.replace(values=values)
        for values in np.split(recording.values, recording.shape[2] // recording.pulses_per_frame, axis=2)
    ]
    segmenter = rs.dsp.EventSegmenter()

    def stream_frames(count: int) -> None:
        for index in range(count):
            for event in segmenter.process(frames[index % len(frames)]):
                recognizer.identify(event.clip)

    seconds = measure_cpu_seconds(lambda: stream_frames(72_000), 1)
    tracemalloc.start()
    sizes = [(stream_frames(len(frames)), tracemalloc.get_traced_memory()[0])[1] for _ in range(2)]
    tracemalloc.stop()
    print(
        f"\nAn hour at 20 frames a second, frame by frame: {seconds:.1f} s, {3600 / seconds:.0f} × real time."
    )
    print(f"Memory growth over {len(frames):,} more frames: {(sizes[1] - sizes[0]) / 1e3:.1f} kB.")


def report_speed() -> None:
    print("Milliseconds for matcher / a spectrogram and MiniRocket, with 25 clips enrolled.\n")
    print_header("Set", "Shape", "Enroll", "One clip", "Per clip of many")
    gestures = rs.simulate.moving_targets(count=5, clips=10).values[:, :, :1280]
    beat = fft.ifft(gestures.conj(), 64).real * np.float32([1, 0.8, 0.6])[:, None, None]
    sets = {name: load_clips(name) for name in WAYS}
    sets["simulated FMCW"] = rs.Echoes(beat, np.arange(50) // 10, domain="fmcw", pulses_per_frame=32)
    for name, clips in sets.items():
        print_row(name, " × ".join(map(str, clips.shape[1:])), *compare_speed(clips))


def compare_speed(clips: rs.Echoes) -> list[str]:
    rows = [np.flatnonzero(clips.labels == label)[:5] for label in np.unique(clips.labels)[:5]]
    support, one, many = clips[np.concatenate(rows)], clips[-1], clips[:300]

    def enroll() -> rs.Recognizer:
        recognizer = rs.Recognizer().fit(support)
        recognizer.identify(one)  # The threshold is calibrated on first use.
        return recognizer

    def enroll_peer() -> Any:
        peer = create_peer("MiniRocket").fit(compute_peer_input(support), support.labels)
        peer.predict(compute_peer_input(one))
        return peer

    recognizer, peer = enroll(), enroll_peer()
    jobs = [
        (enroll, enroll_peer, 3, 1),
        (lambda: recognizer.identify(one), lambda: peer.predict(compute_peer_input(one)), 41, 1),
        (lambda: recognizer.identify(many), lambda: peer.predict(compute_peer_input(many)), 3, len(many)),
    ]
    cells = []
    for run_matcher, run_peer, repeat_count, clip_count in jobs:
        own, other = (
            1e3 * measure_cpu_seconds(run, repeat_count) / clip_count for run in (run_matcher, run_peer)
        )
        cells.append(f"{own:.3g} / {other:.3g} ({other / own:.1f}×)")
    return cells


def measure_cpu_seconds(function: Callable[[], object], repeat_count: int) -> float:
    durations = []
    for _ in range(repeat_count):
        start = time.process_time()
        function()
        durations.append(time.process_time() - start)
    return float(np.median(durations))


def format_percentages(fractions: Any) -> str:
    return " / ".join(f"{100 * fraction:.1f}" for fraction in fractions)


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells: str) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=("accuracy", "events", "speed"), help="By default all.")
    parser.add_argument("--models", nargs="+", choices=METHODS + PEERS, default=METHODS + PEERS[:2])
    parser.add_argument("--episodes", type=int, default=100)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn|aeon")  # They warn of classes with one example.
    reports = {
        "accuracy": lambda: report_accuracy(list(arguments.models), arguments.episodes),
        "events": report_events,
        "speed": report_speed,
    }
    for part in arguments.parts or reports:
        reports[part]()
        print()
