"""Resolve the scale, domain, gain and axis of a block, and convert its values to linear amplitude.

The order of precedence is: the given options, the file's own metadata, the `like` recipe of earlier files.
"""

from typing import Any

import numpy as np

from radarshot.echoes import DOMAINS
from radarshot.exceptions import AmbiguousInputError, Message, Option
from radarshot.io.field_names import is_decibel_name
from radarshot.io.options import ReadOptions
from radarshot.io.plausibility import check_scale, is_signed_domain
from radarshot.io.raw_block import Origin, RawBlock


def resolve_scale_and_domain(block: RawBlock, options: ReadOptions) -> RawBlock:
    """Return the block with linear values, and with the options that describe them in `reading`."""
    inherited = _inherit_options(block, options) if options.like and not block.is_self_describing else {}
    reading, notes = options.value_options | inherited, dict[str, str]()
    if inherited:
        notes["as before"] = ", ".join(f"{name} {value}" for name, value in inherited.items())
    block = _resolve_axis(block, reading, options)

    scale = reading.get("scale")
    if "scale" in inherited:
        _check_inherited_scale(block, options.like)
    if scale is None and not block.is_self_describing:
        check_scale(block)
    if scale == "db" and (block.values < 0).any():
        reading["negative"] = True
    if scale not in (None, "linear"):
        notes["converted from"] = str(scale)
        block = block.replace(values=_convert_to_linear(block, str(scale)))

    gain = options.gain if block.origin is Origin.NATIVE else options.get("gain")
    if not (notes or reading or gain):
        return block
    return block.replace(
        gain=gain or block.gain, notes={**block.notes, **notes}, reading={**block.reading, **reading}
    )


def _inherit_options(block: RawBlock, options: ReadOptions) -> dict[str, Any]:
    """Return the entries of `like` that neither the options nor the file override."""
    is_magnitude = not block.is_complex and not is_signed_domain(options.domain or block.domain)
    is_unset = {
        "scale": is_magnitude or options.like.get("scale") == "int16",
        "domain": block.domain is None,
        "cell_size": block.cell_size is None,
        "band": block.is_complex and block.frequency is None,
    }
    available = options.like.keys() - options.value_options
    return {name: options.like[name] for name in is_unset if is_unset[name] and name in available}


def _resolve_axis(block: RawBlock, reading: dict[str, Any], options: ReadOptions) -> RawBlock:
    """Set the domain, and either the frequencies or the cell size."""
    domain = reading.get("domain", block.domain)
    changes: dict[str, Any] = {} if domain == block.domain else {"domain": domain}
    if domain is not None and domain not in DOMAINS:
        raise AmbiguousInputError(
            t"the file's domain, {domain!r}, is not one of {', '.join(DOMAINS)}. Set {Option('domain')}."
        )
    frequency = block.frequency
    if frequency is not None and domain not in (None, "frequency"):
        if block.is_self_describing and block.values.imag.any():
            raise AmbiguousInputError(t"this format holds sweeps. Remove {Option('domain', domain)}.")
        frequency = None
        changes |= {
            "frequency": None,
            "values": block.values.real if block.is_self_describing else block.values,
        }
    if frequency is None and "band" in reading and domain in (None, "frequency"):
        first, last = options.use("band")
        changes["frequency"] = frequency = np.linspace(first, last, block.sample_count)
    if frequency is not None:
        changes |= {"cell_size": None, "range_start": None}
    elif domain == "frequency":
        raise AmbiguousInputError(
            t"the file has no frequencies for its sweeps. Save them as `frequency`, or set the first and "
            t"last in Hz, as in {Option('band', (8e9, 12e9))}."
        )
    elif "cell_size" in reading:
        changes["cell_size"] = float(options.use("cell_size"))
    return block.replace(**changes)


def resolve_sweep(block: RawBlock) -> RawBlock:
    """Reject sweeps without phase, sort the frequencies, and average repeated ones."""
    if block.frequency is None:
        return block
    if not block.values.imag.any():
        may_be_decibels = is_decibel_name(block.variable_name) or (block.values.real < 0).any()
        scale = Message(t" and {Option('scale', 'db')}") if may_be_decibels else ""
        raise AmbiguousInputError(
            t"a sweep without phase cannot give a range profile or poles. Export complex values. To compare "
            t"the magnitudes as they are, or if they are profiles, set {Option('domain', 'range')}"
            t"{'' if 'scale' in block.reading else scale}."
        )
    if len(block.frequency) != block.values.shape[-1] or (np.diff(block.frequency) > 0).all():
        return block
    # The segments of a sweep may overlap, and some analyzers sweep downward.
    order = np.argsort(block.frequency, kind="stable")
    frequency, starts, counts = np.unique(block.frequency[order], return_index=True, return_counts=True)
    values = np.add.reduceat(block.values[..., order], starts, -1) / counts
    note = "sorted, and repeats averaged" if counts.max() > 1 else "sorted"
    return block.replace(frequency=frequency, values=values).add_notes({"frequencies": note})


def _check_inherited_scale(block: RawBlock, like: dict[str, Any]) -> None:
    if like.get("negative") and not (block.values < 0).any():
        raise AmbiguousInputError(
            t"the earlier files were in dB and had negative values, but this one has none. "
            t"Set {Option('scale', 'linear')} or {Option('scale', 'db')}."
        )
    if like["scale"] not in ("db", "linear") and is_decibel_name(block.variable_name):
        raise AmbiguousInputError(t"the name {block.variable_name} suggests dB. Set {Option('scale', 'db')}.")


def _convert_to_linear(block: RawBlock, scale: str) -> np.ndarray:
    values = block.values
    if block.origin is Origin.NATIVE:
        raise AmbiguousInputError(t"native files are always linear. Remove {Option('scale')}.")
    if scale == "int16":  # two's complement words that were read as unsigned
        values = values.astype(np.result_type(values, np.float32))
        values = values - 2**16 * (values.real >= 2**15).astype(values.dtype)
        return values - 2**16 * 1j * (values.imag >= 2**15) if values.dtype.kind == "c" else values
    if block.is_complex or is_signed_domain(block.domain):
        value_type = "complex" if block.is_complex else "signed samples"
        raise AmbiguousInputError(
            t"the values are {value_type}, so they are linear. Remove {Option('scale', scale)}."
        )
    if scale == "subtracted":
        return values.clip(0)
    if scale == "power":
        if (values < 0).any():
            raise AmbiguousInputError(
                t"the file has negative values, which cannot be power. For dB, set {Option('scale', 'db')}."
            )
        return np.sqrt(values, dtype=np.result_type(values, np.float32))
    with np.errstate(over="ignore"):
        return 10 ** (values / 20)
