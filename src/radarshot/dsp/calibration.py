"""Background subtraction, range gating and sphere calibration."""

import math
from dataclasses import replace

import numpy as np

from radarshot.dsp.profiles import compute_frequency_step
from radarshot.echoes import SPEED_OF_LIGHT, Axis, Calibration, Echoes
from radarshot.exceptions import InputMismatchError, InvalidInputError, InvalidParameterError, Option

# Transform length of the gate filter, as a multiple of the sample count.
_ZERO_PADDING_FACTOR = 4
# The Kaiser window keeps sidelobes of strong returns, such as antenna coupling, out of the gate.
_KAISER_BETA = 6


def calibrate(
    echoes: Echoes,
    *,
    background: Echoes | None = None,
    sphere: Echoes | None = None,
    radius: float | None = None,
    gate: tuple[float, float] | None = None,
) -> Echoes:
    """Compute S = (T − B) / (C − B) · S_Mie. Each step is optional.

    Args:
        echoes: T, the uncalibrated target measurements.
        background: B, the empty scene. Several echoes are averaged.
        sphere: C, sweeps of a metal sphere at the target position. Its center becomes the phase origin.
        radius: Radius of the sphere in meters.
        gate: Minimum and maximum range in meters from the sensor, applied to both differences.

    Returns:
        Calibrated echoes, with the steps recorded in `calibration`.

    Raises:
        InputMismatchError: A reference was measured differently from `echoes`.
        InvalidParameterError: `gate` or `radius` is out of range, or `sphere` is given for other domains.
    """
    if echoes.calibration is not None:
        raise InvalidInputError(
            f"{echoes.source(0)} is calibrated or gated already. Start from the raw files."
        )
    calibration = Calibration(echoes.domain, len(echoes.axis))
    range_start = echoes.range_start
    if gate is not None:
        calibration = _build_gate(echoes.axis, *gate, start=range_start or 0.0)
        if calibration.kept and echoes.cell_size and range_start is not None:
            range_start += calibration.kept[0] * echoes.cell_size
    if background is not None:
        calibration = replace(calibration, background=average_reference(background, echoes))
    if sphere is not None:
        from radarshot.dsp.mie import mie_backscatter  # SciPy is slow to import.

        if echoes.frequency is None:
            raise InvalidParameterError(
                t"A sphere calibrates sweeps, not {echoes.axis.kind}. Omit {Option('sphere')}."
            )
        if radius is None or not 0 < radius < np.inf:
            raise InvalidParameterError(
                f"The sphere's radius must be a positive length in meters, not {radius}."
            )
        measured = calibration.apply(average_reference(sphere, echoes))
        if not measured.all():
            raise InvalidInputError(
                f"{sphere.source(0)} equals the background. Measure with the sphere at the target position."
            )
        factor = mie_backscatter(radius, echoes.frequency) / measured
        calibration = replace(
            calibration, factor=factor if calibration.factor is None else calibration.factor * factor
        )
    return echoes.replace(
        values=calibration.apply(echoes.values), calibration=calibration, range_start=range_start
    )


def average_reference(reference: Echoes, echoes: Echoes) -> np.ndarray:
    """Average a reference over echoes and slow time, with its channels in the order of `echoes`."""
    if reference.domain == echoes.domain and None in (reference.cell_size, echoes.cell_size):
        reference = reference.replace(cell_size=echoes.cell_size)
    # Subtraction needs equal receiver gains and range starts, which are compared if the gain is kept.
    # The slow-time axis is averaged, so its sampling may differ.
    reference = reference.align_to(
        replace(echoes.spec, gain="keep", is_clip=False),
        ignore=["gain mode", "slow-time axis"],
        names=(echoes.source(0), reference.source(0)),
    )
    if np.iscomplexobj(reference.values) != np.iscomplexobj(echoes.values):
        raise InputMismatchError(
            f"Only one of {reference.source(0)} and {echoes.source(0)} has phase. Save both as complex "
            "values or both as magnitudes."
        )
    if not reference.is_clip:
        mean = reference.values.mean(0)
    elif reference.pulse_counts is None:
        mean = reference.values.mean((0, 2))
    else:
        mean = reference.values.sum((0, 2)) / int(reference.pulse_counts.sum())  # skips the zero padding
    return mean.reshape(echoes.channels, -1) if echoes.values.ndim > 2 else mean.ravel()


def _build_gate(axis: Axis, near: float, far: float, start: float = 0.0) -> Calibration:
    """Build the gate from `near` to `far` meters, for echoes whose first cell is at `start` meters.

    Profiles and impulse responses are cropped. Sweeps and FMCW frames are band-pass filtered: a point
    scatterer at the gate's center is unchanged, and for others the error is largest in the first and last
    samples.
    """
    sample_count = len(axis)
    if axis.domain == "doppler":
        raise InvalidParameterError(t"{Option('range_gate')} needs a range axis, which {axis.kind} lack.")
    if axis.frequency is not None:
        cell_size = SPEED_OF_LIGHT / (2 * compute_frequency_step(axis.frequency) * sample_count)
    elif axis.cell_size is not None:
        cell_size = axis.cell_size
    else:
        raise InvalidParameterError(
            t"A range gate is in meters, but the cell size is unknown. Set {Option('cell_size')} in meters, "
            t"or {Option('cell_size', 1)} to give the gate in cells."
        )
    window_length = sample_count * cell_size
    if not 2 * cell_size <= far - near or (axis.frequency is not None and far - near >= window_length):
        raise InvalidParameterError(
            f"A gate from {near:g} to {far:g} m does not suit these {axis.kind}: its length must be between "
            f"{2 * cell_size:.3g} and {window_length:.3g} m."
        )
    max_range = window_length / 2 if axis.properties.is_spectral else window_length
    if axis.frequency is None and not (
        far >= start + 2 * cell_size and near <= start + max_range - 2 * cell_size
    ):
        raise InvalidParameterError(
            f"A gate from {near:g} to {far:g} m misses these {axis.kind}. It must lie within {start:.3g} to "
            f"{start + max_range:.3g} m."
        )
    if not axis.properties.is_spectral:
        first, last = (round(min(max(edge - start, 0), window_length) / cell_size, 6) for edge in (near, far))
        return Calibration(
            axis.domain, sample_count, kept=(math.ceil(first), min(math.floor(last) + 1, sample_count))
        )

    distance = np.abs(np.fft.fftfreq(_ZERO_PADDING_FACTOR * sample_count) * window_length)
    taper, lowpass = np.kaiser(sample_count, _KAISER_BETA), distance <= (far - near) / 2
    response = np.fft.fft(np.fft.ifft(taper, len(distance)) * lowpass)[:sample_count].real
    if axis.frequency is None:
        # Both signs of the beat frequency pass: which one a target has depends on the mixer.
        passband = (near <= distance) & (distance <= far)
        return Calibration("fmcw", sample_count, taper=taper, passband=1.0 * passband, factor=1 / response)
    center_phase = np.exp(-2j * np.pi * axis.frequency * (near + far) / SPEED_OF_LIGHT)
    return Calibration(
        "frequency",
        sample_count,
        taper=taper / center_phase,
        passband=1.0 * lowpass,
        factor=center_phase / response,
    )
