"""The noise test of the HRRPGraphNet++ paper, under radarshot's protocol and under the authors'."""

from collections.abc import Iterator

import numpy as np
import torch

from radarshot.dsp.noise import add_receiver_noise
from radarshot.dsp.range_gate import crop_to_gate
from radarshot.dsp.resampling import resample
from radarshot.echoes import Echoes
from radarshot.methods import Scorer
from radarshot.methods.meta_learning.scorer import AdaptedNetwork
from radarshot.preparation import Prepared
from radarshot.training.inner_loop import InnerLoop

# In dB.
SNR_LEVELS = (20, 15, 10, 5, 0, -5)


def score_with_receiver_noise(
    scorer: Scorer, queries: Echoes, rng: np.random.Generator
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the logits at each SNR, with receiver noise and each query scored independently."""
    for snr in SNR_LEVELS:
        yield f"{snr} dB", scorer.score(add_receiver_noise(queries, snr, rng)).logits


def score_with_authors_noise(
    scorer: AdaptedNetwork, queries: Echoes, rng: np.random.Generator
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the logits at each SNR under the protocol of MountainChenCad/HRRPGNplus.

    It adds real noise to the magnitudes, and normalizes by the statistics of the query batch.
    """
    prepared = scorer.preparation(queries)
    clean = scorer.preprocessor.compute_gated_magnitudes(scorer.preparation, prepared)
    noise = sample_real_noise(prepared, clean, rng)
    for snr in SNR_LEVELS:
        signed = torch.tensor(clean + noise * 10 ** (-snr / 20), device=scorer.device)
        # The compression is extended to negative values by point symmetry about its value at 0.
        origin = scorer.preprocessor.compress(scorer.preparation, 0.0)
        inputs = origin + signed.sign() * (
            scorer.preprocessor.compress(scorer.preparation, signed.abs()) - origin
        )
        features = InnerLoop(scorer.backbone).start(inputs[None]).support_features[0]
        yield f"{snr} dB real", scorer.compute_logits(features).cpu().numpy()


def sample_real_noise(queries: Prepared, gated: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sample noise at 0 dB SNR over the window, then crop, resample and scale it to match `gated`."""

    def compute_rms(values: np.ndarray) -> np.ndarray:
        return np.sqrt(np.mean(values**2, (1, 2), keepdims=True))

    noise = compute_rms(queries.magnitude) * rng.standard_normal(queries.magnitude.shape, np.float32)
    scale = compute_rms(gated) / compute_rms(crop_to_gate(queries.magnitude, queries.inside))
    return scale * resample(crop_to_gate(noise, queries.inside), gated.shape[-1])
