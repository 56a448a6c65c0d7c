"""The array-API namespace for NumPy."""

import numpy as np
import pytest

from radarshot.arrays import NUMPY


@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2)])
def test_namespace_reductions_and_stack_equal_numpy(axis):
    x = np.random.default_rng(0).random((3, 4, 5), np.float32)
    for name in ("sum", "mean", "max", "min"):
        actual, expected = (getattr(library, name)(x, axis=axis, keepdims=True) for library in (NUMPY, np))
        np.testing.assert_allclose(actual, expected, rtol=1e-6, strict=True)
    if isinstance(axis, int):
        np.testing.assert_array_equal(NUMPY.stack([x, -x], axis), np.stack([x, -x], axis))
