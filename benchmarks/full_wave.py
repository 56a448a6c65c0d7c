"""Measure the full-wave figures of docs/methods/solvers.md, and draw their plots into docs/images.

RADARSHOT_REFERENCE_DATA=DIRECTORY python benchmarks/full_wave.py [validation] [sets]
"""

import os
import sys
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import trimesh
from matplotlib.axes import Axes
from physical_optics_figures import save_figure, to_dbsm

from radarshot import simulate
from radarshot.dsp.mie import mie_backscatter
from radarshot.dsp.profiles import range_profiles
from radarshot.echoes import SPEED_OF_LIGHT
from radarshot.simulate import Mesh

INCH = 0.0254


def load_reference(name: str, **options: str) -> np.ndarray:
    return np.loadtxt(Path(os.environ["RADARSHOT_REFERENCE_DATA"], "scattering", name), **options)


def compute_percent_error(values: np.ndarray, expected: np.ndarray) -> float:
    return 100 * np.linalg.norm(values - expected) / np.linalg.norm(expected)


def make_box(*sides: float) -> Mesh:
    shape = trimesh.creation.box(sides)
    return Mesh(shape.vertices, shape.faces)


def make_sheet(width: float, height: float) -> Mesh:
    corners = np.array([[0, -1, -1], [0, 1, -1], [0, 1, 1], [0, -1, 1]]) * [0, width / 2, height / 2]
    return Mesh(corners, [[0, 1, 2], [0, 2, 3]])


def plot_sphere(axes: Axes) -> None:
    ka = np.linspace(0.5, 4, 36)
    frequency, views = (
        ka * SPEED_OF_LIGHT / (2 * np.pi),
        {"elevation": [90, 35, 0], "polarization": ["VV", "HH"]},
    )
    angle, icosphere = np.linspace(0, np.pi, 61), trimesh.creation.icosphere(3)
    outline = np.c_[np.sin(angle).round(12), np.cos(angle)]
    axes.plot(ka, 4 * np.abs(mie_backscatter(1, frequency)) ** 2, "k", lw=1, label="Mie series")
    for name, marker, radius, echoes in (
        ("revolution", "+", 1, simulate.body_of_revolution(outline, frequency, **views)),
        (
            "triangles",
            "x",
            np.cbrt(0.75 * icosphere.volume / np.pi),
            simulate.full_wave(Mesh(icosphere.vertices, icosphere.faces), frequency, **views),
        ),
    ):
        worst = np.abs(echoes.values / mie_backscatter(radius, frequency) - 1).max()
        print(f"sphere, {name}: at most {100 * worst:.2f}%")
        axes.plot(ka, 4 * np.abs(echoes.values[0]) ** 2, marker, label=name)
    axes.set(title="Sphere", xlabel="ka", ylabel="σ / πa²")


def plot_rod(axes: Axes) -> None:
    frequency, real, imag = load_reference("rod1_nec2c_theta45.csv", delimiter=",").T
    shapes = simulate.shapes()
    actual = shapes.values[(shapes.labels == "rod-1") & (shapes.elevation == 45)][0]
    nec, low = real + 1j * imag, frequency < 7e8
    print(
        f"rod 1 against NEC: {compute_percent_error(actual, nec):.2f}%; "
        f"below 0.7 GHz {compute_percent_error(actual[low], nec[low]):.2f}%"
    )
    axes.plot(frequency / 1e9, to_dbsm(nec), "k", lw=1, label="NEC-2")
    axes.plot(frequency / 1e9, to_dbsm(actual), ".", ms=3, label="radarshot")
    axes.set(title="Rod 1, θ = 45°", xlabel="GHz", ylabel="dBsm", ylim=(-50, 0))


def plot_plates(low: Axes, high: Axes) -> None:
    meshes = {"A": make_sheet(10.5 * INCH, 6 * INCH), "B": make_box(0.064 * INCH, 10.5 * INCH, 6 * INCH)}
    cases = [
        (name, None) for name in ("A.sx1.f9", "A.sx1.f10", "A.sx1.fx1", "A.sx1.f11", "B.sx1.f9", "B.sx1.f11")
    ]
    # Table A.sx1.f11 says 10.2 GHz where B.sx1.f11 says 10.24, so it is tried at both.
    for name, frequency_override in [*cases, ("A.sx1.f11", 10.24e9)]:
        tables = [load_reference(f"austin/ref_rcs.II.{name}.{letter}.txt") for letter in "VH"]
        hertz, azimuth = frequency_override or tables[0][0, 0], tables[0][:, 2]
        echoes = simulate.full_wave(meshes[name[0]], hertz, azimuth, polarization=["VV", "HH"])
        axes = {"B.sx1.f9": low, "B.sx1.f11": high}.get(name)
        for letter, table, actual in zip(
            "VH", tables, to_dbsm(echoes.values.reshape(-1, 2).T + 1e-12), strict=True
        ):
            floor = table[:, 3].max() - 80
            error_db = np.abs(actual.clip(floor) - table[:, 3].clip(floor)).mean()
            print(f"Austin II.{name[0]}, {hertz / 1e9:g} GHz, {letter * 2}: {error_db:.2f} dB")
            if axes:
                measured = load_reference(f"austin/meas.m1_rcs.II.{name}.{letter}.txt")
                first = letter == "V"
                axes.plot(*measured[:, 2:].T, color="0.7", lw=3, label="Austin, measured" * first)
                axes.plot(*table[:, 2:].T, "k", lw=1, label="Austin, simulated" * first)
                axes.plot(azimuth, actual, ".", ms=2.5, label=f"radarshot, {letter * 2}")
                axes.set(title=f"Plate II.B, {hertz / 1e9:g} GHz", xlabel="azimuth (°)", ylabel="dBsm")
                axes.set_ylim(-45, 18)


def plot_optics_error(axes: Axes) -> None:
    sizes, azimuth = np.array([0.5, 1, 2, 4]), np.arange(0, 45.1, 0.5)
    for name, mesh in (("square plate", make_sheet(1, 1)), ("cube", make_box(1, 1, 1))):
        exact, optics = (
            solver(mesh, sizes * SPEED_OF_LIGHT, azimuth, polarization=["VV", "HH"]).values.T
            for solver in (simulate.full_wave, simulate.physical_optics)
        )
        errors = [compute_percent_error(*pair) for pair in zip(optics, exact, strict=True)]
        print(f"physical optics against full wave, {name} of {sizes} λ: {np.round(errors)}%")
        axes.plot(sizes, errors, "o-", label=name)
    axes.set(title="Physical optics against full wave", xlabel="side (λ)", ylabel="difference (%)", ylim=0)


def plot_convergence(axes: Axes) -> None:
    shapes = simulate.shapes()
    labels = [label for label in dict.fromkeys(shapes.labels.tolist()) if label != "sphere"]
    finer = simulate.solve_shapes(shapes.frequency[-1:], labels, refinement=1.4)
    changes = [
        compute_percent_error(shapes.values[shapes.labels == n, -1:], finer.values[finer.labels == n])
        for n in labels
    ]
    print(
        "meshes 1.4 times as fine:", ", ".join(f"{n} {c:.2f}%" for n, c in zip(labels, changes, strict=True))
    )
    axes.barh(labels[::-1], changes[::-1])
    axes.set(title="Shapes, 2.7 GHz: meshes 1.4 × as fine", xlabel="change (%)")


def run_validation() -> None:
    figure, axes = plt.subplots(2, 3, figsize=(13, 7), layout="constrained")
    plot_sphere(axes[0, 0])
    plot_rod(axes[0, 1])
    plot_optics_error(axes[0, 2])
    plot_plates(axes[1, 0], axes[1, 1])
    plot_convergence(axes[1, 2])
    for panel in axes.flat[:5]:
        panel.legend(frameon=False, fontsize=9)
    figure.supxlabel(
        "Plate tables: Austin RCS Benchmark Suite, The University of Texas at Austin", fontsize=8
    )
    save_figure("full_wave")


def run_sets() -> None:
    profiles = range_profiles(simulate.shapes(), 1024)
    ranges = (np.arange(1024) - 512) * profiles.cell_size
    figure, axes = plt.subplots(3, 3, figsize=(11, 6.5), sharex=True, sharey=True, layout="constrained")
    for panel, label in zip(axes.flat, dict.fromkeys(profiles.labels), strict=True):
        rows = np.flatnonzero(profiles.labels == label)
        elevation, first = np.unique(profiles.elevation[rows], return_index=True)
        image = panel.pcolormesh(ranges, elevation, to_dbsm(profiles.values[rows[first]]), vmin=-70, vmax=0)
        panel.set(title=label, xlim=(-1.2, 3), yticks=[-90, 0, 90])
    figure.supxlabel("range (m)")
    figure.supylabel("elevation (°)")
    figure.colorbar(image, ax=axes, label="dBsm", shrink=0.6)
    save_figure("shapes")

    start = time.process_time()
    bodies = simulate.bodies(12)
    print(f"bodies: {(time.process_time() - start) / 12:.2f} s each, on one core")
    columns = np.arange(5, 256, 25)
    finer = simulate.body_of_revolution(
        simulate.body_outlines(12), bodies.frequency[columns], bodies.elevation[:37], density=20
    )
    errors = [
        compute_percent_error(*pair)
        for pair in zip(*(np.split(x, 12) for x in (bodies.values[:, columns], finer.values)), strict=True)
    ]
    print(
        f"bodies against direct solves at density 20: "
        f"median {np.median(errors):.1f}%, worst {max(errors):.1f}%"
    )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["validation", "sets"]:
        {"validation": run_validation, "sets": run_sets}[part]()
