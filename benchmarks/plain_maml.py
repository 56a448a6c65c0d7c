"""The reference for timings: the paper's network and meta-learning in eager PyTorch, one task at a time."""

import torch
from torch import Tensor
from torch.nn import functional as F

Weights = dict[str, Tensor]

STEP_WEIGHTS = (0.1, 0.2, 0.3, 0.4, 1.0)


class PlainGraphNet:
    """Uses the weights and rates of a model with the paper preset, so that the results are comparable."""

    def __init__(self, model: torch.nn.Module) -> None:
        self.weights = dict(model.backbone.network.named_parameters())
        self.weights["head"] = model.adaptation.head.weight
        self.rates, self.dropout = model.adaptation.log_rates.detach().exp().T, model.settings.dropout
        cell = torch.arange(model.cells, device=self.rates.device)
        distance = (cell[:, None] - cell).abs()
        self.static = 0.3 * (0.5 / (distance + 1) + 0.5 * (distance <= 5))
        self.scale = (self.static.sum(1, keepdim=True) + 0.7).rsqrt()

    def compute_logits(self, w: Weights, x: Tensor, statistics: dict, training: bool) -> Tensor:
        """Return the logits of `x`. The support's pass fills `statistics`, and the queries' pass reads it."""

        def normalize(h: Tensor, name: str) -> Tensor:
            if name not in statistics:
                statistics[name] = h.flatten(0, 1).mean(0), h.flatten(0, 1).var(0, correction=0)
            mean, variance = statistics[name]
            return (h - mean) * (variance + 1e-5).rsqrt() * w[f"{name}.weight"] + w[f"{name}.bias"]

        h, cells = x[..., None], x.shape[1]
        for block, kernel in enumerate((5, 3, 3)):
            padded = F.pad(h, (0, 0, kernel // 2, kernel // 2))
            h = torch.cat([padded[:, tap : tap + cells] for tap in range(kernel)], -1)
            h = F.leaky_relu(normalize(h @ w[f"extractor.{block}.0.weight"].T, f"extractor.{block}.1"), 0.2)
        q, k = (
            (h @ w[f"attention.{name}.weight"].T).unflatten(2, (4, 16)).transpose(1, 2)
            for name in ("query", "key")
        )
        graph = self.static + 0.7 * ((q / 4) @ k.mT).softmax(-1).mean(1)
        for layer in range(3):
            h = self.scale * (graph @ (self.scale * (h @ w[f"graph.{layer}.linear.weight"].T)))
            h = F.dropout(normalize(F.leaky_relu(h, 0.2), f"graph.{layer}.finish.1"), self.dropout, training)
        hidden = F.leaky_relu(h @ w["pooling.score.0.weight"].T + w["pooling.score.0.bias"], 0.2)
        pooled = ((hidden @ w["pooling.score.2.weight"].T).softmax(1) * h).sum(1)
        return pooled @ w["head"][:, :-1].T + w["head"][:, -1]

    def run_task(self, support: Tensor, queries: Tensor, training: bool) -> Tensor:
        """Return the multi-step loss if `training`, else the query logits. Inputs: (ways, echoes, cells)."""
        targets = torch.arange(len(support), device=support.device)
        labels = [targets.repeat_interleave(x.shape[1]) for x in (support, queries)]
        support, queries = support.flatten(0, 1), queries.flatten(0, 1)
        w, loss = self.weights, support.new_zeros(())
        scores = self.compute_logits(w, support, {}, training)
        for weight, rates in zip(STEP_WEIGHTS, self.rates, strict=True):
            gradients = torch.autograd.grad(
                F.cross_entropy(scores, labels[0]), list(w.values()), create_graph=training
            )
            w = {name: w[name] - rate * g for name, rate, g in zip(w, rates, gradients, strict=True)}
            statistics: dict = {}
            scores = self.compute_logits(w, support, statistics, training)
            if training:
                loss = loss + weight * F.cross_entropy(
                    self.compute_logits(w, queries, statistics, True), labels[1]
                )
        if training:
            return loss
        with torch.no_grad():
            return self.compute_logits(w, queries, statistics, False)
