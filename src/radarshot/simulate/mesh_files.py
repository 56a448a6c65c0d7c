"""Readers for STL, OBJ and PLY files."""

import io
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from radarshot.exceptions import FileFormatError, InputNotFoundError

_STL_HEADER, _STL_TRIANGLE = 84, 50  # bytes, in the binary form
_HINT = "Export the body again as a triangulated surface."


def read_mesh(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the vertices (n, 3) and the triangles' vertex indices (m, 3)."""
    reader = {".stl": _read_stl, ".obj": _read_obj, ".ply": _read_ply}.get(path.suffix.lower())
    if reader is None:
        raise FileFormatError(
            f"The suffix {path.suffix!r} is not that of a mesh file. Export the body as STL, OBJ or PLY."
        )
    if not path.is_file():
        raise InputNotFoundError("There is no such file.")
    try:
        vertices, faces = reader(path.read_bytes())
    except (ValueError, IndexError, KeyError, OverflowError) as error:
        raise FileFormatError(f"The file cannot be read as a mesh ({error}). {_HINT}") from None
    if not len(faces):
        raise FileFormatError(f"The file holds no triangles. {_HINT}")
    return vertices, faces


def _strip_non_ascii(text: bytes) -> bytes:
    """Drop non-ASCII bytes, which occur only in names and comments, in any encoding."""
    return text.decode("ascii", "ignore").encode()


def _read_stl(data: bytes) -> tuple[np.ndarray, np.ndarray]:
    import trimesh

    count = int.from_bytes(data[_STL_HEADER - 4 : _STL_HEADER], "little")
    is_binary = len(data) == _STL_HEADER + count * _STL_TRIANGLE
    if not is_binary and b"\0" in data[:_STL_HEADER]:
        raise FileFormatError(f"its length is not that of its {count:,} triangles")
    # trimesh silently skips a solid without `endsolid`.
    if not is_binary and re.search(rb"^\s*facet", data.lower().rpartition(b"endsolid")[2], re.MULTILINE):
        raise FileFormatError("it is truncated before endsolid")
    mesh = trimesh.load_mesh(io.BytesIO(data if is_binary else _strip_non_ascii(data)), "stl", process=False)
    return mesh.vertices, mesh.faces


def _read_ply(data: bytes) -> tuple[np.ndarray, np.ndarray]:
    from trimesh.exchange.ply import load_ply

    header, end, body = data.partition(b"end_header")
    loaded = load_ply(
        io.BytesIO(_strip_non_ascii(header) + end + body), fix_texture=False, skip_materials=True
    )
    if loaded.get("faces") is None:
        return np.empty((0, 3)), np.empty((0, 3), int)
    # Use the raw polygons, as trimesh's fan triangulation is wrong for concave ones.
    element = loaded["metadata"]["_ply_raw"]["face"]
    columns = element["data"]
    names = columns.keys() if isinstance(columns, dict) else columns.dtype.names
    polygons = columns["vertex_indices" if "vertex_indices" in names else "vertex_index"]
    if polygons.dtype.names:  # a count, then the corners
        polygons = polygons[polygons.dtype.names[-1]]
    if len(polygons) < element["length"] or min(map(len, polygons)) < 3:
        raise FileFormatError(f"it is truncated before the last of its {element['length']:,} faces")
    return loaded["vertices"], _triangulate(loaded["vertices"], polygons)


def _read_obj(data: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Parse directly, as trimesh triangulates polygons as fans and discards the originals."""
    points, polygons = [], []
    for line in re.sub(rb"\\\r?\n", b" ", _strip_non_ascii(data)).splitlines():
        keyword, *fields = line.partition(b"#")[0].split() or [b""]
        if keyword == b"v":
            x, y, z = map(float, fields[:3])
            points.append((x, y, z))
        elif keyword == b"f":
            indices = (int(field.partition(b"/")[0]) for field in fields)
            polygons.append([index - 1 if index >= 0 else len(points) + index for index in indices])
        elif keyword == b"surf":
            raise FileFormatError("it holds free-form surfaces")
    vertices = np.array(points)
    return vertices, _triangulate(vertices, polygons)


def _triangulate(vertices: np.ndarray, polygons: Iterable[Sequence[int]]) -> np.ndarray:
    """Triangulate polygons, preserving their winding: as fans where valid, otherwise by ear clipping."""
    by_corner_count = defaultdict(list)
    for polygon in polygons:
        by_corner_count[len(polygon)].append(polygon)
    triangles = [np.array(by_corner_count.pop(3, np.empty((0, 3))), int)]
    for corners in (np.array(group, int) for count, group in by_corner_count.items() if count > 3):
        apex = np.broadcast_to(corners[:, :1], corners[:, 2:].shape)
        fans = np.stack([apex, corners[:, 1:-1], corners[:, 2:]], -1)
        areas = compute_area_vectors(vertices[fans])
        normals = areas.sum(1)
        # A fan with a flipped triangle extends outside a concave polygon.
        is_folded = (np.einsum("ptx,px->pt", areas, normals) < 0).any(1)
        triangles.append(fans[~is_folded].reshape(-1, 3))
        for polygon, normal in zip(corners[is_folded], normals[is_folded], strict=True):
            triangles.append(_triangulate_concave(vertices, polygon, normal))
    return np.concatenate(triangles)


def _triangulate_concave(vertices: np.ndarray, polygon: np.ndarray, normal: np.ndarray) -> np.ndarray:
    from mapbox_earcut import triangulate_float64

    outline = np.delete(vertices[polygon], np.abs(normal).argmax(), axis=1).astype(float)
    ears = polygon[triangulate_float64(outline, np.array([len(polygon)], np.uint32))].reshape(-1, 3)
    is_flipped = compute_area_vectors(vertices[ears]) @ normal < 0
    return np.where(is_flipped[:, None], ears[:, ::-1], ears)


def compute_area_vectors(triangles: np.ndarray) -> np.ndarray:
    """Return area × unit normal of triangles (..., corner, xyz), shape (..., xyz)."""
    a, b, c = np.moveaxis(triangles, -2, 0)
    return np.cross(b - a, c - a) / 2


def compute_unit_normals(triangles: np.ndarray) -> np.ndarray:
    vectors = compute_area_vectors(triangles)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
