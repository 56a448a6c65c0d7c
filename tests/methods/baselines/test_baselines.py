"""Training, enrollment and saved files of the neural baselines."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import torch

import radarshot as rs
from radarshot.methods import METHODS
from radarshot.methods.baselines.networks import AmplitudeGraphNet
from radarshot.methods.meta_learning.learner import Learner


def simulate_patterned_targets(count, views, seed, ripple):
    """Return classes with a weak pattern, beside strong clutter or under a Nyquist-frequency ripple."""
    rng = np.random.default_rng(seed)
    if ripple:
        patterns = 2 + rng.uniform(0, 0.5, (count, 1, 8)).repeat(4, -1)
        values = patterns + rng.uniform(-1, 1, (count, views, 1)) * (-1) ** np.arange(32)
    else:
        patterns = 1 + rng.uniform(0, 1, (count, 1, 4)).repeat(4, -1) + 0.1 * rng.random((count, views, 16))
        values = np.concatenate([patterns, rng.uniform(0.1, 3, (count, views, 16))], -1)
    return rs.Echoes(values.reshape(-1, 32), np.arange(count).repeat(views))


@pytest.mark.parametrize(
    "method",
    [
        name
        for name, model_type in METHODS.items()
        if issubclass(model_type, Learner) and name != "supervised"
    ],
)
def test_training_beats_the_untrained_network(method):
    settings = {
        "cells": 32,
        "shots": 1,
        "queries": 3,
        "stretch": 0,
        "noisy_share": 0,
        "align": False,
        "learning_rate": 5e-3,
    }
    settings |= {"step_weights": (1,)} if method in ("maml", "maml++", "hrrpgraphnet++") else {}
    ripple = method == "hrrpgraphnet"  # It has no per-cell weights, so it cannot mask clutter.
    models = [
        rs.train(simulate_patterned_targets(30, 20, 0, ripple), method, steps=steps, **settings)
        for steps in (0, 60)
    ]
    untrained, trained, _ = rs.evaluate(
        simulate_patterned_targets(12, 20, 1, ripple), models, shots=1, episodes=30
    ).rows()
    assert trained["accuracy"] > untrained["accuracy"] + 0.05


def test_supervised_model_is_named_after_its_backbone(base, tmp_path):
    for backbone, name in [(None, "cnn"), ("lstm", "lstm"), ("conv4", "supervised")]:
        rs.train(base, "cnn", backbone=backbone, steps=0).save(tmp_path / name)
        assert rs.Model.load(tmp_path / name).method == name


@pytest.mark.parametrize(
    ("name", "method"), [("protonet-gcn", "protonet"), ("maml-graph", "maml"), ("cnn-conv4", "supervised")]
)
def test_format_1_models_with_other_backbones_keep_their_probabilities(name, method):
    saved = Path(__file__).parents[2] / "saved"
    model = rs.Model.load(saved / f"{name}-model-1.safetensors")
    with np.load(saved / "backbone-answers-1.npz") as expected:
        scores = model.enrol(rs.Echoes(expected["support"]), np.arange(3).repeat(4)).score(
            rs.Echoes(expected["queries"])
        )
        np.testing.assert_allclose(np.exp(scores.normalised().logits), expected[name], atol=0.02)
    assert model.method == method


@pytest.mark.parametrize(("method", "settings"), [("meta-sgd", {"head": "fixed"}), ("cnn", {})])
@pytest.mark.parametrize("feature", ["level", "channels"])
def test_classes_are_separable_by_level_and_channel_ratio(method, settings, feature):
    rng, labels = np.random.default_rng(0), np.arange(3).repeat(12)
    pulse = np.cos(np.arange(64)) * np.exp(-(((np.arange(64) - 30) / 6) ** 2))
    gains = 4.0 ** (labels[:, None] * ([1, 1] if feature == "level" else [1, 0]))
    values = gains[..., None] * (pulse + 0.01 * rng.normal(size=(36, 2, 64)))
    echoes = rs.Echoes(values, labels, domain="time", gain="keep" if feature == "level" else "ignore")
    model = rs.train(echoes, method, steps=5, cells=16, stretch=0, **settings)
    recognizer = pickle.loads(pickle.dumps(rs.Recognizer(model).fit(echoes[::2])))
    assert recognizer.score(echoes[1::2]) == 1


def test_restored_scorer_skips_adaptation(base, split, monkeypatch):
    model, (support, queries) = rs.train(base, "maml", steps=0, cells=16), split
    targets = np.arange(4).repeat(5)
    scorer = model.enrol(support, targets)
    monkeypatch.setattr(model, "enrol", None)
    restored = model.restored(support, targets, scorer.state())
    np.testing.assert_array_equal(restored.score(queries).logits, scorer.score(queries).logits)


def test_cpu_training_does_not_initialize_cuda(base, monkeypatch):
    def raise_driver_error(*arguments):
        raise RuntimeError("The NVIDIA driver on your system is too old")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    for name in ("get_rng_state", "manual_seed_all", "_lazy_init"):
        monkeypatch.setattr(torch.cuda, name, raise_driver_error)
    assert len(rs.train(base, "protonet", steps=2, cells=16, device="cpu").losses) == 2


def test_hrrpgraphnet_has_published_parameter_count():
    weights = sum(weight.numel() for weight in AmplitudeGraphNet(500).parameters())
    assert weights + 3 * 501 == pytest.approx(3156, rel=0.01)
