"""Find the echoes and their metadata among the named arrays of a MATLAB, NumPy or HDF5 file.

An array is any object with `shape`, `size`, `dtype` and row slicing, so it may still be on disk.
"""

from radarshot.io.named_arrays.metadata import DECLARED_FIELDS
from radarshot.io.named_arrays.reader import read_named_arrays
from radarshot.io.named_arrays.schema import UNNAMED, UnreadableVariable

__all__ = ["DECLARED_FIELDS", "UNNAMED", "UnreadableVariable", "read_named_arrays"]
