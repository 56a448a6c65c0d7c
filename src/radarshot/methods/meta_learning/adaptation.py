"""Adaptation rules, which turn a backbone into a classifier of the support set's classes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Annotated, Literal

import torch
from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from radarshot.methods.base import Settings
from radarshot.methods.meta_learning.backbones import Backbone
from radarshot.methods.meta_learning.heads import FixedHead, PrototypeHead, repeat_for_channels
from radarshot.training.inner_loop import HEAD, AdaptedState, InnerLoop

Fraction = Annotated[float, Field(ge=0, le=1)]
# Maps a parameter name and an inner step index to the initial learning rate, before `rate_scale`.
InitialRate = Callable[[str, int], float]


def _require_positive_weight(weights: tuple[float, ...]) -> tuple[float, ...]:
    if not any(weights):
        raise ValueError("at least one weight must be positive")
    return weights


StepWeights = Annotated[tuple[NonNegativeFloat, ...], AfterValidator(_require_positive_weight)]


class StepSettings(Settings):
    """The settings of the inner loop."""

    adapt: Literal["all", "head"] = "all"
    """The parameters that the inner loop updates."""
    step_weights: StepWeights = (0.1, 0.2, 0.3, 0.4, 1.0)
    """The weight of the query loss after each inner step (Eq. 24). Its length is the step count."""
    rate_scale: PositiveFloat = 20.0
    """A factor on every inner learning rate."""


class Adaptation(nn.Module, ABC):
    """The base class of adaptation rules. Its parameters are meta-learned with the backbone's."""

    head: FixedHead | PrototypeHead
    loss_weights: tuple[float, ...] = (1.0,)
    """The weight of the query loss for each state of `iterate_states`."""
    backbone_steps: int = 0
    """The number of gradient steps that update the backbone."""

    @abstractmethod
    def iterate_states(
        self, loop: InnerLoop, support: Tensor, membership: Tensor, second_order: bool
    ) -> Iterator[AdaptedState]:
        """Yield the network's state before and after each adaptation step. The last one scores queries.

        Args:
            loop: Evaluates the backbone.
            support: Shape (tasks, echoes, channels, cells).
            membership: One-hot class labels, shape (echoes, classes).
            second_order: Whether the inner gradients stay differentiable.
        """


def get_uniform_rate(parameter_name: str, step: int) -> float:
    """Return the same initial inner learning rate for every parameter and step."""
    return 0.004


class GradientSteps(Adaptation):
    """Gradient descent on the support cross-entropy, with a learning rate for each layer and step.

    Args:
        settings: The adapted parameters, the step count and the rate scale.
        backbone: The network to adapt.
        head: Initializes the linear classifier.
        initial_rate: The learning rates before meta-training.
        learn_rates: Whether the learning rates are meta-learned.
        rate_per_weight: Whether each scalar weight also has a learned rate, as in Meta-SGD.
    """

    def __init__(
        self,
        settings: StepSettings,
        backbone: Backbone,
        head: FixedHead | PrototypeHead,
        initial_rate: InitialRate = get_uniform_rate,
        learn_rates: bool = False,
        rate_per_weight: bool = False,
    ) -> None:
        super().__init__()
        steps = len(settings.step_weights)
        parameters = backbone.named_parameters() if settings.adapt == "all" else ()
        shapes = {name: value.shape for name, value in parameters if value.requires_grad}
        self.head, self.loss_weights = head, (0, *settings.step_weights)
        self.backbone_steps = steps if shapes else 0
        self.adapted_names = [*shapes, HEAD]
        rates = torch.tensor(
            [[initial_rate(name, step) for step in range(steps)] for name in self.adapted_names]
        )
        self.log_rates = nn.Parameter((settings.rate_scale * rates).log(), learn_rates)
        rate_shapes = (*shapes.values(), (backbone.feature_count + 1,)) if rate_per_weight else ()
        self.log_weight_rates = nn.ParameterList(torch.zeros(shape) for shape in rate_shapes)

    def iterate_states(
        self, loop: InnerLoop, support: Tensor, membership: Tensor, second_order: bool
    ) -> Iterator[AdaptedState]:
        rates = dict(zip(self.adapted_names, self.log_rates.exp(), strict=True))
        for name, log_rate in zip(self.adapted_names, self.log_weight_rates, strict=False):
            log_rate = repeat_for_channels(log_rate, support.shape[2]) if name == HEAD else log_rate
            rates[name] = torch.tensordot(rates[name], log_rate.exp(), 0)
        return loop.adapt(self.head, rates, support, membership, second_order=second_order)
