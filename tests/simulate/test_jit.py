from radarshot.simulate.jit import kernel


def test_kernels_compile_without_cache_directory(monkeypatch):
    monkeypatch.setattr("numba.core.caching.CacheImpl._locator_classes", [])
    assert kernel()(lambda value: value + 1)(1) == 2
