"""The choice between the preprocessing of static echoes and that of clips."""

from collections.abc import Mapping

import numpy as np

from radarshot.echoes import Echoes
from radarshot.persistence.schema import unflatten
from radarshot.preparation.clips import ClipPreparation
from radarshot.preparation.preparation import Preparation

type AnyPreparation = Preparation | ClipPreparation


def fit_preparation(support: Echoes, class_indices: np.ndarray) -> AnyPreparation:
    """Fit the default preprocessing for `support`."""
    return (ClipPreparation if support.is_clip else Preparation).fit(support, class_indices)


def restore_preparation(tensors: Mapping[str, np.ndarray], prefix: str) -> AnyPreparation:
    """Rebuild the preprocessing that was flattened under `prefix`."""
    return unflatten(ClipPreparation if f"{prefix}.pulse_count" in tensors else Preparation, tensors, prefix)
