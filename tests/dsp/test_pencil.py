import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import radarshot as rs
from radarshot import dsp
from radarshot.echoes import SPEED_OF_LIGHT

# Roots of the Mie denominators, and of an exact-kernel integral equation for a wire of L/a = 200.
SPHERE_POLES = np.array([-0.5 + 0.866025j, -0.701964 + 1.807339j]) * SPEED_OF_LIGHT / 0.078
WIRE_POLES = np.array([-0.0815 + 0.9105j, -0.1202 + 1.88j, -0.1481 + 2.8572j]) * np.pi * SPEED_OF_LIGHT


@pytest.fixture(scope="module")
def shapes():
    return rs.simulate.shapes()


@pytest.fixture(scope="module")
def wire(shapes):
    rod = shapes[(shapes.labels == "rod-1") & (shapes.elevation >= 0) & (shapes.elevation < 90)]
    return rod[np.unique(rod.elevation, return_index=True)[1]]


def compute_pole_error(modes, expected):
    return (np.abs(modes.s[:, None] - expected).min(0) / np.abs(expected)).max()


@given(st.integers(0, 10**6))
def test_matrix_pencil_recovers_poles_residues_and_energies(seed):
    rng = np.random.default_rng(seed)
    s = -rng.uniform(0.02, 0.1, 3) + 1j * (np.array([0.4, 1.2, 2.1]) + 0.4 * rng.random(3))
    residues = rng.uniform(0.5, 1, (2, 3)) * np.exp(6j * rng.random((2, 3)))
    modes = dsp.matrix_pencil(2 * (residues @ np.exp(s[:, None] * np.arange(90))).real, 0.5)
    order = modes.s.imag.argsort()
    np.testing.assert_allclose(modes.s[order], 2 * s, rtol=1e-6)
    np.testing.assert_allclose(modes.residues[:, order], residues, rtol=1e-5)
    t = np.arange(0.005, 400, 0.01)
    integrals = 0.01 * (np.abs(residues[..., None] * np.exp(2 * s[:, None] * t)) ** 2).sum((0, 2))
    np.testing.assert_allclose(modes.energies, np.sort(integrals)[::-1], rtol=1e-4)


def test_poles_match_sphere_and_wire_references(shapes, wire):
    assert compute_pole_error(dsp.poles(shapes[shapes.labels == "sphere"][0])[0], SPHERE_POLES) < 0.005
    assert (
        max(compute_pole_error(modes, WIRE_POLES) for modes in dsp.poles(wire[wire.elevation >= 30][:10]))
        < 0.003
    )


@pytest.mark.parametrize("seed", range(5))
def test_joint_poles_are_accurate_at_10_db_snr(wire, seed):
    noisy = wire.replace(values=dsp.add_noise(wire.values, 10, np.random.default_rng(seed)))
    assert compute_pole_error(dsp.joint_poles(noisy), WIRE_POLES) < 0.02


def test_poles_are_accurate_for_a_high_pass_delayed_sweep(wire):
    moved = wire.values[9:10] * np.exp(-2j * np.pi * wire.frequency * 4e-8)
    assert (
        compute_pole_error(
            dsp.poles(rs.Echoes(moved[:, 6:], frequency=wire.frequency[6:]))[0], WIRE_POLES[1:]
        )
        < 0.005
    )


def test_white_noise_gives_under_one_pole_on_average(wire):
    noise = np.random.default_rng(0).normal(size=(len(wire), 512)).view(complex)
    assert np.mean([len(modes.s) for modes in dsp.poles(wire.replace(values=noise))]) < 1


@pytest.mark.parametrize("first", [2e8, 9e9, 77e9])
def test_pole_and_residue_are_recovered_in_any_band(first):
    frequency, pole, start = (
        np.linspace(first, first + 1e9, 201),
        2 * np.pi * (-1e7 + 1j * (first + 6e8)),
        5e-9,
    )
    sweep = rs.Echoes([(2 + 1j) / (2j * np.pi * frequency - pole)], frequency=frequency)
    modes = dsp.poles(sweep, start=start)[0]
    assert abs(modes.s[0] - pole) < 1e-3 * abs(pole.real)
    assert modes.residues[0] == pytest.approx((2 + 1j) * np.exp(pole * start), rel=0.01)
