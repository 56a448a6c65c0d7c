"""Export of a recognizer as a C99 source file and its header."""

import re
import subprocess
import warnings
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from radarshot.exceptions import InvalidParameterError, RadarshotError, RadarshotWarning
from radarshot.export.c.footprint import Footprint, estimate_footprint
from radarshot.export.c.kernels import generate_kernels
from radarshot.export.c.memory import C_TYPES, MemoryPlan
from radarshot.export.c.probes import create_probes
from radarshot.export.c.quantization import MAX_ERROR, quantize_graph
from radarshot.export.c.verification import compute_python_results, find_compiler, run_source
from radarshot.export.graph import Node, sort_topologically
from radarshot.export.pipeline import Pipeline
from radarshot.persistence.atomic import write_atomically
from radarshot.persistence.file_types import C_EXPORT_MARK
from radarshot.utils.limits import check_limit

# More than the flash of any microcontroller, and as much as a C compiler takes in reasonable time.
_MAX_CONSTANT_COUNT = 2**23
# The check uses other probes than quantization, so it allows for sampling error and for float32 rounding.
_MAX_CHECKED_ERROR = 50 * MAX_ERROR


class CExportReport(NamedTuple):
    """The cost of exported C code, and the result of comparing it with Python."""

    footprint: Footprint
    checked_count: int
    """The number of test echoes; 0 without a C compiler."""
    equal_count: int
    """The number of those with the same decision as in Python."""


def export_c(pipeline: Pipeline, source_path: Path, header_path: Path, overwrite: bool) -> CExportReport:
    """Generate the code, check it if there is a compiler, and then write both files."""
    source, header, footprint = _generate_code(pipeline)
    report = CExportReport(footprint, *_check_source(pipeline, source))
    with (
        write_atomically(source_path, "C export", overwrite) as temporary_source,
        write_atomically(header_path, "C export", overwrite) as temporary_header,
    ):
        temporary_source.write_text(source)
        temporary_header.write_text(header)
    return report


def _generate_code(pipeline: Pipeline) -> tuple[str, str, Footprint]:
    method = pipeline.gallery.model.method
    try:
        outputs = pipeline.trace("c", batch_size=1, numeric=False)
    except (TypeError, AttributeError) as error:
        raise InvalidParameterError(
            f"{method} cannot be exported as C, as it needs PyTorch ({error}). "
            "Export it as ONNX, or enroll with matcher or template."
        ) from error
    constant_count = sum(node.size for node in _find_constants(sort_topologically(outputs.values())))
    check_limit(constant_count, _MAX_CONSTANT_COUNT, "constants in C code", "Enroll fewer examples.")
    outputs = quantize_graph(outputs, create_probes(pipeline, seed=0), pipeline.threshold)
    nodes = sort_topologically(outputs.values())
    plan, constants = MemoryPlan(nodes, list(outputs.values())), _find_constants(nodes)
    kernels = generate_kernels(plan.steps)
    footprint = estimate_footprint(constants, kernels, plan)

    templates = Environment(
        loader=PackageLoader(__package__),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"c_string": _format_string, "c_array": _format_array, "c_float": _format_float}
    header = templates.get_template("header.h.jinja").render(mark=C_EXPORT_MARK, pipeline=pipeline)
    source = templates.get_template("source.c.jinja").render(
        header=header, pipeline=pipeline, constants=constants, kernels=kernels, plan=plan, outputs=outputs
    )
    return source, header, footprint


def _check_source(pipeline: Pipeline, source: str) -> tuple[int, int]:
    """Return the numbers of test echoes and of equal decisions. Raise if the results are far apart."""
    if (compiler := find_compiler()) is None:
        return 0, 0
    probes = create_probes(pipeline, seed=1)
    try:
        actual = run_source(source, probes, compiler)
    except subprocess.CalledProcessError as failure:
        if failure.cmd[0] != compiler:
            raise RadarshotError(f"The generated C code failed with status {failure.returncode}.") from None
        message = f"The C code was not checked, because {compiler} failed: {failure.stderr[:500]}"
        warnings.warn(RadarshotWarning(message), stacklevel=2)
        return 0, 0
    expected = compute_python_results(pipeline, probes)
    if not (error := actual.compute_error(expected, pipeline.threshold)) <= _MAX_CHECKED_ERROR:
        raise RadarshotError(
            f"The results of the generated C code differ from Python's by {error:.1%}, so it was not written."
        )
    return len(probes), int(np.sum(actual.class_indices == expected.class_indices))


def _find_constants(nodes: list[Node]) -> list[Node]:
    return [node for node in nodes if node.value is not None]


def _format_string(text: object) -> str:
    """Return a C literal of the UTF-8 text. Octal escapes cannot end the literal or form a trigraph."""
    escaped = re.sub(rb"[^\w .+-]", lambda match: b"\\%03o" % match[0][0], str(text).encode())
    return f'"{escaped.decode()}"'


def _format_float(value: float) -> str:
    return f"{np.float32(value)!s}f".replace("inff", "INFINITY").replace("nanf", "NAN")


def _format_array(constant: Node) -> str:
    """Return the definition of a constant as a flat array."""
    values = constant.value.ravel()
    literals = (
        map(_format_float, values) if constant.dtype.kind == "f" else map(str, values.astype(int).tolist())
    )
    c_type = C_TYPES.get(constant.dtype.name, f"{constant.dtype.name}_t")
    rows = ",\n    ".join(map(", ".join, batched(literals, 16, strict=False)))
    return f"static const {c_type} {constant.name}[{constant.size}] = {{\n    {rows}\n}};"
