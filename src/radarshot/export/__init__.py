"""Export of a fitted recognizer for deployment without Python."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from radarshot.exceptions import InvalidParameterError, MissingDependencyError, Option
from radarshot.persistence.atomic import PathLike, check_output
from radarshot.recognition.gallery import Gallery

if TYPE_CHECKING:
    from radarshot.export.c.files import CExportReport


def export_gallery(
    gallery: Gallery,
    path: PathLike,
    numeric: bool = False,
    batch_size: int | None = None,
    pulse_count: int | None = None,
    overwrite: bool = False,
) -> CExportReport | None:
    """Implement `Recognizer.export`. Only a C export has a report."""
    header_path = check_export_paths(path, overwrite=overwrite)
    if not all(map(find_spec, ["onnx", "onnxruntime", "emx_onnx_cgen"] if header_path else ["onnx"])):
        raise MissingDependencyError(
            'Exporting needs the onnx extra. In the source directory, run: pip install ".[onnx]"'
        )
    if batch_size is not None and batch_size < 1:
        raise InvalidParameterError(t"{Option('batch_size')} must be at least 1, not {batch_size}.")
    if header_path and (numeric or batch_size not in (None, 1)):
        option = Option("numeric" if numeric else "batch_size")
        raise InvalidParameterError(t"{option} applies to ONNX files, not to the C code {path}.")
    from radarshot.export.pipeline import Pipeline

    pipeline = Pipeline(gallery, pulse_count)
    if header_path:
        from radarshot.export.c.files import export_c

        return export_c(pipeline, Path(path), header_path, overwrite)
    from radarshot.export.onnx_file import export_onnx

    export_onnx(pipeline, path, numeric, batch_size, overwrite)
    return None


def check_export_paths(path: PathLike, *inputs: PathLike, overwrite: bool) -> Path | None:
    """Apply `check_output` to every file of an export. Return the header's path, or None for ONNX."""
    suffix = Path(path).suffix.lower()
    if suffix in (".h", ".cc", ".cpp"):
        raise InvalidParameterError(f"The output {path} must end in .c for C code, or in .onnx.")
    check_output(
        path, *inputs, file_type="C export" if suffix == ".c" else "ONNX export", overwrite=overwrite
    )
    if suffix != ".c":
        return None
    check_output(
        header_path := Path(path).with_suffix(".h"), *inputs, file_type="C export", overwrite=overwrite
    )
    return header_path
