"""A computation graph of ONNX operators with static shapes, and its conversion to an ONNX model."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET_VERSION, _IR_VERSION = 18, 10
# A dynamic batch is traced at this size. It is prime, so only its multiples vary with the batch.
DYNAMIC_BATCH_SIZE = 100_003
BATCH_AXIS_NAME, INPUT_NAME = "echoes", "profiles"

type Shape = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Node:
    """One tensor: the result of an ONNX operator, the "Input" or a "Constant"."""

    index: int
    """The position in the order of execution."""
    operator: str
    inputs: tuple[Node, ...]
    shape: Shape
    dtype: np.dtype
    parameters: tuple[Any, ...] = ()
    """The operator's remaining inputs, which are integer constants such as axes."""
    attributes: Mapping[str, Any] = field(default_factory=dict)
    value: Any = None
    """The array of a constant."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def name(self) -> str:
        return INPUT_NAME if self.operator == "Input" else f"{self.operator.lower()}_{self.index}"


class Graph:
    """Creates nodes, and reuses an existing one for an equal constant or operation.

    Args:
        target: With "c", the traced code prefers small constants and buffers to large matrix products.
    """

    def __init__(self, target: Literal["onnx", "c"]) -> None:
        self.target = target
        self._nodes: dict[tuple, Node] = {}

    def add_operation(
        self,
        operator: str,
        inputs: Sequence[Node],
        shape: Sequence[int],
        dtype: Any = None,
        parameters: tuple[Any, ...] = (),
        **attributes: Any,
    ) -> Node:
        """Return the node of an operation. `dtype` defaults to that of the first input."""
        dtype = inputs[0].dtype if dtype is None else np.dtype(dtype)
        description = (operator, tuple(inputs), tuple(map(int, shape)), dtype, parameters)
        node = Node(len(self._nodes), *description, attributes)
        return self._nodes.setdefault((*description, *attributes.items()), node)

    def add_constant(self, value: np.ndarray) -> Node:
        node = Node(len(self._nodes), "Constant", (), value.shape, value.dtype, value=value)
        return self._nodes.setdefault((value.shape, value.dtype, value.tobytes()), node)


def is_dynamic(length: int) -> bool:
    """Return whether an axis of this length grows with the batch."""
    return length > 0 and length % DYNAMIC_BATCH_SIZE == 0


def sort_topologically(outputs: Iterable[Node]) -> list[Node]:
    """Return the nodes that `outputs` depend on, in the order of execution."""
    nodes, pending = set(), list(outputs)
    while pending:
        if (node := pending.pop()) not in nodes:
            nodes.add(node)
            pending += node.inputs
    return sorted(nodes, key=lambda node: node.index)


def build_onnx_model(outputs: Mapping[str, Node], parameters: Iterable[Node] = ()) -> onnx.ModelProto:
    """Return the model of the named outputs. The constants in `parameters` become inputs."""
    nodes = sort_topologically(outputs.values())
    inputs = [node for node in nodes if node.operator == "Input"] + list(parameters)
    operations: list[onnx.NodeProto] = []
    constants = {node.name: node.value for node in nodes if node.value is not None and node not in inputs}
    for node in nodes:
        if node.inputs:
            operations += convert_node(node, [operand.name for operand in node.inputs], constants)
    operations += [helper.make_node("Identity", [node.name], [name]) for name, node in outputs.items()]
    return assemble_model(operations, {node.name: node for node in inputs}, outputs, constants)


def convert_node(node: Node, input_names: list[str], constants: dict[str, Any]) -> list[onnx.NodeProto]:
    """Return the ONNX nodes that compute `node.name`, and add their integer parameters to `constants`."""

    def add_integers(values: Any) -> str:
        name = "_".join(map(str, ["integers", np.ndim(values), *np.ravel(values)])).replace("-", "minus")
        constants[name] = np.array(values, np.int64)
        return name

    operations, names = [], input_names + [add_integers(values) for values in node.parameters]
    if node.operator == "Reshape":
        names.append(add_integers([-1 if is_dynamic(length) else length for length in node.shape]))
    elif node.operator == "Expand":
        pairs = zip(node.shape, node.inputs[0].shape, strict=True)
        repeats = [1 if length == old_length else length for length, old_length in pairs]
        per_echo, fixed = np.divmod(repeats, DYNAMIC_BATCH_SIZE)
        names.append(f"{node.name}_shape" if any(map(is_dynamic, repeats)) else add_integers(repeats))
        if any(map(is_dynamic, repeats)):
            operations = [
                helper.make_node("Shape", [INPUT_NAME], [f"{node.name}_batch"], end=1),
                helper.make_node(
                    "Mul", [f"{node.name}_batch", add_integers(per_echo)], [f"{node.name}_part"]
                ),
                helper.make_node("Add", [f"{node.name}_part", add_integers(fixed)], names[-1:]),
            ]
    output_names = [node.name, f"{node.name}_indices"] if node.operator == "TopK" else [node.name]
    return [*operations, helper.make_node(node.operator, names, output_names, **node.attributes)]


def assemble_model(
    operations: Sequence[onnx.NodeProto],
    inputs: Mapping[str, Node],
    outputs: Mapping[str, Node],
    constants: Mapping[str, np.ndarray],
) -> onnx.ModelProto:
    """Return a model whose named inputs and outputs have the shapes and dtypes of the given nodes."""

    def describe(tensors: Mapping[str, Node]) -> list[onnx.ValueInfoProto]:
        return [
            helper.make_tensor_value_info(
                name,
                helper.np_dtype_to_tensor_dtype(node.dtype),
                [BATCH_AXIS_NAME if is_dynamic(length) else length for length in node.shape],
            )
            for name, node in tensors.items()
        ]

    initializers = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    return helper.make_model(
        helper.make_graph(operations, "recognizer", describe(inputs), describe(outputs), initializers),
        opset_imports=[helper.make_opsetid("", OPSET_VERSION)],
        ir_version=_IR_VERSION,
        producer_name="radarshot",
    )
