"""Export of a recognizer as one ONNX file, which needs neither torch nor radarshot to run."""

import json
from importlib.util import find_spec

import numpy as np
import onnx
from onnx import helper, numpy_helper

from radarshot.exceptions import MissingDependencyError
from radarshot.export.graph import build_onnx_model
from radarshot.export.pipeline import Pipeline
from radarshot.persistence.atomic import PathLike, write_atomically

FORMAT_VERSION = 2


def export_onnx(
    pipeline: Pipeline, path: PathLike, numeric: bool, batch_size: int | None, overwrite: bool
) -> None:
    """Write a graph from raw echoes, `profiles`, to `probabilities`, `novelty`, `unknown` and `nearest`."""
    gallery, support = pipeline.gallery, pipeline.gallery.support
    model, class_names = _build_model(pipeline, numeric, batch_size), [str(name) for name in gallery.names]
    if not numeric:
        _replace_index_with_name(model.graph, class_names)
    metadata = {
        "format_version": FORMAT_VERSION,
        "targets": class_names,
        "method": gallery.model.method,
        "domain": support.domain,
        "gain": support.gain,
        "cell_size": support.cell_size,
        "frequency": None if support.frequency is None else support.frequency.tolist(),
        "false_rejection": gallery.false_rejection,
    }
    helper.set_model_props(
        model, {name: json.dumps(value, ensure_ascii=False) for name, value in metadata.items()}
    )
    with write_atomically(path, "ONNX export", overwrite) as temporary_path:
        temporary_path.write_bytes(model.SerializeToString())


def _build_model(pipeline: Pipeline, numeric: bool, batch_size: int | None) -> onnx.ModelProto:
    """Trace the scorer's NumPy calls or, if it needs tensors, its `on_torch()` copy."""
    try:
        return build_onnx_model(pipeline.trace("onnx", batch_size, numeric))
    except (TypeError, AttributeError) as error:
        if not (find_spec("torch") and find_spec("onnxscript")):
            raise MissingDependencyError(
                f"{pipeline.gallery.model.method} can be exported only through PyTorch ({error}). "
                'In the source directory, run: pip install ".[onnx,torch]"'
            ) from error
    from radarshot.export.torch_graph import trace_with_torch

    return trace_with_torch(pipeline, numeric, batch_size)


def _replace_index_with_name(graph: onnx.GraphProto, class_names: list[str]) -> None:
    """Make the output `nearest` a string."""
    for names in (names for node in graph.node for names in (node.input, node.output)):
        names[:] = ["class_index" if name == "nearest" else name for name in names]
    graph.initializer.append(numpy_helper.from_array(np.array(class_names, object), "class_names"))
    graph.node.append(helper.make_node("Gather", ["class_names", "class_index"], ["nearest"]))
    graph.output[-1].type.tensor_type.elem_type = onnx.TensorProto.STRING
