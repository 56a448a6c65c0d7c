"""HRRPGraphNet++ against a reference implementation of the paper's equations, and finite differences."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import radarshot as rs
from radarshot.methods.hrrpgraphnet import block_graph, network
from radarshot.methods.hrrpgraphnet.method import GraphSettings, HRRPGraphNetPlusPlus

METHOD = "hrrpgraphnet++"
RATES = {
    "extractor": [4, 4, 3, 3, 2],
    "attention": [5, 5, 4, 4, 3],
    "graph": [6, 6, 5, 5, 4],
    "pooling": [4, 4, 3, 3, 2],
    "head": [3, 3, 2, 2, 1],
}


def build_model(paper=False, **settings):
    preset = HRRPGraphNetPlusPlus.presets["paper"] if paper else {}
    return HRRPGraphNetPlusPlus.seeded(GraphSettings(**preset | {"cells": 12} | settings)).double()


def draw_tasks(count):
    generator = torch.Generator().manual_seed(0)
    return (
        torch.rand(count, 3, echoes, 1, 12, generator=generator, dtype=torch.float64) for echoes in (2, 3)
    )


def run_reference_network(w, x, statistics):
    """Eq. 1-16. `statistics` is filled by the first (support) pass and read by later ones: Eq. 26."""

    def normalize_batch(z, name):
        mean, variance = statistics.setdefault(name, (z.mean((0, 2), True), z.var((0, 2), False, True)))
        return (z - mean) / (variance + 1e-5).sqrt() * w[f"{name}.weight"][:, None] + w[f"{name}.bias"][
            :, None
        ]

    z, cells = x[:, None], x.shape[1]
    for block, kernel in enumerate((5, 3, 3)):
        filters = w[f"extractor.{block}.0.weight"].unflatten(1, (kernel, -1)).transpose(1, 2)
        z = F.leaky_relu(
            normalize_batch(F.conv1d(z, filters, padding=kernel // 2), f"extractor.{block}.1"), 0.2
        )
    h = z.mT
    static = torch.tensor(
        [[0.5 / (abs(i - j) + 1) + 0.5 * (abs(i - j) <= 5) for j in range(cells)] for i in range(cells)]
    )
    heads = zip(w["attention.query.weight"].chunk(4), w["attention.key.weight"].chunk(4), strict=True)
    dynamic = sum(torch.softmax((h @ q.T) @ (h @ k.T).mT / 16**0.5, -1) for q, k in heads) / 4
    hybrid = 0.3 * static + 0.7 * dynamic
    degree = torch.diag_embed(hybrid.sum(-1) ** -0.5)
    for layer in range(3):
        h = F.leaky_relu(degree @ hybrid @ degree @ h @ w[f"graph.{layer}.linear.weight"].T, 0.2)
        h = normalize_batch(h.mT, f"graph.{layer}.finish.1").mT
    hidden = F.leaky_relu(h @ w["pooling.score.0.weight"].T + w["pooling.score.0.bias"], 0.2)
    pooled = (torch.softmax(hidden @ w["pooling.score.2.weight"].T, 1) * h).sum(1)
    return pooled @ w["head"][:, :-1].T + w["head"][:, -1]


def adapt_reference(model, support, queries, scale):
    """Algorithms 1 and 2 for one task: the query logits after each step."""
    w = {name.removeprefix("network."): value for name, value in model.backbone.named_parameters()}
    w["head"] = model.adaptation.head.weight
    labels = torch.arange(3).repeat_interleave(len(support) // 3)
    for step in range(5):
        loss = F.cross_entropy(run_reference_network(w, support, {}), labels)
        gradients = torch.autograd.grad(loss, list(w.values()), create_graph=True)
        w = {
            name: w[name] - scale * RATES[name.split(".")[0]][step] / 1000 * gradient
            for name, gradient in zip(w, gradients, strict=True)
        }
        statistics = {}
        run_reference_network(w, support, statistics)
        yield run_reference_network(w, queries, statistics)


@pytest.fixture(params=["dense", "in rows", "in echoes"])
def graph_mode(request, monkeypatch):
    """Select the dense or the blockwise graph, with block sizes that leave a remainder."""
    if request.param != "dense":
        monkeypatch.setattr(network, "_MAX_DENSE_CELLS", 0)
        monkeypatch.setattr(block_graph, "_BLOCK_SIZE", 130 if request.param == "in rows" else 2400)


def test_meta_loss_and_gradient_equal_reference(graph_mode):
    model = build_model(paper=True, rate_scale=10)
    support, queries = draw_tasks(2)
    labels = torch.arange(3).repeat_interleave(3)
    expected = sum(
        weight * F.cross_entropy(logits, labels)
        for task_support, task_queries in zip(
            support[..., 0, :].flatten(1, 2), queries[..., 0, :].flatten(1, 2), strict=True
        )
        for weight, logits in zip(
            (0.1, 0.2, 0.3, 0.4, 1), adapt_reference(model, task_support, task_queries, 10), strict=True
        )
    )
    loss = sum(
        model.compute_meta_loss(*task, second_order=True)
        for task in zip(support.split(1), queries.split(1), strict=True)
    )
    torch.testing.assert_close(loss, expected, rtol=1e-5, atol=0)
    learned = [weight for weight in model.parameters() if weight.requires_grad]
    for actual, reference in zip(
        torch.autograd.grad(loss, learned), torch.autograd.grad(expected, learned), strict=True
    ):
        torch.testing.assert_close(actual, reference, rtol=1e-3, atol=1e-5)


def test_enrollment_equals_algorithm_2(graph_mode):
    support, queries = (x[0].flatten(0, 2) for x in draw_tasks(1))
    unit_power = [x / x.square().mean(1, True).sqrt() for x in (support, queries)]
    errors = []
    for seed in range(5):
        model = build_model(paper=True, rate_scale=10, seed=seed)
        expected = list(adapt_reference(model, *unit_power, 10))[-1].softmax(1).detach().numpy()
        scorer = model.float().enrol(rs.Echoes(support.numpy()), np.array([0, 0, 1, 1, 2, 2]))
        scores = scorer.score(rs.Echoes(queries.numpy())).normalised()
        errors.append(np.abs(np.exp(scores.logits) - expected).max())
    # Rounding in float32 occasionally flips the sign of a leaky ReLU's input.
    assert np.median(errors) < 1e-5
    assert max(errors) < 0.02


@pytest.mark.parametrize("paper", [False, True])
def test_meta_gradient_equals_finite_differences(paper):
    model = build_model(paper, learn_mix=True, learn_rates=True, rate_scale=10, step_weights=(0.3, 1))
    support, queries = draw_tasks(1)
    weights = dict(model.named_parameters())
    exact, first_order = (
        torch.autograd.grad(
            model.compute_meta_loss(support, queries, second_order=order), list(weights.values())
        )
        for order in (True, False)
    )
    generator = torch.Generator().manual_seed(1)
    for (name, weight), gradient in zip(weights.items(), exact, strict=True):
        direction = 1e-8 * torch.randn(weight.shape, generator=generator, dtype=weight.dtype)
        losses = []
        for sign in (1, -2):
            weight.data += sign * direction
            losses.append(model.compute_meta_loss(support, queries, second_order=False).item())
        weight.data += direction
        assert gradient.any(), name
        assert (losses[0] - losses[1]) / 2 == pytest.approx(
            (gradient * direction).sum().item(), rel=1e-4, abs=1e-14
        ), name
    assert not torch.allclose(exact[1], first_order[1], rtol=1e-2)


def test_vmapped_tasks_equal_sequential_tasks():
    model = build_model()
    support, queries = draw_tasks(3)
    batched = model.compute_meta_loss(support, queries, second_order=True)
    sequential = sum(
        model.compute_meta_loss(*task, second_order=True)
        for task in zip(support.split(1), queries.split(1), strict=True)
    )
    weights = list(model.parameters())
    torch.testing.assert_close(
        torch.autograd.grad(batched, weights), torch.autograd.grad(sequential, weights)
    )


def compute_trained_logits(base, **settings):
    small = {"steps": 2, "cells": 16, "tasks": 1, "shots": 2, "queries": 2, "step_weights": (0.5, 1)}
    model = rs.train(base, METHOD, **small | settings)
    wide = np.pad(base.values, ((0, 0), (0, 200)))
    return model.enrol(rs.Echoes(wide[:90:10]), np.arange(3).repeat(3)).score(rs.Echoes(wide[1:90:10])).logits


@pytest.mark.parametrize(
    ("name", "value"),
    {
        "layers": 2, "heads": 2, "mix": 1.0, "learn_mix": True, "normalise_static": True, "pooling": "max",
        "dropout": 0.3, "positions": False, "cells": 24, "gate": False, "align": True, "exponent": 1.0,
        "stretch": 0.0, "ways": 2, "shots": 3, "queries": 3, "tasks": 2, "head": "fixed",
        "rate_scale": 2.0, "learn_rates": False, "first_order_share": 1.0, "learning_rate": 0.1,
        "weight_decay": 0.1, "warm_up": 1.0, "clip": 1e-9, "step_weights": (0, 1),
        "layer_rates": False, "adapt": "head", "rate_per_weight": True, "support_statistics": False,
        "schedule": "constant", "noisy_share": 0.0, "least_gate": 250,
    }.items(),
)  # fmt: skip
def test_each_setting_changes_the_logits(base, name, value):
    assert not np.allclose(
        compute_trained_logits(base), compute_trained_logits(base, **{name: value}), atol=1e-6, rtol=0
    )


def test_denoise_subtracts_excess_noise_floor(base):
    support = rs.Echoes(np.pad(base.values[:90:10], ((0, 0), (0, 64))))
    power = support.values**2
    raised_floor = rs.Echoes(np.sqrt(power + 0.1 * power.mean(1, keepdims=True)))
    shifts = []
    for denoise in (False, True):
        model = rs.train(base, METHOD, steps=0, cells=32, gate=False, denoise=denoise)
        clean, noisy = (
            model.preprocessor.transform_episode(support, np.zeros(9), echoes)
            for echoes in (support, raised_floor)
        )
        shifts.append(np.abs(noisy**4 - clean**4).mean())
    assert shifts[1] < shifts[0] / 4


def test_gate_width_is_independent_of_support_length():
    lengths = np.array([30, 60, 120, 200]).repeat(6)
    inside = np.abs(np.arange(1024) - 512) < lengths[:, None] / 2
    echoes = rs.Echoes(inside + 0.01 * np.random.default_rng(0).random(inside.shape), lengths)
    preprocessor = rs.train(echoes, METHOD, steps=0, queries=1).preprocessor
    widths = {preprocessor.fit(subset, subset.labels).gate.width for subset in (echoes[:12], echoes[12:])}
    assert len(widths) == 1
    assert 200 < widths.pop() < 1024


def test_graph_is_mixture_of_static_graph_and_attention(base, graph_mode):
    static = network.build_static_graph(16).numpy()
    profile, graph = rs.train(base, METHOD, steps=0, cells=16).graph(base[:1])
    scale = (0.3 * static.sum(1) + 0.7) ** 0.5
    attention = (graph * np.outer(scale, scale) - 0.3 * static) / 0.7
    assert profile.shape == (16,)
    assert attention.min() > 0
    np.testing.assert_allclose(attention.sum(1), 1, atol=1e-5)


def test_meta_loss_is_independent_of_query_batch_size():
    model, results = build_model(), []
    for model.backbone.bytes_per_profile in (1, 10**7, 10**9):
        loss = model.compute_meta_loss(*draw_tasks(2), second_order=True)
        results.append((loss, *torch.autograd.grad(loss, list(model.parameters()))))
    torch.testing.assert_close(results[0], results[1])
    torch.testing.assert_close(results[0], results[2])


def test_fixed_head_rejects_other_class_count(base):
    model = rs.train(base, METHOD, preset="paper", cells=16, steps=0)
    with pytest.raises(ValueError, match="fixed head for 3 targets, and cannot enroll 6"):
        rs.Recognizer(model).fit(base[::10])


def test_training_beyond_memory_limit_is_rejected(base):
    with pytest.raises(ValueError, match="4096 cells would take .* GB"):
        rs.train(base, METHOD, cells=4096, ways=6, shots=20)


def test_oversampled_empty_windows_need_few_cells(base):
    wide = base.replace(values=np.pad(base.values.repeat(4, 1), ((0, 0), (244, 244))))
    assert rs.train(wide, METHOD, steps=0).cells <= 128


def test_meta_loss_runs_on_model_device():
    model = build_model().to("meta")
    support = next(draw_tasks(2)).to("meta")
    assert model.compute_meta_loss(support, support, second_order=True).is_meta
