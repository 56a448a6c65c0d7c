"""Validates the output paths of plots and reports, and saves figures."""

import base64
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from radarshot.exceptions import InvalidParameterError, Option, OutputExistsError
from radarshot.persistence.atomic import PathLike, check_output, write_atomically
from radarshot.persistence.file_types import PLOT_MARK, is_file_type

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# matplotlib's default font has no Chinese, Japanese or Korean glyphs.
_FALLBACK_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "Microsoft YaHei",
    "PingFang SC",
    "WenQuanYi Zen Hei",
)
# The mark distinguishes radarshot's plots, which may be overwritten, from the user's images.
_METADATA: dict[str, dict[str, str | None]] = {
    "png": {"Software": PLOT_MARK},
    "svg": {"Creator": PLOT_MARK, "Date": None},
    "pdf": {"Creator": PLOT_MARK},
}


def check_figure_path(path: PathLike, *inputs: PathLike | None, overwrite: bool = False) -> None:
    """Raise unless `path` has a supported suffix and may be written. `inputs` are never replaced."""
    if Path(path).suffix[1:].lower() not in _METADATA:
        raise InvalidParameterError(f"{path}: the suffix of a plot must be .png, .svg or .pdf.")
    check_output(path, *inputs, file_type="plot", overwrite=overwrite)


def get_assets_directory(page: PathLike) -> Path:
    """Return the directory for the numbers, tables and figures of the report `page`."""
    return Path(page).with_name(f"{Path(page).stem}-files")


def is_report_directory(directory: Path) -> bool:
    index = directory / "results.json"
    return index.is_file() and index.stat().st_size > 0 and is_file_type(index, "results")


def check_report_path(page: PathLike, *inputs: PathLike | None, overwrite: bool = False) -> None:
    """Raise unless the report `page` and its assets directory may be written."""
    check_output(page, *inputs, file_type="report", overwrite=overwrite)
    directory = get_assets_directory(page)
    if directory.is_file() or any(
        Path(source).resolve().is_relative_to(directory.resolve()) for source in inputs if source
    ):
        raise OutputExistsError(
            f"The report's directory {directory} is a file or contains an input. Choose another name."
        )
    if not overwrite and any(directory.glob("*")) and not is_report_directory(directory):
        raise OutputExistsError(
            t"The report's directory {directory} holds other files. "
            t"Choose another name, or set {Option('overwrite', True)} to write into it."
        )


def encode_data_url(svg: Path) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg.read_bytes()).decode()


def save_figure(figure: Figure, path: PathLike, overwrite: bool = False) -> None:
    """Save `figure` atomically in the format of the path's suffix, with fallback fonts for CJK text."""
    from matplotlib import font_manager, rc_context
    from matplotlib.text import Text

    installed = font_manager.get_font_names()
    for text in figure.findobj(Text):
        text.set_fontfamily(["sans-serif", *(name for name in _FALLBACK_FONTS if name in installed)])
    file_format = Path(path).suffix[1:].lower()
    with (
        write_atomically(path, "plot", overwrite) as file,
        rc_context({"svg.fonttype": "none"}),
        warnings.catch_warnings(),
    ):
        if file_format == "svg":  # SVG text is stored as text, so the viewer supplies the glyphs.
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(
            file, format=file_format, dpi=130, bbox_inches="tight", metadata=_METADATA[file_format]
        )
