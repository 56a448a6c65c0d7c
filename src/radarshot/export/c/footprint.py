"""The memory and arithmetic that generated code needs on a 32-bit microcontroller."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from radarshot.export.c.kernels import Kernels
from radarshot.export.c.memory import MemoryPlan
from radarshot.export.graph import Node

# Bytes of Thumb-2 code, fitted to builds by arm-none-eabi-gcc -Os. The first includes newlib's libm.
_BASE_CODE_BYTES, _BYTES_PER_KERNEL, _BYTES_PER_CALL = 1000, 42, 20
_BASE_STACK_BYTES = 512
# The kernels that keep a row of their output on the stack, and the bytes per element of that row.
_ROW_BUFFERS = {"DFT": 16, "TopK": 8}


class Footprint(NamedTuple):
    """The cost of `radarshot_identify`."""

    flash_bytes: int
    """The constants, and an estimate of the code for a Cortex-M4."""
    ram_bytes: int
    """The arenas, and an estimate of the stack. The caller's copy of the echo is not included."""
    multiply_add_count: int
    """Those of the matrix products, convolutions and Fourier transforms of one echo."""


def estimate_footprint(constants: Sequence[Node], kernels: Kernels, plan: MemoryPlan) -> Footprint:
    """Return the footprint of the program that consists of these parts."""
    data_bytes = sum(node.size * min(node.dtype.itemsize, 4) for node in constants)
    twiddle_bytes = sum(8 * node.shape[1] for node in plan.steps if node.operator == "DFT")
    code_bytes = _BYTES_PER_KERNEL * len(set(kernels.names.values())) + _BYTES_PER_CALL * len(plan.steps)
    row_bytes = max(
        _ROW_BUFFERS[node.operator] * node.shape[node.attributes.get("axis", 1)]
        if node.operator in _ROW_BUFFERS
        else 0
        for node in plan.steps
    )
    return Footprint(
        data_bytes + twiddle_bytes + _BASE_CODE_BYTES + code_bytes,
        plan.byte_count + _BASE_STACK_BYTES + row_bytes,
        sum(map(_count_multiply_adds, plan.steps)),
    )


def _count_multiply_adds(node: Node) -> int:
    if node.operator == "DFT":
        length = node.shape[1]  # Only a power of two has a fast transform.
        return node.size * (round(math.log2(length)) if length.bit_count() == 1 else 2 * length)
    if node.operator in ("MatMul", "Conv"):
        return node.size * node.inputs[node.operator == "Conv"].shape[-1]
    return 0
