import numpy as np
import pytest

from radarshot.dsp.profiles import range_profiles
from radarshot.simulate import RESONANCE_BAND, shapes, solve_shapes
from radarshot.simulate.nine_shapes import SHAPES, SHAPES_PATH


def compute_relative_error(values, expected):
    return np.linalg.norm(values - expected) / np.linalg.norm(expected)


@pytest.fixture(scope="module")
def shipped():
    return shapes()


def test_shapes_match_the_papers_counts_and_are_stored_deduplicated(shipped):
    assert shipped.shape == (2019, 256)
    assert sorted(np.unique(shipped.labels, return_counts=True)[1]) == [173, 181, 181, 189] + [259] * 5
    assert shipped.frequency[-1] == 2.7e9
    assert SHAPES_PATH.stat().st_size < 5e6
    with np.load(SHAPES_PATH) as stored:
        assert len(np.unique(stored["sweeps"], axis=0)) == len(stored["sweeps"])


def test_solver_reproduces_the_shipped_values(shipped):
    columns = [0, 33, 90]
    recomputed = solve_shapes(RESONANCE_BAND[columns])
    for label in SHAPES:
        rows = shipped.labels == label
        for solved, column in zip(recomputed.values[rows].T, columns, strict=True):
            assert compute_relative_error(solved, shipped.values[rows, column]) < 1e-3


def test_shapes_are_converged_at_the_highest_frequency(shipped):
    labels = ["cone-1", "rod-1", "rod-2", "rod-3", "panel"]
    finer = solve_shapes(RESONANCE_BAND[-1:], labels, refinement=1.3)
    for label in labels:
        assert (
            compute_relative_error(
                shipped.values[shipped.labels == label, -1:], finer.values[finer.labels == label]
            )
            < 0.01
        )


def test_rod_1_matches_nec(shipped):
    # From nec2c 1.3, with 91 segments and the extended kernel: column, |S| in meters, phase in degrees.
    nec = [(7, 0.026628, -3.95), (12, 0.22448, -81.73), (20, 0.086191, -170.08), (27, 0.22299, 69.53)]
    nec += [(40, 0.22184, -76.16), (90, 0.0033787, -154.54), (200, 0.0062046, -1.24)]
    columns, size, phase = np.array(nec).T
    actual = shipped[(shipped.labels == "rod-1") & (shipped.elevation == 45)].values[0]
    assert compute_relative_error(actual[columns.astype(int)], size * np.exp(1j * np.radians(phase))) < 0.03


def test_rod_1_matches_nec_over_the_whole_band(shipped, reference_data):
    frequency, real, imag = np.loadtxt(reference_data / "scattering/rod1_nec2c_theta45.csv", delimiter=",").T
    np.testing.assert_allclose(frequency, shipped.frequency)
    actual = shipped[(shipped.labels == "rod-1") & (shipped.elevation == 45)].values[0]
    assert compute_relative_error(actual, real + 1j * imag) < 0.02


def test_rods_2_and_3_are_scale_copies(shipped):
    small, large = (shipped.values[shipped.labels == label] for label in ("rod-2", "rod-3"))
    assert compute_relative_error(2 * small[:, 1::2], large[:, :128]) < 1e-3


def test_cuboid_profile_peaks_at_its_near_face(shipped):
    profile = range_profiles(shipped[(shipped.labels == "cuboid") & (shipped.elevation == 90)][0], 4096)
    assert (np.abs(profile.values).argmax() - 2048) * profile.cell_size == pytest.approx(-0.262, abs=0.005)


def test_impulse_responses_are_causal(shipped):
    """A spike at one frequency, or a step between two meshes, would spread over every range."""
    profiles = range_profiles(shipped.replace(values=shipped.values * np.blackman(256)), taper=False)
    ranges = (np.arange(512) - 256) * profiles.cell_size
    for label in SHAPES:
        magnitudes = np.abs(profiles.values[profiles.labels == label])
        assert magnitudes[:, (ranges > -4) & (ranges < -1.3)].max() < 1e-3 * magnitudes.max()
