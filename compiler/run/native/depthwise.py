"""Builds the jobs of 2D convolutions in which each plane has one filter of its own."""

from collections.abc import Sequence

import numpy as np

from onnx2cann.compiler.run.native.geometry import Axis
from onnx2cann.compiler.run.native.job import Fields, Job
from onnx2cann.compiler.run.native.library import C
from onnx2cann.compiler.run.native.maps import dense_operand
from onnx2cann.lowering.ir.sizes import ceil_div
from onnx2cann.lowering.ir.tensor import Array, Tensor

_STAGED_FLOATS = 4096  # of one task, so that they stay in the first-level cache
_SHARED_PLANE = 600  # outputs; a larger plane is divided among the threads
_WIDEST = 4096


def suits(axes: Sequence[Axis]) -> bool:
    """Whether the kernel takes these windows. Its output must be as wide as its input, divided by the stride."""
    slices, rows, columns = axes
    return (
        slices.is_pointwise
        and slices.input_length == 1
        and all(axis.output_step == 1 and axis.step <= 2 for axis in (rows, columns))
        and all(len(axis.phases[0].reads) > 0 and axis.reach < 2 * axis.positions for axis in (rows, columns))
        and columns.output_length == ceil_div(columns.input_length, columns.step) <= _WIDEST
    )


def add(job: Job, x: Tensor, axes: Sequence[Axis], fields: Fields) -> None:
    """`fields` gives the weights, which must be finite, the bias, the rounding and the epilogue."""
    _, rows, columns = axes
    images, channels, *_ = x.static_shape
    planes, height, width = images * channels, rows.output_length, columns.output_length
    row_shifts, row_remainders = np.divmod(rows.phases[0].reads, rows.step)
    column_shifts, column_remainders = np.divmod(columns.phases[0].reads, columns.step)
    first_row, reach, runs = int(row_shifts.min()), int(np.ptp(row_shifts)), rows.step * columns.step

    band = _band(job, height, width, reach, runs)
    margin = job.kernels.whole_vectors(int(abs(column_shifts).max()))
    run_stride = job.kernels.whole_vectors((band + reach) * width) + 2 * margin + job.kernels.lanes
    bundle = max(min(_STAGED_FLOATS // (runs * run_stride), planes // (2 * job.threads)), 1)
    row_offsets = row_remainders * columns.step * run_stride + (row_shifts - first_row) * width
    offsets = np.add.outer(row_offsets, column_remainders * run_stride + column_shifts)
    masks = _masks(columns, job.kernels.whole_vectors(band * width))
    layout = {
        "x": dense_operand(job, x),
        "y": job.operand(job.result),
        "planes": planes,
        "channels": channels,
        "input_height": rows.input_length,
        "input_width": columns.input_length,
        "height": height,
        "width": width,
        "row_step": rows.step,
        "column_step": columns.step,
        "kernel_rows": len(row_shifts),
        "kernel_columns": len(column_shifts),
        "band": band,
        "bundle": bundle,
        "first_row": first_row,
        "reach": reach,
        "margin": margin,
        "run_stride": run_stride,
        "offsets": job.pointer(offsets.astype(np.int32)),
        "masks": job.pointer(masks),
        "mask_stride": masks.shape[1],
    }
    tasks = ceil_div(height, band) * ceil_div(planes, bundle)
    staged = bundle * runs * run_stride
    work = job.result.static_size * (1 + offsets.size // 8)
    job.add_launch(
        C.DEPTHWISE_KERNEL, job.new("Depthwise*", layout | fields), tasks=tasks, scratch=2 * staged, work=work
    )


def _band(job: Job, height: int, width: int, reach: int, runs: int) -> int:
    """Returns the output rows of one task. The rows within reach of two bands are staged twice."""
    most = max(_STAGED_FLOATS // (2 * runs * width), 4 * reach, 1)
    bands = ceil_div(height, most)
    if height * width > _SHARED_PLANE and height >= 2 * reach * job.threads:
        bands = ceil_div(bands, job.threads) * job.threads
    return ceil_div(height, bands)


def _masks(columns: Axis, count: int) -> Array:
    """Returns, for each column of the kernel and `count` outputs, all ones where it lies inside the input."""
    reads = np.add.outer(columns.phases[0].reads, np.arange(count) % columns.output_length * columns.step)
    return np.where((reads >= 0) & (reads < columns.input_length), np.int32(-1), np.int32(0))
