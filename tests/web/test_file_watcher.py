"""Following a directory and standard input. Answers are compared with those of the library."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import httpx
import numpy as np
import pytest

import radarshot as rs
from radarshot.web import file_watcher, log_reader

HEADER = ",".join(f"c{cell}" for cell in range(128)) + "\n"


def format_lines(values):
    return "".join(",".join(map(str, row)) + "\n" for row in values)


def append_bytes(path, data):
    with Path(path).open("ab") as file:
        file.write(data)


def assert_answers(queries, recognizer, values):
    expected = recognizer.identify(values)
    assert [query["answer"]["label"] for query in queries] == [answer.label for answer in expected]
    novelties = [query["answer"]["novelty"] for query in queries]
    assert novelties == pytest.approx([answer.novelty for answer in expected], 1e-3, 1e-4)


@pytest.fixture
def follow(serve, recognizer, monkeypatch):
    monkeypatch.setattr(file_watcher, "_QUIET_SECONDS", 0.1)
    monkeypatch.setattr(file_watcher, "_COMPLETE_SECONDS", 0.6)
    Path("sensor").mkdir()
    return lambda source="targets.safetensors", **options: serve(source, follow="sensor", **options)


@pytest.fixture
def values(echoes):
    """Nine echoes that are not enrolled."""
    return echoes.values[1::6][:9]


def test_new_files_growing_logs_and_a_bad_file(follow, recognizer, echoes, values):
    np.save("sensor/old", echoes.values[0])
    Path("sensor/log.csv").write_text(HEADER + format_lines(echoes.values[:3]))
    client, data = follow(), format_lines(values[:4]).encode()
    append_bytes("sensor/log.csv", data[:-100])
    assert len(client.wait_for_queries(3)) == 3
    append_bytes("sensor/log.csv", data[-100:])
    assert client.wait_for_queries(4)[-1]["source"] == "log.csv line 8"
    Path("sensor/bad.npy").write_text("no array")
    assert client.wait_for_errors(1)[0].startswith("bad.npy: ")
    Path("sensor/day2").mkdir()
    np.save("sensor/day2/frames", values[4:6])
    client.wait_for_queries(6)
    np.save("sensor/day2/frames", values[4:8])
    client.wait_for_queries(8)
    np.savetxt("sensor/column.txt", values[8])
    assert_answers(client.wait_for_queries(9), recognizer, values)


def test_each_bad_file_and_line_is_listed_and_the_rest_answered(follow, recognizer, values):
    client, lines = follow(), format_lines(values).splitlines(keepends=True)
    lines[2:2] = ["1,2,3\n", "# a comment\n", lines[0].replace(",", ",x", 1), format_lines(-values[:1])]
    np.save("sensor/short", values[0, :100])
    Path("sensor/broken.npy").write_text("no array")
    Path("sensor/log.csv").write_text(HEADER + "".join(lines))
    names = sorted(error.partition(":")[0] for error in client.wait_for_errors(5))
    assert names == ["broken.npy", "log.csv line 4", "log.csv line 6", "log.csv line 7", "short.npy"]
    assert_answers(client.wait_for_queries(9), recognizer, values)


def test_recreated_directory_and_rotated_log(follow, recognizer, values):
    client = follow()
    Path("sensor/log.csv").write_text(format_lines(values[:3]))
    client.wait_for_queries(3)
    shutil.rmtree("sensor")
    time.sleep(0.2)
    Path("sensor").mkdir()
    Path("sensor/log.csv").write_text(format_lines(values[3:6]))
    client.wait_for_queries(6)
    Path("sensor/log.csv").rename("sensor/log.1.csv")
    Path("sensor/log.csv").write_text(format_lines(values[6:]))
    assert_answers(client.wait_for_queries(9), recognizer, values)


def test_log_that_starts_within_a_line(follow, recognizer, values):
    client, data = follow(), format_lines(values).encode()
    append_bytes("sensor/log.csv", data[1000:-5000])
    client.wait_for_queries(1)
    append_bytes("sensor/log.csv", data[-5000:])
    assert_answers(client.wait_for_queries(8), recognizer, values[1:])


def test_first_line_that_is_written_slowly(follow, recognizer, values):
    client, data = follow(), format_lines(values).encode()
    append_bytes("sensor/log.csv", data[:1000])
    client.wait_for_errors(1)
    append_bytes("sensor/log.csv", data[1000:])
    assert_answers(client.wait_for_queries(9), recognizer, values)
    assert client.get("queries")["errors"] == []


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig"])
@pytest.mark.parametrize("header", [HEADER, format_lines([range(128)]), ""], ids=["names", "numbers", "none"])
def test_encoded_log_with_an_unterminated_last_line(follow, recognizer, values, encoding, header):
    client, text = follow(), (header + format_lines(values[:8])).replace("\n", "\r\n").rstrip()
    data = text.encode(encoding)
    append_bytes("sensor/log.csv", data[:9001])  # within a UTF-16 code unit
    client.wait_for_queries(1)
    append_bytes("sensor/log.csv", data[9001:])
    assert_answers(client.wait_for_queries(8), recognizer, rs.load("sensor/log.csv"))
    append_bytes("sensor/log.csv", (text + "\r\n" + format_lines(values[8:])).encode(encoding)[len(data) :])
    assert_answers(client.wait_for_queries(9), recognizer, values)


@pytest.mark.parametrize("layout", ["line per echo", "line per channel", "file per echo"])
def test_multichannel_csv(follow, echoes, layout):
    values = np.stack([echoes.values, echoes.values[:, ::-1]], 1)
    options = {"axes": "frames,channels=2,samples=128"} if layout == "line per channel" else {}
    expected = rs.Recognizer("template").fit(rs.Echoes(values[::3], echoes.labels[::3], reading=options))
    expected.save("channels.safetensors")
    client, queries = follow("channels.safetensors"), values[1::18]
    for index, echo in enumerate(queries):
        name = f"{index}.csv" if layout == "file per echo" else "log.csv"
        lines = echo.reshape(1, -1) if layout == "line per echo" else echo
        append_bytes(f"sensor/{name}", format_lines(lines).encode())
        client.wait_for_queries(index + 1)
    assert_answers(client.wait_for_queries(4), expected, queries)


def test_each_echo_arrives_once_with_coarse_timestamps_and_slow_writes(
    follow, recognizer, values, monkeypatch
):
    monkeypatch.setenv("WATCHFILES_FORCE_POLLING", "true")
    client = follow()
    for row in values[:8]:
        append_bytes("sensor/log.csv", format_lines([row]).encode())
        os.utime("sensor/log.csv", (1e9, 1e9))
        time.sleep(0.03)
    client.wait_for_queries(8)
    column = format_lines(values[8, :, None]).encode()
    append_bytes("sensor/column.txt", column[: len(column) // 2])
    time.sleep(0.25)
    append_bytes("sensor/column.txt", column[len(column) // 2 :])
    client.wait_for_queries(9)
    time.sleep(0.8)
    assert_answers(client.wait_for_queries(9), recognizer, values)
    assert client.get("queries")["errors"] == []


def test_locked_file_is_read_after_it_is_released(follow, values, monkeypatch):
    attempts, is_rewritten = [], log_reader.LogReader.is_rewritten

    def fail_once(reader, path):
        attempts.append(path.name)
        if len(attempts) == 1:
            raise PermissionError(f"{path} is in use")
        return is_rewritten(reader, path)

    monkeypatch.setattr(log_reader.LogReader, "is_rewritten", fail_once)
    Path("sensor/log.csv").touch()
    client = follow()
    append_bytes("sensor/log.csv", format_lines(values[:3]).encode())
    assert len(client.wait_for_queries(3)) == 3
    assert attempts[:2] == ["log.csv"] * 2


@pytest.mark.skipif(sys.platform == "win32", reason="It sends POSIX signals")
@pytest.mark.parametrize("signal_name", ["SIGKILL", "SIGINT"])
def test_command_follows_standard_input_past_bad_lines_and_loses_no_edit(
    serve, recognizer, echoes, values, signal_name
):
    arguments = "serve targets.safetensors --follow - --no-browser --port 0 --labels labels"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    text = HEADER + format_lines(values[:4]) + "1,2,3\n" + format_lines([values[0] * np.nan, *values[4:]])
    with subprocess.Popen(
        [sys.executable, "-m", "radarshot", *arguments.split()], text=True, **pipes
    ) as process:
        try:
            address = process.stdout.readline().strip()
            assert address.startswith("http://127.0.0.1:")
            http = httpx.Client(base_url=address + "api/", trust_env=False, timeout=60)
            print(text, file=process.stdin, end="", flush=True)
            deadline = time.monotonic() + 60
            while (response := http.get("queries").json())["totalCount"] < 9 and time.monotonic() < deadline:
                time.sleep(0.05)
            assert_answers(response["queries"], recognizer, values)
            assert len(response["errors"]) == 2
            ids = [query["id"] for query in response["queries"][:2]]
            http.post("queries/enroll", json={"ids": ids, "label": "new"}).raise_for_status()
        finally:
            process.send_signal(getattr(signal, signal_name))
        assert process.wait(60) == (0 if signal_name == "SIGINT" else -signal.SIGKILL)
        assert "Traceback" not in process.stderr.read()
    assert serve("targets.safetensors").get_labels()[-3:] == [echoes.labels[-1], "new", "new"]
