"""Replacing the background that a recognizer subtracts from raw echoes."""

from dataclasses import replace

from radarshot.dsp.calibration import average_reference
from radarshot.echoes import Calibration, Echoes
from radarshot.exceptions import InvalidInputError, Option
from radarshot.preparation import InputValidator


def replace_background(examples: Echoes, background: Echoes | None, unlabeled: Echoes | None) -> Echoes:
    """Return `examples`, with unchanged values, marked with the calibration that the new domain needs.

    That is the calibration of `unlabeled` if it has one, and else the examples' own with `background`.

    Raises:
        ValueError: `background` was measured differently, or `unlabeled` has another range gate.
    """
    if unlabeled is not None and (calibration := unlabeled.calibration) is not None:
        if background is not None:
            raise InvalidInputError(
                t"The unlabeled echoes are {unlabeled.treatment} already, so {Option('background')} cannot "
                t"be subtracted from them. Load them with it, or pass them raw."
            )
        # Simulated examples have neither a background nor a sphere, so the new domain may add those steps.
        enrolled = examples.calibration or Calibration(examples.domain, examples.axis.samples)
        has_all_steps = (enrolled.background is None or calibration.background is not None) and (
            "sphere" not in enrolled.treatment or "sphere" in calibration.treatment
        )
        if has_all_steps and enrolled.has_same_gate(calibration):
            examples = examples.with_values(examples.values, calibration=calibration)
        # This rejects any other difference, and puts the background in the enrolled channel order.
        calibration = InputValidator.of(examples).check(unlabeled).calibration
        return examples.with_values(examples.values, calibration=calibration)
    if background is None:
        return examples
    if background.calibration is not None:
        raise InvalidInputError(t"{Option('background')} must be raw, but it is {background.treatment}.")
    # An uncalibrated echo on the raw axis is what the background must match.
    axis = InputValidator.of(examples).raw_axis if examples.calibration else examples.axis
    template = examples[:1].replace(calibration=None)
    template = template.with_values(template.values[..., :1].repeat(axis.samples, -1), axis)
    mean = average_reference(background, template)
    calibration = examples.calibration or Calibration(examples.domain, axis.samples)
    return examples.with_values(examples.values, calibration=replace(calibration, background=mean))
