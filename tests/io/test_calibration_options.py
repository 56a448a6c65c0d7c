import json
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from radarshot.dsp.mie import mie_backscatter
from radarshot.echoes import SPEED_OF_LIGHT, Calibration, Echoes
from radarshot.io import load, save

FREQUENCY = np.linspace(8e9, 12e9, 201)


def simulate_point(meters):
    return np.exp(-4j * np.pi * FREQUENCY * meters / SPEED_OF_LIGHT)


def write_touchstone(name, s21):
    rows = np.c_[FREQUENCY / 1e9, np.full((201, 2), 0.1), s21.real, s21.imag, np.zeros((201, 4))]
    Path(name).parent.mkdir(exist_ok=True)
    np.savetxt(name, rows, header="GHz S RI R 50")
    return name


@pytest.mark.parametrize("domain", ["range", "time", "fmcw"])
def test_background_is_subtracted_and_recorded(frames, labels, domain):
    clutter = 5 * np.random.default_rng(1).random((4, 64))
    target = abs(frames) if domain == "range" else frames
    np.savez("a.npz", x=target + clutter, label=labels, domain=domain)
    np.save("empty.npy", np.stack([clutter * 1.01, clutter * 0.99]))
    save(load("a.npz", background="empty.npy"), "a.h5")
    echoes = load("a.h5")
    assert_allclose(echoes.values, target, atol=1e-12)
    assert echoes[:2].replace(labels=None).calibration == echoes.calibration
    kept = Calibration.from_dict(json.loads(json.dumps(echoes.calibration.to_dict())))
    assert_allclose(kept.apply(target + clutter), target, atol=1e-12)
    with pytest.raises(ValueError, match="calibrated or gated already"):
        load("a.h5", background="empty.npy")


def test_background_may_lack_the_label_column(profiles):
    np.savetxt("a.csv", np.c_[profiles + 1, np.arange(12) % 2], delimiter=",")
    np.savetxt("empty.csv", np.c_[np.arange(64), np.ones(64)], delimiter=",")
    assert_allclose(load("a.csv", label_column="last", background="empty.csv").values, profiles)


def test_range_gate_uses_the_range_start(profiles):
    np.savez("a.npz", x=profiles, range=2 + 0.1 * np.arange(64))
    assert_array_equal(load("a.npz", range_gate=(4, 6)).values, profiles[:, 20:41])
    with pytest.raises(ValueError, match="within 2 to 8.4 m"):
        load("a.npz", range_gate=(0, 1))
    np.save("a.npy", profiles)
    with pytest.raises(ValueError, match="cell_size=1"):
        load("a.npy", range_gate=(20, 40))
    assert_array_equal(load("a.npy", range_gate=(20, 40), cell_size=1).values, profiles[:, 20:41])


@pytest.mark.parametrize("part", [np.real, np.conj], ids=["real", "I/Q"])
def test_range_gate_filters_beat_signals(part):
    target, coupling = (part(np.exp(2j * np.pi * cycles * np.arange(256) / 256)) for cycles in (40.4, 3.3))
    np.save("a.npy", 2000 + target + 30 * coupling)
    gated = load("a.npy", domain="fmcw", cell_size=0.05, range_gate=(1.5, 2.5)).values[0]
    assert gated.dtype == target.dtype
    assert_allclose(gated[30:-30], target[30:-30], atol=0.1)


def test_touchstone_parameter_is_selectable():
    echoes = load(write_touchstone("A.S2P", simulate_point(1)))
    assert_allclose(echoes.values, [simulate_point(1)])
    assert_allclose(echoes.frequency, FREQUENCY)
    assert_allclose(load("A.S2P", parameter="s11").values, 0.1 + 0.1j)
    with pytest.raises(ValueError, match="no measured S12, only S11, S21"):
        load("A.S2P", parameter="S12")
    with pytest.raises(ValueError, match="without phase"):
        load(write_touchstone("scalar.s2p", abs(simulate_point(1))))


def test_background_and_sphere_recover_the_target():
    target = 0.2 * simulate_point(0.1) + 0.05 * simulate_point(-0.2)
    system, clutter = (
        simulate_point(3) * np.linspace(0.1, 0.03, 201),
        simulate_point(0.2) + 0.1 * simulate_point(5),
    )
    write_touchstone("range/drone_1.s2p", clutter + system * target)
    echoes = load(
        "range",
        background=write_touchstone("range/empty.s2p", clutter),
        sphere=write_touchstone("range/ball.s2p", clutter + system * mie_backscatter(0.05, FREQUENCY)),
        sphere_radius=0.05,
    )
    assert echoes.labels.tolist() == ["drone"]
    assert_allclose(echoes.values, [target])


def test_range_gate_removes_antenna_coupling():
    target = 0.02 * simulate_point(3.1) + 0.01 * simulate_point(2.8)
    echoes = load(write_touchstone("a.s2p", simulate_point(0.2) + target), range_gate=(2, 4))
    assert_allclose(echoes.values[0, 40:-40], target[40:-40], atol=1e-3)
    with pytest.raises(ValueError, match="does not suit these sweeps"):
        load("a.s2p", range_gate=(4, 2))


def test_background_with_other_frequencies_is_rejected():
    np.savez("empty.npz", x=simulate_point(2), frequency=FREQUENCY + 1e8)
    with pytest.raises(ValueError, match="201 frequencies from 8.1e.* in empty.npz"):
        load(write_touchstone("a.s2p", simulate_point(1)), background="empty.npz")


def test_concatenation_requires_equal_calibration_steps():
    for name, meters in {"a": 3, "empty": 1, "later": 1.1, "ball": 3.2}.items():
        write_touchstone(f"{name}.s2p", simulate_point(meters))
    gate, sphere = {"range_gate": (2, 4)}, {"sphere": "ball.s2p", "sphere_radius": 0.05}
    sets = [
        load("a.s2p", **steps) for steps in ({}, {"background": "empty.s2p"}, gate, sphere, gate | sphere)
    ]
    for pair in permutations(sets, 2):
        with pytest.raises(ValueError, match="same `background`"):
            Echoes.concatenate(pair)
    # Each day may have its own background.
    assert len(Echoes.concatenate([sets[1], load("a.s2p", background="later.s2p")])) == 2

    Path("days").mkdir()
    save(sets[0], "days/monday.h5")
    save(sets[1], "days/tuesday.h5")
    with pytest.raises(ValueError, match="background-subtracted in .*, but raw in"):
        load("days")
