"""Code common to both method-of-moments solvers: mesh sizes, precision, memory and the linear solve.

Both discretize the electric-field integral equation by Galerkin's method, as the symmetric matrix

    M[m, n] = ∬ (fₘ · fₙ − ∇·fₘ ∇·fₙ / k²) e^(−jkR) / R.

With the excitation V[n] = ∫ fₙ · E for a unit plane wave E, the backscatter is S = −Vᵀ M⁻¹ V.
"""

import numpy as np
from scipy.linalg import get_lapack_funcs

from radarshot.echoes import SPEED_OF_LIGHT
from radarshot.exceptions import InvalidInputError, InvalidParameterError, Option
from radarshot.utils.limits import check_memory, count_jobs_in_memory

_MESHES_PER_OCTAVE = 6
# Low-frequency breakdown: in a cell of size h the charge term exceeds the current term by 1 / (kh)², and
# below these values of kh the current term is lost to rounding.
_MIN_KH_SINGLE = 0.001
_MIN_KH_DOUBLE = 1e-5
# Scales the resistance that damps cavity resonances; see `solve_currents`.
_LOSS_FACTOR = 0.005


def compute_wavenumber(frequency: np.ndarray) -> np.ndarray:
    return 2 * np.pi * frequency / SPEED_OF_LIGHT


def group_by_cell_size(
    frequency: np.ndarray, density: float, max_wavelength: float
) -> list[tuple[float, np.ndarray]]:
    """Return (cell size, frequency indices) for each mesh, the finest first.

    Cell sizes are quantized on a fixed logarithmic scale, so a result does not depend on the other
    requested frequencies. Wavelengths above `max_wavelength` use its mesh, as the geometry then determines
    the current.
    """
    if not 3 <= density < np.inf:
        raise InvalidParameterError(
            t"{Option('density')} must be at least 3 cells per wavelength, not {density}."
        )
    levels = np.floor(_MESHES_PER_OCTAVE * np.log2(SPEED_OF_LIGHT / frequency / density))
    cell_sizes = np.minimum(2 ** (levels / _MESHES_PER_OCTAVE), max_wavelength / density)
    if (compute_wavenumber(frequency) * cell_sizes).min() < _MIN_KH_DOUBLE:
        raise InvalidParameterError(
            f"At {frequency.min():g} Hz the body is electrically too small to solve. Check that frequencies "
            "are in Hz and lengths in meters."
        )
    return [(float(cell), np.flatnonzero(cell_sizes == cell)) for cell in np.unique(cell_sizes)]


def select_precision(k: float, smallest_cell: float) -> type[np.complexfloating]:
    """Select single precision, which is twice as fast, unless low-frequency breakdown requires double."""
    return np.complex64 if k * smallest_cell > _MIN_KH_SINGLE else np.complex128


def compute_phasor(phase: np.ndarray) -> np.ndarray:
    """e^(j·phase). NumPy vectorizes the sine and cosine of single floats, but not the complex exponential."""
    result = np.empty(phase.shape, np.result_type(phase, np.complex64))
    result.real, result.imag = np.cos(phase), np.sin(phase)
    return result


def solve_currents(
    matrix: np.ndarray, excitation: np.ndarray, k: float, length: np.ndarray, width: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Solve for the currents induced by `excitation` (unknowns, waves). `matrix` is overwritten.

    At an interior resonance of a closed body the matrix is nearly singular, and discretization error
    couples the cavity mode into the backscatter as a spike. Each basis function, of the given `length` and
    `width`, therefore gets a small series resistance. It damps those modes and, like the error, vanishes
    with the cell size.

    Returns:
        The currents I, and W, the excitation corrected by the resistive voltage drop. The backscatter for
            waves a and b is −Wₐ · I_b, in which the resistance cancels to first order.
    """
    loss = (-4j * np.pi * _LOSS_FACTOR * k * length**3 / width).astype(matrix.dtype)
    matrix[np.diag_indices_from(matrix)] += loss
    (gesv,) = get_lapack_funcs(["gesv"], [matrix])
    *_, currents, singular = gesv(matrix.T, excitation, overwrite_a=True)
    if singular:
        raise InvalidInputError("The mesh gives a singular impedance matrix. Remove coincident surfaces.")
    return currents, excitation + loss[:, None] * currents


def compute_max_workers(required_bytes: float, unknown_count: float) -> int:
    """Return how many solves fit in memory concurrently, and raise if not even one does."""
    hint = "Check the units, lower the top frequency, decimate a fine mesh, or use physical optics."
    check_memory(required_bytes, f"A full-wave solve of about {unknown_count:,.0f} unknowns", hint)
    return count_jobs_in_memory(required_bytes)
