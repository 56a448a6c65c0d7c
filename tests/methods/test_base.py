"""Conformance tests that every built-in method must pass."""

import random

import numpy as np
import pytest
import torch
from scipy.signal import resample

import radarshot as rs
from radarshot import testing
from radarshot.methods import METHODS
from radarshot.methods.baselines.supervised import Supervised
from radarshot.simulate.scenes import point_targets
from radarshot.training import loop

SWEEP_METHODS = ["mfcnet", "matcher, resonance"]
PROFILE_METHODS = [name for name in METHODS if name not in SWEEP_METHODS]
for_profile_methods = pytest.mark.parametrize("case", PROFILE_METHODS, indirect=True, scope="module")


@pytest.fixture(scope="module", params=PROFILE_METHODS + SWEEP_METHODS)
def case(request):
    return request.param


@pytest.fixture(scope="module")
def method(case):
    return case.split(",")[0]


@pytest.fixture(scope="module")
def fast_settings(method):
    fields = METHODS[method].Settings.model_fields
    small = (
        {"cells": 32, "tasks": 2}
        if "tasks" in fields
        else {"width": 8, "image_size": 32}
        if "width" in fields
        else {}
    )
    return {"steps": 2, **small} if "steps" in fields else {}


@pytest.fixture(scope="module")
def simulate_targets(case, ringing):
    return ringing if case in SWEEP_METHODS else point_targets


@pytest.fixture(scope="module")
def base(simulate_targets):
    return simulate_targets(6, 30, 1)


@pytest.fixture(scope="module")
def novel(simulate_targets):
    return simulate_targets(4, 40, 2)


@pytest.fixture(scope="module")
def split(novel):
    enrolled = np.arange(len(novel)) % 8 == 4
    return novel[enrolled], novel[~enrolled]


@pytest.fixture(scope="module")
def model(method, fast_settings, base):
    return rs.train(base, method, **fast_settings)


@pytest.fixture(scope="module")
def min_accuracy(model):
    """The minimum expected accuracy. Two updates leave the supervised networks undertrained."""
    return 0.5 if isinstance(model, Supervised) else 0.7


def get_weights(model):
    return {name: torch.tensor(value) for name, value in model.weights().items()}


def are_weights_equal(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize("check", testing.CHECKS)
def test_method_passes_conformance_check(model, base, novel, fast_settings, check):
    if (model.method, check) == ("gcn", testing.check_accuracy_above_chance):  # Two updates are too few.
        model = rs.train(base, "gcn", **fast_settings | {"steps": 20})
    check(model, novel)


@pytest.mark.parametrize("kind", testing.KINDS)
@pytest.mark.parametrize(
    ("name", "settings"),
    [("matcher", {"steps": 0}), ("template", {}), ("pca-svm", {}), ("protonet", {"steps": 0, "cells": 32})],
)
def test_method_accepts_every_domain_and_channel_count(name, settings, kind):
    testing.check_kind(name, kind, **settings)


def test_enrolling_leaves_no_gradients(model, split):
    rs.Recognizer(model).fit(split[0])
    assert all(weight.grad is None for weight in getattr(model, "parameters", list)())


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_fit_works_with_autograd_disabled(model, split, mode):
    support, queries = split
    expected = rs.Recognizer(model).fit(support).predict_proba(queries)
    with mode():
        np.testing.assert_allclose(
            rs.Recognizer(model).fit(support).predict_proba(queries), expected, atol=1e-5
        )


@pytest.mark.parametrize("count", [1, 2, 5, 25])
def test_fit_accepts_any_class_count(model, simulate_targets, count, min_accuracy):
    echoes = simulate_targets(count, 4, 3)
    support = echoes[np.arange(len(echoes)) % 4 <= np.arange(len(echoes)) // 4 % 4]
    recognizer = rs.Recognizer(model).fit(support)
    probabilities = recognizer.predict_proba(support)
    assert probabilities.shape == (len(support), count)
    np.testing.assert_allclose(probabilities.sum(1), 1)
    assert recognizer.score(support) > min_accuracy


@for_profile_methods
def test_single_channel_profile_is_phase_invariant(model, split):
    support, queries = split
    recognizer = rs.Recognizer(model).fit(support)
    rotated = queries.values * np.exp(6j * np.random.default_rng(0).random(queries.shape))
    expected = recognizer.predict_proba(queries.values)
    np.testing.assert_allclose(recognizer.predict_proba(rotated), expected, atol=1e-3)


@for_profile_methods
@pytest.mark.parametrize("form", ["oversampled", "in a long window", "across the window's ends", "drifting"])
def test_accuracy_holds_for_any_sampling_and_target_position(model, novel, form, min_accuracy):
    rng, values = np.random.default_rng(0), novel.values
    if form == "oversampled":
        values = np.abs(resample(values, 1280, axis=1))
    else:
        values = np.pad(values, ((0, 0), (300, 572))) + 1e-3 * values.max() * rng.random((len(novel), 1000))
    if form == "across the window's ends":
        values = np.roll(values, -364, axis=1)
    if form == "drifting":
        values = np.array([np.roll(row, rng.integers(-300, 300)) for row in values])
    enrolled = np.arange(len(novel)) % 4 == 2
    recognizer = rs.Recognizer(model).fit(values[enrolled], novel.labels[enrolled])
    assert recognizer.score(values[~enrolled], novel.labels[~enrolled]) > min_accuracy


@for_profile_methods
def test_classes_are_separable_by_length(model):
    rng = np.random.default_rng(0)
    lengths = np.repeat([60, 90, 130], 20)
    values = (np.abs(np.arange(1000) - 400) < lengths[:, None] / 2) * rng.uniform(0.7, 1, (60, 1000)) + 0.01
    assert rs.Recognizer(model).fit(values[::4], lengths[::4]).score(values[1::4], lengths[1::4]) == 1


@for_profile_methods
def test_other_cell_size_is_resampled_and_other_length_is_rejected(model, split):
    support, queries = split
    recognizer = rs.Recognizer(model).fit(support)
    expected = recognizer.predict(queries)
    finer = np.abs(resample(queries.values, 384, axis=1))
    for values in (finer, np.pad(finer, ((0, 0), (500, 40)), constant_values=finer.min())):
        agree = recognizer.predict(rs.Echoes(values, cell_size=queries.cell_size / 3)) == expected
        assert agree.mean() > 0.75
    with pytest.raises(ValueError, match="384.*128.*cell_size"):
        recognizer.predict(finer)


@for_profile_methods
@pytest.mark.parametrize(("cells", "stretch"), [(329, 1), (328, 1.005), (328, 0.995), (150, 1)])
def test_other_window_length_preserves_target_position(model, split, cells, stretch):
    def pad_window(echoes, cells):
        return np.pad(echoes.values, ((0, 0), (0, cells - 128)), "minimum")

    support, queries = split
    recognizer = rs.Recognizer(model).fit(support.replace(values=pad_window(support, 328)))
    expected = recognizer.identify(pad_window(queries, 328))
    answers = recognizer.identify(
        rs.Echoes(pad_window(queries, cells), cell_size=queries.cell_size * stretch)
    )
    assert (
        np.mean(
            [answer.label == reference.label for answer, reference in zip(answers, expected, strict=True)]
        )
        > 0.8
    )


def test_identify_rejects_noise_and_accepts_known_classes(model, novel):
    enrolled = np.random.default_rng(0).random(len(novel)) < 0.4
    recognizer = rs.Recognizer(model).fit(novel[enrolled])
    noise = np.random.default_rng(1).normal(size=(40, 2 * novel.shape[1])).view(complex)
    noise = novel[:40].replace(values=noise)
    assert np.mean([answer.label is None for answer in recognizer.identify(noise)]) > 0.8
    assert np.mean([answer.label is None for answer in recognizer.identify(novel[~enrolled])]) < 0.2


def test_model_and_recognizer_round_trip(model, split, tmp_path):
    support, queries = split
    recognizer = rs.Recognizer(model, false_rejection=0.2).fit(support)
    model.save(tmp_path / "model")
    recognizer.save(tmp_path / "targets")
    expected = recognizer.identify(queries)
    assert rs.Recognizer(tmp_path / "model", 0.2).fit(support).identify(queries) == expected
    assert rs.Recognizer.load(tmp_path / "targets").identify(queries) == expected


def test_training_is_deterministic_and_preserves_global_random_state(method, fast_settings, model, base):
    def get_random_states():
        return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()  # noqa: NPY002

    before = get_random_states()
    retrained = rs.train(base, method, **fast_settings)
    rs.evaluate(base, retrained, shots=1, episodes=2, snr=0)
    assert get_random_states() == before
    assert are_weights_equal(get_weights(retrained), get_weights(model))
    assert not fast_settings or not are_weights_equal(
        get_weights(rs.train(base, method, **fast_settings, seed=1)), get_weights(model)
    )


def test_training_updates_every_parameter(method, fast_settings, model, base):
    initial = get_weights(rs.train(base, method, **fast_settings | ({"steps": 0} if fast_settings else {})))
    learned = get_weights(model)
    names = learned if fast_settings else ()
    if hasattr(model, "named_parameters"):
        names = [name for name, value in model.named_parameters() if value.requires_grad]
    unused = []
    if model.method == "matcher":  # The embedding of a feature group that `base` lacks gets no gradient.
        groups = rs.Recognizer(model).fit(base[::5]).gallery_.scorer.extract_groups(base[:1])
        used = {f"head.embedding.{group}" for group in (*groups, "aligned_map")}
        # These groups occur only in the simulated tasks that keep the gain, which a short run may not draw.
        names = [name for name in names if name not in ("head.embedding.levels", "head.embedding.magnitudes")]
        unused = [name for name in names if name.startswith("head.embedding.") and name not in used]
    assert [name for name in names if np.array_equal(learned[name], initial[name])] == unused


def test_interrupted_training_resumes_to_identical_weights(
    method, fast_settings, model, base, tmp_path, monkeypatch
):
    if not fast_settings:
        pytest.skip("nothing to train")
    checkpoint, update, steps = tmp_path / "checkpoint", loop._update, []

    def update_or_interrupt(*arguments):
        steps.append(arguments[-1])
        if len(steps) in (2, 5):
            raise KeyboardInterrupt
        update(*arguments)

    monkeypatch.setattr(loop, "_CHECKPOINT_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(loop, "_update", update_or_interrupt)
    for data in (base, base[::-1]):
        with pytest.raises(KeyboardInterrupt):
            rs.train(data, method, checkpoint=checkpoint, **fast_settings)
        assert are_weights_equal(
            get_weights(rs.train(base, method, checkpoint=checkpoint, **fast_settings)), get_weights(model)
        )
        checkpoint.unlink()
    # The first checkpoint was resumed; the second, written for other data, was not.
    assert steps == [0, 1, 1, 0, 1, 0, 1]


def test_undersized_class_error_names_the_class(method, fast_settings, base):
    with pytest.raises(ValueError, match="'target-6' has (2 echoes|1 echo to enroll once a view).* 5-shot"):
        rs.evaluate(base[:-28], shots=(1, 5))
    if fast_settings:
        with pytest.raises(ValueError, match="'target-6' has 1 echo"):
            rs.train(base[:-29], method, **fast_settings)


@for_profile_methods
@pytest.mark.parametrize(("bad", "cause"), [(np.nan, "NaN"), (np.inf, "infinity"), (0, "zeros"), (-3, "dB")])
def test_invalid_query_values_are_rejected(model, split, bad, cause):
    support, queries = split
    values = queries.values.copy()
    values[3] = bad
    with pytest.raises(ValueError, match=f"row 3.*{cause}"):
        rs.Recognizer(model).fit(support).predict(values)


@for_profile_methods
@pytest.mark.parametrize("values", [np.ones((4, 50)), np.eye(4, 300), np.ones((4, 1)), np.eye(4)[:, ::-1]])
def test_degenerate_profiles_give_finite_scores(model, values):
    recognizer = rs.Recognizer(model).fit(values, list("aabb"))
    assert all(
        np.isfinite([answer.probability, answer.novelty]).all() for answer in recognizer.identify(values)
    )
