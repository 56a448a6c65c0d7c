"""The distances and losses of Res-BiLSTM-MFCNet. Equation numbers are the paper's."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from radarshot.methods.mfcnet.network import Outputs

Loss = Literal["cme", "cross-entropy+triplet", "cross-entropy", "triplet", "contrastive"]
Distance = Literal["wasserstein", "euclidean"]

# The margin of the triplet and contrastive losses.
_MARGIN = 1.0
# A finite substitute for an infinite cost, which would give NaN gradients.
_LARGE_COST = 1e9
_SEQUENCE_WEIGHT, _TRIPLET_WEIGHT, _ENTROPY_WEIGHT = 0.1, 0.2, 0.7  # Eq. 15


def transform_features(features: Tensor, distance: Distance) -> Tensor:
    """Return the features as `distance` compares them. Class prototypes are means of these."""
    return features.sort(1).values if distance == "wasserstein" else features


def compute_distances(first: Tensor, second: Tensor, distance: Distance) -> Tensor:
    """Return the distance matrix between the rows of `first` and `second`.

    "wasserstein" is Eq. 11: W₁ between the empirical distributions of two rows' coordinates.
    """
    first, second = transform_features(first, distance), transform_features(second, distance)
    if distance == "wasserstein":
        return torch.cdist(first, second, p=1) / first.shape[1]
    return torch.cdist(first, second, compute_mode="donot_use_mm_for_euclid_dist")


def compute_soft_dtw(cost: Tensor, heights: Tensor, widths: Tensor, gamma: float = 0.1) -> Tensor:
    """Return the soft-DTW distance of each pair, shape (pairs,), computed by anti-diagonals.

    Args:
        cost: Step costs, shape (pairs, rows, columns), padded beyond each pair's lengths.
        heights: The length of each pair's first sequence.
        widths: The length of each pair's second sequence.
        gamma: The temperature of the soft minimum.
    """
    pairs, rows, columns = cost.shape
    # Shift row i right by i, so that each column is an anti-diagonal.
    skewed = (
        F.pad(cost / -gamma, (0, rows), value=-_LARGE_COST).flatten(1)[:, :-rows].unflatten(1, (rows, -1))
    )
    diagonals = skewed.unbind(2)
    # Each accumulated diagonal has a leading boundary entry, for row −1.
    totals = [cost.new_full((pairs, rows + 1), -_LARGE_COST), F.pad(diagonals[0], (1, 0), value=-_LARGE_COST)]
    for diagonal in diagonals[1 : rows + columns - 1]:
        best = torch.stack([totals[-1][:, 1:], totals[-1][:, :-1], totals[-2][:, :-1]]).logsumexp(0)
        totals.append(F.pad(diagonal + best, (1, 0), value=-_LARGE_COST))
    return -gamma * torch.stack(totals)[heights + widths - 1, torch.arange(pairs), heights]


def compute_triplet_loss(distances: Tensor, same_class: Tensor) -> Tensor:
    """Eq. 12, averaged over all triplets of the batch. Both arguments are (echoes, echoes)."""
    valid = (same_class & ~torch.eye(len(same_class), dtype=torch.bool, device=same_class.device))[
        :, :, None
    ] & ~same_class[:, None]
    return (F.relu(distances[:, :, None] - distances[:, None] + _MARGIN) * valid).sum() / valid.sum()


def compute_sequence_loss(sequence: Tensor, lengths: Tensor, same_class: Tensor) -> Tensor:
    """Eq. 13: soft-DTW divided by the summed lengths, averaged over the same-class pairs."""
    first, second = same_class.triu(1).nonzero().T
    squares = sequence.square().sum(-1)
    cost = squares[first, :, None] + squares[second, None] - 2 * sequence[first] @ sequence[second].mT
    return (
        compute_soft_dtw(cost, lengths[first], lengths[second]) / (lengths[first] + lengths[second])
    ).mean()


def compute_batch_loss(
    loss_name: Loss, outputs: Outputs, targets: Tensor, distance: Distance = "wasserstein"
) -> Tensor:
    """Return one of the losses of Table 5. "cme" is Eq. 15; `distance` applies to every triplet term."""
    same_class = targets[:, None] == targets

    def compute_triplet_term(features: Tensor) -> Tensor:
        return compute_triplet_loss(compute_distances(features, features, distance), same_class)

    if loss_name == "contrastive":
        distances = compute_distances(outputs.features, outputs.features, "euclidean")
        return torch.where(same_class, distances, F.relu(_MARGIN - distances)).square().mean()
    if loss_name == "triplet":
        return compute_triplet_term(outputs.features)
    cross_entropy = F.cross_entropy(outputs.logits, targets)
    if loss_name == "cross-entropy":
        return cross_entropy
    if loss_name == "cross-entropy+triplet":
        return _ENTROPY_WEIGHT * cross_entropy + (1 - _ENTROPY_WEIGHT) * compute_triplet_term(
            outputs.features
        )
    loss = _ENTROPY_WEIGHT * cross_entropy
    if outputs.image_features is not None:
        loss = loss + _TRIPLET_WEIGHT * compute_triplet_term(outputs.image_features)
    if outputs.sequence is not None:
        loss = loss + _SEQUENCE_WEIGHT * compute_sequence_loss(outputs.sequence, outputs.lengths, same_class)
    return loss
