import io
import threading
import time
from pathlib import Path

import httpx
import numpy as np
import pytest

import radarshot as rs
from radarshot.simulate.scenes import point_targets
from radarshot.web.server import PageServer

TIMEOUT_SECONDS = 60


@pytest.fixture(scope="session")
def echoes():
    """Three classes of 20 echoes each, sorted by class."""
    return point_targets(3, 20)


@pytest.fixture
def recognizer(serve, echoes):
    """A recognizer of the three classes, which is also saved as targets.safetensors."""
    fitted = rs.Recognizer("template").fit(echoes[::3])
    fitted.save("targets.safetensors")
    return fitted


class ServerClient:
    """A running server and an HTTP client for it."""

    def __init__(self, source, **options):
        self.server = PageServer(source, **options)
        self.thread = threading.Thread(target=self.server.run)
        self.thread.start()
        self.http = httpx.Client(
            base_url=self.server.address + "api/", trust_env=False, timeout=TIMEOUT_SECONDS
        )

    def get(self, path):
        return self.http.get(path).raise_for_status().json()

    def post(self, path, **body):
        return self.http.post(path, json=body).raise_for_status().json()

    def upload(self, path, files):
        """`files` maps each name to bytes, an array (.npy) or a dict of arrays (.npz)."""

        def serialize(contents):
            if isinstance(contents, bytes):
                return contents
            file = io.BytesIO()
            np.savez(file, **contents) if isinstance(contents, dict) else np.save(file, contents)
            return file.getvalue()

        form = [("files", (name, serialize(contents))) for name, contents in files.items()]
        return self.http.post(path, files=form).raise_for_status().json()

    def wait_until(self, path, condition):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition(response := self.get(path)):
            assert time.monotonic() < deadline, response
            time.sleep(0.02)
        return response

    def get_state(self):
        return self.wait_until("state", lambda state: not state["status"])

    def get_labels(self):
        state = self.get_state()
        return [None if index < 0 else state["classNames"][index] for index in state["labels"]]

    def set_labels(self, rows, label):
        ids = self.get("dataset")["ids"]
        self.post("labels", labels={ids[row]: label for row in rows})

    def get_echo(self, row):
        return self.get(f"echoes/{self.get('dataset')['ids'][row]}")

    def wait_for_queries(self, count):
        return self.wait_until("queries", lambda response: response["totalCount"] >= count)["queries"]

    def wait_for_errors(self, count):
        return self.wait_until("queries", lambda response: len(response["errors"]) >= count)["errors"]

    def download_recognizer(self):
        response = self.http.get("download/targets.safetensors").raise_for_status()
        Path("downloaded.safetensors").write_bytes(response.content)
        return rs.Recognizer.load("downloaded.safetensors")

    def stop(self):
        self.http.close()
        self.server.stop()
        self.thread.join()


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Starts a server in `tmp_path`, after stopping the previous one. All share one journal."""
    monkeypatch.chdir(tmp_path)
    clients = []

    def start_server(source=None, model="template", port=0, **options):
        if clients:
            clients.pop().stop()
        clients.append(ServerClient(source, labels=tmp_path / "labels", model=model, port=port, **options))
        clients[0].get_state()
        return clients[0]

    yield start_server
    if clients:
        clients.pop().stop()
