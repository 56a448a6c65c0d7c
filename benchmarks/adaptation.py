"""Adaptation and drift detection across the groups of measured sets: python benchmarks/adaptation.py PART

The sets are read from $RADARSHOT_REFERENCE_DATA. An episode enrolls from some groups (sites, days, people or
simulation), and takes unlabeled echoes and disjoint queries from others. The peers need the `bench` extra.
"""

import argparse
import os
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
from scipy.ndimage import gaussian_filter1d
from sklearn.metrics import balanced_accuracy_score

import radarshot as rs
from radarshot.dsp import compute_spectrograms
from radarshot.dsp.noise import add_noise
from radarshot.methods import resolve
from radarshot.recognition.adaptation import support

# The directory of each set, the number of its groups that form a domain, and the most classes to enroll.
SETS = {
    "sample_vehicles": ("vehicles", 1, 10),
    "outdoors": ("measured", 1, 5),
    "groceries": ("measured", 1, 5),
    "liquids": ("measured", 1, 5),
    "cards": ("measured", 3, 5),
    "a121_gestures": ("motion", 1, 3),
    "soli_gestures": ("motion", 2, 5),
    "iwr1843_activities": ("motion", 3, 5),
    "iurha_actions": ("motion", 5, 5),
    "diat_usat": ("motion", 1, 5),
}
MAX_POOL_SHOTS, MAX_QUERIES, DRIFT_BATCH_SIZE = 30, 15, 50
ABLATIONS = {
    "All": ("support._SUFFICIENT_CONFIDENCE", support._SUFFICIENT_CONFIDENCE),
    "Equal proportions": (
        "alignment._estimate_proportions",
        lambda _, classes, __: [np.full(classes.max() + 1, 1 / (classes.max() + 1))],
    ),
    "One pseudo-label": (
        "support._select_confident",
        lambda result: result.is_inlier & (result.is_inlier.cumsum() == 1),
    ),
    "Always aligned": ("support._compute_mutual_information", lambda _: 0),
}
PEERS = ("1-NN", "logistic", "MiniRocket")


class Episode(NamedTuple):
    support: rs.Echoes
    pools: dict[str, rs.Echoes]
    queries: rs.Echoes
    """Of the new domain, as are `unknown`."""
    unknown: rs.Echoes
    enrolled_queries: rs.Echoes
    """Of the enrolled domain, and disjoint from the pool of that domain."""


@cache
def load_set(name: str) -> rs.Echoes:
    echoes = rs.load(Path(os.environ["RADARSHOT_REFERENCE_DATA"], SETS[name][0], f"{name}.npz"))
    return echoes.replace(azimuth=None, elevation=None)


def draw_episode(name: str, seed: int, shots: int, holds_out_class: bool = True) -> Episode:
    """`sample_vehicles` goes from simulation to measurement, with four times the shots."""
    echoes, rng, group_count = load_set(name), np.random.default_rng(seed), SETS[name][1]
    labels, is_simulation = echoes.labels, name == "sample_vehicles"
    ways = min(SETS[name][2], len(np.unique(labels)) - holds_out_class * (1 + is_simulation))
    shots *= 4 if is_simulation else 1
    for _ in range(1000):
        groups = ["simulated", "measured"] if is_simulation else rng.permutation(np.unique(echoes.groups))
        sides = [np.isin(echoes.groups, groups[start : start + group_count]) for start in (0, group_count)]
        classes = rng.permutation(np.unique(labels))
        old, new = (
            [rng.permutation(np.flatnonzero(side & (labels == c))) for c in classes[:ways]] for side in sides
        )
        unknown = rng.permutation(np.flatnonzero(sides[1] & np.isin(labels, classes[ways : ways + 2])))
        if (
            min(map(len, old)) >= shots + 3
            and min(map(len, new)) >= 6
            and len(unknown) >= 9 * holds_out_class
        ):
            break
    else:
        raise ValueError(f"{name} has no two domains with {shots} shots.")

    def split_rows(by_class: list[np.ndarray]) -> tuple[list[np.ndarray], np.ndarray]:
        sizes = [min(MAX_POOL_SHOTS, 2 * len(rows) // 3) for rows in by_class]
        queries = [rows[size : size + MAX_QUERIES] for rows, size in zip(by_class, sizes, strict=True)]
        return [rows[:size] for rows, size in zip(by_class, sizes, strict=True)], np.concatenate(queries)

    (pool, queries), (old_pool, old_queries) = split_rows(new), split_rows([rows[shots:] for rows in old])
    largest = max(pool, key=len)
    skewed = np.concatenate(
        [rows if rows is largest else rows[: max(1, round(len(largest) / 10))] for rows in pool]
    )
    known, spare = np.concatenate(pool), unknown[len(unknown) // 4 :]
    pools = {
        "balanced": known,
        "10 : 1": skewed,
        "1/3 unknown": np.append(rng.permutation(known)[: 2 * len(spare)], spare[: len(known) // 2]),
        "10 : 1, 1/3 unknown": np.append(skewed, spare[: len(skewed) // 2]),
        "enrolled domain": np.concatenate(old_pool),
    }
    support = echoes[np.concatenate([rows[:shots] for rows in old])].replace(groups=None)
    unlabeled = echoes.replace(labels=None, groups=None)
    pools = {title: unlabeled[rng.permutation(rows)] for title, rows in pools.items()}
    return Episode(
        support, pools, echoes[queries], echoes[unknown[: len(unknown) // 4][:30]], echoes[old_queries]
    )


def score_answers(recognizer: rs.Recognizer, queries: rs.Echoes) -> tuple[float, float, float]:
    """Return the balanced accuracy, the fraction rejected, and the mean probability."""
    answers = recognizer.identify(queries)
    accuracy = balanced_accuracy_score(queries.labels, [answer.nearest for answer in answers])
    return accuracy, np.mean([a.label is None for a in answers]), np.mean([a.probability for a in answers])


def measure_gain(name: str, model: rs.Model, seed: int, shots: int) -> Iterator[tuple[str, float]]:
    episode = draw_episode(name, seed, shots, holds_out_class=False)
    recognizer, titles = rs.Recognizer(model).fit(episode.support), ("Accuracy", "Rejected", "Probability")
    yield from zip(titles, score_answers(recognizer, episode.queries), strict=True)
    recognizer.adapt(episode.pools["balanced"])
    yield from zip(
        (f"{title}, adapted" for title in titles), score_answers(recognizer, episode.queries), strict=True
    )


def measure_safety(name: str, model: rs.Model, seed: int, shots: int) -> Iterator[tuple[str, float]]:
    """Yield the change of accuracy with each pool, and the rejection of unknown classes."""
    episode = draw_episode(name, seed, shots)
    recognizer = rs.Recognizer(model).fit(episode.support)
    new, old = (
        score_answers(recognizer, queries)[0] for queries in (episode.queries, episode.enrolled_queries)
    )
    for title, pool in episode.pools.items():
        queries, before = (
            (episode.enrolled_queries, old) if title == "enrolled domain" else (episode.queries, new)
        )
        accuracy, rejected, _ = score_answers(recognizer.adapt(pool), queries)
        yield title, accuracy - before
        if title in ("10 : 1", "1/3 unknown"):
            yield f"Rejected, {title}", rejected
        if title in ("balanced", "1/3 unknown"):
            yield (
                f"Unknown rejected, {title}",
                np.mean([a.label is None for a in recognizer.identify(episode.unknown)]),
            )


def measure_drift(name: str, model: rs.Model, seed: int, shots: int) -> Iterator[tuple[str, float]]:
    episode, rng = draw_episode(name, seed, shots, holds_out_class=False), np.random.default_rng(seed)
    recognizer = rs.Recognizer(model).fit(episode.support)
    # The pools have no labels, so theirs are looked up by source.
    echoes = load_set(name)
    old, new = (
        echoes[np.isin(echoes.sources, np.append(episode.pools[title].sources, queries.sources))]
        for title, queries in (("enrolled domain", episode.enrolled_queries), ("balanced", episode.queries))
    )

    def is_detected(batch: rs.Echoes) -> bool:
        return recognizer.check_drift(batch[rng.permutation(len(batch))[:DRIFT_BATCH_SIZE]]).detected

    yield "False alarms", is_detected(old)
    if len(single_class := old[old.labels == rng.choice(old.labels)]) >= 8:
        yield "False alarms, one class", is_detected(single_class)
    is_costly = score_answers(recognizer, old)[0] - score_answers(recognizer, new)[0] > 0.1
    yield "Costly changes", is_costly
    yield "Detected, costly" if is_costly else "Detected, other", is_detected(new)


def measure_ablation(name: str, model: rs.Model, seed: int, shots: int) -> Iterator[tuple[str, float]]:
    """Yield the change of accuracy with one part removed, for a balanced and for a skewed pool."""
    episode = draw_episode(name, seed, shots, holds_out_class=False)
    recognizer = rs.Recognizer(model).fit(episode.support)
    before = score_answers(recognizer, episode.queries)[0]
    for title, (attribute, replacement) in ABLATIONS.items():
        with mock.patch(f"radarshot.recognition.adaptation.{attribute}", replacement):
            for pool in ("balanced", "10 : 1"):
                accuracy = score_answers(recognizer.adapt(episode.pools[pool]), episode.queries)[0]
                yield f"{title}, {pool}", accuracy - before


def print_simulation(method: str, episode_count: int) -> None:
    """Enroll 10 clean views of five simulated targets, and ask with other views, moved, blurred and noisy."""
    print("| SNR, offset, blur | Unadapted | Without signal matching | Adapted |\n| --- | --- | --- | --- |")
    for snr, shift, blur in ((10, 0, 0.01), (20, 7, 1.2), (5, 12, 0.6)):
        accuracies = []
        for seed in range(episode_count):
            echoes = rs.simulate.point_targets(5, 60, seed).replace(azimuth=None)
            power = gaussian_filter1d(np.roll(echoes.values, shift, 1) ** 2, blur, mode="wrap")
            measured = echoes.replace(values=add_noise(np.sqrt(power), snr, np.random.default_rng(seed)))
            recognizer, pool, queries = rs.Recognizer(method).fit(echoes[::6]), measured[1::2], measured[2::6]
            unadapted = recognizer.score(queries)
            with mock.patch("radarshot.recognition.adaptation.support.match_signals", return_value=None):
                unmatched = recognizer.adapt(pool).score(queries)
            accuracies.append((unadapted, unmatched, recognizer.adapt(pool).score(queries)))
        cells = " | ".join(f"{100 * accuracy:.1f}" for accuracy in np.mean(accuracies, 0))
        print(f"| {snr} dB, {shift} cells, {blur:.1f} cells | {cells} |")


def measure_peers(name: str, model: rs.Model, seed: int, shots: int) -> Iterator[tuple[str, float]]:
    """Each peer gets root magnitudes, standardized feature by feature within each domain."""
    from aeon.transformations.collection.convolution_based import MiniRocket
    from sklearn import linear_model, neighbors, preprocessing

    episode = draw_episode(name, seed, shots, holds_out_class=False)
    series = [_to_series(echoes) for echoes in (episode.support, episode.pools["balanced"], episode.queries)]
    recognizer = rs.Recognizer(model).fit(episode.support).adapt(episode.pools["balanced"])
    yield "radarshot", balanced_accuracy_score(episode.queries.labels, recognizer.predict(episode.queries))
    for peer in PEERS:
        features = [part.reshape(len(part), -1) for part in series]
        if peer == "MiniRocket" and series[0].shape[-1] >= 9:
            transform = MiniRocket(random_state=seed).fit(series[0])
            features = [transform.transform(part) for part in series]
        classifier = {
            "1-NN": neighbors.KNeighborsClassifier(1),
            "logistic": linear_model.LogisticRegression(max_iter=1000),
            "MiniRocket": linear_model.RidgeClassifierCV(np.logspace(-3, 3, 10)),
        }[peer].fit(preprocessing.scale(features[0]), episode.support.labels)
        predicted = classifier.predict(preprocessing.StandardScaler().fit(features[1]).transform(features[2]))
        yield peer, balanced_accuracy_score(episode.queries.labels, predicted)


def _to_series(echoes: rs.Echoes) -> np.ndarray:
    """Return (echoes, channels, samples); for clips, bins over time."""
    values = echoes.by_channel
    if echoes.is_clip:
        values = np.sqrt(compute_spectrograms(echoes).power) if np.iscomplexobj(values) else values
        values = values.swapaxes(2, 3).reshape(len(values), -1, values.shape[2])
    elif echoes.domain == "fmcw":
        values = np.fft.rfft((values - values.mean(-1, keepdims=True)) * np.hanning(values.shape[-1]))
    magnitude = np.abs(values).astype(float)
    if echoes.gain == "ignore":
        magnitude /= np.sqrt(np.mean(magnitude**2, (1, 2), keepdims=True))
    return np.sqrt(magnitude)


def print_timing(method: str) -> None:
    for name in ("sample_vehicles", "cards", "soli_gestures"):
        echoes = load_set(name).replace(groups=None)
        rows = np.random.default_rng(0).permutation(len(echoes))
        support = np.concatenate(
            [rows[1000:][echoes.labels[rows[1000:]] == c][:5] for c in np.unique(echoes.labels)]
        )
        recognizer = rs.Recognizer(method).fit(echoes[support]).adapt(echoes[rows[:50]])
        start = time.process_time()
        recognizer.adapt(echoes[rows[:1000]])
        print(f"{name}: adapting to 1,000 echoes takes {time.process_time() - start:.2f} s of CPU time.")


def print_table(measure: Callable, names: list[str], method: str, episode_count: int, shots: int) -> None:
    """Print the mean of each quantity in %, by set and over all episodes."""
    values = defaultdict(lambda: defaultdict(list))
    for name in names:
        model = resolve(method).for_episodes()
        for seed in range(episode_count):
            for title, value in measure(name, model, seed, shots):
                values[title][name].append(value)
                values[title]["All"].append(value)
    print("| Set |", " | ".join(values), "|\n" + "| --- " * (1 + len(values)) + "|")
    for name in (*names, "All"):
        cells = (f"{100 * np.mean(column[name]):.1f}" if column[name] else "" for column in values.values())
        print(f"| {name} |", " | ".join(cells), "|")


PARTS = {
    "gain": measure_gain,
    "safety": measure_safety,
    "drift": measure_drift,
    "peers": measure_peers,
    "ablation": measure_ablation,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=[*PARTS, "simulation", "time"], metavar="PART")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS), metavar="SET")
    parser.add_argument("--method", default="matcher")
    parser.add_argument("--episodes", type=int, default=12)
    parser.add_argument("--shots", type=int, default=5)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn|aeon")
    for part in arguments.parts:
        if part == "time":
            print_timing(arguments.method)
        elif part == "simulation":
            print_simulation(arguments.method, arguments.episodes)
        else:
            print_table(PARTS[part], arguments.sets, arguments.method, arguments.episodes, arguments.shots)
