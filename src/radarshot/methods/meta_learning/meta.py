"""Gradient-based meta-learning: Algorithms 1 and 2 of the HRRPGraphNet++ paper."""

from abc import abstractmethod
from typing import Literal

from torch import Tensor, nn

from radarshot.methods.meta_learning.adaptation import Fraction, GradientSteps, StepSettings, get_uniform_rate
from radarshot.methods.meta_learning.backbones import Backbone
from radarshot.methods.meta_learning.heads import FixedHead, PrototypeHead
from radarshot.methods.meta_learning.learner import PAPER, Learner, LearnerSettings
from radarshot.training.tasks import TaskBatch

META_PAPER = PAPER | {"head": "fixed"}


class MetaSettings(LearnerSettings, StepSettings):
    """The settings of the MAML family."""

    head: Literal["prototypes", "fixed"] = "prototypes"
    """Whether the classifier starts from the support's class means or from meta-learned weights."""
    learn_rates: bool = True
    """Whether the inner learning rates of each layer and step are meta-learned."""
    rate_per_weight: bool = False
    """Whether each scalar weight also has a learned rate, as in Meta-SGD."""
    first_order_share: Fraction = 1 / 6
    """The initial fraction of the updates that uses the first-order approximation."""


class MetaLearner(Learner):
    """Learns an initialization from which a few gradient steps fit a support set."""

    presets = {"paper": META_PAPER}  # noqa: RUF012
    settings: MetaSettings

    @abstractmethod
    def build_network(self) -> nn.Module:
        """Return the network from profiles (echoes, cells) to features."""

    def get_inner_rate(self, parameter_name: str, step: int) -> float:
        """Return a parameter's initial learning rate at inner step `step`, before `rate_scale`."""
        return get_uniform_rate(parameter_name, step)

    def build_backbone(self) -> Backbone:
        return Backbone(self.build_network(), self.cells, unit_length=self.settings.head == "prototypes")

    def build_adaptation(self) -> GradientSteps:
        settings, backbone = self.settings, self.backbone
        head = (
            FixedHead(backbone.feature_count, settings.ways) if settings.head == "fixed" else PrototypeHead()
        )
        return GradientSteps(
            settings, backbone, head, self.get_inner_rate, settings.learn_rates, settings.rate_per_weight
        )

    def compute_training_loss(self, batch: TaskBatch, step: int) -> Tensor:
        second_order = step >= self.settings.first_order_share * self.settings.steps
        return self.compute_meta_loss(batch.support, batch.queries, second_order=second_order)
