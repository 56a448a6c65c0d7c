import numpy as np
import pytest

from radarshot.dsp.correlation import build_sliding_templates, match_over_shifts


@pytest.mark.parametrize(("cells", "features"), [(15, 1), (16, 1), (16, 4)])
def test_circular_correlation_equals_exhaustive_search(cells, features):
    queries, support = np.random.default_rng(0).normal(size=(2, 5, cells, features))
    by_shift = [np.einsum("qcf,scf->qs", np.roll(queries, shift, 1), support) for shift in range(cells)]
    actual = match_over_shifts(queries, build_sliding_templates(support))
    np.testing.assert_allclose(actual, np.max(by_shift, 0), atol=1e-4)
