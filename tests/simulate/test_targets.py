"""The generic airframes and vehicles."""

import numpy as np
import pytest
import trimesh

from radarshot.dsp.profiles import range_profiles
from radarshot.simulate import point_targets, sensor_scene
from radarshot.simulate.optics import physical_optics
from radarshot.simulate.targets import PAPER_ELEVATIONS, airframe_meshes, airframes, vehicle_meshes, vehicles
from radarshot.simulate.targets.parts import SAG, Assembly, make_block

COARSE = {"sag": 0.02, "density": 0.2, "workers": 1}


@pytest.fixture(scope="module")
def default_airframes():
    return airframes(azimuth=[12, 31, 47], workers=1)


def test_default_airframes_match_the_papers_setup(default_airframes):
    echoes = default_airframes
    assert echoes.shape == (36, 402)
    assert echoes.values.dtype == np.complex64
    assert len(set(echoes.labels)) == 12
    assert echoes.cell_size == pytest.approx(0.15 / 2, rel=0.01)
    assert (set(echoes.polarization), set(echoes.elevation)) == ({"HH"}, {90 - 75})
    assert [90 - elevation for elevation in PAPER_ELEVATIONS] == list(range(75, 106, 3))


def test_profile_energy_lies_within_the_target_extent(default_airframes):
    meshes, echoes = airframe_meshes(), default_airframes
    ranges = (np.arange(402) - 201) * echoes.cell_size
    for power, label, azimuth in zip(np.abs(echoes.values) ** 2, echoes.labels, echoes.azimuth, strict=True):
        phi, tilt = np.radians([azimuth, 15])
        along = -meshes[label].vertices @ [
            np.cos(tilt) * np.cos(phi),
            np.cos(tilt) * np.sin(phi),
            np.sin(tilt),
        ]
        outside = (ranges < along.min() - 0.3) | (ranges > along.max() + 1)
        assert power[outside].sum() < 0.005 * power.sum()
        assert (power > power.max() / 1000).sum() > 10


def test_variants_correlate_more_than_other_targets(default_airframes):
    features = np.abs(default_airframes.values).reshape(12, -1) ** 0.3
    correlation = np.corrcoef(features)
    pairs = [correlation[first, first + 1] for first in range(0, 12, 3)]
    assert np.median(correlation) < min(pairs) <= max(pairs) < 0.99


def test_faceting_adds_no_spurious_scatterers():
    """A spheroid has one specular point, of RCS πa²b⁴ / (a² cos²φ + b² sin²φ)², and nothing else."""
    a, b, azimuth = 6.0, 0.8, np.arange(10, 61, 5)
    body = Assembly().make_spindle(2 * a, b)
    profiles = range_profiles(
        physical_optics(body, np.linspace(9.5e9, 10.5e9, 201), azimuth, bounces=1), 1608
    )
    rcs, ranges = 4 * np.pi * np.abs(profiles.values) ** 2, (np.arange(1608) - 804) * profiles.cell_size
    nose = np.hypot(a * np.cos(np.radians(azimuth)), b * np.sin(np.radians(azimuth)))
    error = 10 * np.log10(rcs.max(1) / (np.pi * a**2 * b**4 / nose**4))
    assert np.abs(error).mean() < 1.2
    assert rcs[np.abs(ranges + nose[:, None]) > 0.6].max() < 1e-4


def test_default_sag_and_density_are_near_convergence():
    coarse, fine = (
        np.abs(airframes(1, azimuth=[8, 24, 40, 56], sag=sag, density=density).values)
        for sag, density in ((SAG, 1), (SAG / 3, 2))
    )
    assert np.mean([np.corrcoef(a, b)[0, 1] for a, b in zip(coarse, fine, strict=True)]) > 0.95


@pytest.mark.parametrize("family", [airframe_meshes, vehicle_meshes])
def test_meshes_are_reproducible_and_differ_by_seed(family):
    few, more, others = family(2, 0, sag=0.02), family(6, 0, sag=0.02), family(6, 1, sag=0.02)
    assert all(np.array_equal(mesh.vertices, more[label].vertices) for label, mesh in few.items())
    assert not set(more) & set(others)
    assert len({tuple(mesh.extent) for mesh in [*more.values(), *others.values()]}) == 12


@pytest.mark.parametrize("seed", range(3))
def test_any_seed_fits_the_default_window(seed):
    for mesh in airframe_meshes(12, seed, sag=0.05).values():
        assert np.linalg.norm(mesh.vertices, axis=1).max() < 29.9 / 2
    for mesh in vehicle_meshes(12, seed, sag=0.05).values():
        assert 4 <= mesh.extent[0] <= 9
        assert mesh.vertices[:, 2].min() == pytest.approx(0, abs=1e-9)


def test_parts_are_closed_with_outward_normals():
    parts = Assembly()
    solids = [
        parts.make_duct(3, 0.4, 1),
        parts.make_wing(4, 3, 1, 30),
        parts.make_wheel(0.5, 0.3),
        make_block(1, 2, 3, side=0.2),
    ]
    assert all(trimesh.Trimesh(part.vertices, part.faces, process=False).is_volume for part in solids)
    ellipsoid = parts.make_spindle(4, 0.5, aspect_ratio=0.8)
    volume = trimesh.Trimesh(ellipsoid.vertices, ellipsoid.faces).volume
    assert volume == pytest.approx(4 / 3 * np.pi * 2 * 0.5 * 0.4, rel=0.01)


def test_frequencies_set_the_window_and_cells_only_sample_it():
    coarse, fine = (airframes(1, azimuth=20, frequencies=150, cells=cells, **COARSE) for cells in (150, 900))
    assert coarse.cell_size == pytest.approx(6 * fine.cell_size)
    assert fine.values[:, ::6] == pytest.approx(coarse.values, abs=1e-5)


def test_ground_bounce_raises_broadside_rcs():
    on_soil, in_free_space = (vehicles(3, azimuth=[88, 90], ground=ground, **COARSE) for ground in (4, None))
    assert on_soil.shape == (6, 202)
    assert np.linalg.norm(on_soil.values) > 1.5 * np.linalg.norm(in_free_space.values)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"frequencies": 101}, "window of 15 m"),
        ({"cells": 100}, "a cell for each"),
        ({"count": 0}, "Give count ≥ 1"),
    ],
)
def test_invalid_arguments_are_rejected(changes, message):
    with pytest.raises(ValueError, match=message):
        airframes(**{"count": 4, **changes, **COARSE})


@pytest.mark.parametrize("arguments", [{"count": 0}, {"views": 0}, {"seed": -1}])
def test_point_targets_rejects_invalid_arguments(arguments):
    with pytest.raises(ValueError, match="Give count ≥ 1"):
        point_targets(**arguments)


def test_sensor_scene_requires_non_negative_integer_recordings():
    def simulate_scene(targets, recording):
        return sensor_scene(np.random.default_rng(0), targets, recording)

    assert np.array_equal(simulate_scene(2, [0, 0, 1]).values, simulate_scene(2, np.array([0, 0, 1])).values)
    for targets, recording in [(0, [0]), (2, []), (2, [0, -1]), (2, [0.5]), (2, ["monday"]), (2, 3)]:
        with pytest.raises(ValueError, match="non-negative integers"):
            simulate_scene(targets, recording)
