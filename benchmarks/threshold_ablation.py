"""Paired ablation of the threshold: python benchmarks/threshold_ablation.py --airframes FILE [--model MODEL]

Every variant is fitted to the same episodes of the validation targets: the first six airframes of FILE, the
base vehicles, simulated point targets and, for drift, the measured sets in $RADARSHOT_REFERENCE_DATA.
"""

import argparse
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, nullcontext
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np

import radarshot as rs
from radarshot.dsp.noise import add_receiver_noise
from radarshot.methods import resolve
from radarshot.recognition import Gallery, calibration_set, conformal, noise_compensation, open_set
from radarshot.recognition import suspect_examples as suspects
from radarshot.recognition.decision import fit_decision_rule

# Each condition's shots a class, its fault, and its episodes for each data set.
CONDITIONS = {
    "1 shot": ([1, 1, 1], None, 24),
    "2 shots": ([2, 2, 2], None, 16),
    "5 shots": ([5, 5, 5], None, 12),
    "20 shots": ([20, 20, 20], None, 5),
    "2, 5 and 30 shots": ([2, 5, 30], None, 8),
    "5, 100 and 100 shots": ([5, 100, 100], "small class", 12),
    "a class of noise": ([10, 10, 10], "noise class", 6),
    "one empty example": ([5, 5, 5], "empty", 12),
    "one foreign example": ([5, 5, 5], "foreign", 12),
    "one wrong label": ([5, 5, 5], "label", 12),
    "another session": ([5, 5, 5], "drift", 8),
}
SNRS = (None, 10, 0)
QUERIES_PER_CLASS, UNKNOWN_COUNT, NOISE_COUNT = 12, 24, 8

fit_distribution = conformal.ScoreDistribution.fit
VARIANTS: dict[str, list[tuple[Any, str, Any]]] = {
    "All corrections": [],
    "No noise compensation": [(noise_compensation.NoiseCompensation, "__call__", lambda _, score, __: score)],
    "Noise: location only": [(noise_compensation, "_MAX_SCALE_RATIO", 1.0)],
    "No size offsets": [(calibration_set.CalibrationSet, "_predict_size_offsets", lambda _, k: 0.0 * k)],
    "Offset of the top class only": [(calibration_set, "_ODDS_WEIGHT", 1e3)],
    "No class deviations": [(calibration_set, "_STANDARD_ERRORS", 1e9)],
    "Equal weights": [(conformal.ScoreDistribution, "fit", lambda x, w, p: fit_distribution(x, w**0, p))],
    "No prior on the tail": [(conformal, "_PRIOR_COUNT", 0)],
    "No margin": [(open_set, "_MARGINS", {"ignore": 1e-9, "keep": 1e-9})],
    "No screening": [(suspects, "_MAX_EMPTY_RATIO", 0.0), (suspects, "_MIN_CLASS_SIZE", np.inf)],
}


def memoize(function: Callable[..., Any]) -> Callable[..., Any]:
    """Cache a function of echoes by their values, so that all variants share the method's work."""
    cache: dict[int, Any] = {}

    def call(echoes: rs.Echoes, *arguments: Any) -> Any:
        if (key := hash(echoes.values.tobytes())) not in cache:
            cache[key] = function(echoes, *arguments)
        return cache[key]

    return call


def draw_episode(echoes: rs.Echoes, shots: list[int], fault: str | None, rng: np.random.Generator) -> tuple:
    """Return the examples, known queries and unknown queries."""
    names, order = rng.permutation(np.unique(echoes.labels))[: len(shots)], rng.permutation(len(echoes))
    example_rows, query_rows = [], []
    for name, count in zip(names, shots, strict=True):
        rows = order[echoes.labels[order] == name]
        is_session = (
            echoes.groups[rows] == echoes.groups[rows[0]]
            if fault == "drift"
            else np.arange(len(rows)) < count
        )
        example_rows.append(rows[is_session][:count])
        query_rows.append(rows[~is_session][:QUERIES_PER_CLASS])
    support, known = (
        echoes[np.concatenate(rows)].replace(groups=None) for rows in (example_rows, query_rows)
    )
    unknown = echoes[order[~np.isin(echoes.labels[order], names)]]
    if fault == "empty":
        support.values[0] = add_receiver_noise(support[0], -40, rng).values / 100
    elif fault == "small class":
        known = known[known.labels == names[0]]
    elif fault == "noise class":
        for part in (support, known):
            part.values[part.labels == names[0]] = add_receiver_noise(
                part[part.labels == names[0]], -40, rng
            ).values
    elif fault == "foreign":
        support.values[0], unknown = unknown.values[0], unknown[unknown.labels != unknown.labels[0]]
    elif fault == "label":
        support.labels[0] = names[1]
    return support, known, unknown[:UNKNOWN_COUNT]


def score_episode(
    model: rs.Model, support: rs.Echoes, known: rs.Echoes, unknown: rs.Echoes, rng: np.random.Generator
) -> tuple:
    """Return the arguments of `fit_decision_rule`, and the raw scores and profiles of each set of queries."""
    gallery = Gallery(model, support)
    scorer, compute_power = gallery.scorer, memoize(gallery._compute_power_profiles)
    cached = SimpleNamespace(
        score_held_out=memoize(scorer.score_held_out),
        distances=memoize(scorer.distances),
        left_out=scorer.left_out,
    )
    queries = [known if snr is None else add_receiver_noise(known, snr, rng) for snr in SNRS]
    queries += [unknown, add_receiver_noise(known[:NOISE_COUNT], -40, rng)]
    fitted = gallery.folds, gallery.held_out_scores, gallery.inverse_temperature
    return (cached, gallery.support, *fitted, compute_power), [
        (scorer.score(q), compute_power(q)) for q in queries
    ]


def measure_variant(arguments: tuple, queries: list, patches: list[tuple[Any, str, Any]]) -> list[float]:
    """Return the rejection rates of known echoes at each SNR, of unknown classes and of noise."""
    with ExitStack() if patches else nullcontext() as stack:
        for target, name, value in patches:
            stack.enter_context(patch.object(target, name, value))
        rule = fit_decision_rule(*arguments)
        threshold = rule.novelty.compute_threshold(open_set.FALSE_REJECTION)
        return [np.mean(rule(*query).novelty > threshold) for query in queries]


def iterate_episodes(model: rs.Model, airframes: Path) -> Iterator[tuple[str, str, tuple]]:
    directory, meshes = Path(os.environ["RADARSHOT_REFERENCE_DATA"]), rs.load(airframes)
    profile_sets = {
        "airframes": meshes[np.isin(meshes.labels, list(dict.fromkeys(meshes.labels))[:6])],
        **{f"vehicles {span}°": rs.load(directory / f"vehicles/base_{span}.npz") for span in (60, 360)},
        "point targets": rs.simulate.point_targets(20, 250, seed=11),
    }
    names = ("liquids", "household", "cards", "groceries", "outdoors")
    sensor_sets = {name: rs.load(directory / f"measured/{name}.npz") for name in names}
    for condition, (shots, fault, count) in CONDITIONS.items():
        for name, echoes in (sensor_sets if fault == "drift" else profile_sets).items():
            if np.unique(echoes.labels, return_counts=True)[1].min() <= max(shots):
                continue
            echoes, rng = echoes.replace(azimuth=None, elevation=None), np.random.default_rng(0)
            for _ in range(count):
                yield condition, name, score_episode(model, *draw_episode(echoes, shots, fault, rng), rng)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="matcher")
    parser.add_argument("--airframes", type=Path, required=True)
    options = parser.parse_args()
    rates = defaultdict(list)
    for condition, _, episode in iterate_episodes(resolve(options.model), options.airframes):
        rates[condition].append([measure_variant(*episode, patches) for patches in VARIANTS.values()])
    print("Rejected in %. A variant gives its difference from the first row, ± the 95% interval.\n")
    print("| Condition | Variant | Known | At 10 dB | At 0 dB | Unknown | Noise |\n" + "| --- " * 7 + "|")
    for condition, episodes in rates.items():
        percentages = 100 * np.array(episodes)
        for index, variant in enumerate(VARIANTS):
            values = percentages[:, index] - (percentages[:, 0] if index else 0)
            pairs = zip(values.mean(0), 1.96 * values.std(0, ddof=1) / np.sqrt(len(values)), strict=True)
            cells = [f"{mean:{'+' if index else ''}.1f} ± {error:.1f}" for mean, error in pairs]
            print(f"| {condition} | {variant} | " + " | ".join(cells) + " |")


if __name__ == "__main__":
    main()
