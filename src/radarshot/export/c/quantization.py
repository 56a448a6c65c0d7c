"""Mixed-precision post-training quantization of the constant matrices. Activations stay float32."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import onnxruntime

from radarshot.export.c.probes import Results
from radarshot.export.graph import INPUT_NAME, Graph, Node, build_onnx_model, sort_topologically

# The `Results.compute_error` that quantization may cause.
MAX_ERROR = 0.0015
# A smaller matrix would save less than its scales and their multiplication cost.
_MIN_MATRIX_SIZE = 512


class QuantizedMatrix(NamedTuple):
    """A matrix as `integers * scales`. The scales are constant along the axis that the product sums over."""

    integers: np.ndarray
    scales: np.ndarray

    @classmethod
    def from_values(cls, values: np.ndarray, summed_axis: int, dtype: type) -> QuantizedMatrix:
        """Round symmetrically, with the largest magnitude of each output channel as full scale."""
        peaks = np.abs(values).max(summed_axis, keepdims=True)
        scales = np.maximum(peaks / np.iinfo(dtype).max, np.finfo(np.float32).tiny)
        return cls(np.rint(values / scales).astype(dtype), scales)


def quantize_graph(outputs: Mapping[str, Node], probes: np.ndarray, threshold: float) -> dict[str, Node]:
    """Return the graph with its matrices in the fewest bits that keep the results on `probes` accurate."""
    nodes = sort_topologically(outputs.values())
    quantized = _select_precisions(outputs, _find_matrices(nodes), probes, threshold)
    graph, copies = Graph("c"), dict[Node, Node]()
    for node in nodes:
        if node.value is not None:
            copies[node] = graph.add_constant(quantized[node].integers if node in quantized else node.value)
            continue
        inputs = [copies[operand] for operand in node.inputs]
        if node.operator == "Gather" and (indices := inputs[1].value) is not None:
            inputs[1] = graph.add_constant(indices.astype(np.min_scalar_type(indices.max())))
        copy = graph.add_operation(
            node.operator, inputs, node.shape, node.dtype, node.parameters, **node.attributes
        )
        for matrix in filter(None, map(quantized.get, node.inputs)):
            copy = graph.add_operation("Mul", [copy, graph.add_constant(matrix.scales)], node.shape)
        copies[node] = copy
    return {name: copies[node] for name, node in outputs.items()}


def _find_matrices(nodes: list[Node]) -> dict[Node, int]:
    """Return the summed axis of each large constant that is only used on one side of matrix products."""
    axes: dict[Node, set[int | None]] = {}
    for node in nodes:
        for position, operand in enumerate(node.inputs):
            if operand.value is not None and operand.size >= _MIN_MATRIX_SIZE:
                axes.setdefault(operand, set()).add(-1 - position if node.operator == "MatMul" else None)
    return {node: axis for node, uses in axes.items() if len(uses) == 1 and (axis := uses.pop())}


def _select_precisions(
    outputs: Mapping[str, Node], summed_axes: Mapping[Node, int], probes: np.ndarray, threshold: float
) -> dict[Node, QuantizedMatrix]:
    """Greedily lower matrices to 16 and then 8 bits, largest first, while the error is within `MAX_ERROR`."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model = build_onnx_model(outputs, summed_axes).SerializeToString()
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])

    def compute_results(matrices: Mapping[Node, QuantizedMatrix]) -> Results:
        values = {node.name: node.value for node in summed_axes}
        values |= {node.name: matrix.integers * matrix.scales for node, matrix in matrices.items()}
        names = ["nearest", "probabilities", "novelty"]
        rows = [session.run(names, {INPUT_NAME: probe[None], **values}) for probe in probes]
        return Results(*map(np.concatenate, zip(*rows, strict=True)))

    def quantize_group(group: list[Node], dtype: type) -> None:
        """Accept the whole group or, by bisection, the parts of it that the error allows."""
        changes = {node: QuantizedMatrix.from_values(node.value, summed_axes[node], dtype) for node in group}
        if compute_results(selected | changes).compute_error(expected, threshold) <= MAX_ERROR:
            selected.update(changes)
        elif len(group) > 1:
            quantize_group(group[: len(group) // 2], dtype)
            quantize_group(group[len(group) // 2 :], dtype)

    selected: dict[Node, QuantizedMatrix] = {}
    expected = compute_results(selected)
    for dtype in (np.int16, np.int8):
        quantize_group(sorted(summed_axes, key=lambda node: -node.size), dtype)
    return selected
