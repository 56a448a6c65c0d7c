"""radarshot beside general classifiers, on the same episodes: python benchmarks/measured.py WORK

The measured sets and the vehicles are read from $RADARSHOT_REFERENCE_DATA, and the peers need the `bench`
extra. Every episode's accuracy is cached in the directory WORK, so an interrupted or longer run
resumes. After changing a method, pass --again with its name.
"""

import argparse
import json
import os
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from clutter import equalize_clutter

import radarshot as rs
from radarshot.evaluation.grouping import separate_groups
from radarshot.training.episodes import EpisodeSampler, get_class_indices
from radarshot.utils.progress import track_progress

MEASURED = {"airliners": 5, "liquids": 10, "cards": 10, "groceries": 5, "household": 5, "outdoors": 4}
VEHICLES = ("vehicles 60°", "vehicles 360°", "vehicles 60°, equalized", "vehicles 360°, equalized")
WAYS = MEASURED | dict.fromkeys((*VEHICLES, "airframes"), 3)
SHOTS, QUERIES, SEED = (1, 5), 15, 0
METHODS = ("matcher", "template")
FAST_PEERS = ("1-NN", "logistic")
SLOW_PEERS = ("QUANT", "MiniRocket", "MultiRocket + Hydra")
PEERS = FAST_PEERS + SLOW_PEERS
# A slow peer's input representation is selected on this many episodes per shot count; a fast peer's on all.
SELECTION_EPISODES = 4
MIN_SERIES_LENGTH = 9


def build_classifier(peer: str) -> Any:
    """Return the peer with its library's defaults."""
    from aeon.classification import convolution_based, interval_based
    from sklearn import linear_model, neighbors, pipeline, preprocessing

    return {
        "1-NN": lambda: neighbors.KNeighborsClassifier(1),
        "logistic": lambda: pipeline.make_pipeline(
            preprocessing.StandardScaler(), linear_model.LogisticRegression(max_iter=1000)
        ),
        "QUANT": lambda: interval_based.QUANTClassifier(random_state=SEED),
        "MiniRocket": lambda: convolution_based.MiniRocketClassifier(random_state=SEED),
        "MultiRocket + Hydra": lambda: convolution_based.MultiRocketHydraClassifier(random_state=SEED),
    }[peer]()


@cache
def load_echoes(work: Path, name: str) -> rs.Echoes:
    data = Path(os.environ["RADARSHOT_REFERENCE_DATA"])
    if name in MEASURED:
        return rs.load(data / "measured" / f"{name}.npz")
    if name in VEHICLES:
        echoes = rs.load(data / "vehicles" / f"novel_{360 if '360' in name else 60}.npz")
        return equalize_clutter(echoes) if "equalized" in name else echoes
    if not (work / "airframes.h5").exists():
        rs.save(rs.simulate.airframes(), work / "airframes.h5")
    echoes = rs.load(work / "airframes.h5")
    return echoes[len(echoes) // 2 :]


@cache
def build_sampler(work: Path, name: str, shots: int) -> EpisodeSampler:
    echoes, ways = load_echoes(work, name), WAYS[name]
    return EpisodeSampler(
        echoes, ways, shots, QUERIES, split=separate_groups(echoes, None, "groups", ways).split
    )


def compute_peer_inputs(echoes: rs.Echoes) -> dict[str, np.ndarray]:
    """Return plausible inputs of a general classifier, each of shape (echoes, channels, samples)."""
    values = echoes.by_channel
    if echoes.domain == "fmcw":
        centered = values - values.mean(-1, keepdims=True)
        inputs, magnitude = {"raw": values}, np.abs(np.fft.rfft(centered * np.hanning(values.shape[-1])))
    else:
        magnitude = np.abs(values)
        if echoes.gain == "ignore":
            magnitude = magnitude / np.sqrt(np.mean(magnitude**2, (1, 2), keepdims=True))
        inputs = {"linear": magnitude}
    return inputs | {"root": np.sqrt(magnitude), "log": np.log(magnitude + 0.01 * magnitude.mean())}


def load_or_compute(path: Path, count: int, evaluate_from: Callable[[int], list[float]]) -> list[float]:
    """Return the accuracies of the first `count` episodes, and compute those not cached at `path`."""
    accuracies = json.loads(path.read_text()) if path.exists() else []
    if len(accuracies) < count:
        accuracies += evaluate_from(len(accuracies))
        path.with_suffix(".part").write_text(json.dumps(accuracies))
        path.with_suffix(".part").replace(path)
    return accuracies[:count]


def evaluate_method(work: Path, name: str, method: str, shots: int, count: int) -> float:
    def evaluate_from(first: int) -> list[float]:
        evaluation = rs.evaluate(
            load_echoes(work, name),
            method,
            WAYS[name],
            shots,
            count,
            seed=SEED,
            queries=QUERIES,
            baseline=None,
        )
        return evaluation.result(method, shots).accuracy[first:].tolist()

    return float(np.mean(load_or_compute(work / f"{method}; {name}; {shots}.json", count, evaluate_from)))


def evaluate_peer(work: Path, name: str, peer: str, representation: str, shots: int, count: int) -> float:
    """The classifier is fitted directly: `evaluate` would refit it to calibrate probabilities."""

    def evaluate_from(first: int) -> list[float]:
        x = compute_peer_inputs(load_echoes(work, name))[representation].astype(float)
        if peer in FAST_PEERS or x.shape[-1] < MIN_SERIES_LENGTH:
            x = x.reshape(len(x), -1)
        episodes = build_sampler(work, name, shots).draw_episodes(count, SEED)[first:]
        accuracies = []
        for episode in track_progress(episodes, f"{name}, {peer}, {representation}, {shots}-shot"):
            fitted = build_classifier(peer).fit(
                x[episode.support.ravel()], get_class_indices(episode.support)
            )
            predictions = fitted.predict(x[episode.queries.ravel()])
            accuracies.append(float(np.mean(predictions == get_class_indices(episode.queries))))
        return accuracies

    return float(
        np.mean(
            load_or_compute(work / f"{peer}; {name}; {representation}; {shots}.json", count, evaluate_from)
        )
    )


def evaluate_model(work: Path, name: str, model: str, count: int) -> tuple[np.ndarray, str]:
    """Return the accuracy per shot count, and a peer's best representation on the test episodes."""
    if model in METHODS:
        return np.array([evaluate_method(work, name, model, shots, count) for shots in SHOTS]), ""

    def compute_accuracies(representation: str, episodes: int) -> np.ndarray:
        return np.array(
            [evaluate_peer(work, name, model, representation, shots, episodes) for shots in SHOTS]
        )

    selection_count = count if model in FAST_PEERS else min(count, SELECTION_EPISODES)
    best = max(
        compute_peer_inputs(load_echoes(work, name)[:1]),
        key=lambda representation: compute_accuracies(representation, selection_count).mean(),
    )
    return compute_accuracies(best, count), best


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def format_percent(fractions: np.ndarray) -> str:
    return " / ".join(f"{100 * fraction:.1f}" for fraction in fractions)


def main(work: Path, sets: list[str], models: list[str], count: int) -> None:
    print(f"Accuracy in % at {' / '.join(map(str, SHOTS))} shots, over {count} episodes.\n")
    print_row("Set", "Ways", *models)
    print_row(*["---"] * (len(models) + 2))
    errors = {}
    for name in sets:
        row = [evaluate_model(work, name, model, count) for model in models]
        print_row(
            name,
            WAYS[name],
            *(f"{format_percent(accuracy)} {representation}".strip() for accuracy, representation in row),
        )
        errors[name] = [1 - accuracy for accuracy, _ in row]
    for title, names in {"Mean errors, six measured sets": MEASURED, "Mean errors, all": WAYS}.items():
        if set(names) <= set(sets):
            print_row(title, "", *map(format_percent, np.mean([errors[name] for name in names], 0)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--sets", nargs="+", choices=WAYS, default=list(WAYS), metavar="SET")
    parser.add_argument("--models", nargs="+", choices=METHODS + PEERS, default=METHODS + PEERS)
    parser.add_argument(
        "--again", nargs="+", choices=METHODS + PEERS, default=(), help="Discard their cache."
    )
    parser.add_argument("--episodes", type=int, default=100)
    arguments = parser.parse_args()
    arguments.work.mkdir(exist_ok=True)
    for model in arguments.again:
        for path in arguments.work.glob(f"{model}; *.json"):
            path.unlink()
    warnings.filterwarnings("ignore", module="sklearn|aeon")  # of classes with one example, at every fit
    main(arguments.work, arguments.sets, list(arguments.models), arguments.episodes)
