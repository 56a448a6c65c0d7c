import pytest

import radarshot as rs


def test_any_model_or_none_can_be_baseline(novel):
    linear = "template:exponent=1"
    frame = rs.evaluate(novel, "template", shots=2, episodes=5, baseline=linear).to_frame().set_index("model")
    assert frame.gain["template"] == pytest.approx(frame.accuracy["template"] - frame.accuracy[linear])
    assert frame.gain[linear] == 0
    (reference,) = rs.evaluate(novel, linear, shots=2, episodes=5, baseline=None).rows()
    assert reference["accuracy"] == frame.accuracy[linear] and "gain" not in reference


def test_model_name_cannot_shadow_baseline(novel, tmp_path):
    linear = rs.train(novel, "template", exponent=1)
    linear.save(path := tmp_path / "template.safetensors")
    evaluation = rs.evaluate(novel, [path, linear], shots=1, episodes=1)
    assert list(evaluation.models) == ["template.safetensors", "template (2)", "template"]
    assert evaluation.models["template"][0].settings.exponent != 1


def test_named_methods_are_trained_with_each_seed(base, novel):
    models = rs.evaluate(novel, "protonet:steps=0", shots=1, episodes=1, seed=4, base=base, seeds=2).models
    assert [model.settings.seed for model in models["protonet:steps=0"]] == [4, 5]
    assert len(models["template"]) == 1
    with pytest.raises(ValueError, match="no setting 'stepz'"):  # Raised before protonet trains.
        rs.evaluate(novel, ["protonet:steps=10000000", "maml:stepz=1"], shots=1, episodes=1, base=base)


@pytest.mark.parametrize(
    ("model", "cells", "message"),
    [
        ("maml:head=fixed", 128, "fixed head for 3 targets"),
        ("maml:ways=9", 128, "maml:ways=9 cannot be trained on the base targets. 9-way"),
        ("template", 50, "enrolled ones are range profiles of 50 cells"),
        (["template", "pca-svm"], 128, "contains template and pca-svm"),
    ],
)
def test_invalid_spec_raises_before_training(base, novel, monkeypatch, model, cells, message):
    monkeypatch.setattr("radarshot.methods.meta_learning.learner.optimize", None)
    support = rs.Echoes(novel.values[1::2, :cells], novel.labels[1::2])
    with pytest.raises(ValueError, match=message):
        rs.evaluate(novel[::2], ["protonet", model], (3, 2), 1, 1, support=support, base=base)


def test_same_file_as_path_and_string_gives_one_row(novel, tmp_path):
    rs.train(novel, "template").save(path := tmp_path / "mine.safetensors")
    assert list(rs.evaluate(novel, path, shots=1, episodes=1, baseline=str(path)).models) == ["mine"]
