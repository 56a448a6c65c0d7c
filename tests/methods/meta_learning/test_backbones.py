"""Built-in and user-defined backbones."""

import numpy as np
import pytest
import torch
from torch import nn

import radarshot as rs
from radarshot.methods import METHODS
from radarshot.methods.meta_learning import backbones


@pytest.fixture
def registered(monkeypatch):
    monkeypatch.setattr(backbones, "REGISTERED", {})
    return backbones.REGISTERED


class Attention(nn.Module):
    def __init__(self, cells, batch_first=True):
        super().__init__()
        self.attention = nn.MultiheadAttention(8, 2, batch_first=batch_first)

    def forward(self, profiles):
        tokens = profiles.unflatten(1, (-1, 8))
        return tokens + self.attention(tokens, tokens, tokens, need_weights=False)[0]


class TiedWeights(nn.Module):
    """A module that is registered under two names, and a second module with a tied weight."""

    def __init__(self, cells):
        super().__init__()
        self.first, last = nn.Linear(cells, cells), nn.Linear(cells, cells)
        last.weight = self.first.weight
        self.layers = nn.Sequential(self.first, nn.Tanh(), last)

    def forward(self, profiles):
        return self.layers(profiles)


@pytest.mark.parametrize(
    ("method", "backbone"),
    [
        *(("maml++", name) for name in (*backbones.BUILT_IN, "attention", "shared")),
        ("meta-sgd", "conv4"),
        ("anil", "conv4"),
        ("protonet", "gat"),
    ],
)
def test_meta_gradient_equals_finite_differences(method, backbone, registered):
    rs.register_backbone("attention", Attention)
    rs.register_backbone("shared", TiedWeights)
    rates = {} if method == "protonet" else {"rate_scale": 5}
    model_type = METHODS[method]
    model = model_type.seeded(model_type.Settings(backbone=backbone, cells=16, **rates)).double()
    generator = torch.Generator().manual_seed(0)
    support, queries = torch.rand(2, 1, 3, 2, 2, 16, generator=generator, dtype=torch.float64)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    gradients = torch.autograd.grad(model.compute_meta_loss(support, queries, second_order=True), weights)
    steps = [1e-9 * torch.randn(weight.shape, generator=generator, dtype=weight.dtype) for weight in weights]
    losses = []
    for sign in (1, -2):
        for weight, step in zip(weights, steps, strict=True):
            weight.data += sign * step
        losses.append(model.compute_meta_loss(support, queries, second_order=False).item())
    slope = sum((gradient * step).sum().item() for gradient, step in zip(gradients, steps, strict=True))
    assert (losses[0] - losses[1]) / 2 == pytest.approx(slope, rel=1e-4, abs=0)


def test_user_backbone_trains_saves_and_scores_queries_independently(base, split, tmp_path, registered):
    rs.register_backbone(
        "mine", lambda cells: nn.Sequential(nn.Linear(cells, 24), nn.BatchNorm1d(24), nn.GELU())
    )
    rs.train(base, "maml", backbone="mine", steps=3).save(tmp_path / "model")
    recognizer = rs.Recognizer(tmp_path / "model").fit(split[0])
    assert recognizer.score(split[1]) > 0.5
    np.testing.assert_allclose(
        recognizer.predict_proba(split[1][:1]), recognizer.predict_proba(split[1])[:1], atol=1e-5
    )
    del registered["mine"]
    with pytest.raises(ValueError, match="register_backbone"):
        rs.Model.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda cells: Attention(cells, batch_first=False), "batch_first=True"),
        (lambda cells: nn.LSTM(cells, 8), "one tensor, not a tuple"),
        (lambda: nn.Linear(32, 8), "a function from the cell count"),
        (lambda cells: None, "a function from the cell count"),
    ],
)
def test_invalid_backbone_error_names_the_cause(build, message, base, registered):
    rs.register_backbone("mine", build)
    with pytest.raises(ValueError, match=message):
        rs.train(base, "maml", backbone="mine", cells=32, steps=0)


def test_each_model_trains_its_own_copy_of_a_pretrained_backbone(base, registered):
    pretrained = nn.Linear(32, 8)
    before = pretrained.weight.detach().clone()
    rs.register_backbone("mine", lambda cells: pretrained)
    rs.train(base, "protonet", backbone="mine", cells=32, steps=1)
    assert torch.equal(pretrained.weight, before)


@pytest.mark.parametrize("norm", [nn.BatchNorm1d, nn.SyncBatchNorm])
def test_user_batch_norm_keeps_scale_and_uses_support_statistics(norm, base, registered):
    def build_pretrained(cells):
        layer = norm(cells)
        nn.init.constant_(layer.weight, 3.0)
        return layer

    rs.register_backbone("mine", build_pretrained)
    # The offset would lower the variance of empty cells to the layer's epsilon.
    model = rs.train(base, "protonet", backbone="mine", steps=0, power_offset=0)
    backbone, profiles = model.prepare_unadapted(base[::4])
    np.testing.assert_allclose(backbone.network(profiles[:, 0]).std(0, correction=0), 3, rtol=0.05)
