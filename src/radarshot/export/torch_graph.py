"""The ONNX graph of a scorer that runs on torch tensors, such as a neural network."""

import logging
import warnings
from typing import Any

import onnx
import torch
from onnx_ir.passes import common as passes
from onnxscript import opset18, optimizer
from torch import Tensor, nn

from radarshot.export.graph import BATCH_AXIS_NAME, INPUT_NAME
from radarshot.export.pipeline import Outputs, Pipeline

# torch.export would specialize a dynamic axis on an example of length 0 or 1.
_EXAMPLE_BATCH_SIZE = 7


def trace_with_torch(pipeline: Pipeline, numeric: bool, batch_size: int | None) -> onnx.ModelProto:
    """Return the ONNX model of `pipeline`. A `batch_size` of None is dynamic."""
    module = _InferenceModule(pipeline, numeric).eval()
    # The exporter warns about its own internals and about torchvision, which is not used.
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            program = torch.onnx.export(
                module,
                (torch.ones(batch_size or _EXAMPLE_BATCH_SIZE, *pipeline.input_shape),),
                input_names=[INPUT_NAME],
                output_names=Outputs._fields,
                dynamic_shapes=None if batch_size else ({0: BATCH_AXIS_NAME},),
                # The optimizer treats a term below 1e-8 as zero, which removes the guards against 0 / 0.
                optimize=False,
                custom_translation_table={torch.ops.aten.sort.stable: _translate_sort},
                verbose=False,
            )
            assert program is not None
            optimizer.inline(program.model)
            optimizer.fold_constants(program.model, onnx_shape_inference=True)
            passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(program.model)
            passes.DeduplicateInitializersPass(size_limit=2**24)(program.model)
            passes.CommonSubexpressionEliminationPass()(program.model)
            optimizer.remove_unused_nodes(program.model)
    finally:
        logger.setLevel(level)
    model = program.model_proto
    graph = model.graph
    for item in (graph, *graph.node, *graph.value_info, *graph.input, *graph.output, *graph.initializer):
        del item.metadata_props[:]  # stack traces, which contain local paths
    return model


def _translate_sort(values: Any, stable: bool = True, dim: int = -1, descending: bool = False) -> Any:
    """Translate the array API's stable sort, which the exporter lacks."""
    count: Any = opset18.Constant(value_ints=[values.shape[dim]])
    return opset18.TopK(values, count, axis=dim, largest=descending, sorted=True)


class _InferenceModule(nn.Module):
    def __init__(self, pipeline: Pipeline, numeric: bool) -> None:
        super().__init__()
        self.pipeline, self.scorer, self.numeric = pipeline, pipeline.scorer.on_torch(), numeric

    def forward(self, profiles: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.pipeline.compute_outputs(profiles, self.scorer, self.numeric))
