"""Solve the nine shapes again, report the cost, and replace the sweeps that the package ships.

LOKY_MAX_CPU_COUNT=1 OMP_NUM_THREADS=1 python benchmarks/solve_shapes.py [CHECKPOINT_DIRECTORY]

The time and memory are this process's, so they are the whole cost only on one core.
"""

import resource
import sys
import time

from radarshot.simulate.nine_shapes import SHAPES_PATH, solve_shapes, write_shapes

write_shapes(solve_shapes(checkpoint=sys.argv[1] if len(sys.argv) > 1 else None))
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
print(f"{time.process_time() / 60:.1f} core-minutes and {peak / 1e9:.2f} GB")
print(f"{SHAPES_PATH}: {SHAPES_PATH.stat().st_size / 1e6:.2f} MB")
