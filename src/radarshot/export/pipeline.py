"""The exported computation, from raw echoes to decisions, in the array-API code that Python runs."""

from typing import Any, Literal, NamedTuple

import numpy as np

from radarshot.arrays import Array, asarray_like, namespace
from radarshot.exceptions import InvalidParameterError, Option
from radarshot.export.graph import DYNAMIC_BATCH_SIZE, Graph, Node
from radarshot.export.tracer import GraphArray
from radarshot.methods import ArrayScorer
from radarshot.recognition.detection import compute_power_profiles
from radarshot.recognition.gallery import Gallery

_MAX_FLOAT = float(np.finfo(np.float32).max)


class Outputs(NamedTuple):
    """The results for a batch. The field names are the ONNX output names."""

    probabilities: Array
    novelty: Array
    unknown: Array
    nearest: Array


class Pipeline:
    """The inference of a gallery on raw float32 input, without the validation that raises errors.

    Args:
        pulse_count: The slow-time length of the input, for clips. By default the examples' median.

    Attributes:
        input_shape: The shape of one echo, with a last axis of 2 if `is_iq`.
    """

    def __init__(self, gallery: Gallery, pulse_count: int | None = None) -> None:
        if not gallery.model.exportable or not isinstance(gallery.scorer, ArrayScorer):
            raise InvalidParameterError(
                f"{gallery.model.method} cannot be exported. Enroll with matcher, hrrpgraphnet++ or template."
            )
        self.gallery, self.scorer, self.validator = gallery, gallery.scorer, gallery.validator
        self.decision_rule, self.threshold = gallery.decision_rule, gallery.threshold.novelty
        if (count := len(self.validator.spec.calibrations)) > 1:
            raise InvalidParameterError(
                f"The enrolled echoes have {count} different backgrounds or sphere measurements, but an "
                "export applies one to its raw input. Enroll echoes that share one."
            )
        self.calibration = self.validator.calibration
        background = None if self.calibration is None else self.calibration.background
        self.is_iq = self.validator.iq or (background is not None and np.iscomplexobj(background))
        slow_time, sample_count = _resolve_slow_time(gallery, pulse_count), self.validator.raw_samples
        self.echo_shape = (self.validator.channels, *slow_time, sample_count)
        has_channel_axis = len(gallery.support.shape) > 2
        self.input_shape = self.echo_shape[0 if has_channel_axis else 1 :] + ((2,) if self.is_iq else ())
        axis_names = ["channels"] * has_channel_axis + ["slow time"] * len(slow_time) + ["samples"]
        self.input_axis_names = axis_names + ["real and imaginary part"] * self.is_iq

    def compute_outputs(self, echoes: Array, scorer: ArrayScorer, numeric: bool) -> Outputs:
        """Identify a batch. `scorer` is the gallery's, in the array library of `echoes`.

        A graph cannot raise, so an echo that Python would reject is unknown, with uniform probabilities.
        """
        xp = namespace(echoes)
        values = xp.reshape(echoes, (-1, int(np.prod(self.input_shape))))
        is_in_range = xp.abs(values) <= _MAX_FLOAT
        if not (self.is_iq or self.validator.axis.properties.is_signed):
            is_in_range = is_in_range & (values >= 0)
        is_valid = xp.min(xp.astype(is_in_range, xp.float32), axis=1) > 0
        values = xp.where(is_in_range, values, asarray_like(0.0, values))
        is_valid = is_valid & (xp.max(xp.abs(values), axis=1) > 0)

        values = xp.reshape(values, (-1, *self.echo_shape, 1 + self.is_iq))
        variation = xp.reshape(xp.abs(values - values[:, :, :1]), (-1, int(np.prod(self.input_shape))))
        is_constant = xp.max(variation, axis=1) == 0
        real, imag = values[..., 0], values[..., 1] if self.is_iq else None
        if self.calibration is not None:
            real, imag = self.calibration.apply_to_parts(real, imag)
        prepared = scorer.preparation.apply(real, imag)
        scores = self.decision_rule(
            scorer.compare(prepared), compute_power_profiles(prepared.magnitude, is_constant)
        )

        uniform = asarray_like(1 / len(self.gallery.names), values)
        probabilities = xp.where(is_valid[:, None], xp.exp(scores.logits), uniform)
        novelty = xp.where(is_valid, scores.novelty, asarray_like(np.inf, values))
        decisions = ~(is_valid & (novelty <= self.threshold)), xp.argmax(probabilities, axis=1)
        return Outputs(
            probabilities, novelty, *(xp.astype(x, xp.float32) if numeric else x for x in decisions)
        )

    def trace(self, target: Literal["onnx", "c"], batch_size: int | None, numeric: bool) -> dict[str, Node]:
        """Return the output nodes by name. A `batch_size` of None is dynamic.

        Raises:
            TypeError, AttributeError: The scorer is not array-API code, or uses an unsupported function.
        """
        graph, shape = Graph(target), (batch_size or DYNAMIC_BATCH_SIZE, *self.input_shape)
        echoes = GraphArray(graph, graph.add_operation("Input", [], shape, np.float32))
        outputs: dict[str, Any] = self.compute_outputs(echoes, self.scorer, numeric)._asdict()
        return {name: array.node for name, array in outputs.items()}


def _resolve_slow_time(gallery: Gallery, pulse_count: int | None) -> tuple[int, ...]:
    """Return the slow-time axis of the input: empty for static echoes."""
    support = gallery.support
    if pulse_count is None:
        lengths = support.pulse_counts
        return support.shape[2:-1] if lengths is None else (int(np.quantile(lengths, 0.5, method="higher")),)
    if not support.is_clip:
        raise InvalidParameterError(
            t"{Option('pulse_count')} applies to clips, but static echoes are enrolled."
        )
    burst_length = support.pulses_per_frame or 1
    if pulse_count < 2 or pulse_count % burst_length:
        raise InvalidParameterError(
            t"{Option('pulse_count')} must be at least 2 and a multiple of {burst_length}, not {pulse_count}."
        )
    return (pulse_count,)
