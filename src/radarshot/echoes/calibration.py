"""The calibration that was applied to raw values, recorded so that later echoes can get the same."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from radarshot.arrays import Array, asarray_like
from radarshot.echoes.axis import DOMAINS
from radarshot.exceptions import InputMismatchError
from radarshot.persistence.schema import file_keys
from radarshot.utils.limits import check_limit

_ARRAY_KEYS = ("background", "taper", "passband", "factor")
_MAX_FILTER_MATRIX_SIZE = 4096


@file_keys("domain", "samples", "background", "kept", "taper", "passband", "factor")
@dataclass(frozen=True, eq=False)
class Calibration:
    """Background subtraction, a range gate and a sphere calibration. See `radarshot.dsp.calibration`.

    Args:
        domain, samples: The axis of the raw values.
        background: (samples,) or (channels, samples), subtracted first.
        kept: The gate as a half-open interval of sample indices, where the samples lie along range.
        taper, passband: The gate in a spectral domain: a window, and a mask on the zero-padded transform.
        factor: (samples,) or (channels, samples), multiplied last.
    """

    domain: str
    samples: int
    background: np.ndarray | None = None
    kept: tuple[int, int] | None = None
    taper: np.ndarray | None = None
    passband: np.ndarray | None = None
    factor: np.ndarray | None = None

    @property
    def treatment(self) -> str:
        """The steps as text, such as "background-subtracted and gated"."""
        has_sphere = self.factor is not None
        if self.factor is not None and self.taper is not None:
            # The gate's own factor cancels the phase of its taper, so any residual phase is the sphere's.
            has_sphere = not np.allclose(np.angle(self.factor * self.taper), 0)
        steps = {
            "background-subtracted": self.background is not None,
            "gated": self.kept is not None or self.passband is not None,
            "sphere-calibrated": has_sphere,
        }
        return " and ".join(step for step, is_applied in steps.items() if is_applied) or "raw"

    def has_same_gate(self, other: Calibration) -> bool:
        """Return whether both keep the same ranges. Backgrounds and sphere factors may differ."""
        if self.samples != other.samples or self.kept != other.kept:
            return False
        if self.taper is None or other.taper is None:
            return self.taper is other.taper
        has_same_width = np.array_equal(np.asarray(self.passband), np.asarray(other.passband))
        return has_same_width and np.allclose(self.taper, other.taper, atol=1e-4)

    def reorder_channels(self, order: list[int]) -> Calibration:
        """Return the calibration of the same echoes with their channels in `order`."""
        background, factor = (
            array[order] if array is not None and array.ndim == 2 else array
            for array in (self.background, self.factor)
        )
        return replace(self, background=background, factor=factor)

    def apply(self, raw: np.ndarray) -> np.ndarray:
        """Calibrate values of shape (echoes, [channels, [pulses,]] samples)."""
        real, imag = self.apply_to_parts(raw.real, raw.imag if np.iscomplexobj(raw) else None)
        return real if imag is None else real + 1j * imag

    def apply_to_parts(self, real: Array, imag: Array | None) -> tuple[Array, Array | None]:
        """Calibrate real and imaginary parts, as NumPy arrays or, for export, as torch tensors."""
        if real.shape[-1] != self.samples:
            raise InputMismatchError(
                f"The background and gate are for echoes of {self.samples} samples, not {real.shape[-1]}."
            )
        if self.background is not None:
            background_real, background_imag = _split_constant(self.background, real)
            if background_imag is not None:
                imag = (0 * real if imag is None else imag) - background_imag
            real = real - background_real
        if self.kept is not None:
            real, imag = real[..., slice(*self.kept)], None if imag is None else imag[..., slice(*self.kept)]
        if self.taper is not None and isinstance(real, np.ndarray):
            filtered = self._filter(real if imag is None else real + 1j * imag)
            real, imag = filtered.real, filtered.imag if np.iscomplexobj(filtered) else None
        elif self.taper is not None:
            # An exported graph has no complex FFT, so it multiplies by the matrix of the filter.
            hint = "Enroll without the range gate, or on fewer samples."
            check_limit(self.samples, _MAX_FILTER_MATRIX_SIZE, "samples in an exported range gate", hint)
            matrix = self._filter(np.eye(self.samples, dtype=float if imag is None else complex))
            real, imag = _multiply(real, imag, matrix, operator.matmul)
        if self.factor is not None:
            real, imag = _multiply(real, imag, self.factor, operator.mul)
        # Without phase, only the size of the change is known: a target may also shadow the background.
        return abs(real) if imag is None and not DOMAINS[self.domain].is_signed else real, imag

    def _filter(self, values: np.ndarray) -> np.ndarray:
        """Apply the range gate of a spectral domain, which is a linear band-pass filter."""
        assert self.passband is not None
        if is_signed := DOMAINS[self.domain].is_signed:  # The ADC offset would leak into the gate.
            values = values - values.mean(-1, keepdims=True)
        profile = np.fft.ifft(values * self.taper, n=len(self.passband))
        filtered = np.fft.fft(profile * self.passband)[..., : self.samples]
        return filtered.real if is_signed and np.isrealobj(values) else filtered

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form."""
        document: dict[str, Any] = {"domain": self.domain, "samples": self.samples}
        if self.kept is not None:
            document["kept"] = list(self.kept)
        arrays = (self.background, self.taper, self.passband, self.factor)
        for key, array in zip(_ARRAY_KEYS, arrays, strict=True):
            if array is not None:
                imaginary = {"imag": array.imag.tolist()} if np.iscomplexobj(array) else {}
                document[key] = {"real": array.real.tolist(), **imaginary}
        return document

    @classmethod
    def from_dict(cls, document: dict[str, Any]) -> Calibration:
        """Invert `to_dict`."""

        def parse_array(parts: dict[str, list]) -> np.ndarray:
            real = np.array(parts["real"], float)
            return real + 1j * np.array(parts["imag"], float) if "imag" in parts else real

        kept = (int(document["kept"][0]), int(document["kept"][1])) if "kept" in document else None
        background, *others = (parse_array(document[key]) if key in document else None for key in _ARRAY_KEYS)
        return cls(document["domain"], int(document["samples"]), background, kept, *others)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Calibration) and self.to_dict() == other.to_dict())

    def __hash__(self) -> int:
        return hash((self.domain, self.samples, self.kept))


def _split_constant(constant: np.ndarray, values: Array) -> tuple[Array, Array | None]:
    """Return the parts of a constant in the library of `values`, with a slow-time axis if those have one."""
    constant = constant[:, None] if values.ndim == 4 and constant.ndim == 2 else constant
    real, imag = (
        part if isinstance(values, np.ndarray) else asarray_like(part.copy(), values)
        for part in (constant.real, constant.imag)
    )
    return real, imag if np.iscomplexobj(constant) else None


def _multiply(
    real: Array, imag: Array | None, constant: np.ndarray, product: Callable[[Array, Array], Array]
) -> tuple[Array, Array | None]:
    """Return the parts of a complex product."""
    a, b = _split_constant(constant, real)
    if b is None:
        return product(real, a), None if imag is None else product(imag, a)
    if imag is None:
        return product(real, a), product(real, b)
    return product(real, a) - product(imag, b), product(real, b) + product(imag, a)
