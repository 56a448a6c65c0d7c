import numpy as np
import pytest

import radarshot as rs
from radarshot.dsp.noise import add_noise


@pytest.fixture
def files(run_command, split):
    """Clean examples, and noisy echoes at another range."""
    support, others = split
    values = add_noise(np.roll(others.values, 15, axis=1), 10, np.random.default_rng(0))
    rs.save(support, "examples.h5")
    rs.save(others, "same.h5")
    rs.save(others.replace(values=values, labels=None)[::2], "pool.h5")
    rs.save(others.replace(values=values)[1::2], "queries.h5")
    assert run_command("enroll examples.h5 --model template -o a.safetensors").status == 0


def test_identify_reports_drift_until_the_recognizer_is_adapted(files, run_command):
    assert "Drift" not in run_command("identify a.safetensors same.h5").stderr
    before = run_command("identify a.safetensors queries.h5")
    assert "70 echoes differ" in before.stderr and "adapt" in before.stderr and "Drift" not in before.stdout
    assert "moved by +15 range cells" in run_command("adapt a.safetensors pool.h5 -o b.safetensors").stderr
    after = run_command("identify b.safetensors queries.h5")
    assert "Drift" not in after.stderr
    assert after.stdout.count("unknown") < 10
    assert rs.Recognizer.load("b.safetensors").score(rs.load("queries.h5")) > 0.85


def test_enroll_adapts_to_unlabeled_echoes_of_another_domain(files, run_command):
    stderr = run_command("enroll examples.h5 --unlabeled pool.h5 -o b.safetensors").stderr
    assert "Adapted to" in stderr and "new class" not in stderr


def test_background_of_the_new_site_is_stored(files, run_command):
    np.save("empty.npy", np.full((3, 128), 0.01))
    assert run_command("adapt a.safetensors pool.h5 --background empty.npy -o b.safetensors").status == 0
    calibration = rs.Recognizer.load("b.safetensors").gallery_.validator.calibration
    np.testing.assert_allclose(calibration.background, 0.01, rtol=1e-5)


def test_adapt_overwrites_neither_its_input_nor_other_echoes(files, run_command):
    assert "also an input" in run_command("adapt a.safetensors pool.h5 -o a.safetensors").status
    assert run_command("adapt a.safetensors pool.h5 -o b.safetensors").status == 0
    assert (
        "echoes that the new file lacks" in run_command("adapt a.safetensors same.h5 -o b.safetensors").status
    )
    assert run_command("adapt a.safetensors same.h5 -o b.safetensors --overwrite").status == 0
