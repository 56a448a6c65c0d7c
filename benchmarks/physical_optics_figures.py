"""Draw the physical-optics figures of the manual into docs/images."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import trimesh
from matplotlib.axes import Axes
from PIL import Image

from radarshot.dsp.mie import mie_backscatter
from radarshot.echoes import SPEED_OF_LIGHT
from radarshot.simulate.mesh import Mesh
from radarshot.simulate.optics import physical_optics
from radarshot.simulate.optics.visibility import project_facets
from radarshot.simulate.targets import airframe_meshes, airframes, vehicle_meshes, vehicles

IMAGES = Path(__file__).parents[1] / "docs" / "images"
FREQUENCY = 10e9
WAVELENGTH = SPEED_OF_LIGHT / FREQUENCY


def to_dbsm(amplitude: np.ndarray) -> np.ndarray:
    return 10 * np.log10(4 * np.pi * np.abs(amplitude) ** 2)


def save_figure(name: str) -> None:
    path = IMAGES / f"{name}.png"
    plt.savefig(path, dpi=90)
    Image.open(path).convert("RGB").quantize(96).save(path, optimize=True)


def draw_mesh(axes: Axes, mesh: Mesh, pixels: int = 200) -> None:
    """Shade random points of the surface, the nearest last."""
    view, rng = project_facets(mesh.triangles.reshape(-1, 9), 40, 22), np.random.default_rng(0)
    projected = mesh.transformed([view.h, np.negative(view.v), view.line_of_sight])
    vectors = projected.area_vectors
    facing = vectors[:, 2].clip(0)
    facets = rng.choice(len(facing), 20 * pixels**2, p=facing / facing.sum())
    points = np.einsum("nc,ncx->nx", rng.dirichlet([1, 1, 1], len(facets)), projected.triangles[facets])
    order = points[:, 2].argsort()
    x, y = ((points[order, :2] - points[:, :2].min(0)) * pixels / projected.extent[:2].max()).astype(int).T
    normals = vectors[facets[order]]
    image = np.ones((y.max() + 1, x.max() + 1))
    image[y, x] = 0.3 + 0.5 * normals @ [-0.4, 0.75, 0.53] / np.linalg.norm(normals, axis=1)
    axes.imshow(image, origin="lower", cmap="gray", vmin=0, vmax=1)
    axes.axis("off")


def plot_targets() -> None:
    _, axes = plt.subplots(4, 6, figsize=(11, 6), layout="constrained")
    for panel, (label, mesh) in zip(axes.flat, (airframe_meshes() | vehicle_meshes()).items(), strict=True):
        draw_mesh(panel, mesh)
        panel.set_title(label, fontsize=9)
    save_figure("optics_targets")


def plot_profiles() -> None:
    figure, axes = plt.subplots(2, 3, figsize=(11, 5), layout="constrained", sharey=True)
    for row, family, max_range in zip(axes, (airframes, vehicles), (9, 6), strict=True):
        echoes = family(3, azimuth=np.linspace(0, 60, 91))
        half = echoes.cell_size * echoes.shape[1] / 2
        for panel, label, values in zip(row, echoes.labels[::91], np.split(echoes.values, 3), strict=True):
            image = panel.imshow(
                to_dbsm(values), vmin=-40, vmax=15, aspect="auto", extent=(-half, half, 60, 0)
            )
            panel.set(title=label, xlim=(-max_range, max_range))
    figure.supxlabel("Range (m)")
    figure.supylabel("Azimuth (°)")
    figure.colorbar(image, ax=axes, label="dBsm")
    save_figure("optics_profiles")


def plot_references() -> None:
    _, (left, right) = plt.subplots(1, 2, figsize=(11, 3.4), layout="constrained")
    edge, offset = 0.4, np.linspace(-40, 40, 161)
    corners = edge * np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 0, 1], [0, 1, 1]])
    for name, faces, azimuth, elevation, factor in (
        ("plate", [[0, 2, 5], [0, 5, 3]], 0, 0, 4),
        ("dihedral", [[0, 2, 5], [0, 5, 3], [0, 1, 4], [0, 4, 3]], 45, 0, 8),
        ("trihedral", [[0, 1, 2], [0, 2, 3], [0, 3, 1]], 45, np.degrees(np.arctan(0.5**0.5)), 4 / 3),
    ):
        actual = to_dbsm(
            physical_optics(Mesh(corners, faces), FREQUENCY, azimuth + offset, elevation).values[:, 0]
        )
        formula = 10 * np.log10(factor * np.pi * edge**4 / WAVELENGTH**2)
        (line,) = left.plot(offset, actual, label=name)
        left.plot(0, formula, "o", color=line.get_color())
        print(f"{name}: {actual[80]:.2f} dBsm, formula {formula:.2f}")
    left.set(xlabel="Azimuth off the axis (°)", ylabel="RCS (dBsm)", ylim=(-15, 40))
    left.set_title("0.4 m reflectors at 10 GHz; dots are the formulas")
    left.legend(ncols=3)

    sphere, ka = trimesh.creation.icosphere(6), np.geomspace(0.5, 60, 400)
    frequency = ka * SPEED_OF_LIGHT / (2 * np.pi)
    actual = physical_optics(Mesh(sphere.vertices, sphere.faces), frequency, 20, 30).values[0]
    exact = mie_backscatter(1, frequency)
    right.semilogx(ka, 4 * np.abs(exact) ** 2, "k", label="Mie series")
    right.semilogx(ka, 4 * np.abs(actual) ** 2, "C3", label="physical optics")
    right.set(xlabel="ka", ylabel="RCS / πa²", title="Sphere")
    right.legend()
    for size in (2, 6, 20, 50):
        near = np.abs(ka / size - 1) < 0.2
        error = np.sqrt(np.mean(np.abs(actual / exact - 1)[near] ** 2))
        print(f"sphere, ka = {size} ± 20%: complex error {error:.1%}")
    save_figure("optics_references")


if __name__ == "__main__":
    IMAGES.mkdir(parents=True, exist_ok=True)
    plot_references()
    plot_targets()
    plot_profiles()
