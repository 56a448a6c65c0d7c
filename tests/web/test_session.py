"""Edits, and their persistence across restarts."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import radarshot as rs
from radarshot.web.server import PageServer

SAVED = Path(__file__).parents[1] / "saved"


def test_random_edits_undos_and_redos_match_a_reference_list(serve, echoes):
    rs.save(echoes[::5], "data.h5")
    client, rng = serve("data.h5"), np.random.default_rng(0)
    history, undone = [echoes.labels[::5].tolist()], []
    for action in rng.choice(["label", "rename", "undo", "redo"], 40, p=[0.35, 0.15, 0.3, 0.2]):
        name, labels = rng.choice(["a", "b", "c", None]), history[-1]
        if action == "label":
            rows = rng.choice(12, 3).tolist()
            client.set_labels(rows, name)
            history.append([name if row in rows else label for row, label in enumerate(labels)])
            undone = []
        elif action == "rename":
            old_name = rng.choice([label for label in labels if label] or ["a"])
            client.post("classes/rename", old_name=old_name, new_name=name)
            history.append([name if label == old_name else label for label in labels])
            undone = []
        else:
            client.post(action)
            if action == "undo" and len(history) > 1:
                undone.append(history.pop())
            elif action == "redo" and undone:
                history.append(undone.pop())
        assert client.get_labels() == history[-1]
    assert serve("data.h5").get_labels() == history[-1]


def test_redo_survives_a_restart(serve, echoes):
    np.save("data", echoes.values[:3])
    client = serve("data.npy")
    client.set_labels([1], "van")
    client.post("undo")
    client = serve("data.npy")
    client.post("redo")
    assert client.get_labels() == [None, "van", None]


def test_labels_and_ids_follow_their_echo_when_files_are_added_and_renamed(serve, echoes):
    Path("data").mkdir()
    for row in (1, 2, 3):
        np.save(f"data/echo_{row:03}", echoes.values[row])
    client = serve("data")
    client.set_labels([0], "van")
    echo_id = client.get("dataset")["ids"][1]
    Path("data/echo_001.npy").rename("data/echo_009.npy")
    np.save("data/echo_000", echoes.values[0])
    client = serve("data")
    assert client.get_labels() == [None, None, None, "van"]
    assert client.get(f"echoes/{echo_id}")["source"] == "echo_002.npy"


def test_labels_survive_new_read_options_and_the_options_persist(serve, echoes):
    np.save("data", echoes.values[:9] ** 2)
    client = serve("data.npy")
    client.set_labels([2], "van")
    client.post("options", scale="power")
    assert client.get_labels()[2] == "van"
    client = serve("data.npy")
    assert client.get_labels()[2] == "van"
    np.testing.assert_allclose(client.server.session.dataset.echoes.values, echoes.values[:9], 1e-6)


def test_labels_and_added_echoes_carry_over_restarts_with_other_options(serve, echoes):
    np.save("data", echoes.values[:4])
    plain = {"cell_size": 0.2}
    client = serve("data.npy", read_options=plain)
    client.set_labels([2], "van")
    client.upload("files", {"car.npz": {"x": echoes.values[20:21], "label": ["car"]}})
    client = serve("data.npy", read_options=plain | {"range_gate": (3, 20)})
    assert client.get_labels() == [None, None, "van", None, "car"]
    client.set_labels([0], "bus")
    client.upload("files", {"car.npz": {"x": echoes.values[21:22], "label": ["car"]}})
    for options in ({"range_gate": (2, 22)}, {"scale": "power"}, {}):
        labels = serve("data.npy", read_options=plain | options).get_labels()
        assert labels == ["bus", None, "van", None, "car", "car"]


def test_labels_do_not_carry_over_to_another_variable(serve, echoes):
    np.savez("data", monday=echoes.values[:3], tuesday=echoes.values[20:23])
    client = serve("data.npz", read_options={"key": "monday"})
    client.set_labels([2], "van")
    client.post("options", key="tuesday")
    assert client.get_labels() == [None, None, None]
    client.post("options", key="monday")
    assert client.get_labels() == [None, None, "van"]


@pytest.mark.parametrize("path", ["targets.safetensors", "data.h5"])
def test_rewritten_source_has_priority_until_the_user_chooses(serve, echoes, path):
    def write_source(labels):
        examples = echoes[::15].replace(labels=labels)
        Path(path).unlink(missing_ok=True)
        rs.save(examples, path) if path == "data.h5" else rs.Recognizer("template").fit(examples).save(path)

    write_source(["a", "a", "b", "c"])
    serve(path).set_labels([0], "edited")
    client = serve(path)
    assert (client.get_labels()[0], client.get_state()["notices"]) == ("edited", [])
    write_source(["new", "new", "b", "c"])
    serve(path)
    client = serve(path)
    assert client.get_labels() == ["new", "new", "b", "c"]
    assert client.download_recognizer().classes_.tolist() == ["b", "c", "new"]
    (notice,) = client.get_state()["notices"]
    client.post(notice["action"])
    client = serve(path)
    assert (client.get_labels(), client.get_state()["notices"]) == (["edited", "new", "b", "c"], [])


def test_replacing_the_source_with_its_download_asks_nothing(serve, recognizer, echoes):
    client = serve("targets.safetensors")
    client.upload("files", {"new.npz": {"x": echoes.values[1:3], "label": ["new"] * 2}})
    labels = client.get_labels()
    client.download_recognizer()
    Path("downloaded.safetensors").replace("targets.safetensors")
    client = serve("targets.safetensors")
    assert (client.get_labels(), client.get_state()["notices"]) == (labels, [])


def test_query_ids_from_before_a_restart_are_rejected(serve, recognizer, echoes):
    client = serve("targets.safetensors")
    client.upload("queries", {"a.npy": echoes.values[1:3]})
    old_ids = [query["id"] for query in client.wait_for_queries(2)]
    client = serve("targets.safetensors")
    client.upload("queries", {"b.npy": echoes.values[22:24]})
    response = client.http.post("queries/enroll", json={"ids": old_ids, "label": "new"})
    assert (response.status_code, "restarted" in response.json()["error"]) == (400, True)
    assert "new" not in client.get_labels()


def test_journal_of_format_1_opens_whole(serve):
    """The released version wrote it: two read scales, a rename, a removal, and added and enrolled echoes."""
    shutil.copytree(SAVED / "page-1", ".", dirs_exist_ok=True)
    expected = ["歼-20", None, "van", "van", "truck", "truck", None, None, *["tank"] * 3, "drone", "drone"]
    assert serve("data.npz").get_labels() == expected
    client = serve("data.npz")
    assert client.get_labels() == expected
    assert client.server.address.endswith("/cbe413d843e5794cc6cb4f52d83c3ba8/")
    assert client.server.session.options == {"scale": "power"}
    for _ in range(5):
        client.post("undo")
    assert client.get_labels() == [*["van"] * 4, "car", "car", "bus", "bus", *["tank"] * 3, None, None]


def test_journal_is_locked_while_served(serve, recognizer):
    serve("targets.safetensors")
    with pytest.raises(ValueError, match="already being served"):
        PageServer("targets.safetensors", port=0, labels=Path("labels"))
