"""Oversized files are rejected from their headers, in a process limited to 4 GB."""

import io
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy.io import savemat

LOAD_EACH = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9, 4 * 10**9))
from radarshot.io import load
assert not {"h5py", "openpyxl", "pandas", "scipy", "skrf", "torch"} & sys.modules.keys(), "imported too soon"
for name in sys.argv[1:]:
    try:
        print(load(name))
    except ValueError as error:
        print(error)
"""


EXPECTED_ERRORS = {
    "claim.npy": "is truncated",
    "claim.npz": "is truncated",
    "wide.npy": "70,000 samples per echo are more than the limit",
    "wide.csv": "70,000 samples per echo are more than the limit",
    "many.h5": "1,000,000,000 echoes are more than the limit",
    "large.h5": "GB of memory",
    "large.mat": "GB of memory",
    "cells.mat": "more than fits in memory",
    "a.s99999p": "99,999 ports are more than the limit",
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_oversized_files_are_rejected_from_their_headers():
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (10**7, 999)}
    )
    Path("claim.npy").write_bytes(header.getvalue())
    with zipfile.ZipFile("claim.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
    np.save("wide.npy", np.ones((2, 70_000), np.uint8))
    Path("wide.csv").write_text("5,1," * 35_000)
    for name, shape in {"many.h5": (10**9, 128), "large.h5": (10**7, 999), "large.mat": (999, 10**7)}.items():
        with h5py.File(name, "w", userblock_size=512) as file:
            file.create_dataset("x", shape, "f4", chunks=(64, 64), fillvalue=1)
    with Path("large.mat").open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    savemat("cells.mat", {"x": np.full((3, 7), 1.0, object)})
    cells = Path("cells.mat").read_bytes()
    Path("cells.mat").write_bytes(cells.replace(struct.pack("<ii", 3, 7), struct.pack("<ii", 10**5, 10**5)))
    Path("a.s99999p").write_text("# GHz S RI R 50\n1 0.1 0.2\n")

    run = subprocess.run([sys.executable, "-c", LOAD_EACH, *EXPECTED_ERRORS], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    for (name, expected), line in zip(EXPECTED_ERRORS.items(), run.stdout.splitlines(), strict=True):
        assert line.startswith(f"{name}: ")
        assert expected in line
