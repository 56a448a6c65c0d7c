import numpy as np

from radarshot.export.sorting_network import sort_with_network


def test_network_equals_numpy_sort_at_any_length():
    rng = np.random.default_rng(0)
    for length in [*range(1, 70), 200, 511, 512]:
        values = rng.integers(length, size=(5, length, 8))
        np.testing.assert_array_equal(sort_with_network(values, 1), np.sort(values, 1))
