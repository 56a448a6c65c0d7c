"""Low-latency inference for a few echoes at a time, from cached traces of the NumPy calls."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from radarshot.methods.base import QueryBatch
from radarshot.utils.numpy_tracer import Trace

type Pipeline = Callable[[QueryBatch, np.ndarray], Sequence[np.ndarray]]
"""A function of a batch and of its `is_constant_signal`."""

# Larger batches would gain little, and their traces would hold much memory.
_MAX_ECHOES, _MAX_SAMPLES, _MAX_QUERY_SUPPORT_PAIRS = 8, 2**13, 2**12
# The attributes of `Echoes` that may differ between calls of one trace.
_TRACED_ATTRIBUTES = ("values", "azimuth", "elevation")


class TraceCache:
    """Traces a pipeline the second time that it sees an input signature, once for each concurrent thread."""

    def __init__(self, support_count: int) -> None:
        self.support_count = support_count
        self._idle_traces: dict[Hashable, list[Trace]] = {}

    def run(self, pipeline: Pipeline, batch: QueryBatch, is_constant: np.ndarray) -> Sequence[np.ndarray]:
        """Return `pipeline(batch, is_constant)`, from a trace where that is faster."""
        if not self._is_traceable(batch):
            return pipeline(batch, is_constant)
        # Validation branches on the values, so it stays outside the trace.
        echoes = batch.validated
        arrays = {name: array for name in _TRACED_ATTRIBUTES if (array := getattr(echoes, name)) is not None}
        signature = (pipeline.__name__, echoes.shape, echoes.values.dtype, *arrays)
        if signature not in self._idle_traces:
            self._idle_traces[signature] = []
            return pipeline(batch, is_constant)

        def run_traced(traced_is_constant: np.ndarray, *traced_arrays: np.ndarray) -> Sequence[np.ndarray]:
            traced = echoes.with_values(traced_arrays[0])
            vars(traced).update(zip(arrays, traced_arrays, strict=True))
            return pipeline(QueryBatch(traced, None, batch.preparation), traced_is_constant)

        try:
            trace = self._idle_traces[signature].pop()
        except IndexError:
            trace = Trace(run_traced, is_constant, *arrays.values())
        outputs = trace(is_constant, *arrays.values())
        self._idle_traces[signature].append(trace)
        return outputs

    def _is_traceable(self, batch: QueryBatch) -> bool:
        if len(batch.raw) > min(_MAX_ECHOES, _MAX_QUERY_SUPPORT_PAIRS // self.support_count):
            return False
        assert batch.validator is not None
        echoes = batch.validated
        is_converted = echoes.domain == batch.validator.axis.domain and echoes.pulse_counts is None
        return is_converted and echoes.values.size <= _MAX_SAMPLES

    def __reduce__(self) -> tuple[type, tuple[int]]:
        """A copy starts empty, since the calls of a copied trace would no longer share their buffers."""
        return TraceCache, (self.support_count,)
