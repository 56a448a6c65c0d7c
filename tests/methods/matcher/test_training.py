"""The matcher's losses and pretraining."""

import numpy as np
import pytest
import torch

from radarshot.arrays import select_by_prefix, to_torch
from radarshot.methods import resolve
from radarshot.methods.matcher import contrastive, pretraining, training
from radarshot.methods.matcher.extractor import FeatureExtractor
from radarshot.methods.matcher.task_generators import TaskSize, simulate_profile_task, simulate_sweep_task
from radarshot.persistence.schema import flatten


def test_autograd_equals_finite_difference_through_encoder_and_head():
    weights = to_torch({name: value.astype(float) for name, value in resolve("matcher").weights().items()})
    task = simulate_profile_task(np.random.default_rng(3), TaskSize(3, 3, 2))
    rng = np.random.default_rng(0)
    direction = to_torch({name: rng.normal(size=value.shape) for name, value in weights.items()})

    def compute_loss(step):
        moved = {name: value + step * direction[name] for name, value in weights.items()}
        rng = np.random.default_rng(1)
        extractor = FeatureExtractor(select_by_prefix(moved, "encoder"), 128)
        distances = training.compute_task_distances(task, extractor, rng)
        return training.compute_episode_loss(select_by_prefix(moved, "head"), [distances], rng)

    step = torch.zeros((), dtype=torch.float64, requires_grad=True)
    (slope,) = torch.autograd.grad(compute_loss(step), step)
    assert slope.item() == pytest.approx((compute_loss(1e-7) - compute_loss(-1e-7)).item() / 2e-7, rel=0.02)


def test_encoder_training_lowers_the_contrastive_loss():
    rng, extractor = np.random.default_rng(0), resolve("matcher").extractor
    task = simulate_profile_task(rng, contrastive.TASK_SIZE)
    inputs = training.fit_task_preprocessing(task, extractor)(task.echoes).profile.reshape(1, 8, 16, 1, 128)
    gate = contrastive.initialize_gate(rng)

    def compute_loss(step_count):
        encoder = pretraining.train_encoder(inputs, pretraining.Stage(step_count, 1, 1, 1, 6e-3), seed=0)
        weights = to_torch(flatten({"encoder": encoder, "gate": gate}))
        return contrastive.compute_contrastive_loss(weights, torch.tensor(inputs)).item()

    assert compute_loss(15) < 0.7 * compute_loss(0)


@pytest.mark.parametrize(
    ("domain", "generator"), [("profiles", simulate_profile_task), ("resonance", simulate_sweep_task)]
)
def test_pretraining_is_deterministic_and_yields_usable_weights(domain, generator, ringing, monkeypatch):
    monkeypatch.setattr(pretraining, "build_task_generator", lambda *_, **__: generator)
    monkeypatch.setitem(pretraining.ENCODER_STAGES, domain, pretraining.Stage(2, 1, 1, 1, 6e-3))
    monkeypatch.setitem(pretraining.HEAD_STAGES, domain, pretraining.Stage(2, 3, 1, 2, 1e-2))
    first, second = (pretraining.pretrain(domain) for _ in range(2))
    np.testing.assert_equal(first.weights(), second.weights())
    scores = first.enrol(ringing(4, 5, 0), np.arange(4).repeat(5)).score(ringing(4, 5, 0))
    np.testing.assert_array_equal(scores.logits.argmax(1), np.arange(4).repeat(5))
