"""The experiments of the HRRPGraphNet++ paper."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from radarshot import simulate
from radarshot.echoes import Echoes
from radarshot.exceptions import InvalidInputError
from radarshot.methods import Model
from radarshot.methods.meta_learning.learner import Learner
from radarshot.studies.episodic import Perturbation, evaluate_episodes
from radarshot.studies.noise import SNR_LEVELS, score_with_authors_noise, score_with_receiver_noise
from radarshot.studies.spec import (
    Claim,
    Column,
    Metrics,
    Part,
    Row,
    Scale,
    Study,
    TrainFunction,
    list_target_names,
    load_or_simulate,
    split_base_novel,
)
from radarshot.training.episodes import EpisodeSampler

_WAYS = 3
_SHOTS = (1, 5, 20)
_PROPOSED = "hrrpgraphnet++"


def run_one_shot(echoes: Echoes, train_model: TrainFunction, episode_count: int, seed: int) -> Metrics:
    """Train on the base targets, and measure 1-shot accuracy on the novel ones."""
    base, novel = split_base_novel(echoes)
    return evaluate_episodes(train_model(base), novel, _WAYS, 1, episode_count, seed)


def run_all_shots(echoes: Echoes, train_model: TrainFunction, episode_count: int, seed: int) -> Metrics:
    """Train on the base targets, and measure accuracy at every shot count on the novel ones."""
    base, novel = split_base_novel(echoes)
    return _evaluate_all_shots(train_model(base), novel, episode_count, seed)


def run_shots_and_noise(echoes: Echoes, train_model: TrainFunction, episode_count: int, seed: int) -> Metrics:
    """Extend `run_all_shots` by the 1-shot noise tests, and by the learned graph if the model has one."""
    base, novel = split_base_novel(echoes)
    model = train_model(base)
    perturbations: list[Perturbation] = [score_with_receiver_noise]
    if isinstance(model, Learner):
        perturbations.append(score_with_authors_noise)
    metrics = _evaluate_all_shots(model, novel, episode_count, seed, perturbations)
    if hasattr(model, "graph"):
        first_target = novel[novel.labels == list_target_names(novel)[0]]
        metrics["graph_profile"], metrics["graph"] = model.graph(first_target[len(first_target) // 2])
    return metrics


def _evaluate_all_shots(
    model: Model, novel: Echoes, episode_count: int, seed: int, perturbations: Sequence[Perturbation] = ()
) -> Metrics:
    """Evaluate every shot count. `perturbations` apply to the 1-shot episodes only."""
    metrics: Metrics = {}
    for shots in _SHOTS:
        metrics |= evaluate_episodes(
            model, novel, _WAYS, shots, episode_count, seed, perturbations if shots == 1 else ()
        )
    return metrics


def _check_data(echoes: Echoes) -> None:
    EpisodeSampler(echoes, 2, max(_SHOTS), 1)
    if (count := len(np.unique(np.asarray(echoes.labels)))) < 6:
        raise InvalidInputError(f"This study needs 3 base and 3 novel targets, but there are {count}.")


# Accuracy and F1 in % at 1, 5 and 20 shots, then the accuracy at 0 dB where the paper gives it.
_PUBLISHED = {
    _PROPOSED: (82.3, 81.5, 91.8, 90.6, 94.7, 94.2, 68.7),
    "maml++": (79.6, 78.3, 89.5, 88.7, 93.8, 93.1, 64.2),
    "maml": (77.8, 76.5, 87.2, 86.4, 92.1, 91.4),
    "anil": (76.3, 75.1, 86.8, 85.9, 91.7, 91.0),
    "meta-sgd": (78.5, 77.2, 88.3, 87.6, 93.2, 92.4),
    "hrrpgraphnet": (73.5, 72.1, 86.7, 85.4, 91.2, 90.3),
    "gat": (72.4, 71.0, 85.3, 84.1, 90.2, 89.5),
    "gcn": (70.8, 69.5, 83.7, 82.6, 89.5, 88.7, 58.3),
    "cnn": (67.2, 65.8, 81.9, 80.5, 88.1, 87.3, 53.1),
    "lstm": (65.7, 64.2, 80.5, 79.1, 86.9, 86.0),
    "pca-svm": (59.6, 58.3, 74.3, 72.8, 82.5, 81.2),
    "template, class means": (56.2, 54.9, 70.8, 69.4, 78.3, 77.0),
}
# The paper's text gives the pooling's gains. Its other ablations are only plotted, or described in words.
_PUBLISHED_ABLATIONS = {"pooling": {"attention": 82.3, "mean": 78.1, "max": 76.9}}
# The effect size of those: its 1-shot lead over the best baseline, which it calls substantial.
_SUBSTANTIAL_EFFECT = 0.027
_ACCURACIES = [f"{shots}-shot" for shots in _SHOTS]
_META_LEARNERS, _GRAPH_NETWORKS, _SEQUENCE_NETWORKS = (
    ["maml++", "maml", "anil", "meta-sgd"],
    ["hrrpgraphnet", "gat", "gcn"],
    ["cnn", "lstm"],
)
_TRADITIONAL = ["pca-svm", "template, class means"]
_TRAINABLE = [_PROPOSED, *_META_LEARNERS, "protonet", *_GRAPH_NETWORKS, *_SEQUENCE_NETWORKS]
_NOISE_TESTED = [_PROPOSED, "maml++", "gcn", "cnn"]
_PUBLISHED_NOISE = {"20 dB real": 82.0, "-5 dB real": 59.4, "20 dB real F1": 81.2, "-5 dB real F1": 57.8}


def _build_method_row(method: str, variant: str = "", **settings: Any) -> Row:
    name = f"{method}, {variant}" if variant else method
    metrics = [*(name for shots in _ACCURACIES for name in (shots, f"{shots} F1")), "0 dB real"]
    published = dict(zip(metrics, _PUBLISHED.get(name, ()), strict=False))
    published |= _PUBLISHED_NOISE if name == _PROPOSED else {}
    experiment = run_shots_and_noise if name in (*_NOISE_TESTED, "template", "matcher") else run_all_shots
    return Row(name, experiment, method, settings, published)


_METHOD_ROWS = {
    row.name: row
    for row in (
        *map(_build_method_row, _TRAINABLE),
        _build_method_row(_PROPOSED, "paper preset", preset="paper"),
        _build_method_row("pca-svm"),
        _build_method_row("template", "class means", class_means=True, exponent=1.0),
        _build_method_row("template"),
        _build_method_row("matcher", steps=0),
    )
}


def _build_ablation(name: str, title: str, claim: str, variants: dict[str, dict[str, Any] | None]) -> Part:
    """Build an ablation table. The variant None is the default, which the paper claims to be best."""
    published = {label: {"1-shot": value} for label, value in _PUBLISHED_ABLATIONS.get(name, {}).items()}
    rows = [
        Row(
            label,
            run_shots_and_noise if settings is None else run_one_shot,
            _PROPOSED,
            settings or {},
            published.get(label, {}),
        )
        for label, settings in variants.items()
    ]
    best = next(label for label, settings in variants.items() if settings is None)
    others = [label for label in variants if label != best]
    claims = [Claim(claim, [best], others, ["1-shot"], default_effect=_SUBSTANTIAL_EFFECT)]
    return Part(name, title, [Column("1-shot", "1-shot")], rows, best, claims)


_PARTS = (
    Part(
        "table1",
        "Table 1: accuracy (%)",
        [Column(name, name) for name in _ACCURACIES],
        list(_METHOD_ROWS.values()),
        _PROPOSED,
        [
            Claim("HRRPGraphNet++ beats every baseline", [_PROPOSED], list(_PUBLISHED)[1:], _ACCURACIES),
            Claim(
                "Meta-learning beats plain deep learning",
                _META_LEARNERS,
                [*_GRAPH_NETWORKS[1:], *_SEQUENCE_NETWORKS],
                _ACCURACIES,
            ),
            Claim(
                "Graph networks beat the CNN and the LSTM", _GRAPH_NETWORKS, _SEQUENCE_NETWORKS, _ACCURACIES
            ),
            Claim(
                "PCA-SVM and templates are the weakest",
                [_PROPOSED, *_META_LEARNERS, *_GRAPH_NETWORKS, *_SEQUENCE_NETWORKS],
                _TRADITIONAL,
                _ACCURACIES,
            ),
            Claim(
                "The hybrid graph beats the static HRRPGraphNet", [_PROPOSED], ["hrrpgraphnet"], _ACCURACIES
            ),
        ],
        custom_experiment=run_shots_and_noise,
    ),
    Part(
        "f1",
        "Table 1: macro F1 (%)",
        [Column(name, f"{name} F1") for name in _ACCURACIES],
        list(_METHOD_ROWS.values()),
        custom_experiment=run_shots_and_noise,
    ),
    Part(
        "noise-authors",
        "Figure 5: 1-shot accuracy under the authors' noise (%)",
        [Column(f"{snr} dB", f"{snr} dB real") for snr in SNR_LEVELS],
        [_METHOD_ROWS[name] for name in _NOISE_TESTED],
        claims=[
            Claim(
                "HRRPGraphNet++ is the most accurate at 0 dB", [_PROPOSED], _NOISE_TESTED[1:], ["0 dB real"]
            )
        ],
        note="As in the authors' code (MountainChenCad/HRRPGNplus), real noise is added to the queries' "
        "magnitudes, and the queries are normalized by their own batch. A recognizer never does that, as "
        "each prediction would depend on the other queries.",
    ),
    Part(
        "noise-f1",
        "Figure 5: 1-shot macro F1 under the authors' noise (%)",
        [Column(f"{snr} dB", f"{snr} dB real F1") for snr in SNR_LEVELS],
        [_METHOD_ROWS[name] for name in _NOISE_TESTED],
    ),
    Part(
        "noise",
        "1-shot accuracy under receiver noise (%)",
        [Column(f"{snr} dB", f"{snr} dB") for snr in SNR_LEVELS],
        [_METHOD_ROWS[name] for name in (*_NOISE_TESTED, "template", "matcher")],
        claims=[
            Claim(
                "It is the most accurate at 0 dB of receiver noise", [_PROPOSED], _NOISE_TESTED[1:], ["0 dB"]
            )
        ],
        note="Complex white noise, relative to a query's mean power over its whole window, and each query is "
        "scored independently. This is radarshot's protocol, and the claim is not the paper's.",
        custom_experiment=run_shots_and_noise,
    ),
    Part(
        "untrained",
        "Effect of training: 1-shot accuracy (%)",
        [Column("1-shot", "1-shot")],
        [
            row
            for name in _TRAINABLE
            for row in (_METHOD_ROWS[name], Row(f"{name}, untrained", run_one_shot, name, {"steps": 0}))
        ],
        claims=[
            Claim(
                f"Training helps {name}", [name], [f"{name}, untrained"], ["1-shot"], against_untrained=True
            )
            for name in _TRAINABLE
        ],
        note="These claims are checks of the baselines, not the paper's.",
    ),
    _build_ablation(
        "depth",
        "Figure 6a: graph layers",
        "Three graph layers are best",
        {str(layers): None if layers == 3 else {"layers": layers} for layers in (1, 2, 3, 4)},
    ),
    _build_ablation(
        "heads",
        "Figure 6b: attention heads",
        "Four heads are best",
        {"2": {"heads": 2}, "4": None, "8": {"heads": 8}},
    ),
    _build_ablation(
        "pooling",
        "Figure 6c: pooling",
        "Attention pooling is best",
        {"attention": None, "mean": {"pooling": "mean"}, "max": {"pooling": "max"}},
    ),
    _build_ablation(
        "mix",
        "Figure 7: λ, the weight of the static graph",
        "λ = 0.3 is best",
        {str(mix): None if mix == 0.3 else {"mix": mix} for mix in (0, 0.3, 0.7, 1)},
    ),
    _build_ablation(
        "ingredients",
        "The ingredients of MAML++",
        "Every ingredient of MAML++ helps",
        {
            "all": None,
            "last step's loss only": {"step_weights": (0, 0, 0, 0, 1)},
            "one fixed inner rate": {"layer_rates": False, "learn_rates": False},
            "no support statistics": {"support_statistics": False},
            "no first-order start": {"first_order_share": 0},
            "no cosine schedule": {"schedule": "constant"},
        },
    ),
)

STUDY = Study(
    _PROPOSED,
    "Models train on the first half of the targets. They are tested on 3-way episodes of the other half, "
    "with 15 queries per target; each seed samples its own episodes, which all models share.",
    {
        "quick": Scale(60, {"steps": 80, "cells": 48}, {"tasks": 2, "shots": 2, "queries": 6}),
        "medium": Scale(200, {"steps": 300, "cells": 64, "shots": 5, "queries": 15}),
        "paper": Scale(600, {"steps": 300, "cells": 1000, "shots": 5, "queries": 15}),
    },
    _PARTS,
    lambda directory: load_or_simulate(directory, "airframes", simulate.airframes),
    _check_data,
    [
        "The paper's aircraft are not public. The default data are generic airframes in its band and "
        "aspects, with 201 frequencies, as its 101 would cause range aliasing.",
        'An "epoch" is one update. Early stopping uses a tenth of each base target\'s echoes.',
        "The value projection of Eq. 5 is never used, and is left out.",
        "The inner rates of Eq. 25 are from the authors' code (MountainChenCad/HRRPGNplus).",
        "Queries are normalized by the support's statistics, except under the authors' noise.",
        "The plain networks also train on the base targets, and initialize their head from the class means.",
        "The static graph connects cells up to 5 apart at every scale. On 48 cells that reaches twenty times "
        "as far across the window as on the paper's 1,000, which affects the best depth and λ.",
    ],
)
