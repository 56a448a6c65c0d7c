"""Time the RWG fill against bempp-cl on one core, on one 1,920-unknown sphere, and compare their echoes.

bempp-cl is no dependency of radarshot. Install it, pyopencl and an OpenCL driver such as pocl, then:

    OMP_NUM_THREADS=1 NUMBA_NUM_THREADS=1 POCL_MAX_PTHREAD_COUNT=1 python benchmarks/rwg_fill.py
"""

import itertools
import time
from collections.abc import Callable

import bempp_cl.api as bempp
import numpy as np
import trimesh

from radarshot.simulate import Mesh
from radarshot.simulate.fullwave.rwg import RwgSolver
from radarshot.simulate.fullwave.surface import Surface

K = 2.0


def measure_cpu_time(function: Callable[[], object]) -> float:
    """Return the minimum CPU time of three runs, which excludes compilation."""
    times = []
    for _ in range(3):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times)


sphere = trimesh.creation.icosphere(3)
surface = Surface(Mesh(sphere.vertices, sphere.faces))
solver = RwgSolver(surface)
print(f"radarshot, once a mesh: {measure_cpu_time(lambda: RwgSolver(surface)):.3f} s")
for dtype in (np.complex64, np.complex128):
    cpu_time = measure_cpu_time(lambda dtype=dtype: solver.compute_matrices(K, dtype))
    print(f"radarshot, {dtype.__name__}: {cpu_time:.3f} s")
actual = solver.compute_backscatter(K, np.zeros(1), np.zeros(1), ["VV"]).item()

grid = bempp.Grid(sphere.vertices.T, sphere.faces.T)
rwg, snc = (bempp.function_space(grid, space_type, 0) for space_type in ("RWG", "SNC"))


def fill(precision: str) -> np.ndarray:
    operator = bempp.operators.boundary.maxwell.electric_field
    return operator(rwg, rwg, snc, K, device_interface="opencl", precision=precision).weak_form().to_dense()


# The wave along −x, polarized along z, tested at edge midpoints by bempp's own basis functions.
points = np.array([[0.5, 0.5, 0.0], [0.0, 0.5, 0.5]])
wave = np.zeros(rwg.global_dof_count, complex)
for face in range(grid.number_of_elements):
    phase = np.exp(-1j * K * grid.get_element(face).geometry.local2global(points)[0])
    np.add.at(wave, rwg.local2global[face], rwg.evaluate(face, points)[2] @ phase * grid.volumes[face] / 3)

# Its default orders of quadrature, then lower ones; order 2 is the three-point rule that radarshot uses.
for precision, (regular, singular) in itertools.product(["single", "double"], [(4, 4), (2, 2)]):
    quadrature = bempp.GLOBAL_PARAMETERS.quadrature
    quadrature.regular, quadrature.singular = regular, singular
    cpu_time = measure_cpu_time(lambda precision=precision: fill(precision))
    # Its matrix is −jk / 4π times the conjugate of radarshot's, as its time factor is e^(−jωt).
    reference = np.conj(1j * K / (4 * np.pi) * wave @ np.linalg.solve(fill(precision), wave))
    print(
        f"bempp-cl, {precision}, order {regular}: {cpu_time:.3f} s; "
        f"echo differs by {abs(reference / actual - 1):.1e}"
    )
