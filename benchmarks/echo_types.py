"""Echoes of every domain, short and long, for timing. Speed does not depend on the values."""

from collections.abc import Iterator

import numpy as np

import radarshot as rs
from radarshot.dsp.resampling import resample
from radarshot.simulate.scenes import point_targets

TARGETS = 6


def iterate_echo_types(count: int) -> Iterator[tuple[str, rs.Echoes]]:
    """Each is the same profiles, resampled, cut into channels and modulated onto a carrier."""
    rng = np.random.default_rng(0)
    base = point_targets(TARGETS, count // TARGETS + 1)
    base = base[rng.permutation(len(base))[:count]]

    def build_profiles(*shape: int) -> np.ndarray:
        cells = resample(base.values, int(np.prod(shape))).reshape(count, *shape)
        return (cells * rng.uniform(0.8, 1.2, cells.shape)).astype(np.float32)

    def modulate_profiles(*shape: int) -> np.ndarray:
        return (build_profiles(*shape) * np.exp(1j * np.arange(shape[-1]))).astype(np.complex64)

    def build_echoes(values: np.ndarray, **metadata: object) -> rs.Echoes:
        return rs.Echoes(np.ascontiguousarray(values), base.labels, **metadata)

    yield "Profiles of 256 cells", build_echoes(build_profiles(256))
    yield (
        "Profiles of 2,000 cells",
        build_echoes(np.pad(build_profiles(500), ((0, 0), (750, 750)), constant_values=0.01)),
    )
    yield "Levels of 4 × 12 cells", build_echoes(build_profiles(4, 12), gain="keep")
    yield "FMCW frames of 4 × 64", build_echoes(modulate_profiles(4, 64).real, domain="fmcw")
    yield "FMCW I/Q of 8 × 256", build_echoes(modulate_profiles(8, 256), domain="fmcw")
    yield "Pulses of 1,024 samples", build_echoes(modulate_profiles(1024).real, domain="time")
    yield (
        "Sweeps of 201, X band",
        build_echoes(np.fft.fft(modulate_profiles(201)), frequency=np.linspace(9.5e9, 10.5e9, 201)),
    )
    yield (
        "Sweeps of 256, wideband",
        build_echoes(np.fft.fft(modulate_profiles(256)), frequency=np.linspace(2e7, 5e9, 256)),
    )
