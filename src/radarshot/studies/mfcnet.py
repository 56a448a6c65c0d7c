"""The experiments of the Res-BiLSTM-MFCNet paper."""

import time
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from radarshot import dsp, simulate
from radarshot.dsp.noise import add_receiver_noise
from radarshot.dsp.sampling import sample_evenly
from radarshot.dsp.sweeps import require_frequency
from radarshot.echoes import Echoes
from radarshot.evaluation import metrics, split
from radarshot.exceptions import InvalidInputError
from radarshot.methods.mfcnet.method import ResBiLstmMFCNet
from radarshot.methods.mfcnet.network import Fusion, MFCNet, compute_network_cost
from radarshot.studies.episodic import evaluate_episodes
from radarshot.studies.spec import (
    Claim,
    Column,
    Experiment,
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

_PAPER_IMAGE_SIZE = 256
# The dynamic range of the pole fit in Table 4, which needs long sequences that include spurious poles.
_POLE_DEPTH_DB = 100.0
# The few-shot protocol trains on about a tenth of the paper's echoes per target. With its batch of six, the
# full model is near chance.
_FEW_SHOT_COUNT, _FEW_SHOT_TEST_COUNT, _FEW_SHOT_SNR_DB = 20, 200, 30.0
_PUBLISHED_METRICS = (
    "accuracy",
    "stability",
    "parameters",
    "multiply_adds",
    "intra_class",
    "inter_class",
    "separability",
)


def run_as_published(echoes: Echoes, train_model: TrainFunction, episode_count: int, seed: int) -> Metrics:
    return _run_classification(train_model, *split(echoes, "as-published", seed))


def run_aspect_blocked(echoes: Echoes, train_model: TrainFunction, episode_count: int, seed: int) -> Metrics:
    return _run_classification(train_model, *split(echoes, "aspect-blocked", seed))


def run_few_shot(echoes: Echoes, train_model: TrainFunction, episode_count: int, seed: int) -> Metrics:
    """Train on a few echoes per target and test on a blocked sector, both in noise."""
    rng = np.random.default_rng([seed, 1])
    base, test_set = split(echoes, "aspect-blocked", seed)
    class_rows = (np.flatnonzero(base.labels == name) for name in list_target_names(base))
    base = base[np.concatenate([rng.permutation(rows)[:_FEW_SHOT_COUNT] for rows in class_rows])]
    test_set = test_set[sample_evenly(np.arange(len(test_set)), _FEW_SHOT_TEST_COUNT)]
    noisy = (add_receiver_noise(part, _FEW_SHOT_SNR_DB, rng) for part in (base, test_set))
    return _run_classification(train_model, *noisy)


def run_unseen_targets(echoes: Echoes, train_model: TrainFunction, episode_count: int, seed: int) -> Metrics:
    """Train on the base targets, and measure 1- and 5-shot accuracy on the novel ones."""
    base, novel = split_base_novel(echoes)
    ways = min(5, len(list_target_names(novel)))
    model = train_model(base)
    one_shot, five_shot = (
        evaluate_episodes(model, novel, ways, shots, episode_count, seed) for shots in (1, 5)
    )
    return one_shot | five_shot


def _run_classification(train_model: TrainFunction, base: Echoes, test_set: Echoes) -> Metrics:
    """Measure closed-set accuracy. `mfcnet` uses its trained head; other methods enroll the training set."""
    names, class_indices = np.unique(np.asarray(base.labels), return_inverse=True)
    model, truth = train_model(base), np.searchsorted(names, np.asarray(test_set.labels))
    outputs: dict[str, Any] = {"truth": truth, "chance": np.bincount(truth).max() / len(truth)}
    if isinstance(model, ResBiLstmMFCNet):
        probabilities = model.classify(test_set)
        outputs |= _measure_network(model, test_set, truth)
    else:
        scorer = model.suited_to(base).enrol(base, class_indices)
        probabilities = np.exp(scorer.score(test_set).normalised().logits)
    predicted = probabilities.argmax(1)
    outputs |= {"accuracy": predicted == truth, "stability": metrics.stability(probabilities, truth)}
    return outputs | {"confusion": metrics.compute_confusion_matrix(truth, predicted, len(names))}


def _measure_network(model: ResBiLstmMFCNet, test_set: Echoes, truth: np.ndarray) -> dict[str, Any]:
    """Measure the feature separability, the time per echo and the size of the network."""
    settings = model.settings
    _, first_rows, inverse = np.unique(test_set.values, axis=0, return_index=True, return_inverse=True)
    distinct, inverse = test_set[first_rows], inverse.ravel()
    start = time.process_time()
    features = model.encode(distinct)[1].cpu().numpy()[inverse]
    seconds = (time.process_time() - start) / len(distinct)
    # Eq. 24 depends on the scale of the features, so normalize their total variance to 1.
    features = (features - features.mean(0)) / (np.sqrt(features.var(0).sum()) or 1)
    lengths = np.array([len(modes.s) for modes in dsp.poles(distinct, depth=settings.pole_depth)])
    cost = _compute_paper_cost(len(model.base_targets), settings.fusion)
    return metrics.separability(features, truth) | {
        "features": features,
        "seconds": seconds,
        "shortened": np.mean(lengths[inverse] > settings.poles),
        "parameters": cost[0],
        "multiply_adds": cost[1],
    }


@cache
def _compute_paper_cost(class_count: int, fusion: Fusion) -> tuple[int, int]:
    return compute_network_cost(MFCNet(class_count, fusion), _PAPER_IMAGE_SIZE)


def _check_data(echoes: Echoes) -> None:
    require_frequency(echoes, "This study")
    EpisodeSampler(echoes, 2, 5, 1, spare=2)
    if (count := len(np.unique(np.asarray(echoes.labels)))) < 4:
        raise InvalidInputError(f"This study needs at least 4 targets, but there are {count}.")


def _build_variant_row(name: str, *published: float, **settings: Any) -> Row:
    """Build an `mfcnet` row. `published` has the paper's values for a prefix of `_PUBLISHED_METRICS`."""
    return Row(
        name, run_as_published, "mfcnet", settings, dict(zip(_PUBLISHED_METRICS, published, strict=False))
    )


def _build_best_claim(text: str, rows: list[Row], metric: str = "accuracy", is_ratio: bool = False) -> Claim:
    """Build the claim that the last of `rows` exceeds all others."""
    return Claim(text, [rows[-1].name], [row.name for row in rows[:-1]], [metric], is_ratio=is_ratio)


def _build_few_shot_part(table: Part) -> Part:
    """Return one of the paper's tables under `run_few_shot`."""
    return replace(
        table,
        name=f"few-shot-{table.name}",
        title=f"{table.title}, few-shot",
        rows=[replace(row, experiment=run_few_shot) for row in table.rows],
        claims=[replace(claim, text=f"{claim.text} (few-shot)") for claim in table.claims],
        note=f"Aspect-blocked, with {_FEW_SHOT_COUNT} training echoes per target, and every echo at "
        f"{_FEW_SHOT_SNR_DB:.0f} dB SNR. So few echoes need only half the updates.",
        check=partial(split, protocol="aspect-blocked"),
        blocks_duplicates=True,
        step_multiplier=0.5,
    )


def _build_comparison_rows(experiment: Experiment, published: dict[str, float]) -> list[Row]:
    return [
        Row("mfcnet", experiment, "mfcnet", {}, published),
        Row("mfcnet, paper preset", experiment, "mfcnet", {"preset": "paper"}),
        Row("template", experiment, "template"),
        Row("matcher", experiment, "matcher", {"steps": 0}),
    ]


# The published accuracy and stability of the full model.
_FULL_MODEL = (95.36, 0.0005)
_FEATURES = [
    _build_variant_row("image only", 93.10, 0.0049, 11.34, 2.28, 5.72, 21.81, 3.81, fusion="image"),
    _build_variant_row("poles only", 64.18, 0.0111, 0.20, 0.01, 0.10, 0.88, 4.4, fusion="poles"),
    _build_variant_row(
        "concatenation", 86.63, 0.0069, 11.51, 2.28, 5.04, 13.36, 2.65, fusion="concatenation"
    ),
    _build_variant_row("energy-guided fusion", *_FULL_MODEL, 11.67, 2.28, 5.73, 25.83, 4.51),
]
_LENGTHS = [
    _build_variant_row("3", 93.26, 0.0006, poles=3, pole_depth=_POLE_DEPTH_DB),
    _build_variant_row("5", 92.38, 0.0004, poles=5, pole_depth=_POLE_DEPTH_DB),
    _build_variant_row("all", *_FULL_MODEL, pole_depth=_POLE_DEPTH_DB),
    _build_variant_row("11", 96.90, 0.0003, poles=11, pole_depth=_POLE_DEPTH_DB),
]
_LOSSES = [
    _build_variant_row("cross-entropy + triplet", 91.03, 0.0098, loss="cross-entropy+triplet"),
    _build_variant_row("cross-entropy", 91.03, 0.0089, loss="cross-entropy"),
    _build_variant_row("triplet", 70.34, 0.0001, loss="triplet"),
    _build_variant_row("contrastive", 27.59, 0.0, loss="contrastive"),
    _build_variant_row("CME", *_FULL_MODEL),
]
_GUIDANCE = [
    _build_variant_row("without", 93.80, 0.0003, fusion="plain"),
    _build_variant_row("with", *_FULL_MODEL),
]
_OPTIMIZERS = [
    _build_variant_row("Adam", 91.03, 0.0002, optimiser="adam", learning_rate=1e-3),
    _build_variant_row("RMSProp", 88.28, 0.0016, optimiser="rmsprop", learning_rate=1e-3),
    _build_variant_row("SGD with momentum", *_FULL_MODEL),
]
_SCORE_COLUMNS = [Column("accuracy (%)", "accuracy"), Column("stability", "stability", 1, 4, False)]
_COST_COLUMNS = [
    Column("parameters (M)", "parameters", 1e-6, 2, False),
    Column("multiply-adds (G)", "multiply_adds", 1e-9, 2, False),
    Column("ms per echo", "seconds", 1e3, 1, False),
]
_DISTANCE_COLUMNS = [
    Column("separability", "separability", 1, 2),
    Column("intra-class distance", "intra_class", 1, 2, False),
    Column("inter-class separation", "inter_class", 1, 2, False),
]

_PROTOCOL_PARTS = (
    Part(
        "as-published",
        "The protocol as published",
        _SCORE_COLUMNS,
        _build_comparison_rows(run_as_published, {"accuracy": _FULL_MODEL[0], "stability": _FULL_MODEL[1]}),
        "template",
        note="A random fifth of the echoes is tested, so most have duplicates in the training set.",
        custom_experiment=run_as_published,
    ),
    Part(
        "aspect-blocked",
        "Aspect-blocked",
        _SCORE_COLUMNS,
        _build_comparison_rows(run_aspect_blocked, {}),
        "template",
        note="One sector per target is tested, and duplicates stay together. A sphere is never tested.",
        custom_experiment=run_aspect_blocked,
        check=partial(split, protocol="aspect-blocked"),
        blocks_duplicates=True,
    ),
    Part(
        "unseen-targets",
        "Unseen targets: accuracy (%)",
        [Column(name, name) for name in ("1-shot", "5-shot")],
        [
            *_build_comparison_rows(run_unseen_targets, {}),
            Row("mfcnet, untrained", run_unseen_targets, "mfcnet", {"steps": 0}),
        ],
        "template",
        [
            Claim(
                "Training helps on unseen targets",
                ["mfcnet"],
                ["mfcnet, untrained"],
                ["1-shot", "5-shot"],
                against_untrained=True,
            )
        ],
        "Episodes of up to 5 ways among the targets that were not trained on. Nine shapes are too few to "
        "learn from, so the default data here are 72 random bodies, and training takes four times the "
        "updates. The claim is a check, not the paper's.",
        custom_experiment=run_unseen_targets,
        simulate=lambda directory: load_or_simulate(
            directory, "bodies", partial(simulate.bodies, 72, seed=1)
        ),
        step_multiplier=4,
    ),
)

_TABLES = (
    Part(
        "table2",
        "Table 2: features",
        [*_SCORE_COLUMNS, *_COST_COLUMNS],
        _FEATURES,
        _FEATURES[-1].name,
        [
            _build_best_claim("Energy-guided fusion is the most accurate", _FEATURES),
            Claim(
                "It is the most stable",
                [row.name for row in _FEATURES[:-1]],
                [_FEATURES[-1].name],
                ["stability"],
                is_ratio=True,
            ),
            Claim(
                "Concatenation is worse than the image alone", ["image only"], ["concatenation"], ["accuracy"]
            ),
            Claim(
                "Poles alone are the weakest", ["image only", "concatenation"], ["poles only"], ["accuracy"]
            ),
        ],
        "Sizes are those of the paper's network on 256 × 256 images. Times include imaging and poles, on one "
        "core and any GPU, at this scale. Lower stability is better, and a constant prediction scores best.",
    ),
    Part(
        "table3",
        "Table 3: separability",
        _DISTANCE_COLUMNS,
        _FEATURES,
        _FEATURES[-1].name,
        [
            _build_best_claim(
                "Fused features are the most separable", _FEATURES, "separability", is_ratio=True
            )
        ],
        "Eq. 24 depends on the features' scale, which the paper does not give. Here their mean square "
        "distance from their mean is 1, so only the rankings compare. The paper prints 4.4 for the poles, "
        "although 0.88 / 0.10 is 8.8, and its gain of 18.37% is 15.5% by Eq. 25.",
        relative_gain_title="gain of the fusion, Eq. 25 (%)",
    ),
    Part(
        "table4",
        "Table 4: poles per echo",
        [*_SCORE_COLUMNS, Column("truncated sequences (%)", "shortened", digits=0, show_interval=False)],
        _LENGTHS,
        "all",
        [_build_best_claim("Eleven poles are best", _LENGTHS)],
        f"Poles are fitted to {_POLE_DEPTH_DB:.0f} dB below the echo's peak, to give long sequences.",
    ),
    Part(
        "table5",
        "Table 5: losses",
        _SCORE_COLUMNS,
        _LOSSES,
        "CME",
        [_build_best_claim("The CME loss is best", _LOSSES)],
    ),
    Part(
        "table6",
        "Table 6: energy guidance",
        _SCORE_COLUMNS,
        _GUIDANCE,
        "with",
        [_build_best_claim("Energy guidance helps", _GUIDANCE)],
    ),
    Part(
        "table7",
        "Table 7: optimizers",
        _SCORE_COLUMNS,
        _OPTIMIZERS,
        _OPTIMIZERS[-1].name,
        [_build_best_claim("SGD with momentum is best", _OPTIMIZERS)],
    ),
)

STUDY = Study(
    "mfcnet",
    "Each seed samples its own split and initial weights. Tables 2 to 7 use the protocol as published, "
    "and then a few-shot one without duplicates, which can separate their rows.",
    {
        "quick": Scale(100, {"steps": 300, "width": 8, "image_size": 32}, {"noise": []}),
        "medium": Scale(200, {"steps": 5400, "width": 8, "image_size": 32}),
        "paper": Scale(600, {"steps": 5400, "image_size": 256}),
    },
    (*_PROTOCOL_PARTS, *_TABLES, *map(_build_few_shot_part, _TABLES)),
    lambda directory: simulate.shapes(),
    _check_data,
    [
        "The paper's echoes are not public. The default data are its nine shapes as Table 1 gives them, with "
        'a substitute for the "combination", whose geometry it does not state.',
        "The network has the sizes of Table 2: no bottlenecks, and one BiLSTM layer.",
        "Eq. 9 is undefined as printed. A mode's features are weighted by its fraction of the amplitude.",
        "Poles are estimated per echo. A joint estimate over a target's angles would leak its label.",
        "Eq. 11 is W₁ between sorted coordinates, and Eq. 13 is soft DTW. Eq. 15 has constant weights.",
        "The exponent of Eq. 16 has a minus sign. Images show the fourth root of the energy.",
        "The triplet and contrastive losses alone classify by the nearest class mean.",
        "Cross-entropy + triplet has no stated weights. Here they are 0.7 and 0.3.",
    ],
    ["unseen-targets"],
)
