"""Conformance checks for methods, like scikit-learn's estimator checks.

`check_method` runs every check on every type of echo. A failed check raises an `AssertionError`.
"""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from radarshot.echoes import Echoes
from radarshot.methods import Model, Scorer, Scores, register_method, train
from radarshot.methods.registry import METHODS, get_method

__all__ = ["KINDS", "check_kind", "check_method", "example_echoes"]

KINDS: dict[str, dict[str, Any]] = {
    "range profiles": {"domain": "range"},
    "polarimetric I/Q profiles": {"domain": "range", "channels": 3, "iq": True},
    "profiles with their level": {"domain": "range", "channels": 2, "gain": "keep"},
    "wideband sweeps": {"domain": "frequency"},
    "narrow sweeps in two channels": {"domain": "frequency", "channels": 2, "start": 9e9},
    "impulse responses": {"domain": "time"},
    "real FMCW frames": {"domain": "fmcw", "channels": 3},
    "I/Q FMCW frames": {"domain": "fmcw", "iq": True, "gain": "ignore"},
}
"""The arguments of `example_echoes` for each type of echo that `check_method` tests."""

# The number of point scatterers per example target.
_SCATTERERS = 5
# The frequency step of the example sweeps, in Hz.
_FREQUENCY_STEP = 4e7


def check_method(method: str | type[Model], **settings: Any) -> None:
    """Train a method on each of `KINDS` that it accepts, and run every conformance check on it.

    For the other types of echo, the method must raise an error that contains its name.

    Args:
        method: A method name, or a `Model` subclass, which is registered first.
        settings: Passed to `train`. Use few steps to keep the test fast.

    Raises:
        AssertionError: A check fails. A note names the check and the type of echo.

    Example:
        >>> rs.testing.check_method("template")
    """
    if isinstance(method, type):
        method = (method if METHODS.get(method.method) is method else register_method(method)).method
    for kind in KINDS:
        check_kind(method, kind, **settings)


def check_kind(method: str, kind: str, **settings: Any) -> None:
    """Run `check_method` for one type of echo.

    Args:
        method: A registered method name.
        kind: A key of `KINDS`.
        settings: Passed to `train`.

    Raises:
        AssertionError: A check fails.
    """
    base, novel = example_echoes(6, seed=1, **KINDS[kind]), example_echoes(4, seed=2, **KINDS[kind])
    try:
        get_method(method).check(base)
    except ValueError as error:
        assert method in str(error), f"{method} rejects {kind}, but the error omits its name."
        return
    model = train(base, method, **settings)
    for check in CHECKS:
        try:
            check(model, novel)
        except Exception as error:
            error.add_note(f"In {check.__name__}, with {method} on {kind}.")
            raise


def example_echoes(
    targets: int = 4,
    views: int = 40,
    *,
    domain: str = "range",
    channels: int = 1,
    samples: int = 64,
    iq: bool = False,
    gain: str | None = None,
    start: float = _FREQUENCY_STEP,
    seed: int = 0,
) -> Echoes:
    """Simulate labeled echoes of five point scatterers per target, with range jitter, fading and noise.

    Args:
        targets: The number of classes, labeled "target-1", "target-2" and so on.
        views: The number of echoes per class.
        domain: "range", "frequency", "time" or "fmcw".
        channels: The number of channels. With 1, the values have no channel axis.
        samples: The number of samples per echo.
        iq: Whether the values are complex. Sweeps always are.
        gain: "keep" or "ignore"; by default that of the domain.
        start: The first frequency of sweeps, in Hz.
        seed: The random seed.

    Returns:
        `targets * views` echoes, ordered by class.

    Example:
        >>> rs.testing.example_echoes(3, 10).values.shape
        (30, 64)
    """
    rng = np.random.default_rng(seed)
    view_shape = (targets, views, 1, _SCATTERERS, 1)
    # Ranges are fractions of the window.
    ranges = rng.uniform(0.1, 0.4, (targets, 1, 1, _SCATTERERS, 1)) + rng.normal(
        0, 0.05 / samples, view_shape
    )
    strengths = rng.uniform(0.3, 1, (targets, 1, channels, _SCATTERERS, 1)) * rng.uniform(
        0.7, 1.3, view_shape
    )
    sample = np.arange(samples)
    if domain in ("frequency", "fmcw"):
        returns = np.exp((2j if domain == "fmcw" else -2j) * np.pi * ranges * sample)
    else:
        offset = sample - 2 * samples * ranges
        returns = np.exp(-((offset / 2) ** 2) + 1.5j * offset)
    values = (strengths * returns).sum(3).reshape(targets * views, channels, samples)
    values = values + 0.02 * (rng.normal(size=values.shape) + 1j * rng.normal(size=values.shape))
    if not iq and domain != "frequency":
        values = np.abs(values) if domain == "range" else values.real
    return Echoes(
        values if channels > 1 else values[:, 0],
        np.repeat([f"target-{index + 1}" for index in range(targets)], views),
        domain=domain,
        gain=gain,
        frequency=start + _FREQUENCY_STEP * sample if domain == "frequency" else None,
    )


def check_accuracy_above_chance(model: Model, echoes: Echoes) -> None:
    support, queries = _split_support_queries(echoes)
    scores, count = _enroll(model, support).score(queries), len(np.unique(_get_class_indices(echoes)))
    assert scores.logits.shape == (len(queries), count), "The logits must be (queries, targets)."
    assert scores.novelty.shape == (len(queries),), "The novelty must be (queries,)."
    assert np.isfinite(scores.logits).all() and np.isfinite(scores.novelty).all(), "A score is not finite."
    accuracy = np.mean(scores.logits.argmax(1) == _get_class_indices(queries))
    assert accuracy > 2 / count, f"The accuracy on {count} classes is only {accuracy:.0%}."


def check_query_independence(model: Model, echoes: Echoes) -> None:
    support, queries = _split_support_queries(echoes)
    scorer = _enroll(model, support)
    batch_scores = scorer.score(queries)
    for rows in ([7], np.random.default_rng(0).permutation(len(queries)), np.arange(20)):
        expected = Scores(batch_scores.logits[rows], batch_scores.novelty[rows])
        _assert_scores_close(
            scorer.score(queries[rows]), expected, "A query's scores depend on the other queries."
        )


def check_no_mutation(model: Model, echoes: Echoes) -> None:
    support, queries = _split_support_queries(echoes)
    arrays = {**model.weights(), "the support": support.values, "the queries": queries.values}
    before = {name: array.copy() for name, array in arrays.items()}
    scorer = _enroll(model, support)
    first = scorer.score(queries)
    _enroll(model, queries[::9])
    assert_array_equal(scorer.score(queries).logits, first.logits, "Enrolling again changed a scorer.")
    for name, array in (arrays | model.weights()).items():
        assert_array_equal(array, before[name], f"Enrolling or scoring changed {name}.")


def check_order_invariance(model: Model, echoes: Echoes) -> None:
    support, queries = _split_support_queries(echoes)
    shuffled = support[np.random.default_rng(0).permutation(len(support))]
    reversed_scores = _enroll(model, shuffled.replace(labels=-_get_class_indices(shuffled))).score(queries)
    renamed = Scores(reversed_scores.logits[:, ::-1], reversed_scores.novelty)
    message = "The scores depend on the order of the examples or of the targets."
    _assert_scores_close(renamed, _enroll(model, support).score(queries), message, 2e-3)


def check_gain_invariance(model: Model, echoes: Echoes) -> None:
    """Scores must be invariant to a per-echo gain if `gain="ignore"`, and to the unit if `gain="keep"`."""
    support, queries = _split_support_queries(echoes)
    expected = _enroll(model, support).score(queries)
    if echoes.gain == "ignore":
        gains = 10 ** np.random.default_rng(0).uniform(-30, 30, len(queries))
        queries = queries.replace(values=(queries.values.T * gains).T)
    else:
        support, queries = (part.replace(values=1e-9 * part.values) for part in (support, queries))
    _assert_scores_close(
        _enroll(model, support).score(queries), expected, "The scores depend on the gain.", 2e-3
    )


def check_minority_recall(model: Model, echoes: Echoes, tolerance: float = 0.15) -> None:
    """The recall of a 5-shot class must not fall by `tolerance` when the other classes have many more."""
    class_indices, rng = _get_class_indices(echoes), np.random.default_rng(0)
    rows = [rng.permutation(np.flatnonzero(class_indices == index)) for index in np.unique(class_indices)]

    def compute_recall(minority: int, majority_shots: int | None) -> float:
        support = np.concatenate(
            [class_rows[: 5 if class_rows is rows[minority] else majority_shots] for class_rows in rows]
        )
        logits = _enroll(model, echoes[support]).score(echoes[rows[minority][5:]]).logits
        return float(np.mean(logits.argmax(1) == minority))

    balanced, imbalanced = (
        np.mean([compute_recall(minority, majority_shots) for minority in range(len(rows))])
        for majority_shots in (5, None)
    )
    assert imbalanced > balanced - tolerance, (
        f"Minority recall falls from {balanced:.0%} to {imbalanced:.0%}."
    )


def check_distances(model: Model, echoes: Echoes) -> None:
    support, _ = _split_support_queries(echoes)
    distances = _enroll(model, support).distances(support[:7])
    assert distances.shape == (7, len(support)), "The distances must be (queries, support)."
    assert_array_equal(distances.argmin(1), np.arange(7), "An example is not the nearest to itself.")


def check_left_out(model: Model, echoes: Echoes) -> None:
    """`left_out` must not use the held-out fold. The labels are arbitrary, so only a leak predicts them."""
    support, _ = _split_support_queries(echoes)
    duplicated = support[np.arange(len(support)).repeat(2)]
    folds = np.arange(len(duplicated)) // 2
    scorer = _enroll(model, duplicated.replace(labels=folds % 5))
    if (scores := scorer.left_out(folds)) is None:
        return
    assert np.mean(scores.logits.argmax(1) == folds % 5) < 0.5, "left_out uses the held-out fold."
    assert np.isinf(scores.distances[folds[:, None] == folds]).all(), "A same-fold distance is finite."
    rows = np.array([9, 2])
    subset = scorer.left_out(folds, rows)
    assert subset is not None
    _assert_scores_close(
        subset, Scores(scores.logits[rows], scores.novelty[rows]), "left_out depends on the rows."
    )


def check_serialization(model: Model, echoes: Echoes) -> None:
    support, queries = _split_support_queries(echoes)
    model = model.suited_to(support)
    scorer = _enroll(model, support)
    with TemporaryDirectory() as directory:
        model.save(path := Path(directory, "model.safetensors"))
        loaded = Model.load(path)
    assert type(loaded) is type(model), f"The model loads as a {type(loaded).__name__}."
    expected, restored = (
        scorer.score(queries),
        loaded.restored(support, _get_class_indices(support), scorer.state()),
    )
    _assert_scores_close(
        _enroll(loaded, support).score(queries), expected, "The loaded model's scores differ."
    )
    _assert_scores_close(restored.score(queries), expected, "The restored scorer's scores differ.")


def check_mismatch_is_rejected(model: Model, echoes: Echoes) -> None:
    support, queries = _split_support_queries(echoes)
    scorer, values = _enroll(model, support), queries.by_channel
    others = {
        "another number of channels": queries.replace(values=np.concatenate([values, values], 1)),
        "another domain": Echoes(values, domain="time" if echoes.domain == "fmcw" else "fmcw"),
    }
    for difference, other in others.items():
        try:
            scorer.score(other)
        except ValueError:
            continue
        raise AssertionError(f"Queries of {difference} are not rejected. Pass them through a Preparation.")


# Each check takes a model, and labeled echoes of at least 4 classes with at least 40 echoes each.
CHECKS: tuple[Callable[[Model, Echoes], None], ...] = (
    check_accuracy_above_chance,
    check_query_independence,
    check_no_mutation,
    check_order_invariance,
    check_gain_invariance,
    check_minority_recall,
    check_distances,
    check_left_out,
    check_serialization,
    check_mismatch_is_rejected,
)


def _split_support_queries(echoes: Echoes) -> tuple[Echoes, Echoes]:
    enrolled = np.arange(len(echoes)) % 8 == 4
    return echoes[enrolled], echoes[~enrolled]


def _get_class_indices(echoes: Echoes) -> np.ndarray:
    return np.unique(np.asarray(echoes.labels), return_inverse=True)[1]


def _enroll(model: Model, support: Echoes) -> Scorer:
    return model.suited_to(support).enrol(support, _get_class_indices(support))


def _assert_scores_close(scores: Scores, expected: Scores, message: str, tolerance: float = 2e-4) -> None:
    probabilities, expected_probabilities = (
        np.exp(result.normalised().logits) for result in (scores, expected)
    )
    assert_allclose(probabilities, expected_probabilities, atol=tolerance, err_msg=message)
    assert_allclose(scores.novelty, expected.novelty, rtol=tolerance, atol=tolerance, err_msg=message)
