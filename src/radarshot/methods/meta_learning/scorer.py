"""The scorer of the neural profile methods."""

from collections import deque
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from radarshot.arrays import Array, map_tree, to_torch
from radarshot.methods.array_scorer import ArrayScorer, Comparison
from radarshot.methods.base import LeftOut, QueryBatch
from radarshot.methods.meta_learning.adaptation import Adaptation
from radarshot.methods.meta_learning.backbones import Backbone
from radarshot.methods.meta_learning.preprocessing import ProfilePreprocessor
from radarshot.persistence.schema import file_keys
from radarshot.preparation import Preparation, Prepared
from radarshot.training.inner_loop import InnerLoop

# Above this product of folds and classes, fitting a head per fold is slower than adapting the network again.
_MAX_FOLD_CLASS_PAIRS = 4096


@file_keys("backbone", "head", "examples", "floor", "initial_features", "outside", "class_indices")
class NetworkFit(NamedTuple):
    """The result of adapting a network to a support set."""

    backbone: dict[str, Array]
    """The adapted parameters and the support's normalization statistics, by name."""
    head: Array
    """The linear classifier, shape (classes, features + 1). The last column is the bias."""
    examples: Array
    """The L2-normalized support features, shape (support, features)."""
    floor: float | None
    """The noise power to which queries are denoised, or None."""
    initial_features: Array
    """The support features before adaptation, shape (support, channels, features per channel)."""
    outside: Array
    """The fraction of each support target that lies outside the range gate."""
    class_indices: Array


class AdaptedNetwork(ArrayScorer):
    """A frozen copy of the adapted backbone, followed by a linear classifier.

    The novelty is the cosine distance to the nearest support echo, plus the fraction of the target that lies
    outside the range gate.
    """

    def __init__(
        self,
        preparation: Preparation,
        fit: NetworkFit,
        preprocessor: ProfilePreprocessor,
        backbone: Backbone,
        adaptation: Adaptation,
        batch_size: int,
    ) -> None:
        super().__init__(preparation, fit)
        self.preprocessor, self.adaptation, self.batch_size = preprocessor, adaptation, batch_size
        self.device = next(backbone.parameters(), torch.empty(0)).device
        tensors = to_torch(fit, self.device)
        self.backbone = backbone.copy_frozen(tensors.backbone)
        self.head, self.examples = tensors.head, tensors.examples

    def compute_logits(self, features: Tensor) -> Tensor:
        return features @ self.head[:, :-1].T + self.head[:, -1]

    def compare(self, queries: Prepared) -> Comparison:
        features = self.backbone(self.preprocessor.compute_inputs(self.preparation, queries, self.fit.floor))
        similarity = F.normalize(features, dim=-1) @ self.examples.T
        return Comparison.by_nearest(self.compute_logits(features), 1 - similarity + queries.outside[:, None])

    @torch.no_grad()
    def left_out(self, folds: np.ndarray, rows: np.ndarray | None = None) -> LeftOut | None:
        """Cross-validate the head on the features from before adaptation, without a pass of the backbone.

        The adapted features would leak the held-out labels, because the backbone was fitted to them.
        """
        fit, rows = self.fit, np.arange(len(folds)) if rows is None else rows
        scored_folds, fold_indices = np.unique(folds[rows], return_inverse=True)
        if len(scored_folds) * len(fit.head) > _MAX_FOLD_CLASS_PAIRS:
            return None
        is_kept = folds != scored_folds[:, None]
        membership = np.eye(len(fit.head), dtype=fit.head.dtype)[fit.class_indices] * is_kept[..., None]
        features, labels = to_torch((fit.initial_features, membership), self.device)
        states = self.adaptation.iterate_states(InnerLoop(nn.Flatten()), features[None], labels, False)
        state = deque(states, maxlen=1)[0]
        logits = state.compute_logits(state.support_features).cpu().numpy()[fold_indices, rows]
        logits[~membership.any(1)[fold_indices]] = -np.inf
        distances = 1 - fit.examples[rows] @ fit.examples.T + fit.outside[rows, None]
        distances[~is_kept[fold_indices]] = np.inf
        return LeftOut(logits, distances.min(1), distances)

    @torch.no_grad()
    def score_batch(self, batch: QueryBatch) -> Comparison:
        comparison = self.compare(to_torch(batch.prepared, self.device))
        return map_tree(lambda tensor: tensor.cpu().numpy(), comparison)

    def on_torch(self) -> Self:
        return self
