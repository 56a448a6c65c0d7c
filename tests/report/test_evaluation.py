import re
import shutil
import subprocess

import pytest

import radarshot as rs
from radarshot.persistence.file_types import is_file_type

SPECIAL_NAME = "[a_b] & 100% <i> α≥W₁"


@pytest.fixture(scope="module")
def report(tmp_path_factory, base, novel):
    graph = rs.train(base, "hrrpgraphnet++", steps=1)
    subset = novel[::4]
    evaluation = rs.evaluate(
        subset, {SPECIAL_NAME: graph}, (2, 3), (1, 2), 2, (None, -5), queries=2, unknown=1
    )
    page = tmp_path_factory.mktemp("report") / "page.html"
    rs.save_report(evaluation, page)
    return evaluation, page, page.with_name("page-files")


def test_report_embeds_all_plots_and_escapes_names(report):
    evaluation, page, files = report
    plots = {"methods", "unknowns", "targets", "embeddings", "graphs", "losses"}
    assert {path.stem for path in files.glob("*.svg")} == plots
    text = page.read_text(encoding="utf-8")
    assert text.count("<img") == len(plots) and "<i>" not in text
    assert f"{evaluation.models[SPECIAL_NAME][0].parameter_count:,}" in text
    assert "chance" in (files / "methods.svg").read_text(encoding="utf-8")


def test_latex_table_has_every_accuracy_and_bolds_the_best(report):
    evaluation, _, files = report
    latex = (files / "methods.tex").read_text(encoding="utf-8")
    cells = re.findall(r"(\\textbf\{)?([\d.]+)\}? \$\\pm", latex)
    frame = evaluation.to_frame()
    rounded = (100 * frame.accuracy).map(lambda accuracy: round(accuracy, 1))
    best = rounded == rounded.groupby([frame.ways, frame.shots, frame.snr], dropna=False).transform("max")
    assert sorted((bool(bold), float(mean)) for bold, mean in cells) == sorted(
        zip(best, rounded, strict=True)
    )


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
@pytest.mark.parametrize("preamble", ["", r"\usepackage{booktabs}"])
def test_latex_tables_compile(report, tmp_path, preamble):
    tables = "\n\n".join(path.read_text(encoding="utf-8") for path in report[2].glob("*.tex"))
    source = rf"\documentclass{{article}}{preamble}\begin{{document}}{tables}\end{{document}}"
    (tmp_path / "paper.tex").write_text(source, encoding="utf-8")
    process = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, input=b""
    )
    assert process.returncode == 0, process.stdout[-600:]


def test_report_and_results_are_detected_as_own_outputs(report):
    _, page, files = report
    assert is_file_type(page, "report")
    assert is_file_type(files / "results.json", "results")
    assert is_file_type(files / "methods.svg", "plot")
