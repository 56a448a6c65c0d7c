import json
import subprocess
import sys

import cv2
import numpy as np
import onnxruntime
import pytest

import radarshot as rs
from radarshot.arrays import namespace, to_torch
from radarshot.methods import Comparison
from radarshot.methods.template import Template, TemplateScorer
from radarshot.testing import example_echoes

RUNTIME_ONLY_SCRIPT = """
import sys, numpy, onnxruntime
sys.modules["torch"] = sys.modules["radarshot"] = None
print(onnxruntime.InferenceSession(sys.argv[1]).run(["nearest"], {"profiles": numpy.load(sys.argv[2])})[0][0])
"""

TORCH_FREE_SCRIPT = """
import sys, radarshot, radarshot.testing
radarshot.Recognizer().fit(radarshot.testing.example_echoes(2, 3)).export(sys.argv[1])
assert "torch" not in sys.modules
"""


def run_onnx(path, values):
    profiles = np.stack([values.real, values.imag], -1) if np.iscomplexobj(values) else values
    return onnxruntime.InferenceSession(path).run(None, {"profiles": profiles.astype(np.float32)})


def assert_equals_python(path, recognizer, values):
    probabilities, novelty, _, _ = run_onnx(path, values)
    np.testing.assert_allclose(probabilities, recognizer.predict_proba(values), atol=1e-3)
    np.testing.assert_allclose(novelty, [result.novelty for result in recognizer.identify(values)], atol=1e-3)


@pytest.mark.parametrize(
    ("method", "settings"),
    [("matcher", {"steps": 0}), ("hrrpgraphnet++", {"steps": 0, "cells": 200}), ("template", {})],
)
def test_onnx_equals_python_at_any_batch_size(method, settings, base, novel, tmp_path):
    model = rs.train(base, method, **settings)
    rng = np.random.default_rng(0)
    values = np.pad(novel.values, ((0, 0), (100, 372))) + 0.01 * rng.random((len(novel), 600))
    values = np.array([np.roll(row, rng.integers(-90, 90)) for row in values], np.float32)
    values[1::8] = rng.rayleigh(size=values[1::8].shape)
    recognizer = rs.Recognizer(model).fit(values[::4], np.repeat(["a", "歼-1", "007", "<b>"], 10))
    recognizer.export(tmp_path / "targets.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "targets.onnx")

    for queries in (values[:1], values[1:3], values * 1e20):
        probabilities, novelty, unknown, nearest = session.run(None, {"profiles": queries})
        results = recognizer.identify(queries)
        np.testing.assert_allclose(probabilities, recognizer.predict_proba(queries), atol=1e-4)
        np.testing.assert_allclose(novelty, [result.novelty for result in results], atol=1e-4, rtol=1e-4)
        assert np.where(unknown, None, nearest).tolist() == [result.label for result in results]
    assert 0 < unknown.sum() < len(unknown)
    assert json.loads(session.get_modelmeta().custom_metadata_map["targets"]) == list(recognizer.classes_)
    exported = (tmp_path / "targets.onnx").read_bytes()
    assert b"site-packages" not in exported
    assert rs.__path__[0].encode() not in exported

    invalid = values[[0] * 6]
    invalid[1, 5], invalid[2, 5], invalid[3, 5], invalid[4], invalid[5] = np.nan, np.inf, -1, 0, 1
    assert session.run(["unknown"], {"profiles": invalid})[0].tolist() == [False] + [True] * 5

    flat = session.run(["novelty"], {"profiles": invalid[5:]})[0]
    assert flat == pytest.approx([recognizer.identify(invalid[5:])[0].novelty], rel=0.01)

    np.save(tmp_path / "echo.npy", values[:1])
    command = [sys.executable, "-c", RUNTIME_ONLY_SCRIPT, tmp_path / "targets.onnx", tmp_path / "echo.npy"]
    assert subprocess.check_output(command, text=True) == "a\n"


@pytest.mark.parametrize(
    ("method", "options", "gate"),
    [
        ("matcher", {"domain": "fmcw", "channels": 3}, (0.5, 2.9)),
        ("matcher", {"domain": "frequency"}, None),
        ("template", {"domain": "fmcw", "channels": 2, "iq": True, "samples": 1024}, (10, 45)),
        ("template", {"domain": "time", "samples": 200}, (2, 18)),
    ],
)
def test_numeric_export_takes_raw_frames_in_onnxruntime_and_opencv(method, options, gate, tmp_path):
    raw = example_echoes(3, 12, **options)
    loaded = raw
    if gate:
        rs.save(raw.replace(cell_size=0.1), tmp_path / "raw.h5")
        rs.save(example_echoes(1, 3, seed=5, **options).replace(cell_size=0.1), tmp_path / "empty.h5")
        loaded = rs.load(tmp_path / "raw.h5", background=tmp_path / "empty.h5", range_gate=gate)
    recognizer, path = rs.Recognizer(method).fit(loaded[:24:2]), str(tmp_path / "targets.onnx")
    recognizer.export(path, numeric=True)
    results = recognizer.identify(loaded)
    frames = np.stack([raw.values.real, raw.values.imag], -1) if np.iscomplexobj(raw.values) else raw.values
    frames, outputs = frames.astype(np.float32), ["probabilities", "novelty", "unknown", "nearest"]
    net = cv2.dnn.readNetFromONNX(path)
    net.setInput(frames)
    for actual in (
        onnxruntime.InferenceSession(path).run(outputs, {"profiles": frames}),
        net.forward(outputs),
    ):
        probabilities, novelty, unknown, nearest = actual
        np.testing.assert_allclose(probabilities, recognizer.predict_proba(loaded), atol=1e-3)
        np.testing.assert_allclose(novelty, [result.novelty for result in results], rtol=1e-3, atol=2e-3)
        assert unknown.tolist() == [result.label is None for result in results]
        assert recognizer.classes_[nearest.astype(int)].tolist() == [result.nearest for result in results]
        assert novelty[24:].min() > novelty[:24].max(), "the third target is not enrolled"


def test_other_methods_are_rejected_by_name(split, tmp_path):
    with pytest.raises(ValueError, match="pca-svm cannot be exported"):
        rs.Recognizer("pca-svm").fit(split[0]).export(tmp_path / "targets.onnx")


def test_export_does_not_import_torch(tmp_path):
    subprocess.run([sys.executable, "-c", TORCH_FREE_SCRIPT, tmp_path / "targets.onnx"], check=True)
    assert run_onnx(tmp_path / "targets.onnx", example_echoes(2, 3).values)[3][0] == "target-1"


def test_batch_size_fixes_every_shape(tmp_path):
    echoes, path = example_echoes(3, 4, samples=300), tmp_path / "targets.onnx"
    recognizer = rs.Recognizer().fit(echoes[::2])
    recognizer.export(path, batch_size=2)
    session = onnxruntime.InferenceSession(path)
    assert [tensor.shape[0] for tensor in session.get_inputs() + session.get_outputs()] == [2] * 5
    assert_equals_python(path, recognizer, echoes.values[1:5:2])
    with pytest.raises(ValueError, match="batch_size` must be at least 1, not 0"):
        recognizer.export(path, batch_size=0)


@pytest.mark.parametrize("method", ["matcher", "template"])
@pytest.mark.parametrize(("domain", "is_complex"), [("range", True), ("fmcw", False), ("doppler", False)])
def test_clips_export_at_a_fixed_length(method, domain, is_complex, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "targets.onnx"
    values = rng.random((8, 2, 128, 8)) * (np.exp(6j * rng.random((8, 2, 128, 8))) if is_complex else 1)
    recognizer = rs.Recognizer(method).fit(rs.Echoes(values[:6], list("aabbcc"), domain=domain))
    recognizer.export(path)
    assert_equals_python(path, recognizer, values[6:])
    recognizer.export(path, pulse_count=96)
    assert_equals_python(path, recognizer, values[6:, :, :96])


def test_pulse_count_is_rejected_for_static_echoes(split, tmp_path):
    with pytest.raises(ValueError, match="pulse_count` applies to clips"):
        rs.Recognizer("template").fit(split[0]).export(tmp_path / "targets.onnx", pulse_count=8)


class ScorerWithUntranslatedCall(TemplateScorer):
    replayable = False

    def compare(self, queries):
        logits, novelty, distances = super().compare(queries)
        return Comparison(logits, namespace(novelty).sinh(novelty), distances)


class ModelWithUntranslatedCall(Template):
    def enrol(self, support, targets):
        return ScorerWithUntranslatedCall.from_support(self.settings, support, targets)


def test_untranslated_array_api_call_is_exported_through_torch(monkeypatch, tmp_path):
    echoes, path = example_echoes(3, 4), tmp_path / "targets.onnx"
    recognizer = rs.Recognizer(ModelWithUntranslatedCall(Template.Settings())).fit(echoes[::2])
    recognizer.export(path)
    assert_equals_python(path, recognizer, echoes.values)
    monkeypatch.setattr("radarshot.export.onnx_file.find_spec", lambda name: None)
    with pytest.raises(ValueError, match=r"only through PyTorch \(the function sinh\)"):
        recognizer.export(path)


@pytest.mark.parametrize("method", ["matcher", "template"])
def test_on_torch_compares_tensors_as_numpy_does(method):
    echoes = example_echoes(3, 4)
    scorer = rs.Recognizer(method).fit(echoes[::2]).gallery_.scorer
    queries = scorer.preparation(echoes[1::2])
    for actual, expected in zip(
        scorer.on_torch().compare(to_torch(queries)), scorer.compare(queries), strict=True
    ):
        np.testing.assert_allclose(actual, expected, atol=1e-3)
