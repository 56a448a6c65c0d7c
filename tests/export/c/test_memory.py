import numpy as np
import pytest

from radarshot.export.c.memory import MemoryPlan
from radarshot.export.graph import Graph, sort_topologically
from radarshot.export.tracer import GraphArray

OPERATIONS = [
    lambda x, y: x + y,
    lambda x, y: np.maximum(x, y),
    lambda x, y: x - x[:1],
    lambda x, y: np.exp(x.reshape(-1)).reshape(4, 4),
    lambda x, y: np.concatenate([x[2:], -y[:2]]),
    lambda x, y: np.where(x > y, x.T, np.sort(y)),
    lambda x, y: x @ y,
]


def create_input():
    graph = Graph("c")
    return GraphArray(graph, graph.add_operation("Input", [], (4, 4), np.float32))


def get_cells(plan, node):
    array, _, offset = plan.format_address(node).partition(" + ")
    return [(array, int(offset or 0) + index) for index in range(node.size)]


@pytest.mark.parametrize("seed", range(30))
def test_no_tensor_is_overwritten_before_its_last_use(seed):
    rng, arrays = np.random.default_rng(seed), [create_input()]
    for _ in range(25):
        first, second = rng.integers(max(0, len(arrays) - 4), len(arrays), 2)
        arrays.append(rng.choice(OPERATIONS)(arrays[first], arrays[second]))
    outputs = [arrays[12].node, arrays[-1].node]
    plan, writers = MemoryPlan(sort_topologically(outputs), outputs), {}

    def assert_intact(node):
        source = node
        while source.inputs and source not in plan.steps:
            source = source.inputs[0]
        assert {writers.get(cell) for cell in get_cells(plan, node)} == {source if source.inputs else None}

    for step in plan.steps:
        cells = get_cells(plan, step)
        for position, operand in enumerate(step.inputs):
            assert_intact(operand)
            if set(cells) & set(get_cells(plan, operand)):
                assert cells == get_cells(plan, operand)
                assert step.operator not in ("MatMul", "Transpose", "Concat")
                assert step.operator != "Max" or get_cells(plan, step.inputs[0]) == cells, position
        writers |= dict.fromkeys(cells, step)
    for output in outputs:
        assert_intact(output)


def test_elementwise_chain_runs_in_one_buffer():
    output = np.sqrt(np.exp(-create_input()).reshape(-1) + 1).node
    assert MemoryPlan(sort_topologically([output]), [output]).arena_sizes == {"float": 16}
