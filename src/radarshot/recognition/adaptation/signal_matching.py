"""Matching signals to a new domain: to its static scene, or to its range offset, resolution and clutter.

Features are nonlinear in the signal, so no offset of the features can move a target, or add noise or a
reflection that interferes with it.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from radarshot.dsp.sampling import sample_evenly
from radarshot.echoes import Echoes
from radarshot.recognition.adaptation.alignment import align_domains, find_local_examples
from radarshot.recognition.mixture import Groups, compute_distances, compute_pool_distances

# The standard deviations of the Gaussian point spread functions that are tried, in range cells.
_BLUR_WIDTHS = (0.0, 0.6, 1.2, 2.4)
# A match is used only if it halves the squared offset between the domains, and also lowers their energy
# distance by this fraction of the pool's spread. Otherwise an offset of the features does as well.
_MAX_REMAINING_OFFSET, _MIN_ENERGY_GAIN = 0.5, 0.01
_MIN_CELL_COUNT, _MAX_SEARCH_ECHOES = 32, 64


class SignalMatch(NamedTuple):
    examples: Echoes
    """The examples with transformed values."""
    description: str


class _Transform(NamedTuple):
    apply: Callable[[Echoes], Echoes]
    description: str


def match_signals(
    examples: Echoes, class_indices: np.ndarray, pool: Echoes, extract: Callable[[Echoes], Groups]
) -> SignalMatch | None:
    """Transform `examples` to be as near to `pool` as possible. Return None if that does not help clearly.

    Args:
        extract: Returns the feature groups in which the two are compared.
    """
    if examples.is_clip or examples.axis.samples < _MIN_CELL_COUNT:
        return None
    rows = sample_evenly(np.argsort(class_indices, kind="stable"), _MAX_SEARCH_ECHOES)
    sample, pool = examples[rows], pool[sample_evenly(np.arange(len(pool)), 2 * _MAX_SEARCH_ECHOES)]
    classes = np.unique_inverse(class_indices[rows]).inverse_indices
    if examples.gain == "keep" or examples.axis.properties.is_signed:
        transforms = [_fit_static_scene(sample, classes, pool)]
    else:
        transforms = _fit_degradations(sample, pool)
    pool_features, original = extract(pool), extract(sample)
    measure_distances = partial(compute_pool_distances, pool_features)

    def measure_gaps(transform: _Transform) -> np.ndarray:
        """Return the two measures of `_compare_samples` after and before `transform`, shape (2, 2)."""
        matched = extract(transform.apply(sample))
        is_local = find_local_examples(measure_distances(original), measure_distances(matched))
        matched = {
            name: np.where(is_local[:, None], original[name], values) for name, values in matched.items()
        }
        # The examples are weighted to have the class proportions of the pool.
        counts = np.bincount(classes[measure_distances(matched).argmin(1)], minlength=classes.max() + 1)
        weights = (counts / len(pool) / np.bincount(classes))[classes]
        gaps = [
            [_compare_samples(part[name], weights, pool_features[name]) for name in original]
            for part in (matched, original)
        ]
        return np.mean(gaps, axis=1)

    (after, before), best = min(
        ((measure_gaps(one), one) for one in transforms), key=lambda pair: pair[0][0, 0]
    )
    if after[0] > _MAX_REMAINING_OFFSET * before[0] or after[1] > before[1] - _MIN_ENERGY_GAIN:
        return None
    matched = best.apply(examples)
    is_local = find_local_examples(*(measure_distances(extract(part)) for part in (examples, matched)))
    matched.values[is_local] = examples.values[is_local]
    return SignalMatch(matched, best.description)


def _compare_samples(first: np.ndarray, weights: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """Return the squared distance between the means, and the energy distance that remains after centering.

    Both are relative to the spread of `second`. An offset of the features closes only the former.
    """
    means, count = (weights.astype(first.dtype) @ first, second.mean(0)), len(second)
    offset = np.square(means[0] - means[1]).sum() / (second.var(0).sum() + 1e-20)
    first, second = first - means[0], second - means[1]
    between = weights @ compute_distances(first, second).mean(1)
    within_first = weights @ compute_distances(first, first) @ weights / max(1 - weights @ weights, 1e-3)
    within_second = compute_distances(second, second).sum() / (count * (count - 1))
    return offset, (2 * between - within_first - within_second) / (within_second + 1e-20)


def _fit_static_scene(examples: Echoes, class_indices: np.ndarray, pool: Echoes) -> _Transform:
    """Estimate the reflections that another scene adds to every echo at a fixed geometry."""
    scale, is_complex = abs(examples.values).max(), np.iscomplexobj(examples.values)
    source, target = (
        (part.values.reshape(len(part), -1) / scale).astype("F" if is_complex else "f", order="C").view("f")
        for part in (examples, pool)
    )
    alignment = align_domains(
        {"values": source}, class_indices, {"values": target}, np.zeros(len(pool), bool)
    )
    offsets = alignment.examples["values"] - source
    offset = offsets[np.vecdot(offsets, offsets).argmax()]
    scene = scale * (offset.view("F") if is_complex else offset).reshape(examples.shape[1:])

    def add_scene(echoes: Echoes) -> Echoes:
        values = echoes.values + scene
        return echoes.with_values(values if is_complex or echoes.axis.properties.is_signed else abs(values))

    return _Transform(add_scene, "the change of the static scene added")


def _fit_degradations(examples: Echoes, pool: Echoes) -> list[_Transform]:
    example_power, pool_power = (abs(_to_profiles(echoes)) ** 2 for echoes in (examples, pool))
    shift, clutter = _estimate_shift(example_power, pool_power), _extract_clutter(example_power, pool_power)
    return [_build_degradation(shift, blur, clutter) for blur in _BLUR_WIDTHS]


def _build_degradation(shift: int, blur: float, clutter: np.ndarray) -> _Transform:
    """Return the transformation that moves and blurs range profiles or sweeps, and adds measured clutter.

    Args:
        shift: The range offset in cells.
        blur: The standard deviation of the added point spread function, in cells.
        clutter: (echoes, channels, cells): noise and clutter power, for a target of mean power 1.
    """

    def apply_degradation(examples: Echoes) -> Echoes:
        rng, profiles = np.random.default_rng(0), _to_profiles(examples)
        frequencies = np.fft.fftfreq(profiles.shape[-1])
        transfer = np.exp(-2 * (np.pi * blur * frequencies) ** 2 - 2j * np.pi * shift * frequencies)
        power = clutter[rng.integers(len(clutter), size=len(examples))]
        noise = np.sqrt(power) * np.exp(2j * np.pi * rng.random(power.shape))
        if np.iscomplexobj(profiles):
            profiles = _normalize_power(np.fft.ifft(np.fft.fft(profiles) * transfer)) + noise
        else:
            profiles = abs(np.sqrt(abs(np.fft.ifft(np.fft.fft(profiles**2) * transfer))) + noise)
        values = np.fft.fft(profiles) if examples.domain == "frequency" else profiles
        dtype = np.promote_types(examples.values.dtype, np.float32)
        return examples.with_values(values.reshape(examples.shape).astype(dtype))

    steps = {
        f"moved by {shift:+d} range cells": shift,
        f"blurred by {blur:g} cells": blur,
        f"clutter added at {10 * np.log10(clutter.mean() + 1e-30):.0f} dB": clutter.any(),
    }
    return _Transform(apply_degradation, ", ".join(step for step, is_applied in steps.items() if is_applied))


def _estimate_shift(example_power: np.ndarray, pool_power: np.ndarray) -> int:
    """Return the lag of the peak of the circular cross-correlation between the mean magnitude profiles."""
    first, second = (np.fft.fft(np.sqrt(power.mean((0, 1)))) for power in (example_power, pool_power))
    cell_count = len(first)
    return int(
        (np.fft.ifft(second * first.conj()).real.argmax() + cell_count // 2) % cell_count - cell_count // 2
    )


def _extract_clutter(example_power: np.ndarray, pool_power: np.ndarray) -> np.ndarray:
    """Return the pool's target-free cells, repeated to fill a profile, less the examples' own floor."""
    cell_count = pool_power.shape[-1]
    # The quarter of the window with the lowest mean power is taken to hold no target.
    example_floor, pool_floor = (
        power[..., np.sort(np.argsort(power.mean((0, 1)))[: cell_count // 4])]
        for power in (example_power, pool_power)
    )
    # A profile of mean power 1 and floor f, given the clutter c, has the floor (f + c) / (1 + c).
    excess = max(pool_floor.mean() - example_floor.mean(), 0) / max(1 - pool_floor.mean(), 0.01)
    rng = np.random.default_rng(0)
    segments = [pool_floor[rng.permutation(len(pool_floor))] for _ in range(5)]
    return np.concatenate(segments, axis=-1)[..., :cell_count] * excess / (pool_floor.mean() + 1e-30)


def _to_profiles(echoes: Echoes) -> np.ndarray:
    """Return range profiles (echoes, channels, cells) of mean power 1, by an invertible transform."""
    values = echoes.by_channel.astype(np.promote_types(echoes.values.dtype, float))
    return _normalize_power(np.fft.ifft(values) if echoes.domain == "frequency" else values)


def _normalize_power(profiles: np.ndarray) -> np.ndarray:
    profiles = profiles / (abs(profiles).max((1, 2), keepdims=True) + 1e-300)
    return profiles / np.sqrt(np.mean(abs(profiles) ** 2, (1, 2), keepdims=True) + 1e-300)
