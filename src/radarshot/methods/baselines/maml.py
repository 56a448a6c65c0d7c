"""MAML and its variants, which differ only in the settings of the inner loop."""

from typing import Literal

from pydantic import PositiveFloat
from torch import nn

from radarshot.methods.meta_learning.adaptation import Fraction, StepWeights
from radarshot.methods.meta_learning.backbones import BackboneName, build_named_network
from radarshot.methods.meta_learning.meta import MetaLearner, MetaSettings
from radarshot.methods.training_settings import Schedule


class MamlPlusPlusSettings(MetaSettings):
    backbone: BackboneName = "conv4"


class MamlSettings(MamlPlusPlusSettings):
    step_weights: StepWeights = (0, 0, 0, 0, 1)
    learn_rates: bool = False
    first_order_share: Fraction = 0
    schedule: Schedule = "constant"


class AnilSettings(MamlSettings):
    adapt: Literal["all", "head"] = "head"
    rate_scale: PositiveFloat = 250


class MetaSgdSettings(MamlSettings):
    step_weights: StepWeights = (1,)
    learn_rates: bool = True
    rate_per_weight: bool = True


class _MamlVariant(MetaLearner):
    """A meta-learner whose network is the setting `backbone`."""

    settings: MamlPlusPlusSettings

    def build_network(self) -> nn.Module:
        return build_named_network(self.settings.backbone, self.cells)


class Maml(_MamlVariant):
    """MAML (Finn, Abbeel and Levine, 2017): one fixed inner rate, and the loss after the last step."""

    method = "maml"
    Settings = MamlSettings


class MamlPlusPlus(_MamlVariant):
    """MAML++ (Antoniou, Edwards and Storkey, 2019): a multi-step loss and learned per-layer rates."""

    method = "maml++"
    Settings = MamlPlusPlusSettings


class Anil(_MamlVariant):
    """ANIL (Raghu, Raghu, Bengio and Vinyals, 2020): the inner loop updates only the head."""

    method = "anil"
    Settings = AnilSettings


class MetaSgd(_MamlVariant):
    """Meta-SGD (Li, Zhou, Chen and Li, 2017): one inner step, with a learned rate for each weight."""

    method = "meta-sgd"
    Settings = MetaSgdSettings
