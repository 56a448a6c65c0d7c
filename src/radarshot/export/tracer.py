"""A symbolic array that turns the NumPy calls made on it into a graph of ONNX operators.

It implements NumPy's dispatch protocols (NEP 13 and 18), so the code that NumPy runs is traced unchanged.
Calls on constants alone never reach it, which folds them. All floats become float32 and all integers int64.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from onnx import helper

from radarshot.export.graph import Graph, Node, is_dynamic
from radarshot.export.sorting_network import MAX_NETWORK_LENGTH, sort_with_network
from radarshot.utils.numpy_tracer import TracedArray

# In the order of type promotion.
_DTYPES = {"b": np.dtype(bool), "u": np.dtype(np.int64), "i": np.dtype(np.int64), "f": np.dtype(np.float32)}

# The ONNX operators of NumPy functions, by the dtype of the result: the operands', float and bool.
_ARITHMETIC = {"add": "Add", "subtract": "Sub", "multiply": "Mul", "maximum": "Max", "minimum": "Min"}
_ARITHMETIC |= {"negative": "Neg", "absolute": "Abs", "sign": "Sign"}
_REAL = {name: name.title() for name in ("sqrt", "exp", "log", "sin", "cos", "tanh", "floor", "ceil")}
_REAL |= {"divide": "Div", "arctan": "Atan", "rint": "Round", "round": "Round", "reciprocal": "Reciprocal"}
_PREDICATES = {"less": "Less", "less_equal": "LessOrEqual", "equal": "Equal"}
_PREDICATES |= {"greater": "Greater", "greater_equal": "GreaterOrEqual"}
_LOGICAL = {"logical_and": "And", "logical_or": "Or", "logical_xor": "Xor", "logical_not": "Not"}
_LOGICAL |= {"bitwise_and": "And", "bitwise_or": "Or", "bitwise_xor": "Xor", "invert": "Not"}
_REDUCTIONS = {"add": "sum", "maximum": "max", "minimum": "min", "multiply": "prod"}

ELEMENTWISE_OPERATORS = frozenset((_ARITHMETIC | _REAL | _PREDICATES | _LOGICAL).values()) | {"Where", "Pow"}


class UnsupportedOperationError(TypeError):
    """The traced code made a call that has no translation. The message names it."""


class GraphArray(TracedArray):
    """A node of a graph, with the interface of a NumPy array. It has a shape and a dtype, but no values."""

    device = "cpu"

    def __init__(self, graph: Graph, node: Node) -> None:
        self.graph, self.node, self.export_target = graph, node, graph.target
        self.shape, self.ndim, self.size, self.dtype = node.shape, len(node.shape), node.size, node.dtype

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method == "reduce" and ufunc.__name__ in _REDUCTIONS:
            return _call(_REDUCTIONS[ufunc.__name__], *operands, **{"axis": 0} | options)
        return _call(ufunc.__name__ + ("" if method == "__call__" else f".{method}"), *operands, **options)

    def __array_function__(self, function: Any, _: Any, operands: tuple, options: dict[str, Any]) -> Any:
        return _call(function.__name__, *operands, **options)

    def __array_namespace__(self, **_: Any) -> Any:
        return np

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return _call(name, self) if name in ("T", "mT", "real", "imag") else partial(_call, name, self)

    def __getitem__(self, index: Any) -> GraphArray:
        return _select(self, index if isinstance(index, tuple) else (index,))

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise UnsupportedOperationError("a conversion to NumPy, or a branch on the values of an echo")

    __bool__ = __array__  # type: ignore[assignment]

    def apply(
        self, operator: str, operands: Sequence[Any], shape: Sequence[int], *more: Any, **named: Any
    ) -> Any:
        """Add an operation to this array's graph, with the arguments of `Graph.add_operation`."""
        inputs = [self.convert(operand).node for operand in operands]
        return GraphArray(self.graph, self.graph.add_operation(operator, inputs, shape, *more, **named))

    def convert(self, operand: Any, dtype: Any = None) -> GraphArray:
        """Return an array or a constant as a node of this array's graph."""
        dtype = _get_common_dtype(operand) if dtype is None else dtype
        if isinstance(operand, GraphArray):
            return _cast(operand, dtype)
        with np.errstate(over="ignore"):
            value = np.asarray(operand, dtype, order="C")
        # A constant of the batch's length, as from `ones((len(queries), 1))`, repeats its first entry.
        entry = value[(*(slice(1 if is_dynamic(length) else None) for length in value.shape), ...)]
        if entry.size < value.size and (value != entry).any():
            raise UnsupportedOperationError("a constant that depends on the batch size")
        return _broadcast(GraphArray(self.graph, self.graph.add_constant(entry)), value.shape)

    def compute_dft(self, imag: Any, size: int, inverse: bool) -> tuple[GraphArray, GraphArray]:
        """Implement `radarshot.dsp.fourier.compute_dft` with ONNX's DFT operator."""
        parts = [self, 0 * self if imag is None else imag]
        signal = _stack([part.reshape(-1, self.shape[-1]) for part in parts], -1)
        spectrum = self.apply("DFT", [signal], (len(signal), size, 2), None, (size,), inverse=int(inverse))
        spectrum = (size * spectrum if inverse else spectrum).reshape(*self.shape[:-1], size, 2)
        return spectrum[..., 0], spectrum[..., 1]


def _call(name: str, *operands: Any, out: Any = None, **options: Any) -> Any:
    """Translate a NumPy function or method. An in-place call rebinds its output array."""
    if name not in _TRANSLATIONS:
        raise UnsupportedOperationError(f"the function {name}")
    result = _TRANSLATIONS[name](*operands, **options)
    if isinstance(output := out[0] if isinstance(out, tuple) else out, GraphArray):
        output.node = _cast(result, output.dtype).node
        return output
    return result


def _get_common_dtype(*operands: Any) -> np.dtype:
    """Return the dtype to which arrays and scalars are promoted."""
    kinds = {(item if hasattr(item, "dtype") else np.asarray(item)).dtype.kind for item in operands}
    if not kinds <= _DTYPES.keys():
        raise UnsupportedOperationError("values that are not real numbers")
    return _DTYPES[max(kinds, key=list(_DTYPES).index)]


def _convert_all(operands: Sequence[Any], dtype: Any = None) -> list[GraphArray]:
    array = next(operand for operand in operands if isinstance(operand, GraphArray))
    return [
        array.convert(operand, _get_common_dtype(*operands) if dtype is None else dtype)
        for operand in operands
    ]


def _cast(x: GraphArray, dtype: Any, **_: Any) -> GraphArray:
    if (dtype := _get_common_dtype(np.empty(0, dtype))) == x.dtype:
        return GraphArray(x.graph, x.node)
    return x.apply("Cast", [x], x.shape, dtype, to=helper.np_dtype_to_tensor_dtype(dtype))


# Elementwise functions


def _apply_elementwise(operator: str, *operands: Any, dtype: Any = None, result_dtype: Any = None) -> Any:
    arrays = _convert_all(operands, dtype)
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    return arrays[0].apply(operator, arrays, shape, result_dtype)


def _apply_logical(operator: str, *operands: Any) -> GraphArray:
    if _get_common_dtype(*operands) != np.dtype(bool):
        raise UnsupportedOperationError("a logical or bitwise operation on numbers")
    return _apply_elementwise(operator, *operands)


def _choose(condition: Any, x: Any, y: Any) -> GraphArray:
    _, x, y = arrays = _convert_all([condition, x, y], _get_common_dtype(x, y))
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    return x.apply("Where", [x.convert(condition, bool), x, y], shape, x.dtype)


def _raise_to_power(base: Any, exponent: Any) -> GraphArray:
    if not np.isscalar(exponent) or (float(exponent).is_integer() and exponent != 2):  # type: ignore[arg-type]
        return _apply_elementwise("Pow", base, exponent, dtype=np.float32)
    if exponent in (0.5, 2):
        return np.sqrt(base) if exponent == 0.5 else base * base
    return np.exp(exponent * np.log(base))  # ONNX Runtime does not vectorize Pow.


def _compute_remainder(x: Any, y: Any) -> GraphArray:
    return x - y * np.floor(x / y) if _get_common_dtype(x, y).kind == "f" else _apply_elementwise("Mod", x, y)


def _compute_arctan2(y: Any, x: Any) -> GraphArray:
    angle = np.arctan(y / np.where(x == 0, 1e-30, x))
    return np.where(x < 0, np.where(y < 0, angle - np.pi, angle + np.pi), angle)


def _clip(x: Any, min: Any = None, max: Any = None) -> GraphArray:
    x = x if min is None else np.maximum(x, min)
    return x if max is None or max is np.inf else np.minimum(x, max)


# Reductions and products


def _reduce(operator: str, x: GraphArray, axis: Any = None, *, keepdims: bool = False) -> GraphArray:
    axes = tuple(sorted(normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)))
    kept = [1 if index in axes else length for index, length in enumerate(x.shape)]
    if operator.startswith("Arg"):
        (axis,) = axes
        x = x.apply(operator, [x], kept, np.int64, axis=axis)
    elif math.prod(kept) < x.size:
        result = x.apply(operator, [x.astype(np.float32)], kept, None, (axes,))
        x = result.astype(np.int64 if x.dtype == bool and operator == "ReduceSum" else x.dtype)
    return x if keepdims else x.reshape([length for index, length in enumerate(kept) if index not in axes])


def _compute_mean(x: GraphArray, axis: Any = None, *, keepdims: bool = False) -> GraphArray:
    total = x.sum(axis, keepdims=keepdims)
    return total * (total.size / x.size)


def _compute_variance(
    x: GraphArray, axis: Any = None, *, correction: float = 0, keepdims: bool = False
) -> Any:
    total = ((x - x.mean(axis, keepdims=True)) ** 2).sum(axis, keepdims=keepdims)
    return total / (x.size / total.size - correction)


def _compute_norm(x: GraphArray, *, axis: Any = None, keepdims: bool = False) -> GraphArray:
    return np.sqrt((x * x).sum(axis, keepdims=keepdims))


def _accumulate(x: GraphArray, axis: int = -1) -> GraphArray:
    return x.apply("CumSum", [x], x.shape, None, (normalize_axis_index(axis, x.ndim),))


def _multiply_matrices(left: Any, right: Any) -> GraphArray:
    if np.ndim(right) == 1:
        return (left @ right[:, None])[..., 0]
    if np.ndim(left) == 1:
        return (left[None] @ right)[..., 0, :]
    left, right = _convert_all([left, right], np.float32)
    shape = (*np.broadcast_shapes(left.shape[:-2], right.shape[:-2]), left.shape[-2], right.shape[-1])
    if left.export_target == "c" and left.shape == shape and _is_circulant(right.node.value, len(left)):
        # A depthwise convolution stores one column of each matrix.
        wrapped = _concatenate([left, left[..., :-1]], -1).transpose(1, 0, 2)
        filters = right.node.value[:, None, :, 0]
        result = left.apply("Conv", [wrapped, filters], (shape[1], shape[0], shape[2]), group=len(left))
        return result.transpose(1, 0, 2)
    return left.apply("MatMul", [left, right], shape)


def _is_circulant(matrices: np.ndarray | None, count: int) -> bool:
    if matrices is None or matrices.ndim != 3 or len(matrices) != count:
        return False
    return matrices.shape[1] > 1 and np.array_equal(matrices, np.roll(matrices, (1, 1), (1, 2)))


def _multiply_vectors(x: Any, y: Any, *, axis: int = -1, keepdims: bool = False) -> GraphArray:
    x, y = (x, y) if isinstance(x, GraphArray) else (y, x)
    if axis == -1 and np.ndim(y) == 1:
        product = x @ y[:, None]
    elif axis == -1 and x.export_target == "c":  # This needs no buffer for the products.
        product = (x[..., None, :] @ y[..., None])[..., 0]
    else:
        return (x * y).sum(axis, keepdims=keepdims)
    return product if keepdims else product[..., 0]


def _sort(x: GraphArray, axis: int = -1, **_: Any) -> GraphArray:
    axis = normalize_axis_index(axis, x.ndim)
    if x.export_target == "onnx" and x.shape[axis] <= MAX_NETWORK_LENGTH:
        return sort_with_network(x, axis)
    return x.apply("TopK", [x], x.shape, None, ((x.shape[axis],),), axis=axis, largest=0)


# Shapes and indexing


def _create_placeholder(x: GraphArray) -> np.ndarray:
    """Return an array of the same shape that takes no memory, on which NumPy can infer a view's shape."""
    return np.broadcast_to(False, x.shape)


def _reshape(x: GraphArray, *lengths: Any, shape: Any = None, copy: Any = None) -> GraphArray:
    shape = _create_placeholder(x).reshape(*lengths or [shape]).shape
    if sum(map(is_dynamic, shape)) > 1:
        raise UnsupportedOperationError("two axes that grow with the batch size")
    if x.node.value is not None:
        return GraphArray(x.graph, x.graph.add_constant(x.node.value.reshape(shape)))
    source = GraphArray(x.graph, x.node.inputs[0] if x.node.operator == "Reshape" else x.node)
    return source if shape == source.shape else x.apply("Reshape", [source], shape)


def _apply_reshaping(function: Callable, x: GraphArray, *operands: Any, **options: Any) -> GraphArray:
    return x.reshape(function(_create_placeholder(x), *operands, **options).shape)


def _apply_permutation(function: Callable, x: GraphArray, *operands: Any, **options: Any) -> GraphArray:
    # The shape of this empty array lists the axes.
    axes = function(np.empty(range(x.ndim)), *operands, **options).shape
    shape, long_axes = [x.shape[axis] for axis in axes], [axis for axis in axes if x.shape[axis] > 1]
    return x.reshape(shape) if long_axes == sorted(long_axes) else x.apply("Transpose", [x], shape, perm=axes)


def _transpose(x: np.ndarray, *positional: Any, axes: Any = None) -> np.ndarray:
    return x.transpose(*positional or [axes])


def _broadcast(x: GraphArray, shape: Sequence[int]) -> GraphArray:
    x = x.reshape((1,) * (len(shape) - x.ndim) + x.shape)
    return x if x.shape == tuple(shape) else x.apply("Expand", [x], shape)


def _fill(x: GraphArray, fill_value: Any, dtype: Any = None) -> GraphArray:
    return _broadcast(x.convert(np.full((1,) * x.ndim, fill_value, dtype or x.dtype)), x.shape)


def _concatenate(arrays: Sequence[Any], axis: int = 0) -> GraphArray:
    first, *others = parts = [part for part in _convert_all(arrays) if part.size]
    shape, axis = list(first.shape), normalize_axis_index(axis, first.ndim)
    shape[axis] = sum(part.shape[axis] for part in parts)
    return first.apply("Concat", parts, shape, axis=axis) if others else first


def _stack(arrays: Sequence[Any], axis: int = 0) -> GraphArray:
    return _concatenate([np.expand_dims(array, axis) for array in arrays], axis)


def _take(x: GraphArray, indices: Any, axis: int = 0) -> GraphArray:
    if _get_common_dtype(indices) != np.int64:
        raise UnsupportedOperationError("indexing with a mask")
    axis = normalize_axis_index(axis, x.ndim)
    if not isinstance(indices, GraphArray):
        indices = np.mod(indices, x.shape[axis])
        if (
            x.export_target == "onnx"
            and axis == x.ndim - 1
            and (padded := _pad_edges(x, indices)) is not None
        ):
            return padded
    indices = x.convert(indices)
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    result = x.apply("Gather", [x, indices.reshape(-1)], (*before, indices.size, *after), axis=axis)
    return result.reshape(*before, *indices.shape, *after)


def _pad_edges(x: GraphArray, indices: np.ndarray) -> GraphArray | None:
    """Return `x[..., indices]` if that repeats the edges. ONNX Runtime gathers single elements slowly."""
    padding = (indices.size - x.shape[-1]) // 2
    if padding < 1 or not np.array_equal(indices, np.pad(np.arange(x.shape[-1]), padding, "edge")):
        return None
    before, after = (_broadcast(x[..., edge, None], (*x.shape[:-1], padding)) for edge in (0, -1))
    return _concatenate([before, x, after], -1)


def _take_along_axis(x: Any, indices: Any, axis: int = -1) -> GraphArray:
    x, axis = _convert_all([x, indices], _get_common_dtype(x))[0], normalize_axis_index(axis, x.ndim)
    if indices.size == indices.shape[axis]:
        return _take(x, indices.reshape(-1), axis)
    shape = (*x.shape[:axis], indices.shape[axis], *x.shape[axis + 1 :])
    return x.apply("GatherElements", [x, _broadcast(x.convert(indices), shape)], shape, axis=axis)


def _select(x: GraphArray, index: tuple) -> GraphArray:
    """Index with slices, integers and new axes, or with slices and one integer array."""
    entries = [entry for entry in index if entry is not None]
    position = next((i for i, entry in enumerate(entries) if entry is ...), len(entries))
    entries[position : position + 1] = [slice(None)] * (x.ndim - len(entries) + (position < len(entries)))
    if array_axes := [axis for axis, entry in enumerate(entries) if np.ndim(entry)]:
        if sum(not isinstance(entry, slice) and entry is not ... for entry in index) > 1:
            raise UnsupportedOperationError("an array index beside another array, an integer or None")
        indices, entries[array_axes[0]] = entries[array_axes[0]], slice(None)
        return _take(_select(x, tuple(entries)), indices, array_axes[0])
    shape = _create_placeholder(x)[index].shape
    for axis, (entry, length) in enumerate(zip(entries, x.shape, strict=True)):
        span = range(length)[entry if isinstance(entry, slice) else slice(entry, entry + 1 or None)]
        if span == range(length):
            continue
        if is_dynamic(length):
            raise UnsupportedOperationError("a slice of the batch")
        if span.step < 0:
            x = _take(x, list(span), axis)
        else:
            sliced = (*x.shape[:axis], len(span), *x.shape[axis + 1 :])
            x = x.apply("Slice", [x], sliced, None, ((span.start,), (span.stop,), (axis,), (span.step,)))
    return x.reshape(shape)


def _reorder(function: Callable, x: GraphArray, *operands: Any, axis: int, **options: Any) -> GraphArray:
    """Translate a function that selects entries along one axis, by applying it to their indices."""
    return _take(x, function(np.arange(x.shape[axis]), *operands, **options), axis)


_TRANSLATIONS: dict[str, Callable[..., Any]] = {
    **{name: partial(_apply_elementwise, operator) for name, operator in _ARITHMETIC.items()},
    **{name: partial(_apply_elementwise, operator, dtype=np.float32) for name, operator in _REAL.items()},
    **{name: partial(_apply_elementwise, op, result_dtype=bool) for name, op in _PREDICATES.items()},
    **{name: partial(_apply_logical, operator) for name, operator in _LOGICAL.items()},
    **{name: partial(_reduce, f"Reduce{name.title()}") for name in _REDUCTIONS.values()},
    **{f.__name__: partial(_apply_reshaping, f) for f in (np.expand_dims, np.squeeze)},
    **{f.__name__: partial(_apply_permutation, f) for f in (np.moveaxis, np.swapaxes)},
    **{f.__name__: partial(_reorder, f) for f in (np.flip, np.roll, np.repeat)},
    **dict.fromkeys(["T", "transpose"], partial(_apply_permutation, _transpose)),
    **dict.fromkeys(["mT", "matrix_transpose"], partial(_apply_permutation, np.matrix_transpose)),
    **dict.fromkeys(["copy", "real", "positive"], lambda x: x.astype(x.dtype)),
    **dict.fromkeys(["norm", "vector_norm"], _compute_norm),
    **dict.fromkeys(["cumsum", "cumulative_sum"], _accumulate),
    "all": lambda x, *axes, **options: x.astype(bool).min(*axes, **options),
    "any": lambda x, *axes, **options: x.astype(bool).max(*axes, **options),
    "arctan2": _compute_arctan2,
    "argmax": partial(_reduce, "ArgMax"),
    "argmin": partial(_reduce, "ArgMin"),
    "astype": _cast,
    "broadcast_to": _broadcast,
    "clip": _clip,
    "concatenate": _concatenate,
    "full_like": _fill,
    "hypot": lambda x, y: np.sqrt(x * x + y * y),
    "iscomplexobj": lambda x: False,
    "isfinite": lambda x: np.abs(x) < np.inf,
    "log10": lambda x: np.log(x) / math.log(10),
    "log1p": lambda x: np.log(1 + x),
    "log2": lambda x: np.log(x) / math.log(2),
    "logaddexp": lambda x, y: np.maximum(x, y) + np.log1p(np.exp(-np.abs(x - y))),
    "matmul": _multiply_matrices,
    "mean": _compute_mean,
    "ndim": lambda x: x.ndim,
    "not_equal": lambda x, y: ~(x == y),
    "ones_like": lambda x, dtype=None: _fill(x, 1, dtype),
    "power": _raise_to_power,
    "ravel": lambda x: x.reshape(-1),
    "remainder": _compute_remainder,
    "reshape": _reshape,
    "sort": _sort,
    "square": lambda x: x * x,
    "stack": _stack,
    "std": lambda *operands, **options: np.sqrt(_compute_variance(*operands, **options)),
    "take": _take,
    "take_along_axis": _take_along_axis,
    "var": _compute_variance,
    "vecdot": _multiply_vectors,
    "where": _choose,
    "zeros_like": lambda x, dtype=None: _fill(x, 0, dtype),
}
