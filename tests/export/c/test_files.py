import ctypes
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import radarshot as rs
from radarshot.cli import main
from radarshot.export import export_gallery
from radarshot.export.c import files
from radarshot.testing import example_echoes

BENCHMARK_PATH = Path(__file__).parents[3] / "benchmarks/microcontroller.py"
LIBRARY_SYMBOLS = {"memcpy", "memset", "memmove"}
LIBRARY_SYMBOLS |= {
    f"{name}f" for name in ("sqrt", "exp", "log", "tanh", "atan", "rint", "fmax", "fmin", "pow")
}

requires_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
requires_emulator = pytest.mark.skipif(
    not (shutil.which("arm-none-eabi-gcc") and shutil.which("qemu-system-arm")),
    reason="needs gcc-arm-none-eabi and qemu-system-arm",
)


@pytest.fixture(scope="module")
def recognizer():
    return rs.Recognizer("template").fit(example_echoes(3, 4))


@pytest.fixture
def without_compiler(monkeypatch):
    monkeypatch.setattr(files, "find_compiler", lambda: None)


def load_library(source_path):
    library_path = source_path.with_suffix(".so")
    flags = ["-std=c99", "-Os", "-pedantic", "-Wall", "-Werror", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, source_path, "-o", library_path, "-lm"], check=True)
    return ctypes.CDLL(library_path)


def identify_in_c(library, values, class_count):
    values = np.ascontiguousarray(values, np.complex64 if np.iscomplexobj(values) else np.float32)
    probabilities, novelty = np.empty((len(values), class_count), "f"), np.empty((len(values), 1), "f")
    rows = zip(values, probabilities, novelty, strict=True)
    indices = [library.radarshot_identify(*(array.ctypes for array in row)) for row in rows]
    return np.array(indices), probabilities, novelty[:, 0]


def assert_equals_python(actual, recognizer, queries):
    indices, probabilities, novelty = actual
    results = recognizer.identify(queries)
    expected_novelty, threshold = (
        np.array([result.novelty for result in results]),
        recognizer.threshold_.novelty,
    )
    np.testing.assert_allclose(probabilities, recognizer.predict_proba(queries), atol=0.03)
    np.testing.assert_allclose(novelty, expected_novelty, rtol=0.02, atol=0.02 * threshold)
    is_clear = np.abs(expected_novelty / threshold - 1) > 0.02
    labels = np.array([*recognizer.classes_, None])[indices]
    assert labels[is_clear].tolist() == [results[row].label for row in np.flatnonzero(is_clear)]


@requires_emulator
@pytest.mark.parametrize(
    ("method", "max_flash_bytes", "max_ram_bytes"),
    [("matcher", 512_000, 128_000), ("template", 64_000, 32_000)],
)
def test_cortex_m4_build_is_small_and_equals_python(
    method, max_flash_bytes, max_ram_bytes, without_compiler, tmp_path
):
    echoes = example_echoes(6, 10, domain="fmcw", channels=4)
    recognizer, queries = rs.Recognizer(method).fit(echoes[:50:2]), echoes.values[1::4]
    footprint = export_gallery(recognizer.gallery_, tmp_path / "model.c").footprint
    measurement = runpy.run_path(str(BENCHMARK_PATH))["run_on_cortex_m4"](tmp_path, queries)
    assert_equals_python(measurement.results, recognizer, queries)
    assert {-1, 0, 4} <= set(measurement.results.class_indices)
    assert measurement.flash_bytes <= max_flash_bytes
    assert measurement.ram_bytes <= max_ram_bytes
    assert measurement.library_symbols <= LIBRARY_SYMBOLS
    assert footprint.flash_bytes == pytest.approx(measurement.flash_bytes, rel=0.15)
    assert footprint.ram_bytes == pytest.approx(measurement.ram_bytes, rel=0.15)


@requires_compiler
@pytest.mark.parametrize(
    ("method", "options", "gate"),
    [
        ("matcher", {"domain": "frequency"}, None),
        ("template", {"samples": 600}, None),
        ("template", {"domain": "fmcw", "channels": 2, "iq": True}, (0.5, 4.5)),
        ("template", {"domain": "time", "samples": 200}, (2, 18)),
    ],
)
def test_c_equals_python_on_raw_samples(method, options, gate, tmp_path):
    raw = loaded = example_echoes(3, 12, **options)
    if gate:
        rs.save(raw.replace(cell_size=0.1), tmp_path / "raw.h5")
        rs.save(example_echoes(1, 3, seed=5, **options).replace(cell_size=0.1), tmp_path / "empty.h5")
        loaded = rs.load(tmp_path / "raw.h5", background=tmp_path / "empty.h5", range_gate=gate)
    recognizer = rs.Recognizer(method).fit(loaded[:24:2])
    report = export_gallery(recognizer.gallery_, tmp_path / "model.c")
    assert report.equal_count >= report.checked_count - 1 > 0
    actual = identify_in_c(load_library(tmp_path / "model.c"), raw.values[1::2], 2)
    assert_equals_python(actual, recognizer, loaded[1::2])


@requires_compiler
@pytest.mark.parametrize("method", ["matcher", "template"])
def test_c_equals_python_on_clips(method, without_compiler, tmp_path):
    rng, time = np.random.default_rng(0), np.arange(256)[:, None]
    rates = np.repeat([0.02, 0.04, 0.07], 6)[:, None, None, None]
    values = np.exp(9j * np.sin(rates * time + rng.random((18, 2, 1, 4)))) + 0.1 * rng.normal(
        size=(18, 2, 256, 4)
    )
    clips = rs.Echoes(values, np.repeat(["a", "b", "c"], 6), pulses_per_frame=16)
    recognizer = rs.Recognizer(method).fit(clips[:12:2])
    recognizer.export(tmp_path / "model.c")
    assert "float[2][256][4][2]" in (tmp_path / "model.h").read_text()
    actual = identify_in_c(load_library(tmp_path / "model.c"), values[1::2], 2)
    assert_equals_python(actual, recognizer, values[1::2])


@requires_compiler
def test_class_names_stay_text_and_invalid_echoes_are_unknown(without_compiler, tmp_path):
    names = ['"}; int x = {"', "*/ #error\n", "??/", "back\\slash\\", "歼-20", "%s\t1", "{{ 7 }}"]
    echoes = example_echoes(len(names), 2)
    recognizer = rs.Recognizer("template").fit(echoes.values, np.repeat(names, 2))
    recognizer.export(path := tmp_path / 'my "model".c')
    library = load_library(path)
    actual_names = (ctypes.c_char_p * len(names)).in_dll(library, "radarshot_class_names")
    assert [name.decode() for name in actual_names] == recognizer.classes_.tolist()

    values = echoes.values[[0] * 6].astype(np.float32)
    values[0, 5], values[1, 5], values[2, 5], values[3], values[4] = np.nan, np.inf, -1, 0, 1
    indices, probabilities, _ = identify_in_c(library, values, len(names))
    assert indices.tolist() == [-1] * 5 + [sorted(names).index(names[0])]
    np.testing.assert_allclose(probabilities.sum(1), 1, rtol=1e-5)
    assert library.radarshot_identify(values[5].ctypes, None, None) == indices[5]


@pytest.mark.parametrize("name", ["model.c", "model.h"])
def test_neither_file_replaces_other_content_without_overwrite(name, recognizer, without_compiler, tmp_path):
    (tmp_path / name).write_text("int radarshot_identify;")
    with pytest.raises(FileExistsError, match=f"{name} already exists"):
        recognizer.export(tmp_path / "model.c")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["int radarshot_identify;"]
    recognizer.export(tmp_path / "model.c", overwrite=True)
    recognizer.export(tmp_path / "model.c")
    assert "RADARSHOT_CLASS_COUNT 3" in (tmp_path / name).read_text()


@requires_compiler
def test_code_that_differs_from_python_is_not_written(recognizer, monkeypatch, tmp_path):
    format_float = files._format_float
    monkeypatch.setattr(files, "_format_float", lambda value: format_float(0.5 * value))
    with pytest.raises(ValueError, match="differ from Python's"):
        recognizer.export(tmp_path / "model.c")
    assert not list(tmp_path.iterdir())


def test_unsupported_methods_and_options_are_rejected_by_name(recognizer, base, tmp_path):
    network = rs.Recognizer(rs.train(base, "hrrpgraphnet++", steps=0)).fit(base[:60:15])
    with pytest.raises(ValueError, match=r"hrrpgraphnet\+\+ cannot be exported as C"):
        network.export(tmp_path / "model.c")
    with pytest.raises(ValueError, match="numeric` applies to ONNX"):
        recognizer.export(tmp_path / "model.c", numeric=True)
    with pytest.raises(ValueError, match="must end in .c"):
        recognizer.export(tmp_path / "model.h")
    assert not list(tmp_path.iterdir())


@requires_compiler
def test_command_prints_the_footprint_and_the_check(recognizer, monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    recognizer.save("targets.safetensors")
    monkeypatch.setattr(sys, "argv", ["radarshot", "export", "targets.safetensors", "-o", "model.c"])
    with pytest.raises(SystemExit, match="0"):
        main()
    output = "".join(capsys.readouterr())
    for text in ("Flash: ", "RAM: ", "Multiply-adds: ", "Python on 64 of 64", "model.c and model.h"):
        assert text in output


@requires_compiler
def test_single_example_passes_the_check(tmp_path):
    report = export_gallery(
        rs.Recognizer("template").fit(example_echoes(1, 1)).gallery_, tmp_path / "model.c"
    )
    assert report.equal_count == report.checked_count > 0
