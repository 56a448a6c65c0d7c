import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from radarshot.io import load

HERTZ = np.linspace(8e9, 12e9, 64)


@pytest.mark.parametrize("suffix", ["npy", "npz", "mat", "h5", "csv", "xlsx", "ffe", "json", "s2p", "out"])
def test_empty_file_is_reported_as_empty(suffix):
    Path(f"a.{suffix}").touch()
    with pytest.raises(ValueError, match="the file is empty"):
        load(f"a.{suffix}")


def test_simple_formats_import_no_heavy_library(profiles):
    np.save("a.npy", profiles)
    np.savez("a.npz", x=profiles)
    np.savetxt("a.csv", profiles)
    np.savetxt("a.s1p", np.c_[HERTZ, profiles[:2].T], header="Hz S RI R 50")
    code = (
        "import sys, radarshot as rs; [rs.load(name) for name in sys.argv[1:]];"
        "print(*{'h5py', 'pandas', 'scipy', 'openpyxl', 'rich', 'torch'} & sys.modules.keys())"
    )
    names = ["a.npy", "a.npz", "a.csv", "a.s1p"]
    assert subprocess.check_output([sys.executable, "-c", code, *names], text=True).strip() == ""
