import numpy as np
import pytest
from scipy import signal, special

from radarshot import Echoes
from radarshot.dsp import compute_cadence, compute_range_doppler_maps, compute_spectrograms, remove_clutter
from radarshot.echoes import SPEED_OF_LIGHT

CARRIER, PULSE_INTERVAL = 24e9, 1e-3
WAVELENGTH = SPEED_OF_LIGHT / CARRIER
TIMING = {"carrier_frequency": CARRIER, "pulse_interval": PULSE_INTERVAL}


def make_cw_clip(ranges, amplitude=1.0, clutter=0.0):
    values = amplitude * np.exp(-4j * np.pi * ranges / WAVELENGTH) + clutter
    return Echoes(values.reshape(1, 1, -1, 1), **TIMING)


@pytest.mark.parametrize("bin_offset", [-20, -3, 2, 31])
def test_constant_velocity_peaks_at_its_velocity_with_its_power(bin_offset):
    velocity = bin_offset / 64 / PULSE_INTERVAL * WAVELENGTH / 2
    clip = make_cw_clip(5 - velocity * PULSE_INTERVAL * np.arange(512), amplitude=0.5, clutter=100)
    maps = compute_spectrograms(clip, window_length=64, hop=16)
    assert (maps.bins.unit, maps.time.unit) == ("m/s", "s")
    np.testing.assert_allclose(maps.bins.values[maps.power[0, 0].argmax(1)], velocity)
    np.testing.assert_allclose(maps.power[0, 0].max(1), 0.25, rtol=1e-6)
    np.testing.assert_allclose(maps.time.values[:2], [0.0315, 0.0475])


def test_spectrogram_matches_scipy():
    values = np.random.default_rng(0).normal(size=(300, 2)) @ [1, 1j]
    options = {
        "window": np.hanning(50)[1:-1],
        "noverlap": 36,
        "return_onesided": False,
        "scaling": "spectrum",
    }
    for keep_clutter, detrend in ((True, False), (False, "constant")):
        expected = signal.spectrogram(values, detrend=detrend, **options)[2]
        actual = compute_spectrograms(Echoes(values.reshape(1, 1, -1, 1)), 48, 12, keep_clutter=keep_clutter)
        np.testing.assert_allclose(actual.power[0, 0], np.fft.fftshift(expected, 0).T, atol=1e-10)


def test_vibration_has_bessel_sidebands():
    modulation_index, rate = 2.0, 8 / 256 / PULSE_INTERVAL
    displacement = np.sin(2 * np.pi * rate * PULSE_INTERVAL * np.arange(256))
    clip = make_cw_clip(modulation_index * WAVELENGTH / (4 * np.pi) * displacement)
    power = compute_spectrograms(clip, 256, 256, keep_clutter=True).power[0, 0, 0]
    orders = np.arange(-4, 5)
    np.testing.assert_allclose(power[128 + 8 * orders], special.jv(orders, modulation_index) ** 2, atol=1e-4)


@pytest.mark.parametrize("is_complex", [False, True])
def test_fmcw_target_appears_at_its_range_and_velocity(is_complex):
    cell_size, velocity, frame_interval = 0.05, 5 / 32 / PULSE_INTERVAL * WAVELENGTH / 2, 0.1
    time = (frame_interval * np.arange(3)[:, None] + PULSE_INTERVAL * np.arange(32)).reshape(-1, 1)
    beat = np.exp(2j * np.pi * (11 * np.arange(64) / 64 - 2 * velocity * time / WAVELENGTH))
    values = (beat if is_complex else beat.real) + 7 + 30 * np.cos(2 * np.pi * 4 * np.arange(64) / 64)
    timing = TIMING | {"pulses_per_frame": 32, "frame_interval": frame_interval}
    maps = compute_range_doppler_maps(
        Echoes(values[None, None], domain="fmcw", cell_size=cell_size, **timing)
    )
    cell, doppler_bin = np.unravel_index(maps.power[0, 0, 1].argmax(), maps.power.shape[3:])
    assert maps.range.values[cell] == pytest.approx(11 * cell_size)
    assert maps.doppler.values[doppler_bin] == pytest.approx(velocity)
    assert maps.power.max() == pytest.approx(1, rel=1e-3)
    np.testing.assert_allclose(maps.time.values, [0.0155, 0.1155, 0.2155])


def test_cadence_peaks_at_the_modulation_rate_with_its_amplitude():
    magnitude = np.ones((1, 1, 200, 6))
    magnitude[..., 4] += 0.3 * np.cos(2 * np.pi * 1.5 * 0.02 * np.arange(200))
    diagrams = compute_cadence(compute_spectrograms(Echoes(magnitude, domain="doppler", frame_interval=0.02)))
    row, column = np.unravel_index(diagrams.amplitude.argmax(), diagrams.amplitude.shape[2:])
    assert (diagrams.cadence.values[row], diagrams.cadence.unit, column) == (1.5, "Hz", 4)
    assert diagrams.amplitude.max() == pytest.approx(0.3)


def test_clutter_removal_keeps_the_target_and_ignores_padding():
    target = np.exp(2j * np.pi * np.arange(64) / 8).reshape(1, 1, 64, 1).repeat(2, 0)
    target[1, :, 32:] = 0
    values = target + (5 - 2j) * (target != 0)
    np.testing.assert_allclose(remove_clutter(Echoes(values, pulse_counts=[64, 32])), target, atol=1e-12)
    drift = np.arange(4).repeat(16)[:, None]
    actual = remove_clutter(Echoes(target[:1] + drift, pulses_per_frame=16))
    np.testing.assert_allclose(actual, target[:1], atol=1e-12)


def test_axes_fall_back_to_the_units_that_the_metadata_allows():
    values = np.exp(1j * np.arange(128)).reshape(1, 1, -1, 1)
    assert compute_spectrograms(Echoes(values, pulse_interval=1e-3)).bins.unit == "Hz"
    maps = compute_spectrograms(Echoes(values))
    assert (maps.bins.unit, maps.time.unit) == ("cycles per pulse", "pulses")


def test_invalid_inputs_are_rejected_with_the_cause():
    with pytest.raises(ValueError, match="no slow-time axis"):
        compute_spectrograms(Echoes(np.ones((2, 16))))
    with pytest.raises(ValueError, match="needs phase"):
        compute_range_doppler_maps(Echoes(np.ones((1, 1, 64, 16))))
    with pytest.raises(ValueError, match="between 1 and 16"):
        compute_spectrograms(Echoes(np.ones((1, 1, 64, 2), complex), pulses_per_frame=16), 32)
