import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar
from scipy.spatial.transform import Rotation

from radarshot.dsp.mie import mie_backscatter
from radarshot.echoes import SPEED_OF_LIGHT
from radarshot.simulate import Mesh, body_of_revolution, full_wave, physical_optics
from radarshot.simulate.fullwave import moments
from radarshot.simulate.fullwave.quadrature import build_triangle_rule, compute_triangle_potentials
from radarshot.simulate.fullwave.rwg import RwgSolver
from radarshot.simulate.fullwave.surface import Surface, build_box_union
from radarshot.simulate.fullwave.symmetry import reduce_by_symmetry

# 2.744 and 3.870 are the sphere's first cavity resonances.
KA = np.array([0.5, 1, 2, 2.744, 3.3, 3.87, 4])
POLARIZATIONS = ["HH", "HV", "VH", "VV"]
AZIMUTH, ELEVATION = np.array([0.0, 25, 140, 260]), np.array([0.0, 40, -15, 70])
INCH = 0.0254


def to_frequency(k):
    return np.asarray(k) * SPEED_OF_LIGHT / (2 * np.pi)


def compute_relative_error(values, expected):
    return np.linalg.norm(values - expected) / np.linalg.norm(expected)


def as_mesh(shape):
    return Mesh(shape.vertices, shape.faces)


def make_box(*sides):
    return as_mesh(trimesh.creation.box(sides))


def make_sheet(width, height):
    corners = np.array([[0, -1, -1], [0, 1, -1], [0, 1, 1], [0, -1, 1]]) * [0, width / 2, height / 2]
    return Mesh(corners, [[0, 1, 2], [0, 2, 3]])


def make_rod_outline(radius, length):
    return [(0, -length / 2), (radius, -length / 2), (radius, length / 2), (0, length / 2)]


def compute_backscatter(surface, k):
    return RwgSolver(surface).compute_backscatter(k, AZIMUTH, ELEVATION, POLARIZATIONS)


def test_revolution_solver_matches_mie():
    angle = np.linspace(0, np.pi, 61)
    outline = np.c_[np.sin(angle).round(12), np.cos(angle)]
    echoes = body_of_revolution(outline, to_frequency(KA), [90, 35, 0], polarization=["VV", "HH"])
    assert np.abs(echoes.values / mie_backscatter(1, to_frequency(KA)) - 1).max() < 0.01


def test_rwg_solver_matches_mie_at_equal_volume():
    sphere = trimesh.creation.icosphere(3)
    echoes = full_wave(as_mesh(sphere), to_frequency(KA), AZIMUTH, ELEVATION, polarization=["VV", "HH"])
    expected = mie_backscatter((0.75 * sphere.volume / np.pi) ** (1 / 3), to_frequency(KA))
    assert np.abs(echoes.values / expected - 1).max() < 0.01


def test_rwg_and_revolution_solvers_agree_on_a_cone():
    cone, frequency, elevation = trimesh.creation.cone(0.1, 0.3, 24), [3e8, 1.2e9], [80, 30, 0, -50]
    radius = np.sqrt(3 * cone.volume / (np.pi * 0.3))
    facets = full_wave(as_mesh(cone), frequency, 0, elevation, polarization=["VV", "HH"])
    smooth = body_of_revolution(
        [(0, 0), (radius, 0), (0, 0.3)], frequency, elevation, polarization=["VV", "HH"]
    )
    assert compute_relative_error(facets.values, smooth.values) < 0.02


def test_a_small_disc_has_its_electrostatic_polarizability():
    """16a³/3 along the disc, so S = 4k²a³/3π. It depends on the charge singularity at the rim."""
    sides, k = 48, 0.02
    angle = 2 * np.pi * np.arange(sides) / sides
    corners = np.r_[np.c_[0 * angle, np.cos(angle), np.sin(angle)], [[0, 0, 0]]]
    disc = Mesh(corners, [[n, (n + 1) % sides, sides] for n in range(sides)])
    radius = np.sqrt(disc.area_vectors[:, 0].sum() / np.pi)
    echoes = full_wave(disc, to_frequency(k), 0, polarization=["VV", "HH"])
    assert echoes.values[:, 0] == pytest.approx(4 * k**2 * radius**3 / (3 * np.pi), rel=0.02)


@pytest.mark.parametrize("plate", ["A.sx1.f9", "A.sx1.f10", "B.sx1.f9"])
def test_plates_match_austin_benchmark(reference_data, plate):
    tables = np.array(
        [np.loadtxt(reference_data / f"scattering/austin/ref_rcs.II.{plate}.{p}.txt") for p in "VH"]
    )
    mesh = (
        make_sheet(10.5 * INCH, 6 * INCH)
        if plate[0] == "A"
        else make_box(0.064 * INCH, 10.5 * INCH, 6 * INCH)
    )
    echoes = full_wave(mesh, tables[0, 0, 0], tables[0, :, 2], polarization=["VV", "HH"])
    rcs = 4 * np.pi * np.abs(echoes.values.reshape(-1, 2).T) ** 2
    floor = tables[..., 3].max(1, keepdims=True) - 80
    actual = 10 * np.log10(np.maximum(rcs, 10 ** (floor / 10)))
    assert np.abs(actual - np.maximum(tables[..., 3], floor)).mean(1).max() < 0.3


def test_physical_optics_converges_to_full_wave_with_plate_size():
    frequency, azimuth = SPEED_OF_LIGHT * np.array([0.5, 1.5, 5]), [0.0]
    exact, optics = (
        solver(make_sheet(1, 1), frequency, azimuth).values[0] for solver in (full_wave, physical_optics)
    )
    errors = np.abs(optics / exact - 1)
    assert errors[0] > errors[1] > errors[2]
    assert errors[2] < 0.05


def test_interior_resonance_is_damped(monkeypatch):
    sides = np.array([0.685, 0.515, 0.524])
    resonance = np.pi * np.hypot(1 / sides[0], 1 / sides[2])
    solver = RwgSolver(build_box_union([sides], 0.14))

    def solve_sweep(k):
        return np.array([solver.compute_backscatter(one, AZIMUTH, ELEVATION, ["VV"]) for one in k])

    def compute_spike_height(k):
        below, middle, above = solve_sweep(k * np.array([0.995, 1, 1.005]))
        return compute_relative_error(middle, (below + above) / 2)

    def compute_min_singular_value(k):
        blocks = zip(
            np.tensordot(solver.characters, solver.compute_matrices(k, complex), 1),
            solver.unknowns,
            strict=True,
        )
        return min(np.linalg.svdvals(block[np.ix_(kept, kept)])[-1] for block, kept in blocks)

    bounds = resonance * np.array([0.99, 1.01])
    worst = minimize_scalar(compute_min_singular_value, bounds=bounds, options={"xatol": 1e-6}).x
    assert compute_spike_height(worst) < 0.005
    monkeypatch.setattr(moments, "_LOSS_FACTOR", 0)
    assert compute_spike_height(worst) > 0.02


def make_crossed_sheets():
    """Two sheets that meet in a junction on the z axis, which lies in two mirror planes."""
    vertices = [(0, 0, z) for z in (-0.3, 0.3)]
    vertices += [(x, y, z) for x in (-0.4, 0.4) for y in (-0.2, 0.2) for z in (-0.3, 0.3)]
    return Mesh(vertices, [face for n in (2, 4, 6, 8) for face in ((0, n, n + 1), (0, n + 1, 1))])


@pytest.mark.parametrize(
    ("mesh", "mirrors"),
    [
        (make_box(0.5, 0.4, 0.3).moved([0.2, -0.1, 0.4]), (0, 1, 2)),
        (make_sheet(0.6, 0.4), (1, 2)),
        (as_mesh(trimesh.creation.cone(0.3, 0.5, 5)), (1,)),
        (make_crossed_sheets(), (0, 1, 2)),
    ],
)
def test_symmetry_reduction_preserves_backscatter(mesh, mirrors):
    part = reduce_by_symmetry(mesh).bisect(0.15)
    assert part.mirrors == mirrors
    whole = part.mesh
    for axis in mirrors:
        whole = Mesh.join([whole, whole.transformed(np.diag(1 - 2 * np.eye(3)[axis]))])
    assert (
        compute_relative_error(
            compute_backscatter(part, 4.0),
            compute_backscatter(Surface(whole.repaired().moved(part.center)), 4.0),
        )
        < 2e-3
    )


def test_perturbed_vertex_breaks_symmetry():
    sphere = trimesh.creation.icosphere(2)
    vertices = sphere.vertices.copy()
    vertices[(vertices @ [1, 1, 1]).argmax()] *= 0.999
    assert reduce_by_symmetry(Mesh(vertices, sphere.faces)).mirrors == ()


def test_a_junction_carries_current():
    """Two L-shaped sheets back to back act as a T, for waves that drive no current across their gap."""
    fin = [(0, 0, -0.2), (0, 0, 0.2), (0.4, 0, -0.2), (0.4, 0, 0.2)]
    wings = [(0, y, z) for y in (-0.3, 0.3) for z in (-0.2, 0.2)]
    tee = Mesh(fin + wings, [face for n in (2, 4, 6) for face in ((0, n, n + 1), (0, n + 1, 1))])
    half = Mesh(tee.vertices, tee.faces[[0, 1, 4, 5]]).repaired().moved([0, 0.002, 0])
    pair = Mesh.join([half, half.transformed(np.diag([1, -1, 1]))])
    joined, apart = (
        full_wave(mesh, 2.5e8, 0, [30, 60], polarization="VV", density=4).values for mesh in (tee, pair)
    )
    assert compute_relative_error(joined, apart) < 0.06


@settings(max_examples=5)
@given(st.integers(0, 2**32 - 1))
def test_backscatter_is_reciprocal_and_equivariant_to_rigid_motion(seed):
    rng = np.random.default_rng(seed)
    mesh = Surface(as_mesh(trimesh.convex.convex_hull(rng.normal(0, 0.2, (8, 3))))).bisect(0.2).mesh
    k, rotation, shift = rng.uniform(1, 5), rng.uniform(0, 360), rng.normal(size=3)
    values = compute_backscatter(Surface(mesh), k)
    assert compute_relative_error(values[1], values[2]) < 1e-3
    moved = mesh.moved(shift).transformed(Rotation.from_euler("z", rotation, degrees=True).as_matrix())
    line_of_sight = Rotation.from_euler("yz", np.c_[-ELEVATION, AZIMUTH], degrees=True).apply([1, 0, 0])
    rotated = RwgSolver(Surface(moved)).compute_backscatter(k, AZIMUTH + rotation, ELEVATION, POLARIZATIONS)
    assert compute_relative_error(rotated, values * np.exp(2j * k * line_of_sight @ shift)) < 2e-3


def test_tilted_strip_has_the_expected_cross_polar_sign():
    """A strip that leans from +z towards +y, seen from +x, mixes V = −z with H = +y."""
    strip = make_sheet(0.04, 0.5).transformed(Rotation.from_euler("x", -45, degrees=True).as_matrix())
    hh, hv = full_wave(strip, 2.8e8, polarization=["HH", "HV"], density=3).values[:, 0]
    assert hv / hh == pytest.approx(-1, abs=0.05)


@given(st.integers(0, 2**32 - 1))
def test_triangle_potentials_match_high_order_quadrature(seed):
    rng = np.random.default_rng(seed)
    triangle, point = rng.uniform(-1, 1, (1, 3, 3)), rng.uniform(1.2, 2, (1, 1, 3)) * rng.choice([-1, 1], 3)
    barycentric, weights = build_triangle_rule(30)
    samples = barycentric @ triangle[0]
    weights = weights / np.linalg.norm(samples - point[0], axis=1)
    scalar, vector = compute_triangle_potentials(triangle, point)
    np.testing.assert_allclose(
        np.r_[scalar[0], vector[0, 0]], np.r_[weights.sum(), weights @ samples], atol=1e-7
    )


@settings(max_examples=10)
@given(st.integers(0, 2**32 - 1), st.floats(0.1, 1))
def test_refining_keeps_the_surface_closed_and_its_area(seed, cell):
    hull = trimesh.convex.convex_hull(np.random.default_rng(seed).normal(0, 0.5, (10, 3)))
    fine = Surface(as_mesh(hull)).refine(cell)
    ends, edge_of = fine.find_edges()
    assert (np.bincount(edge_of.ravel()) == 2).all()
    assert fine.compute_edge_lengths(ends).max() <= 2**0.5 * cell
    assert np.linalg.norm(fine.mesh.area_vectors, axis=1).sum() == pytest.approx(hull.area)


def test_low_frequency_limit_is_rayleigh_scattering():
    echoes = body_of_revolution(make_rod_outline(0.1, 0.3), [1e5, 1e6], 20).values[0]
    facets = full_wave(make_box(0.3, 0.2, 0.1), [1e5, 1e6], 30, 20).values[0]
    assert [echoes[1] / echoes[0], facets[1] / facets[0]] == pytest.approx([100, 100], rel=2e-3)


@pytest.mark.parametrize(
    ("mesh", "frequency", "message"),
    [
        (make_box(30, 20, 10), 1e10, "GB of memory"),
        (trimesh.creation.box(), 1e8, "Give a Mesh"),
        (make_box(1, 1, 1), 2.4, "frequencies are in Hz"),
        (make_box(1, 1, 1), np.linspace(1e8, 1e9, 4), "range window"),
        (Mesh.join([make_box(1, 0.2, 0.2), make_box(0.23, 0.31, 0.9)]), 1e8, "without sharing edges"),
        (
            Mesh.join([make_box(1, 1, 0.2), make_box(0.3, 0.3, 0.4).moved([0, 0, 0.3])]),
            1e8,
            "without sharing edges",
        ),
    ],
)
def test_unsolvable_meshes_are_rejected(mesh, frequency, message):
    with pytest.raises(ValueError, match=message):
        full_wave(mesh, frequency)


@pytest.mark.parametrize(
    ("outline", "message"),
    [
        ([(0, 0), (0, 1)], "positive radius"),
        ([(0, 0), (-1, 0), (0, 1)], "positive radius"),
        ([(1, 0), (2, 0), (2, 1), (1, 0)], "loop"),
        ([1, 2, 3], "rows of radius and z"),
        (make_rod_outline(300, 1000), "GB of memory"),
    ],
)
def test_invalid_outlines_are_rejected(outline, message):
    with pytest.raises(ValueError, match=message):
        body_of_revolution(outline, 1e9)
