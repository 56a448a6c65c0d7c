"""Sequential drift detection on a stream of queries."""

from itertools import groupby

import numpy as np

from radarshot.dsp.sampling import sample_evenly
from radarshot.echoes import Echoes
from radarshot.recognition.drift import MAX_ECHO_COUNT, SIGNIFICANCE, Drift
from radarshot.recognition.gallery import Gallery

# A test runs once this many echoes have arrived since the last.
_WINDOW_SIZE = 50


class DriftMonitor:
    """Tests consecutive windows of a stream until drift is detected.

    The k-th test runs at the significance level α / k², so that any stream has a false alarm with a
    probability below α · π² / 6.

    Attributes:
        drift: The detected drift, or None.
    """

    def __init__(self, gallery: Gallery) -> None:
        self.gallery = gallery
        self.drift: Drift | None = None
        self._window: list[Echoes] = []
        self._test_count = 0

    def add(self, echoes: Echoes) -> Drift | None:
        """Add queries. Return the drift if it is detected now, which happens at most once."""
        if self.drift is not None or len(echoes) == 0:
            return None
        self._window.append(echoes[sample_evenly(np.arange(len(echoes)), MAX_ECHO_COUNT)])
        return self.flush() if sum(map(len, self._window)) >= _WINDOW_SIZE else None

    def flush(self) -> Drift | None:
        """Test the echoes that are left at the end of the stream."""
        window, self._window = self._window, []
        if not window:
            return None
        self._test_count += 1
        unlabeled = (part.replace(labels=None, groups=None) for part in window)
        parts = [Echoes.concatenate(list(run)) for _, run in groupby(unlabeled, key=lambda part: part.spec)]
        drift = self.gallery.check_drift(*parts)
        if drift.detected and drift.p_value < SIGNIFICANCE / self._test_count**2:
            self.drift = drift
        return self.drift
