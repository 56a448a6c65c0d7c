"""The recognizer, the predictions and the map that follow from the labels."""

import csv

import numpy as np
import pytest

import radarshot as rs
from radarshot.web import retraining


def download_labels(client):
    return list(
        csv.DictReader(client.http.get("download/labels.csv").content.decode("utf-8-sig").splitlines())
    )


def test_prediction_probabilities_exclude_pseudo_labeled_examples(serve, echoes):
    np.save("data", echoes.values)
    client, labeled_rows = serve("data.npy", model=None), np.arange(4, 60, 10)
    ids = np.array(client.get("dataset")["ids"])
    client.post("labels", labels=dict(zip(ids[labeled_rows], echoes.labels[labeled_rows], strict=True)))
    semi_supervised = client.download_recognizer()
    assert len(semi_supervised.guesses_.rows)
    supervised = rs.Recognizer().fit(echoes.values[labeled_rows], echoes.labels[labeled_rows])
    expected, classes = supervised.predict_proba(echoes.values), supervised.classes_.tolist()
    predicted = {row: cells for row, cells in enumerate(download_labels(client)) if cells["guess"]}
    assert len(predicted) > 30
    for row, cells in predicted.items():
        assert float(cells["probability"]) == pytest.approx(
            expected[row, classes.index(cells["guess"])], abs=2e-3
        )
    row = min(predicted, key=lambda row: float(predicted[row]["probability"]))
    shown = client.get_echo(row)["answer"]["probability"]
    assert shown == pytest.approx(float(predicted[row]["probability"]), 1e-3)
    assert shown < semi_supervised.identify(echoes.values[[row]])[0].probability - 0.01


def test_csv_separates_predictions_from_labels_and_escapes_formulas(serve, echoes):
    np.save("data", echoes.values[:20])
    client = serve("data.npy")
    client.set_labels(range(0, 20, 2), "=坦克")
    rows = download_labels(client)
    assert [row["label"] for row in rows] == ["'=坦克", ""] * 10
    assert {row["guess"] for row in rows[::2]} == {""}
    assert "'=坦克" in {row["guess"] for row in rows[1::2]}


def test_subsampling_keeps_all_examples_of_a_small_class(serve, echoes, monkeypatch):
    monkeypatch.setattr(retraining, "MAX_SUPPORT_COUNT", 19)
    rs.save(echoes[:43], "data.h5")
    labels = serve("data.h5").download_recognizer().gallery_.support.labels
    assert np.unique_counts(labels).counts.tolist() == [8, 8, 3]


def test_map_neighbors_share_a_class(serve, echoes, monkeypatch):
    monkeypatch.setattr("radarshot.web.projection._MAX_LANDMARK_COUNT", 40)
    rs.save(echoes.replace(groups=np.arange(60) % 2), "data.h5")
    client = serve("data.h5", model=None)
    projection, dataset = client.get("map"), client.get("dataset")
    positions = np.array(projection["x"]) + 1j * np.array(projection["y"])
    nearest = np.abs(positions[:, None] - positions).argsort(1)[:, 1]
    assert (echoes.labels[nearest] == echoes.labels).mean() > 0.85
    assert (dataset["groups"]["names"], list(dataset["angles"])) == (["0", "1"], ["azimuth"])
