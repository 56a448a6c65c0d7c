"""Determine the axes of an array of echoes."""

from radarshot.io.axis_order import MAX_ANTENNAS, get_axis_spec, infer_clip_axes, infer_frame_axes
from radarshot.io.field_names import ECHO_ROLES, find_uniform_step
from radarshot.io.lazy_arrays import read_array
from radarshot.io.named_arrays.schema import Roles, Variables, get_squeezed_shape
from radarshot.io.options import ReadOptions
from radarshot.io.raw_block import Assumption, RawBlock
from radarshot.io.tables.columns import apply_unnamed_axis


def orient_array(block: RawBlock, variables: Variables, roles: Roles, options: ReadOptions) -> RawBlock:
    """Return the block with its echoes on the first axis, as the options or the other variables indicate."""
    array = block.values
    has_metadata_columns = options.label_column is not None or options.cell_columns is not None
    if not (has_metadata_columns and array.ndim == 2) and (spec := get_axis_spec(array.shape, options)):
        return spec.apply(block)
    shape = get_squeezed_shape(array)
    echo_axis = _find_echo_axis(shape, variables, roles) if roles else None
    # Axes of length 1 are significant in clips. A trailing one is too, as a CW radar has one range cell.
    if array.ndim > 2 and (clips := infer_clip_axes(block, echo_axis, options)):
        return clips
    if len(shape) > 2:
        squeezed = array if array.shape == shape else read_array(array).reshape(shape)
        return infer_frame_axes(block.replace(values=squeezed), echo_axis, options)
    orientation = options.use("echoes_in")
    if len(shape) < 2:
        # A recording of one range cell is a column; any other vector is one echo.
        is_time_series = options.keeps_slow_time and options.expected_shape[1] <= 1 and orientation is None
        return block.replace(values=read_array(array).reshape((-1, 1) if is_time_series else (1, -1)))
    if array.shape == (1, *shape) and shape[0] <= MAX_ANTENNAS and echo_axis is None and not orientation:
        return infer_frame_axes(block, 0, options)
    if array.shape != shape:
        array = read_array(array).reshape(shape)

    orientation = orientation or {0: "rows", 1: "columns", None: None}[echo_axis]
    if orientation == "columns" or (orientation is None and shape[1] == 2):
        columns = read_array(array).T
        if echo_axis is None and find_uniform_step(columns[0].real) and not columns[0].imag.any():
            return apply_unnamed_axis(block.replace(values=columns[1:]), columns[0].real, options)
        if orientation == "columns":
            return block.replace(values=columns)
    assumptions = Assumption.NONE if orientation else Assumption.ECHOES_IN_ROWS
    return block.replace(values=array, assumptions=assumptions)


def _find_echo_axis(shape: tuple[int, ...], variables: Variables, roles: Roles) -> int | None:
    """Return the echo axis if the labels, the sample axis or the angles match only one length in `shape`."""
    for group in (("labels",), ("frequency", "range", "bin"), ECHO_ROLES):
        lengths = {n for name in roles if roles[name] in group for n in get_squeezed_shape(variables[name])}
        axes = [axis for axis, length in enumerate(shape) if length in lengths]
        if len(axes) == 1 and "labels" in group:
            return axes[0]
        if axes in ([0], [len(shape) - 1]):
            return len(shape) - 1 - axes[0]
    return None
