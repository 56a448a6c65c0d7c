"""Tracing of NumPy calls, and its use for small batches."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import radarshot as rs
from radarshot.dsp.calibration import calibrate
from radarshot.simulate.scenes import point_targets
from radarshot.simulate.sensors import sensor_scene
from radarshot.utils.numpy_tracer import Trace


def to_array(results):
    return np.array([(result.probability, result.novelty) for result in results])


def identify_singly(recognizer, queries):
    return [recognizer.identify(queries[row : row + 1])[0] for row in range(len(queries))]


def assert_single_equals_batch(recognizer, queries):
    untraced_rows = np.arange(len(queries) + 9) % len(queries)
    single, batched = identify_singly(recognizer, queries), recognizer.identify(queries[untraced_rows])[:-9]
    np.testing.assert_allclose(to_array(single), to_array(batched), rtol=2e-3, atol=1e-3)
    # The first call of a size is not traced, the second is, and the third replays it on other echoes.
    expected, _, replayed = (recognizer.predict_proba(queries[rows]) for rows in ([0, 1], [2, 0], [0, 1]))
    np.testing.assert_allclose(replayed, expected, atol=1e-6)


def test_trace_equals_its_function():
    def function(x, y):
        copied = x.T.reshape(-1)[::2].astype(np.float64)
        copied += 1
        return np.sort(copied) ** 2, np.where(x > y, x, 2 * y).sum(), x[np.argsort(x[:, 0])] @ y[:, None]

    rng = np.random.default_rng(0)
    draws = [(rng.random((4, 3), np.float32), rng.random(3)) for _ in range(4)]
    trace = Trace(function, *draws[0])
    for outputs, arrays in zip([trace(*arrays) for arrays in draws], draws, strict=True):
        for actual, expected in zip(outputs, function(*arrays), strict=True):
            np.testing.assert_array_equal(actual, expected, strict=True)


@given(st.lists(st.integers(1, 3), min_size=5, max_size=5), st.sampled_from([0, 1j]), st.booleans())
def test_traced_products_equal_numpy_in_every_shape(sizes, unit, strided):
    stack, rows, inner, columns, copies = sizes
    rng = np.random.default_rng(0)
    matrix, vector = rng.random((copies, 1, inner, columns)), rng.random(inner)

    def function(x):
        x = x[..., ::2] if strided else x[..., :inner] * 1
        products = x @ matrix, x @ vector, vector @ x.mT, x[0, 0] @ vector, x @ x.mT
        lengths = np.vecdot(x, x), np.vecdot(vector, x, keepdims=True), np.vecdot(x[0, 0], x)
        others = x.take([-1, 0], 1), x * vector + np.zeros_like(x), np.vecdot(x, x, axis=0)
        return [*products, *lengths, *others]

    first, second = rng.random((2, stack, rows, 2 * inner)) * (1 + unit)
    for actual, expected in zip(Trace(function, first)(second), function(second), strict=True):
        np.testing.assert_allclose(actual, expected, strict=True)


@pytest.mark.parametrize(
    "function",
    [lambda x: x if x.any() else -x, np.asarray, lambda x: float(x[0]), lambda x: x[x > 0], np.unique],
)
def test_value_dependent_control_flow_raises(function):
    with pytest.raises(TypeError, match=r"cannot depend on the values|not 'TracedArray'"):
        Trace(lambda x: [function(x)], np.ones(3))


@pytest.mark.parametrize("method", ["matcher", "template"])
@pytest.mark.parametrize("seed", range(12))
def test_single_sensor_echoes_equal_a_batch(method, seed):
    echoes = sensor_scene(np.random.default_rng(seed), 3, np.zeros(8, int), wideband=seed > 9)
    assert_single_equals_batch(rs.Recognizer(method).fit(echoes[::2]), echoes[1::4])


@pytest.mark.parametrize("method", ["matcher", "template"])
def test_single_drifting_profiles_equal_a_batch(method):
    echoes, rng = point_targets(3, 12), np.random.default_rng(0)
    long = np.pad(echoes.values, ((0, 0), (200, 200)), constant_values=1e-3)
    echoes = echoes.replace(values=[np.roll(echo, rng.integers(300)) for echo in long])
    recognizer, queries = rs.Recognizer(method).fit(echoes[::2]), echoes[1::4]
    empty = np.stack([np.ones(528), rng.rayleigh(size=528), long[0]])
    for variant in (queries, queries.values, queries.values.astype(np.float32), 1j * queries.values, empty):
        assert_single_equals_batch(recognizer, variant)


def test_threads_and_copies_share_no_trace():
    echoes = point_targets(3, 20)
    recognizer = rs.Recognizer().fit(echoes[::4])
    expected = to_array(identify_singly(recognizer, echoes))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda row: recognizer.identify(echoes[row])[0], range(len(echoes))))
    np.testing.assert_allclose(to_array(results), expected, rtol=1e-4, atol=1e-3)
    for clone in (copy.deepcopy(recognizer), pickle.loads(pickle.dumps(recognizer))):
        np.testing.assert_allclose(to_array(identify_singly(clone, echoes)), expected, rtol=1e-4, atol=1e-3)


def test_calibration_precedes_the_trace():
    raw = point_targets(3, 8).replace(cell_size=0.1)
    wall = rs.Echoes(np.linspace(0.01, 0.02, raw.shape[1])[None], cell_size=0.1)
    recognizer = rs.Recognizer().fit(calibrate(raw[::2], background=wall))
    assert_single_equals_batch(recognizer, raw[1::2])
    constant = np.ones((3, raw.shape[1])) * [[0.01], [0.1], [0.5]]
    assert_single_equals_batch(recognizer, constant)
    assert [result.label for result in identify_singly(recognizer, constant)] == [None] * 3
    sweeps = rs.Echoes(np.fft.fft(raw.values), frequency=1e10 + 1e7 * np.arange(raw.shape[1]))
    with pytest.raises(ValueError, match="raw in these echoes, but background-subtracted"):
        recognizer.identify(sweeps)
    with pytest.raises(ValueError, match="gated in these echoes, but background-subtracted"):
        recognizer.identify(calibrate(raw[1], gate=(1, 10)))
    with pytest.raises(ValueError, match="but raw in the enrolled"):
        rs.Recognizer().fit(raw[::2]).identify(calibrate(raw[1], background=wall))
