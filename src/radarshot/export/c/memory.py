"""Static memory planning: tensors whose lifetimes do not overlap share the space of an arena."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from radarshot.export.graph import Node
from radarshot.export.tracer import ELEMENTWISE_OPERATORS

# Integers are indices, for which 64 bits would need library calls on a 32-bit processor.
C_TYPES = {"float32": "float", "int64": "int32_t", "bool": "bool"}
_ITEM_SIZES = {"float": 4, "int32_t": 4, "bool": 1, "uint8_t": 1}


@dataclass(eq=False)
class _Buffer:
    """Space in the arena `name` or, if `size` is 0, the read-only array `name`."""

    name: str
    size: int = 0
    first_step: int = 0
    last_step: int = 0
    offset: int = 0


class _View(NamedTuple):
    buffer: _Buffer
    offset: int = 0


class MemoryPlan:
    """The address of every tensor. There is an arena per C type, as C forbids aliasing between types.

    Attributes:
        steps: The nodes that need a call, in order. The others are constants, or views of their input.
        arena_sizes: The element count of the arena of each C type.
    """

    def __init__(self, nodes: list[Node], outputs: Collection[Node]) -> None:
        self.steps = [node for node in nodes if node.inputs and _get_view_offset(node) is None]
        last_uses = _find_last_uses(nodes, outputs)
        self._views: dict[Node, _View] = {}
        self._index_views: dict[Node, _View] = {}
        for node in nodes:
            self._views[node] = view = self._assign_view(node)
            view.buffer.last_step = max(view.buffer.last_step, last_uses[node])
            if node.operator == "TopK":  # It also writes indices, which nothing reads.
                self._index_views[node] = _View(_Buffer("uint8_t", node.size, node.index, node.index))
        views = [*self._views.values(), *self._index_views.values()]
        self.arena_sizes = _pack_buffers(
            list(dict.fromkeys(view.buffer for view in views if view.buffer.size))
        )

    @property
    def byte_count(self) -> int:
        return sum(_ITEM_SIZES[c_type] * size for c_type, size in self.arena_sizes.items())

    def format_address(self, node: Node) -> str:
        """Return a C expression that points to the node's first element."""
        return _format_view(self._views[node])

    def format_arguments(self, node: Node) -> str:
        """Return the arguments of the node's kernel: its inputs, then its outputs."""
        indices = [self._index_views[node]] if node in self._index_views else []
        views = [self._views[tensor] for tensor in (*node.inputs, node)] + indices
        return ", ".join(map(_format_view, views))

    def _assign_view(self, node: Node) -> _View:
        if not node.inputs:
            return _View(_Buffer(node.name))
        views = [self._views[operand] for operand in node.inputs]
        if (offset := _get_view_offset(node)) is not None:
            return _View(views[0].buffer, views[0].offset + offset)
        # The kernels of Max and Min copy their first input to the output before they read the second.
        if node.operator in ELEMENTWISE_OPERATORS or node.operator == "TopK":
            for operand, view in zip(node.inputs, views[:1] if node.operator in ("Max", "Min") else views):  # noqa: B905
                is_whole = operand.dtype == node.dtype and view.buffer.size == operand.size == node.size
                has_other_views = any(
                    other_view.buffer is view.buffer and other.size != node.size
                    for other, other_view in zip(node.inputs, views, strict=True)
                )
                if is_whole and view.buffer.last_step == node.index and not has_other_views:
                    return view
        return _View(_Buffer(C_TYPES[node.dtype.name], node.size, node.index))


def _find_last_uses(nodes: list[Node], outputs: Collection[Node]) -> dict[Node, int]:
    """Return the index of the last node that reads each node, directly or through views."""
    last_uses = {node: nodes[-1].index + 1 if node in outputs else node.index for node in nodes}
    for node in reversed(nodes):
        last_use = node.index if _get_view_offset(node) is None else last_uses[node]
        for operand in node.inputs:
            last_uses[operand] = max(last_uses[operand], last_use)
    return last_uses


def _get_view_offset(node: Node) -> int | None:
    """Return the offset of a node that is a contiguous part of its input, and otherwise None."""
    if node.operator == "Slice":
        start, _, axis, step = map(int, np.ravel(node.parameters))
        if math.prod(node.shape[:axis]) == 1 and step == 1:
            return start * math.prod(node.shape[axis + 1 :])
    return 0 if node.operator == "Reshape" else None


def _pack_buffers(buffers: list[_Buffer]) -> dict[str, int]:
    """Set the offsets by first fit, largest buffer first, and return the size of each arena."""
    packed: list[_Buffer] = []
    sizes: dict[str, int] = {}
    for buffer in sorted(buffers, key=lambda buffer: -buffer.size):
        conflicts = (
            other
            for other in packed
            if other.name == buffer.name
            and max(other.first_step, buffer.first_step) <= min(other.last_step, buffer.last_step)
        )
        for other in sorted(conflicts, key=lambda other: other.offset):
            if other.offset < buffer.offset + buffer.size:
                buffer.offset = max(buffer.offset, other.offset + other.size)
        packed.append(buffer)
        sizes[buffer.name] = max(sizes.get(buffer.name, 0), buffer.offset + buffer.size)
    return sizes


def _format_view(view: _View) -> str:
    array = f"{view.buffer.name.removesuffix('_t')}_arena" if view.buffer.size else view.buffer.name
    return f"{array} + {offset}" if (offset := view.buffer.offset + view.offset) else array
