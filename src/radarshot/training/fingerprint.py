"""Content hashes of data sets, which identify the data of a checkpoint or an evaluation."""

import hashlib

import numpy as np

from radarshot.echoes import Echoes


def hash_echoes(echoes: Echoes) -> str:
    """Return the SHA-256 hex digest of the values, domain, gain, labels, groups, angles and frequencies."""
    digest = hashlib.sha256(np.ascontiguousarray(echoes.values).data)
    digest.update(f"{echoes.domain} {echoes.gain}".encode())
    for column in (echoes.labels, echoes.groups, echoes.azimuth, echoes.elevation, echoes.frequency):
        digest.update(b"none" if column is None else column.tobytes())
    return digest.hexdigest()
