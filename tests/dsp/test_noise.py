import numpy as np
import pytest

import radarshot as rs
from radarshot.dsp import add_noise
from radarshot.dsp.noise import add_receiver_noise


@pytest.mark.parametrize("snr", [-5, 0, 20])
def test_noise_power_matches_snr(snr):
    rng = np.random.default_rng(0)
    clean = rng.rayleigh(size=(2, 50_000)) * [[1e-20], [1e3]]
    power = np.mean(clean**2, 1)
    noise = add_noise(clean.astype(complex), snr, rng) - clean
    np.testing.assert_allclose(np.mean(np.abs(noise) ** 2, 1), power * 10 ** (-snr / 10), rtol=0.02)
    np.testing.assert_allclose(
        np.mean(add_noise(clean, snr, rng) ** 2, 1), power * (1 + 10 ** (-snr / 10)), rtol=0.02
    )


@pytest.mark.parametrize(
    ("domain", "iq"), [("range", True), ("time", False), ("time", True), ("fmcw", False), ("fmcw", True)]
)
def test_noise_power_matches_snr_in_every_domain_and_channel(domain, iq):
    tone = np.exp(2j * np.pi * 50 * np.arange(4000) / 4000)
    signal = np.array([1, 9])[:, None, None] * np.array([1, 0.1])[:, None] * (tone if iq else tone.real)
    echoes = rs.Echoes(signal + (0 if domain == "range" else 2048), domain=domain)
    noise = add_receiver_noise(echoes, 10, np.random.default_rng(0)).values - echoes.values
    assert np.iscomplexobj(noise) == iq
    relative = np.mean(np.abs(noise) ** 2, 2) / np.mean(np.abs(signal) ** 2, (1, 2))[:, None]
    np.testing.assert_allclose(relative, 0.1, rtol=0.08)


@pytest.mark.parametrize("domain", ["range", "time"])
def test_clip_has_one_noise_level_and_keeps_its_padding(domain):
    values = np.exp(1j * np.arange(4000)).reshape(1, 1, -1, 1) * np.ones((2, 1, 1, 1))
    values[1, :, 2000:] = 0
    clips = rs.Echoes(values, domain=domain, pulse_counts=[4000, 2000])
    noise = add_receiver_noise(clips, 10, np.random.default_rng(0)).values - values
    assert np.mean(abs(noise[:, :, :2000]) ** 2, (1, 2, 3)) == pytest.approx([0.1, 0.1], rel=0.1)
    assert not noise[1, :, 2000:].any()
