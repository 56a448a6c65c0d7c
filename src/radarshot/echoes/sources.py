"""Parsing of the source that names each echo."""

import re


def strip_row_suffix(source: str) -> str:
    """Return the file of a source such as "a.csv row 3" or "a.h5 at 1.50 s"."""
    return re.sub(r" row \d+$", "", split_clip_source(source)[0])


def split_clip_source(source: str) -> tuple[str, float | None]:
    """Return the recording that a clip was cut from, and the clip's start in seconds if it is known."""
    if match := re.fullmatch(r"(.*) at (?:pulse \d+|(\d+\.\d+) s)", source, re.DOTALL):
        return match[1], float(match[2]) if match[2] else None
    return source, None
