import numpy as np
import pytest

import radarshot as rs


@pytest.fixture(scope="session")
def record():
    """Record four static targets, or more, in any domain. Each site has its own strong static reflections."""

    def record_site(counts, site, domain="range", seed=0):
        def draw_scene(key, count):
            rng = np.random.default_rng(key)
            amplitudes, cells = rng.normal(size=(count, 12, 2)) @ [1, 1j], rng.uniform(3, 28, (count, 12, 1))
            return np.einsum("nk,nkc->nc", amplitudes, np.exp(-((np.arange(64) - cells) ** 2)))

        rng, classes = np.random.default_rng([seed, site]), np.repeat(np.arange(len(counts)), counts)
        targets = draw_scene(0, 6)[classes] * rng.uniform(0.8, 1.2, (len(classes), 64))
        noise = rng.normal(scale=0.1, size=(len(classes), 64, 2)) @ [1, 1j]
        scene = 2.5 * draw_scene(1 + site, 1)
        profiles = targets + scene + noise
        values = {
            "range": np.abs(targets + noise) + np.abs(scene),
            "time": profiles.real,
            "fmcw": np.fft.ifft(profiles).real,
            "frequency": np.fft.fft(profiles),
        }[domain]
        frequency = np.linspace(9e9, 10e9, 64) if domain == "frequency" else None
        return rs.Echoes(values, classes, domain=domain, gain="keep", frequency=frequency)

    return record_site
