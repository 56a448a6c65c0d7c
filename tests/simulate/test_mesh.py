import numpy as np
import pytest
import trimesh

from radarshot.simulate import mesh as mesh_module
from radarshot.simulate.mesh import Mesh, load_mesh


def compute_volume(mesh):
    return trimesh.Trimesh(mesh.vertices, mesh.faces, process=False).volume


def write_mesh(path, vertices, faces):
    trimesh.Trimesh(vertices, faces, process=False).export(path)
    return path


BOX = trimesh.creation.box((1, 2, 3))


@pytest.mark.parametrize("name", ["box.stl", "box.obj", "box.ply", "BOX.STL"])
def test_every_format_loads_as_one_welded_solid(tmp_path, name):
    mesh = load_mesh(write_mesh(tmp_path / name, BOX.vertices + 5, BOX.faces))
    assert (len(mesh.vertices), len(mesh.faces)) == (8, 12)
    assert compute_volume(mesh) == pytest.approx(6)
    assert mesh.vertices.mean(0) == pytest.approx([5, 5, 5])


@pytest.mark.parametrize(
    ("units", "meters"), [("mm", 3), ("cm", 30), ("in", 76.2), ("ft", 914.4), ("m", 3000)]
)
def test_units_become_meters(tmp_path, units, meters):
    path = write_mesh(tmp_path / "box.stl", BOX.vertices * 1000, BOX.faces)
    assert load_mesh(path, units).extent.max() == pytest.approx(meters)


@pytest.mark.parametrize("scale", [1000, 0.001])
def test_implausible_length_is_rejected_without_units(tmp_path, scale):
    with pytest.raises(ValueError, match="box.stl.*unlikely to be meters.*units"):
        load_mesh(write_mesh(tmp_path / "box.stl", BOX.vertices * scale, BOX.faces))


@pytest.mark.parametrize("flipped", [slice(None), slice(12, None), [0, 5, 7, 20]])
def test_inverted_faces_and_shells_are_reoriented(tmp_path, flipped):
    pair = Mesh.join(Mesh(BOX.vertices + x, BOX.faces) for x in (0, 5))
    pair.faces[flipped] = pair.faces[flipped, ::-1]
    mesh = load_mesh(write_mesh(tmp_path / "pair.stl", pair.vertices, pair.faces))
    assert compute_volume(mesh) == pytest.approx(12)


def test_degenerate_and_duplicate_triangles_are_removed(tmp_path):
    faces = np.vstack([BOX.faces, BOX.faces[:3], BOX.faces[3:5, ::-1], [[0, 0, 1]]])
    assert len(load_mesh(write_mesh(tmp_path / "box.ply", BOX.vertices, faces)).faces) == 12


def test_mirroring_keeps_normals_outward():
    assert compute_volume(Mesh(BOX.vertices, BOX.faces).transformed(np.diag([1, -2, 1]))) == pytest.approx(12)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("body.step", "", "STL, OBJ or PLY"),
        ("empty.stl", "", "no triangles"),
        ("points.obj", "v 0 0 0\nv 1 0 0\n", "no triangles"),
        ("broken.ply", "not a mesh", "cannot be read"),
        ("line.obj", "v 0 0 0\nv 1 0 0\nv 2 0 0\nf 1 2 3\n", "zero area"),
        ("flat.obj", "v 0 0\nv 1 0\nv 0 1\nf 1 2 3\n", "cannot be read"),
        ("huge.obj", f"v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 {10**30}\n", "cannot be read"),
        ("nurbs.obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\nsurf 0 1 0 1 1 2 3\n", "free-form"),
        ("nan.obj", "v 0 0 0\nv 1 0 0\nv nan 1 0\nf 1 2 3\n", "NaN"),
    ],
)
def test_invalid_files_raise_with_their_path(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        load_mesh(tmp_path / name)


def test_missing_file_unknown_units_bad_indices_and_size_limit_raise(tmp_path, monkeypatch):
    path = write_mesh(tmp_path / "box.stl", BOX.vertices, BOX.faces)
    with pytest.raises(ValueError, match="no such file"):
        load_mesh(tmp_path / "absent.stl")
    with pytest.raises(ValueError, match="Unknown units"):
        load_mesh(path, "furlong")
    with pytest.raises(ValueError, match="from 0 to 7"):
        Mesh(BOX.vertices, BOX.faces + 1)
    monkeypatch.setattr(mesh_module, "MAX_TRIANGLES", 10)
    with pytest.raises(ValueError, match="12 triangles.*Decimate"):
        load_mesh(path)


def compute_area(mesh):
    return np.linalg.norm(mesh.area_vectors, axis=1).sum()


def encode_polygons(file_format, points, polygons):
    if file_format == "obj":
        rows = [f"v {x} {y} {z}" for x, y, z in points]
        return "\n".join(
            rows + ["f " + " ".join(f"{n + 1}/1/1" for n in polygon) for polygon in polygons]
        ).encode()
    header = (
        f"ply\nformat {file_format} 1.0\nelement vertex {len(points)}\n"
        + "".join(f"property float {axis}\n" for axis in "xyz")
        + f"element face {len(polygons)}\nproperty list uchar int vertex_indices\nend_header\n"
    )
    if file_format == "ascii":
        rows = [*points, *([len(polygon), *polygon] for polygon in polygons)]
        return (header + "".join(" ".join(map(str, row)) + "\n" for row in rows)).encode()
    faces = b"".join(bytes([len(polygon)]) + np.array(polygon, "<i4").tobytes() for polygon in polygons)
    return header.encode() + np.array(points, "<f4").tobytes() + faces


@pytest.mark.parametrize("file_format", ["obj", "ascii", "binary_little_endian"])
@pytest.mark.parametrize("corners", [4, 5, 9, 20])
def test_concave_faces_keep_their_area(tmp_path, file_format, corners):
    rng, path = np.random.default_rng(corners), tmp_path / ("a.obj" if file_format == "obj" else "a.ply")
    for _ in range(8):
        radius, step = rng.uniform(0.1, 1, corners), 2 * np.pi / corners
        star = radius * np.exp(1j * (step * np.arange(corners) + rng.uniform(-0.45, 0.45, corners) * step))
        shoelace = (star.conj() * np.roll(star, -1)).imag.sum() / 2
        points = np.c_[star.real, star.imag] @ np.linalg.qr(rng.normal(size=(3, 2)))[0].T
        path.write_bytes(encode_polygons(file_format, points, [range(corners)]))
        assert compute_area(load_mesh(path)) == pytest.approx(shoelace, 1e-5)


@pytest.mark.parametrize("file_format", ["obj", "ascii"])
def test_polygons_of_mixed_corner_counts_are_triangulated(tmp_path, file_format):
    points = [(2, 0, 0), (2, 1, 0), (1, 1, 0), (1, 2, 0), (0, 2, 0), (0, 0, 0), (0, 0, 1)]
    path = tmp_path / ("a.obj" if file_format == "obj" else "a.ply")
    path.write_bytes(encode_polygons(file_format, points, [range(6), [4, 6, 5]]))
    assert compute_area(load_mesh(path)) == pytest.approx(3 + 1)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "gbk"])
@pytest.mark.parametrize("file_format", ["obj", "stl_ascii", "ply"])
def test_names_and_comments_may_be_in_any_encoding(tmp_path, file_format, encoding):
    name, path = "Flügel".encode(encoding), tmp_path / f"box.{file_format[:3]}"
    if file_format == "ply":
        path.write_bytes(BOX.export(file_type="ply").replace(b"comment", b"comment " + name))
    else:
        text = BOX.export(file_type=file_format).encode()
        path.write_bytes(
            b"# " + name + b"\n" + text if file_format == "obj" else text.replace(b"solid", b"solid " + name)
        )
    assert compute_volume(load_mesh(path)) == pytest.approx(6)


def test_obj_accepts_bom_tabs_colors_and_relative_indices(tmp_path):
    text = "v 0 0 0 1 1 1\r\nv\t2 0 0\r\n v 0 1 0 # tip\r\nf -3 \\\r\n-2 -1\r\nv 9 9 9\r\n"
    (tmp_path / "a.obj").write_bytes(text.encode("utf-8-sig"))
    assert compute_area(load_mesh(tmp_path / "a.obj")) == pytest.approx(1)


def test_truncated_binary_stl_is_rejected(tmp_path):
    (tmp_path / "a.stl").write_bytes(BOX.export(file_type="stl")[:-60])
    with pytest.raises(ValueError, match="not that of its 12 triangles"):
        load_mesh(tmp_path / "a.stl")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("back", [[[2, 1, 0], [3, 2, 0]], [[1, 0, 3], [1, 3, 2]]])
def test_a_double_sided_sheet_is_one_sheet(back):
    square = [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]]
    assert compute_area(Mesh(square, [[0, 1, 2], [0, 2, 3], *back]).repaired()) == pytest.approx(1)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("file_format", ["obj", "binary_little_endian"])
def test_a_folded_double_sided_sheet_is_one_sheet(tmp_path, file_format, seed):
    """A quadrilateral and its reverse are cut along different diagonals."""
    rng, path = np.random.default_rng(seed), tmp_path / ("a.obj" if file_format == "obj" else "a.ply")
    corner = np.array([(x, y, z) for x, y in ((0, 0), (2, 0), (0, 1)) for z in (0, 1)])
    rotation = np.linalg.qr(rng.normal(size=(3, 3)))[0] if seed else np.eye(3)
    walls = [[0, 2, 3, 1], [0, 1, 5, 4]]
    path.write_bytes(
        encode_polygons(file_format, corner @ rotation + seed, walls + [wall[::-1] for wall in walls])
    )
    assert compute_area(load_mesh(path)) == pytest.approx(3, 1e-5)


@pytest.mark.parametrize("axis", range(3))
def test_solid_joined_to_its_inverted_mirror_image_is_kept(axis):
    half = Mesh(BOX.vertices, BOX.faces).moved(BOX.extents / 2)
    mirror = np.roll([-1, -1, 1], axis)  # they share an edge, and so make one shell of no volume
    pair = Mesh.join([half, Mesh(half.vertices * mirror, half.faces[:, ::-1])])
    assert compute_area(pair.repaired()) == pytest.approx(2 * BOX.area)


def test_vertices_that_differ_by_rounding_are_welded_wherever_they_lie():
    sphere = trimesh.creation.icosphere(2)
    corners = sphere.triangles.reshape(-1, 3) + np.random.default_rng(0).normal(0, 1e-7, (960, 3))
    assert len(Mesh(corners, np.arange(960).reshape(-1, 3)).repaired().vertices) == len(sphere.vertices)


@pytest.mark.parametrize("distance", [500, 1e9])
def test_unused_vertex_is_excluded_from_extent(tmp_path, distance):
    (tmp_path / "a.obj").write_bytes(encode_polygons("obj", [*BOX.vertices, (distance, 0, 0)], BOX.faces))
    assert load_mesh(tmp_path / "a.obj").extent.tolist() == [1, 2, 3]


@pytest.mark.parametrize("truncated_bytes", [4, 8, 16, 400])
@pytest.mark.parametrize("file_format", ["stl", "ply"])
def test_truncated_text_file_is_rejected(tmp_path, file_format, truncated_bytes):
    two_solids = 2 * (BOX.export(file_type="stl_ascii").strip() + "\n").encode()
    text = two_solids if file_format == "stl" else BOX.export(file_type="ply", encoding="ascii")
    (path := tmp_path / f"a.{file_format}").write_bytes(text)
    assert compute_volume(load_mesh(path)) == pytest.approx(6)
    path.write_bytes(text[:-truncated_bytes])
    with pytest.raises(ValueError, match="cannot be read|no triangles"):
        load_mesh(path)
