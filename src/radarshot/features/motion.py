"""Feature groups of clips: modulation spectra, time-aligned images, and the motion encoder's groups."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from radarshot.arrays import Array, asarray_like, multiply_matrix, namespace
from radarshot.dsp.images import resize_image
from radarshot.features.motion_encoder import (
    BIN_COUNT,
    FRAME_COUNT,
    PATCH_FRAMES,
    MotionEncoder,
    compute_segment_weights,
    normalize_rows,
)
from radarshot.preparation.clips import ClipImages, PreparedClips

_SEGMENT_COUNT, _MAX_ALIGNED_BINS = 8, 24
# Centers of the modulation bands in cycles per frame (2/3 octave apart) and per bin (an octave apart).
_TEMPORAL_BANDS = 0.4 * 2 ** (-2 / 3 * np.arange(8))
_SPECTRAL_BANDS = 0.4 * 2.0 ** -np.arange(5)
_MIN_BAND_POWER = 1e-6
# Range and channels depend on where a movement is made, so a template weights them below the other images.
_TEMPLATE_WEIGHTS = {"aligned_range": 0.5, "aligned_channels": 0.5}


def extract_motion_features(clips: PreparedClips, weights: Mapping[str, Array]) -> dict[str, Array]:
    """Return the matcher's feature groups, each of shape (clips, features) whatever the clips' lengths.

    Args:
        weights: Those of `MotionEncoder`.
    """
    encoder = MotionEncoder(weights)

    def extract_group(images: ClipImages) -> dict[str, Array]:
        image = images.image
        # The encoder sees the median enrolled clip as FRAME_COUNT frames, and all others at that time scale.
        patch_count = round(FRAME_COUNT / PATCH_FRAMES * image.shape[1] / images.typical_frame_count)
        frame_count = PATCH_FRAMES * min(max(patch_count, 2), 4 * FRAME_COUNT // PATCH_FRAMES)
        encoded = encoder.encode(resize_image(image, frame_count, BIN_COUNT))
        features = {f"motion_{name}": group for name, group in encoded.items()}
        features["modulation"] = compute_modulation_spectrum(image)
        features["peak_modulation"] = compute_modulation_spectrum(image * image / 3)
        if images.range_image is not None:
            features["range_modulation"] = compute_modulation_spectrum(images.range_image)
        # The main image's own alignment adds nothing to the encoder's "sequence".
        return features | _align_images(images, includes_main=False)

    return clips.map_groups(extract_group)


def extract_template_features(clips: PreparedClips) -> list[Array]:
    """Return the template method's two groups: all time-aligned images, and the modulation spectrum."""

    def extract_group(images: ClipImages) -> dict[str, Array]:
        parts = [_TEMPLATE_WEIGHTS.get(name, 1.0) * rows for name, rows in _align_images(images).items()]
        aligned = namespace(images.image).concat(parts, axis=1)
        return {"aligned": aligned, "modulation": compute_modulation_spectrum(images.image)}

    return list(clips.map_groups(extract_group).values())


def _align_images(images: ClipImages, includes_main: bool = True) -> dict[str, Array]:
    """Return each image averaged over segments of equal activity, which removes onset and tempo.

    The activity of a frame is the energy by which `images.image` exceeds its mean over time.
    """
    xp, image = namespace(images.image), images.image
    if not includes_main and images.range_image is images.channel_images is images.angles is None:
        return {}
    excess = xp.maximum(image - xp.mean(image, axis=1, keepdims=True), asarray_like(0.0, image))
    segments = compute_segment_weights(xp.vecdot(excess, excess) + 1e-6, _SEGMENT_COUNT)

    def align(values: Array) -> Array:
        bin_count = min(values.shape[2], _MAX_ALIGNED_BINS)
        return normalize_rows(resize_image(segments @ values, _SEGMENT_COUNT, bin_count))

    features = {"aligned_image": align(image)} if includes_main else {}
    if images.range_image is not None:
        features["aligned_range"] = align(images.range_image)
    if images.channel_images is not None:
        features["aligned_channels"] = normalize_rows(segments @ images.channel_images)
    if images.angles is not None:
        features["aligned_angles"] = xp.reshape(
            segments @ images.angles, (-1, _SEGMENT_COUNT * images.angles.shape[2])
        )
    return features


def compute_modulation_spectrum(image: Array) -> Array:
    """Return the log power of the 2-D Fourier transform of (clips, frames, bins) in constant-Q bands.

    The result is invariant to shifts in time and along the bins. Its temporal axis is the cadence. Rising
    and falling slopes have separate bands, and so has zero frequency on each axis.
    """
    xp, (_, frame_count, bin_count) = namespace(image), image.shape
    time_waves = [asarray_like(waves.T, image) for waves in _build_waves(frame_count)]
    cosines, sines = (multiply_matrix(image, waves) for waves in _build_waves(bin_count))
    cc, cs, sc, ss = (waves @ part for waves in time_waves for part in (cosines, sines))
    # The power at (+f, ±g) is (cc ∓ ss)² + (cs ± sc)² = even ± odd.
    even, odd = cc * cc + cs * cs + sc * sc + ss * ss, 2 * (cs * sc - cc * ss)
    temporal = asarray_like(_build_bands(frame_count, True).T, image)
    even, odd = (multiply_matrix(temporal @ part, _build_bands(bin_count, False)) for part in (even, odd))
    power = xp.concat([even + odd, (even - odd)[..., :-1]], axis=2)
    flat = xp.reshape(power, (-1, power.shape[1] * power.shape[2]))
    return xp.log(xp.abs(flat) + _MIN_BAND_POWER)


@lru_cache(maxsize=256)
def _build_waves(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the cosine and sine matrices of a real DFT that is divided by `count`."""
    phase = 2 * np.pi * np.outer(np.arange(count), np.fft.rfftfreq(count))
    return (np.cos(phase) / count).astype(np.float32), (np.sin(phase) / count).astype(np.float32)


@lru_cache(maxsize=256)
def _build_bands(count: int, is_temporal: bool) -> np.ndarray:
    """Return (frequencies, bands) weights that are Gaussian in log frequency, and then frequency 0."""
    frequencies = np.fft.rfftfreq(count)[:, None]
    octaves = np.log2((frequencies + 1e-4) / (_TEMPORAL_BANDS if is_temporal else _SPECTRAL_BANDS))
    return np.hstack([np.exp(-2 * octaves**2) * (np.abs(octaves) < 3), frequencies == 0]).astype(np.float32)
