"""Preprocessing of every domain."""

import numpy as np
import pytest

import radarshot as rs
from radarshot.arrays import to_torch
from radarshot.dsp.profiles import split_complex
from radarshot.persistence.schema import flatten, unflatten
from radarshot.preparation import Preparation
from radarshot.testing import KINDS, example_echoes


def get_class_indices(echoes):
    return np.unique(echoes.labels, return_inverse=True)[1]


def fit_preparation(echoes, **options):
    return Preparation.fit(echoes, get_class_indices(echoes), **options)


@pytest.mark.parametrize("samples", [40, 1500])
@pytest.mark.parametrize("kind", KINDS)
def test_torch_and_a_saved_preparation_give_what_numpy_gives(kind, samples):
    echoes = example_echoes(2, 2, samples=samples, **KINDS[kind])
    preparation = fit_preparation(echoes, cells=32, bands=echoes.domain == "frequency")
    expected = flatten(preparation(echoes)._asdict())
    saved = unflatten(Preparation, flatten(preparation))(echoes)
    on_torch = preparation.apply(*to_torch(split_complex(echoes.by_channel)))
    for actual in map(flatten, (saved._asdict(), on_torch._asdict())):
        assert actual.keys() == expected.keys()
        for name, value in expected.items():
            np.testing.assert_allclose(actual[name], value, atol=1e-3, err_msg=name)


def test_the_level_counts_only_where_it_is_kept_and_ratios_always():
    for gain, change in (("keep", np.log(10)), ("ignore", 0)):
        echoes = example_echoes(domain="fmcw", channels=2, gain=gain)
        echoes = echoes.replace(values=echoes.values[:, :1] * [[1], [4]])
        preparation = fit_preparation(echoes)
        level, amplified = (
            preparation(echoes.replace(values=factor * echoes.values)).level for factor in (1, 10)
        )
        np.testing.assert_allclose(amplified - level, change, atol=1e-5)
        np.testing.assert_allclose(np.diff(level), np.log(4), atol=1e-5)


@pytest.mark.parametrize(
    ("unit", "dtype"), [(1e-200, complex), (1e200, complex), (1e-25, np.complex64), (1e25, np.complex64)]
)
@pytest.mark.parametrize("step", [1, 4])
def test_the_unit_of_kept_levels_does_not_matter(ringing, unit, dtype, step):
    echoes = ringing(3, 4, 0).replace(gain="keep")
    scaled = echoes.replace(values=(unit * echoes.values).astype(dtype))
    plain, other = (rs.Recognizer().fit(one[::step]) for one in (echoes, scaled))
    np.testing.assert_allclose(other.predict_proba(scaled), plain.predict_proba(echoes), atol=1e-3)
    assert other.threshold_.novelty == pytest.approx(plain.threshold_.novelty, rel=1e-3)


@pytest.mark.parametrize("domain", ["fmcw", "time"])
@pytest.mark.parametrize("samples", [1, 2, 300, 65_536])
def test_flat_and_extreme_frames_prepare_to_finite_values(domain, samples):
    values = np.random.default_rng(0).normal(size=(4, 2, samples))
    preparation = fit_preparation(rs.Echoes(values, list("aabb"), domain=domain))
    values[0], values[1], values[2], values[3, 0] = 7, 1e200 * values[1], 1e-200 * values[2], 0
    prepared = flatten(preparation(rs.Echoes(values, domain=domain))._asdict())
    assert all(np.isfinite(value).all() for value in prepared.values())


@pytest.mark.parametrize("domain", ["range", "time", "fmcw"])
def test_raw_queries_go_through_the_enrolled_background_and_gate(domain, tmp_path):
    raw = example_echoes(domain=domain, channels=2).replace(cell_size=0.1)
    rs.save(raw, tmp_path / "raw.h5")
    rs.save(
        example_echoes(1, 3, domain=domain, channels=2, seed=5).replace(cell_size=0.1), tmp_path / "empty.h5"
    )
    loaded = rs.load(tmp_path / "raw.h5", background=tmp_path / "empty.h5", range_gate=(0.5, 2.9))
    preparation = unflatten(Preparation, flatten(fit_preparation(loaded)))
    np.testing.assert_allclose(preparation(raw).magnitude, preparation(loaded).magnitude, atol=1e-5)
