"""Files that are added to the map or identified, and where their labels come from."""

import os
from pathlib import Path

import numpy as np
import pytest

import radarshot as rs


def test_labeled_file_of_a_new_class_is_enrolled_into_a_served_recognizer(serve, echoes):
    rs.Recognizer("template").fit(echoes[:40:2]).save("targets.safetensors")
    client = serve("targets.safetensors")
    client.upload("files", {"new.npz": {"x": echoes.values[40::2], "label": ["new"] * 10}})
    assert client.download_recognizer().predict(echoes.values[[40, 44]]).tolist() == ["new", "new"]
    assert client.post("identify", echoes=echoes.values[40].tolist())["answers"][0]["label"] == "new"
    client.post("undo")
    assert "new" not in client.download_recognizer().classes_


def test_added_file_keeps_a_label_whose_class_was_removed_earlier(serve, echoes):
    client = serve()
    client.upload("files", {"a.npz": {"x": echoes.values[:2], "label": ["van"] * 2}})
    client.post("classes/rename", old_name="van", new_name=None)
    client.upload("files", {"b.npz": {"x": echoes.values[2:4], "label": ["van"] * 2}})
    assert client.get_labels() == [None, None, "van", "van"]


def test_upload_labels_by_directory_and_blocks_path_traversal(serve, echoes):
    client = serve()
    assert client.get_state()["stage"] == "empty"
    names = ["trial/van/1.npy", "trial/van/2.npy", "../trial/car/1.npy"]
    client.upload("files", dict(zip(names, echoes.values, strict=False)))
    assert client.get_labels() == ["car", "van", "van"]
    assert client.get_echo(0)["source"] == os.path.normpath("trial/car/1.npy")
    assert len(client.get("map")["x"]) == 3


@pytest.mark.parametrize("labels", [["a", "b", "c"], ["a", "a", "a"]])
def test_one_echo_files_keep_their_stored_labels_when_uploaded_or_served(serve, echoes, labels):
    Path("data").mkdir()
    for row, label in enumerate(labels):
        np.savez(f"data/{label}{row}", x=echoes.values[row : row + 1], label=[label])
    client = serve()
    client.upload("files", {path.name: path.read_bytes() for path in Path("data").iterdir()})
    assert client.get_labels() == rs.load("data").labels.tolist() == labels
    client.post("undo")
    client = serve("data")
    assert (client.get_labels(), client.get_state()["notices"]) == (labels, [])


@pytest.mark.parametrize("stems", [("capture1", "capture2"), ("20270105T101500", "20270105T101730")])
def test_labels_from_file_names_are_announced_and_can_be_cleared(serve, echoes, stems):
    Path("data").mkdir()
    for index, stem in enumerate(stems):
        np.save(f"data/{stem}", echoes.values[index::20])
    client = serve("data")
    (notice,) = client.get_state()["notices"]
    assert "file names" in notice["text"] and stems[0] in notice["text"]
    client.set_labels([0], "van")
    client.post(notice["action"])
    np.save("data/later", echoes.values[5::20])
    client = serve("data")
    assert (client.get_labels(), client.get_state()["notices"]) == (["van"] + [None] * 8, [])


def test_wrong_first_file_can_be_removed(serve, echoes):
    client = serve()
    (name,) = client.upload("files", {"wrong.npy": echoes.values[:3, :100]})["addedFiles"]
    assert client.upload("files", {"right.npy": echoes.values[:5]})["failedCount"] == 1
    assert client.post("files/remove", name=name)["stage"] == "empty"
    client.upload("files", {"right.npy": echoes.values[:5]})
    assert client.get("queries")["errors"] == []
    assert serve().get_labels() == [None] * 5


@pytest.mark.parametrize(
    ("route", "source"),
    [("queries", "targets.safetensors"), ("files", "targets.safetensors"), ("files", None)],
)
def test_each_bad_file_is_listed_and_the_others_are_used(serve, recognizer, echoes, route, source):
    client = serve(source)
    initial_count = len(client.get_labels())
    bad_files = {
        "a.npy": b"text",
        "c.npy": echoes.values[5, :100],
        "e.npz": b"",
        "g.npy": echoes.values[7] * np.nan,
    }
    good_files = {"b.npy": echoes.values[1], "d.npy": echoes.values[22], "h.npy": echoes.values[43]}
    client.upload(route, bad_files | good_files | {"README.md": b"notes"})
    response = client.get("queries")
    assert sorted(error.partition(":")[0] for error in response["errors"]) == list(bad_files)
    if route == "queries":
        assert [query["answer"]["nearest"] for query in response["queries"]] == echoes.labels[
            [1, 22, 43]
        ].tolist()
    else:
        assert len(client.get_labels()) == initial_count + 3


def test_one_echo_is_enough_to_start(serve, echoes):
    client = serve()
    client.upload("queries", {"a.npy": echoes.values[:2]})
    for query, name in zip(client.wait_for_queries(2), "ab", strict=True):
        client.post("queries/enroll", ids=[query["id"]], label=name)
        assert not client.get_state()["warnings"]
    assert client.get_labels() == ["a", "b"]
    assert np.isfinite(client.get("map")["x"]).sum() == 2


def test_history_keeps_a_whole_upload_beyond_its_limit(serve, recognizer, echoes, monkeypatch):
    monkeypatch.setattr("radarshot.web.query_history._MAX_QUERY_COUNT", 10)
    client = serve("targets.safetensors")
    client.upload("queries", {"a.npy": echoes.values[:8], "b.npy": echoes.values[8:16]})
    assert len(client.get("queries")["queries"]) == 16
    client.upload("queries", {"c.npy": echoes.values[0]})
    assert len(client.get("queries")["queries"]) == 10


def test_polarization_files_are_paired_when_added(serve, echoes):
    client = serve()
    for row, name in ((0, "van"), (20, "car")):
        files = {
            f"{name}_HH.npy": echoes.values[row : row + 3],
            f"{name}_VV.npy": echoes.values[row + 3 : row + 6],
        }
        assert client.upload("files", files)["failedCount"] == 0
    assert client.server.session.dataset.echoes.shape == (6, 2, 128)
