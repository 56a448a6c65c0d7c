import os
from pathlib import Path

import pytest
from hypothesis import settings

# Each test process has one core. NumPy and torch read this when they are imported.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")

import numpy as np

import radarshot as rs
from radarshot.simulate.scenes import point_targets

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    """The directory of measured data and solver references, which is not part of the project."""
    if "RADARSHOT_REFERENCE_DATA" not in os.environ:
        pytest.skip("RADARSHOT_REFERENCE_DATA is not set")
    return Path(os.environ["RADARSHOT_REFERENCE_DATA"])


@pytest.fixture(scope="session")
def base():
    return point_targets(6, 30, seed=1)


@pytest.fixture(scope="session")
def novel():
    return point_targets(4, 40, seed=2)


@pytest.fixture(scope="session")
def split(novel):
    """Five echoes of each novel target, and the rest."""
    enrolled = np.arange(len(novel)) % 8 == 4
    return novel[enrolled], novel[~enrolled]


@pytest.fixture(scope="session")
def ringing():
    """Simulate sweeps in closed form: two resonances per class, with residues that vary by aspect."""

    def simulate_sweeps(count, views, seed, frequency=None):
        frequency = np.arange(1, 65) * 4e7 if frequency is None else frequency
        rng, s = np.random.default_rng(seed), 2j * np.pi * frequency
        first = 2.5e8 * 3 ** rng.permutation(np.linspace(0, 1, count))
        poles = 2 * np.pi * first[:, None, None, None] * np.array([-0.12 + 1j, -0.15 + 2.1j])[:, None]
        residues = 0.3 * np.abs(poles) * rng.uniform(0.5, 1, (count, views, 2, 1))
        modes = residues * (s / poles) ** 2 / (s - poles)
        mirrored = residues * (s / poles.conj()) ** 2 / (s - poles.conj())
        values = (modes + mirrored).sum(2) * np.exp(-s * rng.uniform(-2e-10, 2e-10, (count, views, 1)))
        labels = np.repeat([f"target-{number + 1}" for number in range(count)], views)
        return rs.Echoes(values.reshape(count * views, -1), labels, frequency=frequency)

    return simulate_sweeps


@pytest.fixture(scope="session")
def captures():
    """Repeat each echo with independent noise, in any domain. Also return each copy's original row."""

    def simulate_captures(echoes, count, snr_db, domain="range", seed=0):
        rng, views = np.random.default_rng(seed), np.arange(len(echoes)).repeat(count)
        profiles = echoes.values * np.exp(2j * np.pi * rng.random(echoes.shape))
        profiles = (profiles / np.sqrt(np.mean(echoes.values**2, 1, keepdims=True)))[views]
        noise = rng.normal(size=profiles.shape) + 1j * rng.normal(size=profiles.shape)
        profiles = profiles + noise * 10 ** (-snr_db / 20) / np.sqrt(2)
        values = {
            "range": np.abs(profiles),
            "frequency": np.fft.fft(profiles),
            "time": profiles.real,
            "fmcw": np.fft.irfft(profiles),
        }[domain]
        frequency = 9e9 + 5e6 * np.arange(values.shape[1]) if domain == "frequency" else None
        return rs.Echoes(values, echoes.labels[views], domain=domain, frequency=frequency), views

    return simulate_captures
