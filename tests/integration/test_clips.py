import numpy as np
import pytest

import radarshot as rs
from radarshot.dsp.duplicates import cluster_near_duplicates
from radarshot.methods.matcher.method import Matcher, MatcherSettings

METHODS = ["matcher", "template"]


@pytest.fixture(scope="module")
def gestures():
    clips = rs.simulate.moving_targets("gestures", count=4, clips=10, seed=1)
    return clips.replace(values=clips.values[:, :, 256:1280])


def split(clips, shots=5):
    is_support = np.arange(len(clips)) % 10 < shots
    return clips[is_support], clips[~is_support]


def convert(clips, form):
    """Return the same scenes as another type of radar would record them."""
    values, labels = clips.values, clips.labels
    beat = np.fft.ifft(np.pad(values.conj(), [(0, 0)] * 3 + [(2, 22)]))
    match form:
        case "pulses":
            return clips
        case "bursts":
            bursts = values.reshape(len(values), 1, -1, 32, 8)[:, :, :, :16]
            return rs.Echoes(bursts.reshape(len(values), 1, -1, 8), labels, pulses_per_frame=16)
        case "cw":
            return rs.Echoes(values.sum(3, keepdims=True), labels)
        case "real_cw":
            return rs.Echoes(values.sum(3, keepdims=True).real + 2048, labels, domain="time")
        case "fmcw":
            return rs.Echoes(beat.real + 5, labels, domain="fmcw", pulses_per_frame=32)
        case "sweeps":
            return rs.Echoes(np.fft.fft(values), labels, frequency=np.linspace(59e9, 61e9, 8))
        case "profiles":
            power = rs.dsp.compute_range_doppler_maps(clips).power.sum(4)
            return rs.Echoes(np.sqrt(power), labels)
        case "spectrograms":
            return rs.Echoes(np.sqrt(rs.dsp.compute_spectrograms(clips).power), labels, domain="doppler")
        case "unequal_lengths":
            lengths = np.random.default_rng(0).integers(800, 1024, len(clips))
            return rs.Echoes.concatenate(
                [clips[row].replace(values=values[row, None, :, :n]) for row, n in enumerate(lengths)]
            )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "form",
    ["pulses", "bursts", "cw", "real_cw", "fmcw", "sweeps", "profiles", "spectrograms", "unequal_lengths"],
)
def test_clips_of_every_form_are_recognized_and_survive_saving(gestures, method, form, tmp_path):
    support, queries = split(convert(gestures, form))
    recognizer = rs.Recognizer(method).fit(support)
    assert recognizer.score(queries, queries.labels) >= 0.75
    recognizer.save(tmp_path / "targets.safetensors")
    loaded, expected = rs.Recognizer.load(tmp_path / "targets.safetensors"), recognizer.identify(queries[:3])
    for row, result in enumerate(expected):  # The second and third single clips are replayed from a trace.
        (actual,) = loaded.identify(queries[row])
        assert actual.label == result.label
        assert actual.novelty == pytest.approx(result.novelty, rel=0.02, abs=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_classes_that_differ_only_in_angle_are_separated(gestures, method):
    values = gestures.values[:20].sum(3, keepdims=True)
    directions = np.resize([1, -1], len(values))
    steering = np.exp(1j * directions[:, None, None, None] * np.linspace(-1.5, 1.5, 1024)[:, None])
    values = values - values.mean(2, keepdims=True)
    support, queries = split(rs.Echoes(np.concatenate([values, values * steering], 1), directions), 6)
    assert rs.Recognizer(method).fit(support).score(queries, queries.labels) == 1


@pytest.mark.parametrize("method", METHODS)
def test_other_motion_and_static_scenes_are_unknown(gestures, method):
    support, queries = split(gestures, 8)
    recognizer, rng = rs.Recognizer(method).fit(support), np.random.default_rng(0)
    noise = rng.normal(size=(*queries.shape, 2)) @ [0.1, 0.1j]
    vibration = np.exp(20j * np.sin(0.1 * np.arange(1024)))[:, None]
    for values in (noise + 3, noise + vibration, np.ones_like(noise)):
        assert {result.label for result in recognizer.identify(queries.replace(values=values))} == {None}
    assert sum(result.label is None for result in recognizer.identify(queries)) <= 2


@pytest.mark.parametrize("method", METHODS)
def test_unlabeled_clips_receive_correct_pseudo_labels(gestures, method):
    support, pool = split(gestures, 2)
    recognizer = rs.Recognizer(method).fit(support, unlabeled=pool.replace(labels=None))
    assert recognizer.score(pool, pool.labels) >= rs.Recognizer(method).fit(support).score(pool, pool.labels)


@pytest.mark.parametrize("method", METHODS)
def test_evaluate_runs_on_clips_of_unequal_length(gestures, method):
    evaluation = rs.evaluate(convert(gestures, "unequal_lengths"), method, 3, 2, 5, queries=4)
    assert evaluation.result(method, 2).accuracy.mean() > 0.75


def test_other_methods_reject_clips_by_name(gestures):
    pytest.importorskip("torch")
    with pytest.raises(ValueError, match="protonet does not support clips"):
        rs.train(gestures, "protonet", steps=1)


def test_matcher_rejects_fine_tuning_on_clips_and_weights_of_the_other_kind(gestures):
    with pytest.raises(ValueError, match="cannot be fine-tuned on clips"):
        rs.train(gestures, "matcher", steps=1)
    with pytest.raises(ValueError, match='domain="profiles", but these echoes are clips'):
        rs.Recognizer(Matcher.initial(MatcherSettings(domain="profiles"))).fit(gestures)


def test_pretrain_command_writes_a_repeatable_matcher_for_clips(gestures, tmp_path):
    pytest.importorskip("torch")
    from radarshot.cli.pretrain import pretrain

    paths = [tmp_path / "first.safetensors", tmp_path / "second.safetensors"]
    for path in paths:
        pretrain(path, motion=True, steps=2)
    assert paths[0].read_bytes() == paths[1].read_bytes()
    support, queries = split(gestures)
    assert rs.Recognizer(paths[0]).fit(support).score(queries, queries.labels) > 0.75


def test_noise_is_unknown_with_one_example_per_class(gestures):
    support, queries = split(gestures, 1)
    noise = np.random.default_rng(0).normal(size=(*queries.shape, 2)) @ [1, 1j]
    results = rs.Recognizer().fit(support).identify(queries.replace(values=noise))
    assert {result.label for result in results} == {None}


def test_only_exact_copies_of_clips_are_near_duplicates(gestures):
    assert cluster_near_duplicates(gestures[[*range(40), 3]]).tolist() == [*range(40), 3]
