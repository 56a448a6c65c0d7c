"""Transfer learning: a network is trained on the base classes, and its head is fitted to the support."""

from typing import Any, Literal

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional as F

from radarshot.echoes import Echoes
from radarshot.methods.meta_learning.adaptation import GradientSteps, StepSettings
from radarshot.methods.meta_learning.backbones import Backbone, BackboneName, build_named_network
from radarshot.methods.meta_learning.heads import PrototypeHead
from radarshot.methods.meta_learning.learner import PAPER, Learner, LearnerSettings
from radarshot.persistence.atomic import PathLike
from radarshot.training.tasks import TaskBatch


class SupervisedSettings(LearnerSettings, StepSettings):
    backbone: BackboneName | None = None
    """By default, the method's `default_backbone`."""
    learning_rate: PositiveFloat = 5e-3
    stretch: NonNegativeFloat = 0.06
    adapt: Literal["all", "head"] = "head"
    rate_scale: PositiveFloat = 250


class Supervised(Learner):
    """Supervised pretraining of any backbone. Five backbones have a subclass under their own name."""

    method = "supervised"
    default_backbone = "conv4"
    Settings = SupervisedSettings
    presets = {"paper": PAPER}  # noqa: RUF012
    settings: SupervisedSettings

    @classmethod
    def initial(cls, settings: Any, base: Echoes | None = None) -> Any:
        """Return a model of the subclass that is named after the backbone, if there is one."""
        backbone = settings.backbone or cls.default_backbone
        model_type = (
            _TYPES_BY_BACKBONE.get(backbone, Supervised)
            if cls in (Supervised, *_TYPES_BY_BACKBONE.values())
            else cls
        )
        if model_type is not cls:
            return model_type.initial(settings, base)
        return super().initial(settings.model_copy(update={"backbone": backbone}), base)

    def build_backbone(self) -> Backbone:
        return Backbone(
            build_named_network(self.settings.backbone or self.default_backbone, self.cells), self.cells
        )

    def build_adaptation(self) -> GradientSteps:
        return GradientSteps(self.settings, self.backbone, PrototypeHead())

    def fit(self, base: Echoes, checkpoint: PathLike | None = None) -> None:
        """Train with a temporary classifier of the base classes, which is not saved."""
        class_count, feature_count = (
            len(np.unique(np.asarray(base.labels))),
            base.channels * self.backbone.feature_count,
        )
        initial_weights = torch.randn(
            class_count, feature_count, generator=torch.Generator().manual_seed(self.settings.seed)
        )
        self.classifier = nn.Parameter((initial_weights * feature_count**-0.5).to(self._weight))
        try:
            super().fit(base, checkpoint)
        finally:
            del self.classifier

    def count_parallel_tasks(self, channels: int = 1) -> int:
        """Return the task count of an update: its tasks form one mini-batch."""
        return self.settings.tasks

    def compute_training_loss(self, batch: TaskBatch, step: int) -> Tensor:
        profiles = torch.cat([batch.support, batch.queries], 2)
        features = self.build_inner_loop().start(profiles.flatten(0, 2)[None]).support_features
        # The classifier's rows are learned prototypes of the base classes.
        head = self.adaptation.head(self.classifier[None], torch.eye(len(self.classifier)).to(features))[0]
        logits = features[0] @ head[:, :-1].T + head[:, -1]
        labels = batch.targets.flatten().repeat_interleave(profiles.shape[2])
        return len(profiles) * F.cross_entropy(logits, labels)


class HRRPGraphNet(Supervised):
    method = default_backbone = "hrrpgraphnet"


class Cnn(Supervised):
    method = default_backbone = "cnn"


class Lstm(Supervised):
    method = default_backbone = "lstm"


class Gcn(Supervised):
    method = default_backbone = "gcn"


class Gat(Supervised):
    method = default_backbone = "gat"


_TYPES_BY_BACKBONE: dict[str, type[Supervised]] = {
    model_type.method: model_type for model_type in (HRRPGraphNet, Cnn, Lstm, Gcn, Gat)
}
