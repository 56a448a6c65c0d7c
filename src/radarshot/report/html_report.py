"""Writes a report as a self-contained HTML page, with CSV, JSON, LaTeX and SVG files beside it."""

import csv
import json
import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from radarshot.persistence.atomic import PathLike, write_atomically
from radarshot.report.escaping import escape_latex, escape_spreadsheet, format_latex_row
from radarshot.report.figure_output import (
    check_report_path,
    encode_data_url,
    get_assets_directory,
    is_report_directory,
    save_figure,
)


@dataclass(frozen=True)
class Section:
    """One heading of a report.

    Attributes:
        name: The stem of the section's files.
        table: Formatted cells, by column title.
        records: The unrounded values, for CSV and JSON.
        latex: Replaces the default `tabular` of `table`.
    """

    name: str
    heading: str
    text: str = ""
    table: Sequence[Mapping[str, str]] = ()
    records: Sequence[Mapping[str, Any]] = ()
    figure: Figure | None = None
    latex: str = ""


@dataclass(frozen=True)
class Report:
    """The contents of a report. `protocol` is saved as JSON; the page shows its `targets` and `data_hash`."""

    title: str
    summary: str
    sections: Sequence[Section]
    protocol: Mapping[str, Any]
    cautions: Sequence[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """Return the contents of results.json. `file_types` detects it by "format_version" and "sections"."""
        return {
            "format_version": 1,
            "protocol": self.protocol,
            "versions": {
                name: version(name) for name in ("radarshot", "torch", "numpy") if name in sys.modules
            },
            "sections": [section.name for section in self.sections],
            "tables": {
                section.name: list(map(_replace_nan, section.records))
                for section in self.sections
                if section.records
            },
        }


def write_report(report: Report, path: PathLike, overwrite: bool = False) -> None:
    """Write the page to `path`, and the files of each section to its assets directory."""
    check_report_path(path, overwrite=overwrite)
    directory, images, results = get_assets_directory(path), {}, report.to_dict()
    directory.mkdir(exist_ok=True)
    index = directory / "results.json"
    previous_sections = json.loads(index.read_bytes())["sections"] if is_report_directory(directory) else ()
    # The index is written first, as it marks the directory as a report's even if the rest is interrupted.
    _write_text(index, json.dumps(results, indent=1, ensure_ascii=False))
    for section in report.sections:
        if section.table:
            _write_text(directory / f"{section.name}.tex", section.latex or _format_tabular(section.table))
        if section.records:
            _write_csv(directory / f"{section.name}.csv", section.records)
        if section.figure is not None:
            save_figure(section.figure, directory / f"{section.name}.svg", overwrite=True)
            images[section.name] = encode_data_url(directory / f"{section.name}.svg")
    # Remove the stale files of sections that only the previous report had.
    for file in directory.iterdir():
        if file.stem in set(previous_sections) - set(results["sections"]) and file.suffix in (
            ".tex",
            ".csv",
            ".svg",
        ):
            file.unlink()
    templates = Environment(loader=PackageLoader("radarshot.report", "."), autoescape=True)
    page = templates.get_template("page.html").render(
        report=report, images=images, versions=results["versions"]
    )
    _write_text(path, page)


def _write_text(path: PathLike, text: str) -> None:
    with write_atomically(path, overwrite=True) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def _write_csv(path: Path, records: Sequence[Mapping[str, Any]]) -> None:
    # Without the byte-order mark, Excel garbles names outside ASCII.
    with (
        write_atomically(path, overwrite=True) as temporary_path,
        temporary_path.open("w", encoding="utf-8-sig", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(escape_spreadsheet, records[0]))
        for record in map(_replace_nan, records):
            writer.writerow("" if value is None else escape_spreadsheet(value) for value in record.values())


def _replace_nan(record: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: None if isinstance(value, float) and math.isnan(value) else value
        for key, value in record.items()
    }


def _format_tabular(table: Sequence[Mapping[str, str]]) -> str:
    header = format_latex_row(*map(escape_latex, table[0]))
    rows = [format_latex_row(*map(escape_latex, row.values())) for row in table]
    columns = "l" + "r" * (len(table[0]) - 1)
    return "\n".join(
        [
            rf"\begin{{tabular}}{{{columns}}}",
            r"\hline",
            header,
            r"\hline",
            *rows,
            r"\hline",
            "\\end{tabular}\n",
        ]
    )
