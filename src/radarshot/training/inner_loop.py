"""The inner loop of the MAML family, for any backbone, vectorized over the tasks of a batch."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import Function
from torch.func import functional_call, vmap
from torch.nn import functional as F

from radarshot.networks.layers import SupportNorm

Tensors = dict[str, Tensor]

# The key of the linear classifier among the weights. Its shape is (tasks, classes, features + 1), and its
# last column is the bias.
HEAD = "head"


@dataclass(frozen=True)
class AdaptedState:
    """A network after some inner steps. With several tasks, the first axis of every tensor is the task."""

    weights: Tensors
    statistics: Tensors
    """The normalization layers' means and variances on the support set, under `weights`."""
    support_features: Tensor

    @property
    def tensors(self) -> Tensors:
        return self.weights | self.statistics

    def compute_logits(self, features: Tensor) -> Tensor:
        head = self.weights[HEAD]
        return features @ head[..., :-1].mT + head[..., None, :, -1]


class InnerLoop:
    """Evaluates and adapts a backbone with separate weights for each task.

    Args:
        backbone: Maps (echoes, ...) to (echoes, features).
        support_statistics: Whether `SupportNorm` layers measure their statistics on the support set.
    """

    def __init__(self, backbone: nn.Module, support_statistics: bool = True) -> None:
        self.backbone = backbone
        modules = backbone.named_modules() if support_statistics else ()
        self.norms = {name: layer for name, layer in modules if isinstance(layer, SupportNorm)}
        # Swap a module that has two names only once, or `functional_call` does not restore it.
        canonical_names = {weight: name for name, weight in backbone.named_parameters()}
        self.canonical_names = {
            alias: canonical_names[weight]
            for path, layer in backbone.named_modules()
            for alias, weight in layer.named_parameters(path, recurse=False, remove_duplicate=False)
        }

    def start(self, echoes: Tensor) -> AdaptedState:
        """Return the unadapted state for the support `echoes` (tasks, echoes, ...), without a head."""
        weights = {
            name: value.expand(len(echoes), *value.shape) if len(echoes) > 1 else value
            for name, value in self.backbone.named_parameters()
        }
        features, statistics = self._run(weights, echoes, None)
        return AdaptedState(weights, statistics, features)

    def adapt(
        self,
        head: nn.Module,
        rates: Mapping[str, Tensor],
        support: Tensor,
        membership: Tensor,
        *,
        second_order: bool,
    ) -> Iterator[AdaptedState]:
        """Yield the initial state, and the state after each gradient step on the support set.

        Args:
            head: Maps the support features and `membership` to the initial head.
            rates: The learning rates of each adapted parameter, by name, shape (steps, ...). Names that the
                backbone does not have are ignored.
            support: Shape (tasks, echoes, ...).
            membership: One-hot class labels, shape (echoes, classes). With shape (folds, echoes, classes)
                and a backbone without parameters, one head is fitted per fold. A zero row omits an echo.
            second_order: Whether the inner gradients stay differentiable.
        """
        state = self.start(support)
        names = [name for name in rates if name in state.weights]
        rates = {name: rates[name] for name in (*names, HEAD)}
        features, statistics = state.support_features, state.statistics
        state.weights[HEAD] = head(features, membership)
        yield state
        for step_rates in zip(*(rate.unbind() for rate in rates.values()), strict=True):
            gradients = _compute_support_gradients(state, membership, names, second_order)
            weights = dict(state.weights)
            for name, rate in zip(rates, step_rates, strict=True):
                weights[name] = torch.addcmul(weights[name], rate, gradients[name], value=-1)
            if names:
                features, statistics = self._run(weights, support, None)
            state = AdaptedState(weights, statistics, features)
            yield state

    def compute_query_loss(
        self, state: AdaptedState, queries: Tensor, targets: Tensor, batch_size: int
    ) -> Tensor:
        """Return the mean cross-entropy of `queries` (tasks, echoes, ...), summed over the tasks.

        The meta-gradient needs only first derivatives of this loss. They are computed here, `batch_size`
        queries at a time, so that the activations stay in the cache and are then freed.
        """
        tensors, differentiate = state.tensors, torch.is_grad_enabled()
        leaves = {name: value.detach().requires_grad_(differentiate) for name, value in tensors.items()}
        weights, statistics = (
            {name: leaves[name] for name in group} for group in (state.weights, state.statistics)
        )
        detached, total = AdaptedState(weights, statistics, state.support_features), queries.new_zeros(())
        for batch, labels in zip(queries.split(batch_size, 1), targets.split(batch_size), strict=True):
            logits = detached.compute_logits(self._run(weights, batch, statistics)[0]).flatten(0, 1)
            loss = F.cross_entropy(logits, labels.repeat(len(batch)), reduction="sum") / len(targets)
            if differentiate:
                loss.backward()
            total += loss.detach()
        return _PrecomputedGradient.apply(total, [leaf.grad for leaf in leaves.values()], *tensors.values())

    def _run(self, weights: Tensors, echoes: Tensor, frozen: Tensors | None) -> tuple[Tensor, Tensors]:
        """Return each task's features and normalization statistics, measured if `frozen` is None."""
        buffers = {
            f"{name}.{key}": getattr(norm, key)
            for name, norm in self.norms.items()
            for key in ("mean", "variance")
        }

        def run_task(weights: Tensors, statistics: Tensors, echoes: Tensor) -> tuple[Tensor, Tensors]:
            tensors = (
                {alias: weights[name] for alias, name in self.canonical_names.items()} | buffers | statistics
            )
            features = functional_call(self.backbone, tensors, echoes, tie_weights=False)
            # functional_call writes the buffers that the layers replace back into `tensors`.
            return features, {name: tensors[name] for name in buffers}

        backbone_weights = {name: value for name, value in weights.items() if name != HEAD}
        for norm in self.norms.values():
            norm.is_measuring = frozen is None
        try:
            if len(echoes) > 1:
                return vmap(run_task, randomness="different")(backbone_weights, frozen or {}, echoes)
            features, statistics = run_task(backbone_weights, frozen or {}, echoes[0])
            return features[None], statistics
        finally:
            for norm in self.norms.values():
                norm.is_measuring = False


class _PrecomputedGradient(Function):
    """Attaches precomputed gradients with respect to `inputs` to a scalar."""

    @staticmethod
    def forward(ctx: Any, value: Tensor, gradients: list[Tensor | None], *inputs: Tensor) -> Tensor:
        ctx.gradients = gradients
        return value.clone()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *(None if gradient is None else upstream * gradient for gradient in ctx.gradients)


def _compute_support_gradients(
    state: AdaptedState, membership: Tensor, names: list[str], second_order: bool
) -> Tensors:
    """Return the gradients of the class-balanced support cross-entropy, for the head and `names`.

    The head's gradient is in closed form. Autograd would also differentiate a prototype head with respect to
    the backbone, although the inner loop treats them as independent parameters.
    """
    features = state.support_features
    with torch.set_grad_enabled(second_order):
        sample_weight = membership @ (1 / (membership.sum(-2).clamp(min=1) * membership.shape[-1]))[..., None]
        error = (state.compute_logits(features).softmax(-1) - membership) * sample_weight
        grad_head = torch.cat([error.mT @ features, error.sum(1)[..., None]], -1)
        if not names:
            return {HEAD: grad_head}
        grad_features = error @ state.weights[HEAD][..., :-1]
    inputs = [state.weights[name] for name in names]
    grad_backbone = torch.autograd.grad(
        features, inputs, grad_features, retain_graph=True, create_graph=second_order, materialize_grads=True
    )
    return {HEAD: grad_head, **dict(zip(names, grad_backbone, strict=True))}
