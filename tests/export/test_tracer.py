import numpy as np
import onnx
import onnxruntime
import pytest

from radarshot.arrays import namespace
from radarshot.export.graph import DYNAMIC_BATCH_SIZE, Graph, build_onnx_model
from radarshot.export.tracer import GraphArray, UnsupportedOperationError

MATRIX = np.random.default_rng(0).normal(size=(6, 6))
CIRCULANTS = np.stack([np.roll(MATRIX[:4], shift, 1) for shift in range(6)], 1)


def add_in_place(xp, x):
    total = 2 * x
    total += 1
    return total


# Functions of a namespace and an array of shape (batch, 4, 6).
FUNCTIONS = {
    "arithmetic": lambda xp, x: (1 - x) * 2 / (3 + x * x) + MATRIX[0] - xp.sign(-x),
    "powers": lambda xp, x: abs(x) ** 0.3 + x**2 + x**3 + abs(x) ** -0.5 + 2**x + xp.pow(abs(x), 0.5),
    "logarithms": lambda xp, x: xp.log1p(abs(x)) + xp.log2(abs(x)) + xp.log10(abs(x)) + xp.logaddexp(x, 1),
    "angles": lambda xp, x: xp.atan2(x[:, 0], x[:, 1]) + xp.hypot(xp.sin(x[:, 2]), xp.cos(x[:, 3])),
    "rounding": lambda xp, x: xp.round(x) + xp.floor(x) + xp.ceil(x) + x % 0.7 + xp.astype(9 * x, int) % 4,
    "logic": lambda xp, x: xp.where((x > 0) & ~(x >= 1) | (x != x) ^ xp.isfinite(x), x, 0.5),
    "clip": lambda xp, x: xp.clip(x, min=-1) + x.clip(0, None) + xp.clip(x, -0.5, 0.5),
    "in_place": add_in_place,
    "reductions": lambda xp, x: xp.max(x, axis=(1, 2)) + xp.min(xp.sum(x, axis=1) * x.prod(1), axis=-1),
    "moments": lambda xp, x: xp.mean(x, axis=-1) + xp.std(x, axis=2) + xp.var(x, axis=2, correction=1),
    "boolean_reductions": lambda xp, x: xp.sum(x > 0, axis=1) * xp.any(x > 1, axis=1) + xp.all(x > 0, axis=1),
    "norm": lambda xp, x: x / xp.linalg.vector_norm(x, axis=1, keepdims=True),
    "arg_reductions": lambda xp, x: xp.argmax(x, axis=1) - xp.argmin(x, axis=-2),
    "cumulative_sum": lambda xp, x: xp.cumulative_sum(x, axis=1),
    "sort": lambda xp, x: xp.sort(x) + xp.sort(x, axis=1),
    "products": lambda xp, x: (MATRIX[:4, :4] @ x @ MATRIX) @ MATRIX[0] + MATRIX[1] @ x.mT,
    "dot_products": lambda xp, x: xp.vecdot(x, x) + xp.vecdot(MATRIX[:4], x) + xp.vecdot(x, x, axis=1)[:, :4],
    "circulants": lambda xp, x: xp.permute_dims(xp.permute_dims(x, (1, 0, 2)) @ CIRCULANTS, (1, 0, 2)),
    "slices": lambda xp, x: x[:, -1, None, ::-2] + x[..., 1:4] + x[:, :1, ::2],
    "gathers": lambda xp, x: x[:, [3, -1], 1:3] + xp.take(x, np.array([[0, 5], [2, 2]]), axis=2)[:, 0],
    "take_along_axis": lambda xp, x: xp.take_along_axis(
        x, xp.argmax(x[:, :1], axis=2, keepdims=True), axis=2
    ),
    "edge_padding": lambda xp, x: xp.take(x, np.arange(-2, 8).clip(0, 5), axis=2),
    "long_sort": lambda xp, x: xp.sort(xp.repeat(x, 100, axis=2) + np.sin(np.arange(600))),
    "reordering": lambda xp, x: xp.repeat(xp.roll(xp.flip(x, axis=1), 2, axis=-1), 2, axis=1),
    "axes": lambda xp, x: xp.squeeze(xp.moveaxis(xp.expand_dims(x, axis=1), 1, -1), axis=3).swapaxes(1, 2),
    "batch_in_shape": lambda xp, x: xp.reshape(xp.reshape(x, (-1, 3)), (x.shape[0], -1)),
    "batch_in_constant": lambda xp, x: xp.concat([x, xp.ones((len(x), 1, 6)), xp.zeros_like(x)], axis=1),
    "stack": lambda xp, x: xp.stack([x, xp.full_like(x, 2.0)], axis=-1),
}


def trace(function, target, batch_size):
    graph = Graph(target)
    x = GraphArray(graph, graph.add_operation("Input", [], (batch_size, 4, 6), np.float32))
    return function(namespace(x), x).node


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize(("target", "batch_sizes"), [("onnx", [1, 4, 5]), ("c", [1])])
def test_traced_graph_equals_numpy(name, target, batch_sizes):
    output = trace(FUNCTIONS[name], target, DYNAMIC_BATCH_SIZE if target == "onnx" else 1)
    model = build_onnx_model({"y": output})
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for batch_size in batch_sizes:
        x = np.random.default_rng(batch_size).normal(size=(batch_size, 4, 6)).astype(np.float32)
        (actual,), expected = session.run(None, {"profiles": x}), FUNCTIONS[name](np, x)
        assert actual.shape == expected.shape
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda xp, x: xp.linalg.svd(x), "the function svd"),
        (lambda xp, x: x if xp.max(x) > 0 else -x, "branch on the values"),
        (lambda xp, x: x[x > 0], "mask"),
        (lambda xp, x: x[1:], "slice of the batch"),
        (lambda xp, x: x * 1j, "not real"),
        (lambda xp, x: x + np.arange(len(x))[:, None, None], "depends on the batch size"),
    ],
)
def test_untranslatable_calls_are_rejected_by_name(function, message):
    with pytest.raises(UnsupportedOperationError, match=message):
        trace(function, "onnx", DYNAMIC_BATCH_SIZE)
