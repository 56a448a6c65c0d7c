"""Select polarizations, and pair them as the channels of one echo."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from radarshot.echoes import Echoes, strip_row_suffix
from radarshot.exceptions import AmbiguousInputError, Message, Option
from radarshot.io.field_names import split_polarization
from radarshot.io.options import ReadOptions

# The value of the option `polarization` that keeps each polarization as a separate echo.
MIXED = "mixed"


def pair_polarizations(batches: Iterable[Echoes], options: ReadOptions) -> Iterator[Echoes]:
    """Keep the requested polarizations, and stack several as channels. An echo's must be in one batch."""
    previous, available = None, set()
    for batch in batches:
        choice = (options.use("polarization") or "") if any(_list_polarizations(batch)) else MIXED
        if choice.lower() == MIXED:
            yield batch
            continue
        requested = re.findall(r"\w+", choice.upper())
        # Echoes that are paired already, in any order, have a polarization such as "HH+VV".
        paired = [sorted(name.split("+")) for name in _list_polarizations(batch)]
        if requested and paired != [sorted(requested)]:
            available |= set(_list_polarizations(batch))
            if not (is_requested := np.isin(_get_polarizations(batch), requested)).any():
                continue
            if len(_list_polarizations(batch := batch[is_requested])) < len(requested):
                raise _make_missing_error(choice, available)
        if batch.reading.get("polarization") != MIXED:
            batch = _stack_channels(batch, requested)
            if previous not in (None, current := _list_polarizations(batch)[0]):
                problem = f"{batch.source(0)} is in {current}, but earlier echoes were in {previous}"
                raise _make_unpaired_error(problem, current)
        previous = _list_polarizations(batch)[0]
        yield batch
    if available and previous is None:
        raise _make_missing_error(options.use("polarization"), available)


def _get_polarizations(echoes: Echoes) -> np.ndarray:
    return np.char.upper([""] if echoes.polarization is None else echoes.polarization)


def _list_polarizations(echoes: Echoes) -> list[str]:
    return np.unique(_get_polarizations(echoes)).tolist()


def _stack_channels(echoes: Echoes, order: list[str]) -> Echoes:
    """Stack the polarizations of each measurement as channels, in `order` or else alphabetically."""
    polarizations, names = _get_polarizations(echoes), _list_polarizations(echoes)
    if len(names) == 1:
        return echoes
    names = order or names
    has_angles = any(angle is not None for angle in (echoes.azimuth, echoes.elevation))
    measurements: dict[tuple, dict[str, list[int]]] = {}
    for row, key in enumerate(_iterate_pairing_keys(echoes, has_angles)):
        measurements.setdefault(key, {name: [] for name in names})[polarizations[row]].append(row)
    pairs: list[tuple[int, ...]] = []
    for rows in measurements.values():
        rarest, *_, commonest = sorted(names, key=lambda name: len(rows[name]))
        if len(rows[rarest]) < len(rows[commonest]):
            source = echoes.source(rows[commonest][-1])
            problem = f"{source} is in {commonest or 'none'}, and has no counterpart in {rarest or 'none'}"
            raise _make_unpaired_error(problem, commonest)
        pairs += zip(*rows.values(), strict=True)
    indices = np.array(sorted(pairs))
    channel_names = names
    if echoes.channels > 1:
        inner_names = echoes.channel_names or range(echoes.channels)
        channel_names = [f"{name}:{inner}" for name in names for inner in inner_names]
    note = f"{', '.join(names)}, paired by {'angle' if has_angles else 'name and order'}"
    return echoes[indices[:, 0]].replace(
        values=echoes.values[indices].reshape(len(indices), -1, *echoes.by_channel.shape[2:]),
        polarization="+".join(names),
        channel_names=channel_names,
        notes=echoes.notes | {"channels": note},
    )


def _iterate_pairing_keys(echoes: Echoes, has_angles: bool) -> Iterator[tuple]:
    """Yield each echo's label, group, and either its angles or its file name without the polarization."""
    angles = [angle for angle in (echoes.azimuth, echoes.elevation) if angle is not None]
    columns: list = [np.nan_to_num(angle).round(3) for angle in angles]
    columns += [column for column in (echoes.labels, echoes.groups) if column is not None]
    if not has_angles:
        paths = (strip_row_suffix(echoes.source(row)) for row in range(len(echoes)))
        columns.append([split_polarization(re.split(r"[/\\]", path)[-1])[1] for path in paths])
    return zip(*columns, strict=True)


def _make_missing_error(choice: str, available: set[str]) -> AmbiguousInputError:
    return AmbiguousInputError(
        t"the echoes are in {', '.join(sorted(available))}, not {choice}. "
        t"Set {Option('polarization', max(available))}."
    )


def _make_unpaired_error(problem: str, name: str) -> AmbiguousInputError:
    is_selectable = name and "+" not in name
    select = Message(t"Select one, as in {Option('polarization', name)}, or set") if is_selectable else "Set"
    return AmbiguousInputError(
        t"{problem}, so the polarizations cannot be the channels of one echo. "
        t"{select} {Option('polarization', MIXED)} to load each as a separate echo."
    )
