"""The CPU time and peak memory of streaming a DCA1000 capture, beside np.fromfile of the same file.

Run `python benchmarks/sensors.py`. It writes a temporary file of 2 GB, which np.fromfile reads whole.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

# 128 loops of 2 transmitters, 4 receivers and 256 complex samples: 1 MiB per frame.
CONFIG = """channelCfg 15 5 0
adcCfg 2 1
adcbufCfg -1 0 1 1 1
profileCfg 0 77 7 6 60 0 0 60 1 256 5000 0 0 30
chirpCfg 0 0 0 0 0 0 0 1
chirpCfg 1 1 0 0 0 0 0 4
frameCfg 0 1 128 0 40 1 0
"""
FRAME_WORDS = 2**19
READERS = {
    "np.fromfile": "np.fromfile(path, '<i2')",
    "load_batches": "sum(map(len, load_batches(path)))",
    'load_batches, slow_time="average"': "sum(map(len, load_batches(path, slow_time='average')))",
    'load_batches, slow_time="keep"': "sum(map(len, load_batches(path, slow_time='keep')))",
}
# Each reader has its own process, so that the peak memory is its own.
SCRIPT = """
import resource, sys, time
import numpy as np
from radarshot.io import load_batches
path, start = sys.argv[1], time.process_time()
{statement}
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(time.process_time() - start, peak)
"""


def write_capture(directory: Path, frame_count: int) -> Path:
    (directory / "capture.cfg").write_text(CONFIG)
    frame = np.random.default_rng(0).integers(-900, 900, FRAME_WORDS, "<i2").tobytes()
    with (path := directory / "capture.bin").open("wb") as stream:
        stream.writelines([frame] * frame_count)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=2048, help="The size of the capture in MiB.")
    with tempfile.TemporaryDirectory() as directory:
        path = write_capture(Path(directory), parser.parse_args().frames)
        baseline = None
        for name, statement in READERS.items():
            command = [sys.executable, "-c", SCRIPT.format(statement=statement), path]
            seconds, peak = map(float, subprocess.check_output(command).split())
            baseline = baseline or seconds
            print(f"{name:<36}{seconds:6.2f} s{baseline / seconds:6.2f} × the speed{peak / 1e6:7.0f} MB")


if __name__ == "__main__":
    main()
