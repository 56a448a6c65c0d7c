"""Select the S-parameters of a network analyzer's file that form the echo."""

import numpy as np

from radarshot.io.options import ReadOptions
from radarshot.io.raw_block import Origin, RawBlock

# Analyzers fill the parameters that they did not measure with zeros or −200 dB.
_UNMEASURED_MAGNITUDE = 2e-10


def select_s_parameters(parameters: dict[str, np.ndarray], options: ReadOptions) -> RawBlock:
    """Return the selected parameters as channels. Each array has the shape (echoes, frequencies)."""
    measured = [name for name in parameters if not (np.abs(parameters[name]) < _UNMEASURED_MAGNITUDE).all()]
    # With two antennas, the echo is the forward transmission.
    forward = [name for name in measured if len(name) == 3 and name[1] > name[2]]
    selected = options.select_parameters(measured, min(forward) if forward else next(iter(measured), "S11"))
    others = f" of {', '.join(measured)}" if len(measured) > len(selected) else ""
    return RawBlock(
        values=np.stack([parameters[name] for name in selected], 1),
        origin=Origin.INSTRUMENT,
        axes=("frames", "channels", "samples"),
        notes={"parameter": ",".join(selected) + others},
    ).with_quantity("s_parameter", selected)
