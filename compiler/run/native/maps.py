"""Describes work that goes element by element through strided tensors, as the Map of c/jobs.h."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from onnx2cann.compiler.run.native.job import Fields, Job
from onnx2cann.compiler.run.native.library import C, CData
from onnx2cann.lowering.ir.dtypes import F32
from onnx2cann.lowering.ir.sizes import ceil_div, static
from onnx2cann.lowering.ir.tensor import Tensor

SHORTEST_ROW = 8


class MapAxis(NamedTuple):
    """One axis of a Map, with the stride of each operand along it."""

    length: int
    x_stride: int
    other_stride: int
    y_stride: int

    def encloses(self, inner: "MapAxis") -> bool:
        """Whether one step along this axis is one whole pass along `inner`, in every operand."""
        return (
            self.x_stride == inner.length * inner.x_stride
            and self.other_stride == inner.length * inner.other_stride
            and self.y_stride == inner.length * inner.y_stride
        )


def axes_of(x: Tensor, other: Tensor, y: Tensor) -> list[MapAxis]:
    """Returns the axes of three tensors that have one shape."""
    return [MapAxis(*map(static, sizes)) for sizes in zip(y.shape, x.strides, other.strides, y.strides)]


def merged_axes(axes: Sequence[MapAxis]) -> list[MapAxis]:
    """Returns the fewest axes that walk the same elements in the same order."""
    merged: list[MapAxis] = []
    for axis in axes:
        if axis.length == 1:
            continue
        if merged and merged[-1].encloses(axis):
            axis = axis._replace(length=merged.pop().length * axis.length)
        merged.append(axis)
    return merged


def padded_axes(axes: list[MapAxis], count: int) -> list[MapAxis]:
    """Returns `count` axes, by adding outer ones of length 1."""
    return [MapAxis(1, 1, 1, 1)] * (count - len(axes)) + axes


def _is_transposed(rows: MapAxis, inner: MapAxis) -> bool:
    """Whether an input is dense along `rows`, and not along `inner`. The kernel turns squares of it upright."""
    return (rows.x_stride == 1 < inner.x_stride) or (rows.other_stride == 1 < inner.other_stride)


def _in_quickest_order(axes: list[MapAxis]) -> list[MapAxis]:
    if not axes:
        return axes
    axes = sorted(axes, key=lambda axis: -axis.y_stride)
    if axes[-1].length < SHORTEST_ROW:  # strided rows are quicker than tiny ones
        axes.append(axes.pop(max(range(len(axes)), key=lambda index: axes[index].length)))
    *outer, inner = axes
    return [*sorted(outer, key=lambda axis: _is_transposed(axis, inner)), inner]


def _band(job: Job, axes: Sequence[MapAxis]) -> int:
    *_, rows, inner = axes
    step = job.kernels.lanes if _is_transposed(rows, inner) else 1
    return max(C.MAP_TASK // (inner.length * step), 1) * step


def describe_map(job: Job, x: Tensor, other: Fields, y: Tensor, axes: Sequence[MapAxis], arithmetic: int) -> CData:
    fields = {
        "x": job.operand(x),
        "other": other,
        "y": job.operand(y),
        "shape": [axis.length for axis in axes],
        "x_strides": [axis.x_stride for axis in axes],
        "other_strides": [axis.other_stride for axis in axes],
        "y_strides": [axis.y_stride for axis in axes],
        "band": _band(job, axes),
        "arithmetic": arithmetic,
        "epilogue": job.epilogue(),
    }
    return job.new("Map*", fields)


def add_map(job: Job, x: Tensor, other: Tensor | float, y: Tensor, arithmetic: int) -> bool:
    x = x.broadcast_to(y.shape)
    if isinstance(other, Tensor):
        operand, axes = job.operand(other), merged_axes(axes_of(x, other.broadcast_to(y.shape), y))
    else:
        operand = job.operand_at(job.pointer(np.array([other], F32)), F32)
        axes = merged_axes([axis._replace(other_stride=0) for axis in axes_of(x, x, y)])
    if len(axes) > C.MAP_AXES:
        return False
    *outer, rows, inner = axes = padded_axes(_in_quickest_order(axes), C.MAP_AXES)
    tasks = (
        prod(axis.length for axis in outer)
        * ceil_div(rows.length, _band(job, axes))
        * ceil_div(inner.length, C.MAP_TASK)
    )
    description = describe_map(job, x, operand, y, axes, arithmetic)
    job.add_launch(
        C.MAP_KERNEL, description, tasks=tasks, scratch=(3 + 2 * job.kernels.lanes) * C.PIECE, work=y.static_size
    )
    return True


def dense_operand(job: Job, x: Tensor) -> Fields:
    """Returns the operand for `x`, or for a contiguous copy of it if it is strided."""
    if x.is_contiguous:
        return job.operand(x)
    copy = np.empty(x.static_shape, x.dtype)
    if not x.is_constant and add_map(job, x, x, target := job.own_tensor(copy), C.MOVE):
        return job.operand(target)
    return job.operand_at(job.derived(x, copy, np.copyto), x.dtype)
