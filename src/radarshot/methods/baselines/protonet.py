"""J. Snell, K. Swersky and R. Zemel, "Prototypical Networks for Few-shot Learning", NeurIPS 2017."""

from collections.abc import Iterator

from torch import Tensor

from radarshot.methods.meta_learning.adaptation import Adaptation
from radarshot.methods.meta_learning.backbones import Backbone, BackboneName, build_named_network
from radarshot.methods.meta_learning.heads import PrototypeHead
from radarshot.methods.meta_learning.learner import PAPER, Learner, LearnerSettings
from radarshot.training.inner_loop import HEAD, AdaptedState, InnerLoop


class ProtoNetSettings(LearnerSettings):
    backbone: BackboneName = "conv4"


class NearestMean(Adaptation):
    """Sets the head to the nearest-class-mean classifier, without gradient steps."""

    def __init__(self) -> None:
        super().__init__()
        self.head = PrototypeHead()

    def iterate_states(
        self, loop: InnerLoop, support: Tensor, membership: Tensor, second_order: bool
    ) -> Iterator[AdaptedState]:
        state = loop.start(support)
        state.weights[HEAD] = self.head(state.support_features, membership)
        yield state


class ProtoNet(Learner):
    """A prototypical network on any backbone."""

    method = "protonet"
    Settings = ProtoNetSettings
    presets = {"paper": PAPER}  # noqa: RUF012
    settings: ProtoNetSettings

    def build_backbone(self) -> Backbone:
        return Backbone(build_named_network(self.settings.backbone, self.cells), self.cells)

    def build_adaptation(self) -> NearestMean:
        return NearestMean()
