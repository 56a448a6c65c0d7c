"""The HTTP interface: the public endpoint, invalid requests, access control and the options form."""

import json

import numpy as np
import pytest

import radarshot as rs
from radarshot.web import auth

FREQUENCY = np.linspace(9e9, 10e9, 128)


@pytest.mark.parametrize("data_type", ["db", "sweeps", "channels"])
def test_identify_takes_values_as_the_enrolled_files_stored_them(serve, echoes, data_type):
    spectra = np.fft.fft(echoes.values)
    stored, metadata, options = {
        "db": (20 * np.log10(echoes.values), {}, {"scale": "db"}),
        "sweeps": (spectra, {"frequency": FREQUENCY}, {}),
        "channels": (np.stack([spectra.real, spectra.imag], 1), {"domain": "fmcw"}, {}),
    }[data_type]
    np.savez("data", x=stored[::3], label=echoes.labels[::3], **metadata)
    np.savez("new", x=stored[1::9], **metadata)
    recognizer = rs.Recognizer("template").fit(rs.load("data.npz", **options))
    all_expected = recognizer.identify(rs.load("new.npz", **options))
    client = serve("data.npz", read_options=options)
    for rows, expected in ((slice(1, None, 9), all_expected), (1, all_expected[:1])):
        imag = stored[rows].imag.tolist() if data_type == "sweeps" else None
        answers = client.post("identify", echoes=stored[rows].real.tolist(), imag=imag)["answers"]
        assert list(answers[0]) == ["label", "probability", "novelty", "nearest"]
        assert [one["label"] for one in answers] == [one.label for one in expected]
        assert [one["novelty"] for one in answers] == pytest.approx([one.novelty for one in expected], 1e-3)
    plotted = client.get(f"queries/{client.wait_for_queries(1)[0]['id']}")
    assert (len(plotted["channels"]), len(plotted["neighbors"])) == (1 + (data_type == "channels"), 3)


@pytest.mark.parametrize("metadata", [{"frequency": FREQUENCY}, {}], ids=["sweeps", "complex profiles"])
def test_identify_rejects_bad_imag_and_content_type_by_name(serve, echoes, metadata):
    values = np.fft.fft(echoes.values) if metadata else echoes.values * np.exp(1j * np.arange(128))
    np.savez("data", x=values[::3], label=echoes.labels[::3], **metadata)
    client, real, imag = serve("data.npz"), values[:2].real.tolist(), values[:2].imag
    body = json.dumps({"echoes": real, "imag": imag.tolist()})
    for request, field in [
        ({"json": {"echoes": real}}, '"imag" is missing'),
        ({"json": {"echoes": real, "imag": imag.T.tolist()}}, '"imag" must have the shape'),
        ({"json": {"echoes": real, "imag": imag.ravel().tolist()}}, '"imag" must have the shape'),
        ({"json": {"echoes": real, "imag": [["x"]]}}, '"imag" must be an array'),
        ({"content": body}, "Content-Type"),
        ({"content": body, "headers": {"Content-Type": "application/x-www-form-urlencoded"}}, "Content-Type"),
    ]:
        response = client.http.post("identify", **request)
        assert (response.status_code, field in response.json()["error"]) == (400, True), response.text


def test_invalid_requests_get_status_400_and_a_message(serve, recognizer):
    client = serve("targets.safetensors")
    echo_id = client.get("dataset")["ids"][0]
    for path, body, message in [
        ("identify", {"echoes": [1, 2, 3]}, "must be 128 numbers"),
        ("identify", {"echoes": []}, "must be 128 numbers"),
        ("identify", {"echoes": [[1], [1, 2]]}, "one shape"),
        ("identify", {"echoes": [None] * 128}, "NaN"),
        ("identify", {"echoes": list(range(-128, 0))}, '"echoes"'),
        ("identify", {"x": [1]}, "echoes"),
        ("labels", {"labels": {"999": "a"}}, "no echo with ID '999'"),
        ("labels", {"labels": {echo_id: " "}}, "at least 1 character"),
        ("options", {"label_file": "targets.safetensors"}, "no option"),
        ("options", {"band": "9e9"}, "two numbers"),
        ("options", {"background": "targets.safetensors"}, "no option"),
    ]:
        response = client.http.post(path, json=body)
        assert response.status_code == 400
        assert message in response.json()["error"]
        assert "--" not in response.json()["error"]


def test_requests_need_the_token_and_a_local_host_and_origin(serve, recognizer, monkeypatch):
    client = serve("targets.safetensors")
    root, initial_labels = client.server.address.rsplit("/", 2)[0], client.get_labels()
    body = {"labels": {client.get("dataset")["ids"][0]: "changed"}}
    for headers in (
        {"Host": "elsewhere.example"},
        {"Origin": "http://elsewhere.example"},
        {"Origin": "null"},
    ):
        assert client.http.post("labels", headers=headers, json=body).status_code == 403
    for path in ("/", "/api/state", "/main.js", f"/{'0' * 32}/api/state"):
        assert client.http.get(root + path).status_code == 403
    assert client.http.get(client.server.address + "%2e%2e/app.py").status_code == 404
    monkeypatch.setattr(auth, "MAX_REQUEST_BYTES", 10)
    assert client.http.post("labels", json=body).status_code == 413
    assert client.http.post("labels", content=iter([b"{}"])).status_code == 411
    assert client.get_labels() == initial_labels


def list_requested_options(state):
    return [field["name"] for field in state["options"] if field["requested"]]


def test_form_requests_only_the_options_of_the_error(serve, echoes):
    np.savez("data", x=echoes.values, label=["a", "b"])
    assert list_requested_options(serve("data.npz").get_state()) == ["label_key"]


def test_file_name_is_not_parsed_as_an_option(serve, echoes):
    np.save("T72--gain=20", -echoes.values)
    state = serve("T72--gain=20.npy").get_state()
    assert "T72--gain=20.npy" in state["loadError"]
    assert list_requested_options(state) == ["domain", "scale"]


def test_drift_of_the_queries_is_reported(serve, recognizer, echoes):
    client = serve("targets.safetensors")
    client.post("identify", echoes=echoes.values.tolist())
    assert client.get("queries")["drift"] == []
    client.post("identify", echoes=(echoes.values + 0.3 * echoes.values.max()).tolist())
    drift, change, next_step = client.get("queries")["drift"]
    assert "60 echoes differ" in drift and "floor" in change and "radarshot adapt" in next_step
