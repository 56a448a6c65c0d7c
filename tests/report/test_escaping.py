from radarshot.report.escaping import escape_latex


def test_latex_preserves_minus_signs_and_hyphens():
    assert escape_latex("-5 dB, T-72, a--b, -2.5 ± 1") == r"$-$5 dB, T-72, a-{}-b, $-$2.5 $\pm$ 1"
