import dataclasses

import numpy as np
import pytest
import torch

from radarshot.methods import METHODS
from radarshot.methods.meta_learning import backbones
from radarshot.methods.template import Template
from radarshot.report.html_report import write_report
from radarshot.report.study import build_study_report
from radarshot.studies import reproduce, runner

NAMES = ["<b>x</b>", "=1+1", "a_$b$", "歼", "e", "f"]
MINIMAL_BUDGET = {"steps": 1, "episodes": 2, "repeats": 1}


@pytest.fixture(autouse=True)
def limit_to_one_process(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")


def test_every_row_is_a_valid_configuration():
    for study in runner.STUDIES.values():
        for part, scale in ((part, scale) for part in study.parts for scale in study.scales.values()):
            for preset in (None, "paper"):
                for row in runner._configure_rows(part, preset, []).rows:
                    config = runner._build_train_config(row, part, scale, None)
                    assert not (preset and METHODS[row.method].needs_training) or config["preset"] == preset
            names = [row.name for row in part.rows]
            assert len(set(names)) == len(names)
            assert all({*claim.higher, *claim.lower} <= set(names) for claim in part.claims)


@pytest.mark.parametrize(
    ("paper", "parts"), [("hrrpgraphnet++", ["noise"]), ("mfcnet", ["table2", "unseen-targets"])]
)
def test_study_reports_on_custom_data_and_reuses_cached_runs(
    paper, parts, base, ringing, tmp_path, monkeypatch
):
    data = (ringing(6, 30, 0) if paper == "mfcnet" else base).replace(labels=np.repeat(NAMES, 30))
    report = build_study_report(reproduce(paper, tmp_path, data=data, parts=parts, **MINIMAL_BUDGET))
    write_report(report, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;x" in page
    assert "<b>" not in page
    assert {file.suffix for file in (tmp_path / "report-files").iterdir()} == {
        ".csv",
        ".json",
        ".svg",
        ".tex",
    }
    assert {claim["verdict"] for claim in report.to_dict()["tables"]["claims"]} == {"inconclusive"}
    monkeypatch.setattr(runner, "train", None)
    partial_report = build_study_report(
        reproduce(paper, tmp_path, data=data, parts=parts[-1], **MINIMAL_BUDGET)
    )
    write_report(partial_report, tmp_path / "report.html")
    assert {file.stem for file in (tmp_path / "report-files").iterdir()} == {
        "results",
        *partial_report.to_dict()["sections"],
    }
    with pytest.raises(TypeError, match="NoneType.*not callable"):  # Other data miss the cache.
        reproduce(paper, tmp_path, data=data[::-1], parts=parts[:1], **MINIMAL_BUDGET)


def test_changed_default_invalidates_cached_runs(ringing, tmp_path, monkeypatch):
    def run():
        reproduce("mfcnet", tmp_path, data=ringing(4, 8, 0), parts="table6", preset="paper", **MINIMAL_BUDGET)
        return len(list(tmp_path.glob("runs/*.npz")))

    assert run() == 2
    monkeypatch.setitem(METHODS["mfcnet"].presets["paper"], "clip", 1.0)
    assert run() == 4


def test_registered_method_and_backbone_get_rows(base, tmp_path, monkeypatch):
    class Mine(Template):
        method = "mine"

    monkeypatch.delenv("LOKY_MAX_CPU_COUNT")
    monkeypatch.setattr(METHODS, "registered", {"mine": Mine})
    monkeypatch.setattr(backbones, "REGISTERED", {"net": lambda cells: torch.nn.Linear(cells, 8)})
    study = runner.STUDIES["hrrpgraphnet++"]
    empty_part = dataclasses.replace(study.parts[0], rows=[], claims=[], reference=None)
    monkeypatch.setitem(runner.STUDIES, study.name, dataclasses.replace(study, parts=[empty_part]))
    findings = reproduce(
        study.name, tmp_path, data=base, methods=["mine", "maml:backbone=net"], **MINIMAL_BUDGET
    )
    tables = build_study_report(findings).to_dict()["tables"]
    assert {row["row"] for row in tables["table1"]} == {"mine", "maml:backbone=net"}
    assert [row["role"] for row in tables["targets"]] == ["base"] * 3 + ["novel"] * 3


def test_method_error_names_the_method(base, tmp_path, monkeypatch):
    study = runner.STUDIES["hrrpgraphnet++"]
    empty_part = dataclasses.replace(study.parts[0], rows=[])
    monkeypatch.setitem(runner.STUDIES, study.name, dataclasses.replace(study, parts=[empty_part]))
    with pytest.raises(ValueError, match="protonet cannot run in this study. 5-way"):
        reproduce(study.name, tmp_path, data=base, methods="protonet:ways=5", **MINIMAL_BUDGET)


def test_invalid_data_raises_before_any_output(base, novel, tmp_path):
    for paper, data, message in [("mfcnet", base, "sweeps"), ("hrrpgraphnet++", novel, "there are 4")]:
        with pytest.raises(ValueError, match=message):
            reproduce(paper, tmp_path / "study", data=data)
    assert not (tmp_path / "study").exists()


def test_few_shot_part_uses_the_given_seeds_and_a_subset_of_the_echoes(ringing, tmp_path, monkeypatch):
    calls, train = [], runner.train

    def record_training(base, seed, **settings):
        calls.append((seed, np.unique(base.labels, return_counts=True)[1].tolist()))
        return train(base, seed=seed, **settings)

    monkeypatch.setattr(runner, "train", record_training)
    findings = reproduce(
        "mfcnet", tmp_path, data=ringing(4, 40, 0), parts="few-shot-table6", first_seed=7, **MINIMAL_BUDGET
    )
    assert findings.seeds == [7]
    assert calls == [(7, [20] * 4)] * 2


@pytest.mark.parametrize(("part", "can_leak"), [("table6", True), ("few-shot-table6", False)])
def test_duplicates_are_reported_only_if_they_can_cross_the_split(part, can_leak, ringing, tmp_path):
    data = ringing(4, 20, 0)[np.arange(80).repeat(2)]
    report = build_study_report(reproduce("mfcnet", tmp_path, data=data, parts=part, **MINIMAL_BUDGET))
    assert any("80 echoes are duplicates" in caution for caution in report.cautions) == can_leak


def test_a_prefix_selects_all_of_its_parts():
    names = [part.name for part in runner._select_parts(runner.STUDIES["mfcnet"], ["few-shot"])]
    assert names == [f"few-shot-table{number}" for number in range(2, 8)]


@pytest.mark.parametrize("settings", [{"layers": 1}, {"layers": 4}, {"pooling": "max"}, {"heads": 8}])
def test_ablations_share_their_initial_weights(settings):
    method = METHODS["hrrpgraphnet++"]
    default, variant = (method.seeded(method.Settings(**changes)).backbone for changes in ({}, settings))
    shared = default.state_dict().keys() & variant.state_dict().keys()
    assert len(shared) > 12
    assert all(torch.equal(default.state_dict()[name], variant.state_dict()[name]) for name in shared)
