"""Tracing of NumPy calls: a function runs once, and its calls are then replayed on other inputs.

On a few echoes, half of the time goes to checks, slicing, constants and allocation. None of that depends on
the input values, so it is not replayed. As in a CUDA graph, each call writes to a preallocated buffer.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from operator import getitem
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

_VIEW_ATTRIBUTES = ("T", "mT", "real", "imag")
# The commonest functions that take `out` by keyword. Other ufuncs take it faster by position.
_KEYWORD_OUT_FUNCTIONS = (
    *(np.maximum, np.minimum, np.concatenate, np.ndarray.clip),
    *(np.add.reduce, np.maximum.reduce, np.minimum.reduce),
)
_VALUE_SHAPED_FUNCTIONS = (np.unique, np.nonzero, np.flatnonzero)
_VALUE_DEPENDENCE_MESSAGE = (
    "A trace cannot depend on the values of its inputs. Set replayable = False on the scorer."
)


class Trace:
    """The calls of `function`, replayable on arrays of the same shapes and dtypes. It is not thread-safe."""

    def __init__(self, function: Callable[..., Sequence[Any]], *examples: np.ndarray) -> None:
        self._calls: list[Callable[[], Any]] = []
        self._inputs = [example.copy() for example in examples]
        self._outputs = _unwrap(list(function(*(TracedArray(array, self._calls) for array in self._inputs))))

    def __call__(self, *arrays: np.ndarray) -> list[np.ndarray]:
        for buffer, array in zip(self._inputs, arrays, strict=True):
            buffer[...] = array
        for call in self._calls:
            call()
        return [output.copy() for output in self._outputs]


class TracedArray(NDArrayOperatorsMixin):
    """An array that records each call on it. Its values cannot be read, so no branch can depend on them."""

    def __init__(self, array: np.ndarray, calls: list[Callable[[], Any]]) -> None:
        self.array, self.calls = array, calls
        self.shape, self.ndim, self.size = array.shape, array.ndim, array.size
        self.dtype, self.device = array.dtype, array.device

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method == "__call__" and ufunc.signature is None:
            operands = _prepare_operands(operands, self.dtype)
        return self._record_call(ufunc if method == "__call__" else getattr(ufunc, method), operands, options)

    def __array_function__(self, function: Any, _: Any, operands: tuple, options: dict[str, Any]) -> Any:
        if function is np.iscomplexobj:
            return function(self.array)
        if function is np.zeros_like:  # read-only, as no call would clear it again
            zeros = function(self.array, *operands[1:], **options)
            return np.broadcast_to(zeros, zeros.shape)
        if function in _VALUE_SHAPED_FUNCTIONS:
            raise TypeError(_VALUE_DEPENDENCE_MESSAGE)
        return self._record_call(function, operands, options)

    def __getitem__(self, index: Any) -> Any:
        parts = index if isinstance(index, tuple) else [index]
        if any(isinstance(part, TracedArray) and part.dtype == bool for part in parts):
            raise TypeError(_VALUE_DEPENDENCE_MESSAGE)
        return self._record_call(getitem, (self, index), {})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in _VIEW_ATTRIBUTES:
            return TracedArray(getattr(self.array, name), self.calls)
        method = getattr(np.ndarray, name)
        return lambda *operands, **options: self._record_call(method, (self, *operands), options)

    def __len__(self) -> int:
        return len(self.array)

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise TypeError(_VALUE_DEPENDENCE_MESSAGE)

    __bool__ = __array__  # type: ignore[assignment]

    def _record_call(self, function: Any, operands: tuple, options: dict[str, Any]) -> Any:
        call = partial(
            function, *_unwrap(operands), **{name: _unwrap(item) for name, item in options.items()}
        )
        result, first = np.asarray(call()), call.args[0]
        is_view = isinstance(first, np.ndarray) and np.may_share_memory(result, first)
        if "out" in options:
            self.calls.append(call)
        elif not is_view:  # a view changes with its base
            self.calls.append(_bind_output(result, call))
        return TracedArray(result, self.calls)


def _bind_output(result: np.ndarray, call: partial) -> Callable[[], Any]:
    """Return the fastest equivalent of `call` that writes its output to `result`."""
    if call.func in (np.matmul, np.vecdot) and (product := _bind_dot(result, call)):
        return product
    if call.func is np.ndarray.take and len(call.args) == 3 and not call.keywords:
        return partial(call, result, "wrap")  # to check the indices, it would work on a copy
    if call.func in _KEYWORD_OUT_FUNCTIONS:
        return partial(call, out=result)
    if isinstance(call.func, np.ufunc):
        return partial(call, result)
    return lambda: np.copyto(result, call())


def _bind_dot(result: np.ndarray, call: partial) -> Callable[[], Any] | None:
    """Replace an unstacked matrix product with `dot`, which has a third of the call overhead."""
    left, right = call.args
    if np.iscomplexobj(result) or call.keywords.keys() - {"keepdims"}:
        return None
    if call.func is np.vecdot:
        left, right = sorted((left, right), key=np.size, reverse=True)
        left, right = np.atleast_2d(left), right[..., None]
    if any(item.size > math.prod(item.shape[-2:]) or not item.flags.forc for item in (left, right)):
        return None
    left, right = (item.reshape(item.shape[-2:]) for item in (left, right))
    return partial(left.dot, right, result.reshape(left.shape[:-1] + right.shape[1:]))


def _prepare_operands(operands: tuple, dtype: np.dtype) -> tuple[np.ndarray, ...]:
    """Convert and broadcast elementwise operands ahead of time. Either takes longer than a small sum."""
    arrays = [
        np.asarray(item, np.result_type(dtype, item) if type(item) in (int, float, complex) else None)
        for item in _unwrap(operands)
    ]
    shape = np.broadcast_shapes(*(array.shape for array in arrays))

    def prepare(array: np.ndarray, operand: Any) -> np.ndarray:
        if array.size == math.prod(shape):
            return array.reshape(shape)
        if array.size == 1:
            return array.reshape(())
        return array if isinstance(operand, TracedArray) else np.broadcast_to(array, shape).copy()

    return tuple(prepare(*pair) for pair in zip(arrays, operands, strict=True))


def _unwrap(operand: Any) -> Any:
    if type(operand) in (list, tuple):
        return type(operand)(map(_unwrap, operand))
    return operand.array if isinstance(operand, TracedArray) else operand
