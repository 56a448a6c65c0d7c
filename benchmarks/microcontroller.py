"""Size and fidelity of exported C on an emulated Cortex-M4: python benchmarks/microcontroller.py [SET...]

It needs gcc-arm-none-eabi, libnewlib-arm-none-eabi and qemu-system-arm, and reads the measured sets from
$RADARSHOT_REFERENCE_DATA. The queries are echoes that are not enrolled, of enrolled and of other classes.
The sizes in parentheses are the estimates that `radarshot export` prints.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

import radarshot as rs
from radarshot.export import export_gallery
from radarshot.export.c.probes import Results
from radarshot.export.c.verification import DRIVER_PATH, read_results

SETS = ["measured/household", "measured/airliners", "measured/groceries"]
SETS += ["motion/a121_gestures", "motion/soli_gestures"]
CLASS_COUNT, SHOT_COUNT, MAX_QUERY_COUNT = 5, 5, 200

COMPILER = "arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb -mfpu=fpv4-sp-d16 -mfloat-abi=hard -Os -std=c99"
STRICT_FLAGS = "-pedantic -Wall -Wextra -Wdouble-promotion -Werror"
EMULATOR = "qemu-system-arm -M mps2-an386 -nographic -monitor none -serial none -semihosting"
# The vector table, and a reset handler that enables the floating-point unit and enters newlib.
STARTUP_SOURCE = """
void _start(void);
static void reset(void) { *(volatile unsigned *)0xE000ED88 |= 0xFu << 20; _start(); }
__attribute__((section(".vectors"), used))
static void (*const vectors[])(void) = {(void (*)(void))0x20400000, reset};
"""


class Measurement(NamedTuple):
    flash_bytes: int
    """Code and constants, with the parts of libm and libc that they call."""
    ram_bytes: int
    """Static memory, and the stack frames of the entry point and of the largest kernel."""
    library_symbols: set[str]
    results: Results


def run_on_cortex_m4(directory: Path, values: np.ndarray) -> Measurement:
    """Build `model.c` in `directory`, measure it, and identify `values` under QEMU."""

    def run(command: str, *arguments: str) -> str:
        return subprocess.check_output([*command.split(), *arguments], cwd=directory, text=True, timeout=1800)

    (directory / "startup.c").write_text(STARTUP_SOURCE)
    values.astype(np.complex64 if np.iscomplexobj(values) else np.float32).tofile(directory / "echoes.bin")
    run(f"{COMPILER} {STRICT_FLAGS} -fstack-usage -c model.c")
    run(f"{COMPILER} --specs=nano.specs -nostartfiles -Wl,-e,radarshot_identify model.o -lm -o model.elf")
    text, data, bss = map(int, run("arm-none-eabi-size model.elf").splitlines()[1].split()[:3])
    *kernel_frames, entry_frame = (int(line.split()[-2]) for line in (directory / "model.su").open())
    flags = "--specs=rdimon.specs -Wl,--section-start=.vectors=0 -include model.h -o driver.elf"
    run(f"{COMPILER} {flags} startup.c model.o", str(DRIVER_PATH), "-lm")
    run(f"{EMULATOR} -kernel driver.elf")
    return Measurement(
        text + data,
        data + bss + entry_frame + max(kernel_frames),
        set(run("arm-none-eabi-nm --undefined-only --just-symbols model.o").split()),
        read_results(directory / "results.bin", len(values)),
    )


def measure_set(name: str, method: str, directory: Path) -> str:
    """Return a table row for a recognizer with random examples of the first classes."""
    echoes = rs.load(Path(os.environ["RADARSHOT_REFERENCE_DATA"]) / f"{name}.npz")
    echoes = echoes[np.random.default_rng(0).permutation(len(echoes))]
    classes = np.unique(echoes.labels)[:CLASS_COUNT]
    rows = np.concatenate([np.flatnonzero(echoes.labels == label)[:SHOT_COUNT] for label in classes])
    others = np.setdiff1d(np.arange(len(echoes)), rows)
    is_known = np.isin(echoes.labels[others], classes)
    queries = echoes.values[
        np.r_[others[~is_known][: MAX_QUERY_COUNT // 4], others[is_known]][:MAX_QUERY_COUNT]
    ]
    recognizer = rs.Recognizer(method).fit(echoes[rows])
    report = export_gallery(recognizer.gallery_, directory / "model.c")
    measurement = run_on_cortex_m4(directory, queries)
    actual = [[*recognizer.classes_, None][index] for index in measurement.results.class_indices]
    equal_count = sum(a == b.label for a, b in zip(actual, recognizer.identify(queries), strict=True))
    cells = [
        f"`{Path(name).name}`",
        " × ".join(map(str, echoes.shape[1:])),
        f"`{method}`",
        f"{measurement.flash_bytes / 1000:.0f} ({report.footprint.flash_bytes / 1000:.0f})",
        f"{measurement.ram_bytes / 1000:.0f} ({report.footprint.ram_bytes / 1000:.0f})",
        f"{report.footprint.multiply_add_count / 1e6:.2f}",
        f"{equal_count} of {len(queries)}",
    ]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    print("| Set | Echo | Method | Flash (kB) | RAM (kB) | Multiply-adds (millions) | Same decision |")
    print("| --- " * 7 + "|")
    for set_name in sys.argv[1:] or SETS:
        for method_name in ("matcher", "template"):
            with tempfile.TemporaryDirectory() as directory_name:
                print(measure_set(set_name, method_name, Path(directory_name)), flush=True)
