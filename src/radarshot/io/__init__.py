"""Load echoes from files, directories and standard input, and save them in the native HDF5 format.

A file passes through these modules in order:

1. `readers`: one `read_<format>` for each format yields immutable `RawBlock`s, which may stay on disk.
2. `dispatch`: reads each block in batches and applies `axis_order`, `scaling` and `slow_time`.
3. `path_metadata`, `directory`: add the labels, groups and angles that paths give.
4. `assembly`: builds `Echoes`, compares their input specifications and runs the `plausibility` checks.
5. `loading`: applies label files, pairs polarizations and calibrates.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
