"""Physical optics against closed forms, brute force and the full-wave solutions."""

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import find_peaks
from scipy.spatial.transform import Rotation

from radarshot.dsp.mie import mie_backscatter
from radarshot.dsp.profiles import range_profiles
from radarshot.echoes import SPEED_OF_LIGHT
from radarshot.simulate.fullwave import body_of_revolution
from radarshot.simulate.mesh import Mesh
from radarshot.simulate.optics import physical_optics, solver
from radarshot.simulate.targets.parts import Assembly, make_block

FREQUENCY = 10e9
WAVELENGTH = SPEED_OF_LIGHT / FREQUENCY
K = 2 * np.pi / WAVELENGTH
BAND = np.linspace(9.5e9, 10.5e9, 101)
POLARIZATIONS = ["HH", "HV", "VH", "VV"]


def solve(mesh, azimuth=0, elevation=0, frequency=FREQUENCY, **options):
    return physical_optics(mesh, frequency, azimuth, elevation, workers=1, **options).values.squeeze()


def to_dbsm(amplitude):
    return 10 * np.log10(4 * np.pi * np.abs(amplitude) ** 2)


def rotate(mesh, axes, degrees):
    return mesh.transformed(Rotation.from_euler(axes, degrees, degrees=True).as_matrix())


def make_plate(width=0.3, height=0.3):
    """A sheet in x = 0, centered."""
    corners = np.array([[0, -1, -1], [0, 1, -1], [0, 1, 1], [0, -1, 1]]) * [0, width / 2, height / 2]
    return Mesh(corners, [[0, 1, 2], [0, 2, 3]])


def make_dihedral(width=0.3, height=0.4):
    """Open towards +x, with its fold on the z axis."""
    side = make_plate(width, height).moved([0, width / 2, 0])
    return Mesh.join([rotate(side, "z", -45), rotate(side, "z", -135)])


def make_trihedral(edge=0.4):
    """Open towards +x, with its apex at the origin."""
    corner = Mesh(np.vstack([np.zeros(3), edge * np.eye(3)]), [[0, 1, 2], [0, 2, 3], [0, 3, 1]])
    return rotate(corner, "zy", [-45, np.degrees(np.arctan(0.5**0.5))])


def make_sphere(radius, subdivisions=4):
    sphere = trimesh.creation.icosphere(subdivisions, radius)
    return Mesh(sphere.vertices * (4 / 3 * np.pi * radius**3 / sphere.volume) ** (1 / 3), sphere.faces)


def make_box_cluster(seed):
    """Boxes that shade and reflect each other."""
    rng, parts = np.random.default_rng(seed), Assembly()
    parts.add(make_block(0.9, 0.9, 0.05), (0, 0, -0.06))
    for _ in range(6):
        parts.add(
            make_block(*rng.uniform(0.1, 0.3, 3)),
            rng.uniform(-0.3, 0.3, 3) * [1, 1, 0.1],
            yaw=rng.normal(0, 4),
        )
    return parts.to_mesh()


@given(st.floats(0.05, 2), st.floats(0.05, 2), st.floats(-80, 80), st.floats(-80, 80), st.floats(-3, 3))
def test_plate_matches_closed_form_at_any_angle(width, height, azimuth, elevation, x):
    frequency = np.array([1e9, 3.3e9, 10e9])
    k, (phi, tilt) = 2 * np.pi * frequency / SPEED_OF_LIGHT, np.radians([azimuth, elevation])
    line_of_sight = np.cos(tilt) * np.cos(phi), np.cos(tilt) * np.sin(phi), np.sin(tilt)
    peak = -1j * k / (2 * np.pi) * width * height * line_of_sight[0] * np.exp(2j * k * x * line_of_sight[0])
    pattern = np.sinc(k * width * line_of_sight[1] / np.pi) * np.sinc(k * height * line_of_sight[2] / np.pi)
    mesh = make_plate(width, height).moved([x, 0, 0])
    actual = solve(mesh, azimuth, elevation, frequency, polarization=["HH", "VV"], bounces=1, density=0.2)
    assert np.abs(actual / peak - pattern).max() < 3e-3


@pytest.mark.parametrize(
    ("mesh", "rcs"),
    [
        (make_plate(0.3, 0.4), 4 * np.pi * 0.12**2 / WAVELENGTH**2),
        (make_dihedral(0.3, 0.4), 8 * np.pi * 0.12**2 / WAVELENGTH**2),
        (make_trihedral(0.4), 4 * np.pi * 0.4**4 / (3 * WAVELENGTH**2)),
    ],
    ids=["plate", "dihedral", "trihedral"],
)
def test_reflector_rcs_matches_closed_form(mesh, rcs):
    assert to_dbsm(solve(mesh, polarization=["HH", "VV"])) == pytest.approx(10 * np.log10(rcs), abs=0.25)


def test_corner_reflector_return_requires_multiple_bounces():
    assert to_dbsm(solve(make_dihedral(), bounces=1)) < to_dbsm(solve(make_dihedral(), bounces=2)) - 25
    assert to_dbsm(solve(make_trihedral(), bounces=2)) < to_dbsm(solve(make_trihedral(), bounces=3)) - 20


def test_an_even_bounce_reverses_one_polarization():
    (hh, vv), (odd_hh, odd_vv) = (
        solve(mesh, polarization=["HH", "VV"]) for mesh in (make_dihedral(), make_trihedral())
    )
    assert hh / vv == pytest.approx(-1, abs=0.05)
    assert odd_hh / odd_vv == pytest.approx(1, abs=0.05)


def test_hv_equals_vh(monkeypatch):
    hv, vh = solve(make_box_cluster(0), 33, 25, BAND, polarization=["HV", "VH"])
    assert np.abs(hv).max() > 0.01
    assert hv == pytest.approx(vh)
    # That holds by averaging, so check too that the two estimates agree before it.
    monkeypatch.setitem(solver.POLARIZATION_WEIGHTS, "HV", [[0.0, 1.0], [0.0, 0.0]])
    monkeypatch.setitem(solver.POLARIZATION_WEIGHTS, "VH", [[0.0, 0.0], [1.0, 0.0]])
    hh, hv, vh, vv = solve(rotate(make_dihedral(), "x", 45), 3, 3, polarization=POLARIZATIONS)
    assert hv == pytest.approx(vh, rel=0.03)
    assert max(abs(hh), abs(vv)) < abs(hv) / 10


@pytest.mark.parametrize("seed", range(3))
def test_roll_rotates_the_scattering_matrix(seed):
    body, roll = rotate(make_box_cluster(seed), "zy", [-30, 25]), 20 + 25 * seed
    upright, rolled = (
        solve(rotate(body, "x", r), polarization=POLARIZATIONS, density=3).reshape(2, 2) for r in (0, roll)
    )
    c, s = np.cos(np.radians(roll)), np.sin(np.radians(roll))
    rotation = np.array([[c, s], [-s, c]])  # H is +y and V is −z
    assert np.abs(rolled - rotation @ upright @ rotation.T).max() < 0.02 * np.abs(upright).max()


@pytest.mark.parametrize("bounces", [1, 3])
def test_occluded_object_has_no_return(bounces):
    screen, behind = make_plate(2, 2), make_trihedral().moved([-1, 0.1, 0])
    alone, both = (solve(m, [0, 10], 5, BAND, bounces=bounces) for m in (screen, Mesh.join([screen, behind])))
    assert np.abs(both - alone).max() < 1e-4
    inside = Mesh.join([make_sphere(0.6), make_trihedral(0.3)])
    assert solve(inside, bounces=bounces) == pytest.approx(solve(make_sphere(0.6), bounces=bounces), abs=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_shadows_agree_with_a_brute_force_depth_map(seed):
    rng = np.random.default_rng(seed)
    sheets = rng.uniform([-0.5, -0.3, -0.3, 0.3, 0.3, 0], [0.5, 0.3, 0.3, 0.8, 0.8, 90], (6, 6))
    mesh = Mesh.join(rotate(make_plate(w, h), "x", roll).moved(position) for *position, w, h, roll in sheets)
    axis, step = np.linspace(-1, 1, 700, retstep=True)
    pixels, depth = axis[:, None] + 1j * axis, np.full((700, 700), -np.inf)
    for x, y, z, width, height, roll in sheets:
        local = (pixels - complex(y, z)) * np.exp(-1j * np.radians(roll))
        depth[(np.abs(local.real) < width / 2) & (np.abs(local.imag) < height / 2) & (depth < x)] = x
    areas = np.exp(2j * K * depth[depth > -1]) * step**2
    actual = solve(mesh, bounces=1) * WAVELENGTH * 1j
    assert abs(actual - areas.sum()) < 0.01 * np.abs(areas).sum()


def test_profile_peaks_match_geometric_ranges():
    sphere, corner, azimuth, elevation = np.array([3, 1, 0.5]), np.array([-2, -2, 1]), 10, 8
    mesh = Mesh.join([make_sphere(0.5).moved(sphere), make_trihedral(0.1).moved(corner)])
    profile = range_profiles(physical_optics(mesh, BAND, azimuth, elevation), 2000)
    magnitude = np.abs(profile.values[0])
    ranges = (find_peaks(magnitude, magnitude.max() / 10)[0] - 1000) * profile.cell_size
    line_of_sight = Rotation.from_euler("yz", [-elevation, azimuth], degrees=True).apply([1, 0, 0])
    # The sphere's specular point is its nearest one, and all trihedral paths have the apex's length.
    assert ranges == pytest.approx([-sphere @ line_of_sight - 0.5, -corner @ line_of_sight], abs=0.015)


def test_sphere_converges_to_mie_with_size():
    errors = []
    for ka in (2, 6, 20, 60):
        frequency = np.geomspace(0.8, 1.2, 9) * ka * SPEED_OF_LIGHT / (2 * np.pi)
        actual = solve(make_sphere(1, 5), 20, 30, frequency)
        errors.append(np.sqrt(np.mean(np.abs(actual / mie_backscatter(1, frequency) - 1) ** 2)))
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < 0.03


def test_cylinder_converges_to_method_of_moments_with_size():
    mesh, errors = rotate(Assembly(sag=1e-4).make_cylinder(1, 0.25), "y", 90), []
    outline = [[0, -0.5], [0.25, -0.5], [0.25, 0.5], [0, 0.5]]
    for wavelengths in (0.7, 2, 6):
        frequency, views = np.array([wavelengths * SPEED_OF_LIGHT]), np.array([0.0, 90.0])
        exact = body_of_revolution(outline, frequency, views, polarization=["VV", "HH"]).values[:, 0]
        actual = solve(mesh, 0, views, frequency, polarization=["VV", "HH"])
        errors.append(np.abs(actual / exact - 1).max())
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < 0.15


def test_plate_matches_austin_benchmark_near_normal(reference_data):
    table = np.loadtxt(reference_data / "scattering/austin/ref_rcs.II.A.sx1.f11.V.txt")
    hertz, _, phi, exact = table[(table[:, 2] <= 10) & (table[:, 3] > table[:, 3].max() - 20)].T
    assert np.abs(to_dbsm(solve(make_plate(0.2667, 0.1524), phi, 0, hertz[0])) - exact).mean() < 0.5


def test_conducting_ground_matches_a_large_sheet():
    wall, floor = (
        make_plate(0.4, 0.3).moved([0, 0, 0.15]),
        rotate(make_plate(1, 1), "y", 90).moved([0.5, 0, 0]),
    )
    by_image = solve(wall, 0, 35, polarization=["HH", "VV"], ground=np.inf)
    assert by_image == pytest.approx(
        solve(Mesh.join([wall, floor]), 0, 35, polarization=["HH", "VV"]), rel=0.05
    )


def test_soil_reflects_no_v_at_the_brewster_angle():
    wall, brewster = make_plate(1, 1).moved([0, 0, 0.5]), np.degrees(np.arctan(1 / 2))
    on_soil, on_metal = (solve(wall, 0, brewster, polarization=["HH", "VV"], ground=e) for e in (4, np.inf))
    assert np.abs(on_soil / on_metal) == pytest.approx([(4 - 1) / (4 + 1), 0], abs=0.02)


@pytest.mark.parametrize("fault", ["inside out", "mixed", "unwelded", "repeated", "flat triangle"])
def test_mesh_defects_do_not_change_backscatter(fault):
    mesh = make_box_cluster(1)
    vertices, faces = mesh.vertices, mesh.faces
    faulty = {
        "inside out": (vertices, faces[:, ::-1]),
        "mixed": (vertices, np.vstack([faces[::2], faces[1::2, ::-1]])),
        "unwelded": (mesh.triangles.reshape(-1, 3), np.arange(faces.size).reshape(-1, 3)),
        "repeated": (vertices, np.vstack([faces, faces[:, ::-1]])),
        "flat triangle": (vertices, np.vstack([faces, [[0, 0, 1]]])),
    }[fault]
    expected = solve(mesh, 33, 25, BAND)
    assert np.linalg.norm(solve(Mesh(*faulty), 33, 25, BAND) - expected) < 0.002 * np.linalg.norm(expected)


def test_rows_are_ordered_by_mesh_view_and_polarization():
    meshes = {"small": make_plate(0.1, 0.1), "large": make_dihedral()}
    echoes = physical_optics(meshes, BAND, [0, 5], [[0], [2]], polarization=["hh", "VV"], workers=1)
    assert len(echoes) == 16
    assert echoes.notes == {"solver": "physical optics, 3 bounces"}
    for row in (1, 6, 11, 12):
        view = echoes.azimuth[row], echoes.elevation[row]
        alone = solve(meshes[echoes.labels[row]], *view, BAND, polarization=echoes.polarization[row])
        assert echoes.values[row] == pytest.approx(alone)


def test_edge_on_sheet_has_no_return():
    assert abs(solve(make_plate(), 90)) < 1e-12


def test_short_range_window_error_gives_a_sufficient_frequency_count():
    rod = make_block(20, 0.1, 0.1)
    with pytest.raises(ValueError, match="window of 15 m.*needs 20 m.*at least 135 frequencies"):
        solve(rod, frequency=BAND)
    assert len(solve(rod, frequency=np.linspace(9.5e9, 10.5e9, 135))) == 135
    assert len(solve(rod, 90, frequency=BAND)) == 101


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"mesh": make_plate().moved([30, 0, 0]), "frequency": BAND}, "move the mesh to the origin"),
        ({"mesh": make_plate(3000, 3000)}, "wavelengths.*units"),
        ({"frequency": 9500}, "only 1e-05 wavelengths.*in Hz"),
        ({"mesh": "plate.stl"}, "Give a Mesh"),
        ({"mesh": [make_plate()]}, "Give a Mesh"),
        ({"mesh": {}}, "one or more"),
        ({"azimuth": np.zeros(10**5), "elevation": np.zeros((10**5, 1))}, "views are more than"),
        ({"ground": 4 - 1j}, "real relative permittivity"),
        ({"frequency": [2e9, 1e9]}, "ascending"),
        ({"frequency": 0}, "above zero"),
        ({"azimuth": [1, 2, 3], "elevation": [1, 2]}, "one for each azimuth"),
        ({"azimuth": []}, "at least one view"),
        ({"elevation": 105}, "-90 to 90"),
        ({"polarization": "RL"}, "Choose from HH"),
        ({"polarization": "HV", "bounces": 1}, "no cross-polar"),
        ({"bounces": 4}, "1, 2 or 3"),
        ({"density": 0}, "density"),
        ({"ground": 0.5}, "permittivity"),
        ({"ground": 4}, "above the ground"),
        ({"ground": 4, "elevation": 15}, "0.15 m below"),
        ({"frequency": np.linspace(9e9, 10e9, 60_000), "azimuth": np.zeros(10**6)}, "memory"),
    ],
)
def test_invalid_arguments_are_rejected(changes, message):
    with pytest.raises(ValueError, match=message):
        solve(**{"mesh": make_plate(), **changes})


def test_second_run_resumes_from_checkpoint(tmp_path, monkeypatch):
    first = solve(make_dihedral(), [0, 5], checkpoint=tmp_path)
    monkeypatch.delattr(solver, "trace_beams")
    assert np.array_equal(solve(make_dihedral(), [0, 5], checkpoint=tmp_path), first)


def make_box(sides, center):
    shape = trimesh.creation.box(sides)
    return Mesh(shape.vertices + center, shape.faces)


@pytest.mark.parametrize(
    "parts",
    [
        [make_box([1, 1, 0.6], [0, y, 0]) for y in (-0.25, 0.25)],
        [make_box([1, 0.9, 0.6], [0, y, 0]) for y in (-0.3, 0, 0.3)],
        [make_box([1, 1.5, 0.6], [0, 0, 0]), Mesh([[0.5, 0, 0], [0.5, 0.7, 0], [0.5, 0, 0.25]], [[2, 1, 0]])],
    ],
)
def test_coplanar_faces_of_separate_shells_radiate_once(parts):
    plate_rcs = 4 * np.pi * (1.5 * 0.6 / WAVELENGTH) ** 2
    assert to_dbsm(solve(Mesh.join(parts), [0, 180])) == pytest.approx(10 * np.log10(plate_rcs), abs=0.1)


def make_rectangle(y_min, y_max, z_min, z_max):
    center = [0, (y_min + y_max) / 2, (z_min + z_max) / 2]
    return make_plate(y_max - y_min, z_max - z_min).moved(center)


@pytest.mark.parametrize("is_tilted", [False, True])
@pytest.mark.parametrize(
    ("parts", "union"),
    [
        ([(0, 0.4, 0, 0.4), (0, 0.39, 0, 0.38)], [(0, 0.4, 0, 0.4)]),
        ([(0, 0.4, 0, 0.4), (0, 0.25, 0, 0.4)], [(0, 0.4, 0, 0.4)]),
        ([(0, 0.4, 0, 0.4), (0, 0.3, 0, 0.4), (0, 0.4, 0, 0.2)], [(0, 0.4, 0, 0.4)]),
        ([(0, 0.4, 0, 0.2), (0, 0.2, 0, 0.4)], [(0, 0.4, 0, 0.2), (0, 0.2, 0.2, 0.4)]),
        (
            [(-0.2, 1, 0, 0.1), (0, 0.1, -0.2, 1)],
            [(-0.2, 1, 0, 0.1), (0, 0.1, -0.2, 0), (0, 0.1, 0.1, 1)],
        ),
    ],
    ids=["shared vertex", "shared edge", "three layers", "partial overlap", "crossing strips"],
)
def test_overlapping_sheets_radiate_as_their_union(parts, union, is_tilted):
    azimuth, elevation = (25, 20) if is_tilted else (0, 0)

    def solve_rectangles(rectangles):
        mesh = Mesh.join(make_rectangle(*bounds) for bounds in rectangles)
        mesh = rotate(mesh, "yz", [-elevation, azimuth])
        mesh = Mesh(mesh.vertices.astype(np.float32), mesh.faces).repaired()  # as from an STL file
        return solve(mesh, np.add(azimuth, [0, 2, 180]), [elevation, elevation + 1, -elevation])

    actual, expected = solve_rectangles(parts), solve_rectangles(union)
    assert np.abs(actual - expected).max() < 0.02 * np.abs(expected).max()


@pytest.mark.parametrize("inner_sides", [(0.3, 0.35, 0.25), (0.4, 0.35, 0.25), (0.4, 0.4, 0.25)])
def test_nested_solids_that_share_a_corner_radiate_as_the_outer_one(inner_sides):
    outer, inner = (make_box(sides, np.divide(sides, 2)) for sides in ((0.4, 0.4, 0.4), inner_sides))
    views = [0, 90, 180, 270, 182, 0], [0, 0, 0, 0, -1, -90]
    actual, expected = solve(Mesh.join([outer, inner]).repaired(), *views), solve(outer, *views)
    assert np.abs(actual - expected).max() < 0.01 * np.abs(expected).max()
