"""Ambiguous values raise an error, and the first option that it suggests works."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from radarshot.io import load, recipe

TIMES = np.linspace(-4, 4, 64)


PULSE = (1 - 2 * TIMES**2) * np.exp(-(TIMES**2))


def test_negative_values_suggest_the_likeliest_option_first(profiles, load_with_hint):
    np.save("pulse.npy", PULSE)
    np.save("db.npy", 20 * np.log10(profiles))
    np.save("dips.npy", profiles - 0.025)
    assert load_with_hint("pulse.npy", "negative values").domain == "time"
    assert_allclose(load_with_hint("db.npy", "negative values").values, profiles)
    assert_allclose(load_with_hint("dips.npy", "negative values").values, (profiles - 0.025).clip(0))
    np.save("db.npy", 20 * np.log10(profiles) - 20)
    with pytest.raises(ValueError, match="no value is above zero"):
        load("db.npy", domain="time")


def test_positive_decibels_are_ambiguous(profiles, load_with_hint):
    np.save("a.npy", 20 * np.log10(profiles) + 100)
    assert_allclose(load_with_hint("a.npy", "may be in dB").values, 1e5 * profiles)
    assert load_with_hint("a.npy", "may be in dB", 1).values.max() < 120


def test_raw_samples_need_a_domain(frames, load_with_hint):
    np.save("offset.npy", np.round(2048 + 500 * frames).astype("u2"))
    np.save("iq.npy", frames + 1j * np.roll(frames, 3, -1))
    for name in ("offset.npy", "iq.npy"):
        assert load_with_hint(name, "look like raw samples").domain == "fmcw"
        assert load_with_hint(name, "look like raw samples", 2).domain == "range"


@pytest.mark.parametrize("seed", range(8))
def test_ordinary_profiles_pass_all_checks(seed):
    rng = np.random.default_rng(seed)
    count, cells = rng.choice([1, 5, 40, 200]), rng.choice([32, 100, 256])
    noise = rng.normal(size=(count, cells, 2)) @ [1, 1j]
    position = np.linspace(-1, 1, cells)
    oversampled = np.fft.ifft(np.fft.fft(noise + 30 * (abs(position) < 0.1) * noise), 10 * cells)
    kinds = [noise, abs(noise), rng.random((count, cells)), 1000 * abs(noise), oversampled, abs(oversampled)]
    kinds += [abs(0.02 * noise + hump) for hump in (abs(position) < 0.5, np.exp(-4 * position**2))]
    kinds += [abs(noise) * rng.lognormal(0, 2, (count, 1)), abs(noise) ** 0.01]
    for values in kinds:
        np.save("a.npy", values)
        assert_array_equal(load("a.npy").values, values)


def test_transposed_matrix_is_detected(load_with_hint):
    rng = np.random.default_rng(0)
    faint = rng.rayleigh(1, (100, 128)) * (1 + 0.6 * (abs(np.arange(128) - 60) < 15))
    np.save("faint.npy", faint.T)
    assert_array_equal(load_with_hint("faint.npy", "cells × echoes").values, faint)
    scan = PULSE + rng.normal(0, 0.05, (40, 64))
    np.save("scan.npy", scan.T)
    assert_array_equal(load_with_hint("scan.npy", "cells × echoes", domain="time").values, scan)


@pytest.mark.parametrize("amplitude", [30, 300, 5000])
@pytest.mark.parametrize("is_complex", [False, True])
def test_wrapped_int16_is_detected_and_converted(frames, load_with_hint, amplitude, is_complex):
    signed = np.round(amplitude * frames)
    words = signed.astype("i2").view("u2")
    expected = signed + 1j * signed[::-1] if is_complex else signed
    np.save("a.npy", words + 1j * words[::-1] if is_complex else words)
    echoes = load_with_hint("a.npy", "read as unsigned", domain="fmcw")
    assert_array_equal(echoes.values, expected)
    assert_array_equal(load("a.npy", like=recipe(echoes)).values, expected)


def test_full_scale_unsigned_values_are_not_taken_for_wrapped(frames, profiles):
    np.save("offset.npy", (2**15 + 27_000 * frames).astype("u2"))
    np.save("profiles.npy", (65_535 * profiles / profiles.max()).astype("u2"))
    assert load("offset.npy", domain="fmcw").values.max() > 60_000
    assert load("profiles.npy").values.max() > 60_000


@pytest.mark.parametrize("seed", range(6))
def test_beat_signals_with_many_tones_or_a_transient_need_a_domain(load_with_hint, seed):
    rng, time = np.random.default_rng(seed), np.arange(128) / 128
    tones = np.exp(2j * np.pi * (rng.uniform(2, 60, (8, 1)) * time + rng.random((8, 1))))
    iq = rng.uniform(20, 60, 8) @ tones + rng.normal(0, 10, (20, 128, 2)) @ [1, 1j]
    for values in (iq, 2048 + iq.real + rng.choice([-700, 700]) * np.exp(-12 * time)):
        np.save("a.npy", values)
        assert load_with_hint("a.npy", "look like raw samples").domain == "fmcw"


def test_raw_samples_with_a_named_chirp_axis_load_as_fmcw(frames, profiles):
    np.save("raw.npy", np.stack([2048 + 500 * frames] * 2, 1))
    echoes = load("raw.npy", axes="frames,chirps,antennas,samples")
    assert (echoes.domain, echoes.gain, "inferred" in echoes.notes["domain"]) == ("fmcw", "keep", True)
    with pytest.raises(ValueError, match="look like raw samples"):
        load("raw.npy", axes="frames,pulses,antennas,samples")
    np.save("profiles.npy", np.stack([profiles] * 2, 1))
    assert load("profiles.npy", axes="frames,chirps,samples").domain == "range"
