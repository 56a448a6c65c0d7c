import numpy as np
import pytest
from numpy.testing import assert_array_equal

from radarshot.io import load


@pytest.mark.parametrize(
    "store",
    [np.asfortranarray, lambda x: x.astype(">f8"), lambda x: x[:, None, :], lambda x: x[..., None]],
    ids=["fortran", "big-endian", "channel", "last channel"],
)
def test_memory_layouts_load_equal_values(profiles, store):
    np.save("a.npy", store(profiles))
    echoes = load("a.npy")
    assert_array_equal(echoes.values, profiles)
    assert echoes.labels is None


@pytest.mark.parametrize("shape", [(64,), (1, 64), (64, 1)])
def test_vector_is_one_echo_with_the_file_as_source(profiles, shape):
    np.save("a.npy", profiles[0].reshape(shape))
    echoes = load("a.npy")
    assert_array_equal(echoes.values, profiles[:1])
    assert echoes.sources.tolist() == ["a.npy"]
