"""Builds the jobs of the calls that are bound by memory. Each builder returns whether the kernels can run the call."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from onnx2cann.compiler.run.native.job import Fields, Job
from onnx2cann.compiler.run.native.library import C, CData, ffi
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.ir.dtypes import F32
from onnx2cann.lowering.ir.sizes import ceil_div, static
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.arithmetic import Add, Mul, Sub
from onnx2cann.lowering.ops.assembly import Cat
from onnx2cann.lowering.ops.normalization import GroupNorm, Softmax
from onnx2cann.lowering.ops.upsample import Upsample
from onnx2cann.lowering.reference.taps import Taps

_MAP_AXES = 4
_SHORTEST_ROW = 8  # NumPy is quicker on shorter ones


class _Axis(NamedTuple):
    """One axis of a Map, with the stride of each operand along it."""

    length: int
    x_stride: int
    other_stride: int
    y_stride: int

    def encloses(self, inner: "_Axis") -> bool:
        """Whether one step along this axis is one whole pass along `inner`, in every operand."""
        return (
            self.x_stride == inner.length * inner.x_stride
            and self.other_stride == inner.length * inner.other_stride
            and self.y_stride == inner.length * inner.y_stride
        )


def _axes_of(x: Tensor, other: Tensor, y: Tensor) -> list[_Axis]:
    """Returns the axes of three tensors that have one shape."""
    return [_Axis(*map(static, sizes)) for sizes in zip(y.shape, x.strides, other.strides, y.strides)]


def _merged(axes: Sequence[_Axis]) -> list[_Axis]:
    """Returns the fewest axes that walk the same elements in the same order."""
    merged: list[_Axis] = []
    for axis in axes:
        if axis.length == 1:
            continue
        if merged and merged[-1].encloses(axis):
            axis = axis._replace(length=merged.pop().length * axis.length)
        merged.append(axis)
    return merged


def _padded(axes: list[_Axis], count: int) -> list[_Axis]:
    """Returns `count` axes, by adding outer ones of length 1."""
    return [_Axis(1, 1, 1, 1)] * (count - len(axes)) + axes


def _is_vectorisable(inner: _Axis, arithmetic: int) -> bool:
    is_binary = arithmetic != C.COPY
    if is_binary and inner.other_stride > 1:
        return False
    return inner.length >= _SHORTEST_ROW and inner.y_stride == 1


def _describe_map(job: Job, x: Tensor, other: Tensor, y: Tensor, axes: Sequence[_Axis], arithmetic: int) -> CData:
    fields = {
        "x": job.operand(x),
        "other": job.operand(other),
        "y": job.operand(y),
        "shape": [axis.length for axis in axes],
        "x_strides": [axis.x_stride for axis in axes],
        "other_strides": [axis.other_stride for axis in axes],
        "y_strides": [axis.y_stride for axis in axes],
        "arithmetic": arithmetic,
        "epilogue": job.epilogue(),
    }
    return job.new("Map*", fields)


def _add_map(job: Job, x: Tensor, other: Tensor, y: Tensor, arithmetic: int) -> bool:
    x, other = x.broadcast_to(y.shape), other.broadcast_to(y.shape)
    axes = _padded(_merged(_axes_of(x, other, y)), _MAP_AXES)
    *outer, inner = axes
    if len(axes) > _MAP_AXES or not _is_vectorisable(inner, arithmetic):
        return False
    description = _describe_map(job, x, other, y, axes, arithmetic)
    tasks = prod(axis.length for axis in outer) * ceil_div(inner.length, C.MAP_TASK)
    job.add_launch(C.MAP_KERNEL, description, tasks=tasks, scratch=2 * C.PIECE, work=y.static_size)
    return True


def unary(job: Job, op: Op) -> bool:
    """Builds a copy, a cast or an activation, whose epilogue is all that there is to do."""
    x = op.inputs[0]
    return _add_map(job, x, x, job.result, C.COPY)


def add(job: Job, op: Add) -> bool:
    return op.alpha == 1 and _add_map(job, op.x, op.other, job.result, C.ADD)


def subtract(job: Job, op: Sub) -> bool:
    return op.alpha == 1 and _add_map(job, op.x, op.other, job.result, C.SUBTRACT)


def multiply(job: Job, op: Mul) -> bool:
    return _add_map(job, op.x, op.other, job.result, C.MULTIPLY)


def cat(job: Job, op: Cat) -> bool:
    return all(_add_map(job, piece, piece, slot, C.COPY) for piece, slot in op.slots(job.result))


def softmax(job: Job, op: Softmax) -> bool:
    """Builds a softmax along any axis but the last. The kernel's axes are two of batch, the reduced, and the inner."""
    x, y = op.x, job.result
    if x.rank < 2:
        return False
    axes, dim = _axes_of(x, x, y), op.dim % x.rank
    before, reduced, after = _merged(axes[:dim]), axes[dim], _merged(axes[dim + 1 :])
    if not after or reduced.length > C.PIECE:
        return False
    inner = after.pop()
    batch = _padded(sorted(before + after), 2)
    if len(batch) > 2 or len(after) > 1 or not _is_vectorisable(inner, C.COPY):
        return False
    description = _describe_map(job, x, x, y, [*batch, reduced, inner], C.COPY)
    tasks = prod(axis.length for axis in batch) * ceil_div(inner.length, C.SOFTMAX_TASK)
    scratch = reduced.length * (C.SOFTMAX_TASK + job.kernels.lanes)
    job.add_launch(C.SOFTMAX_KERNEL, description, tasks=tasks, scratch=scratch, work=x.static_size)
    return True


def resample(job: Job, op: Upsample) -> bool:
    if op.x.rank != 4:
        return False
    rows, columns = op.tables().values()
    planes = prod(op.x.static_shape[:2])
    bands_wanted = ceil_div(4 * job.threads, planes)  # in each plane, so that every thread has a few tasks
    band = ceil_div(rows.out_length, bands_wanted)
    fields = {
        "x": job.dense_operand(op.x),
        "y": job.operand(job.result),
        "rows": _describe_taps(job, rows),
        "columns": _describe_taps(job, columns),
        "band": band,
        "epilogue": job.epilogue(),
    }
    description = job.new("Resample*", fields)
    tasks = planes * ceil_div(rows.out_length, band)
    scratch = (rows.count + 1) * (description.columns.pitch + 2) + columns.in_length
    job.add_launch(C.RESAMPLE_KERNEL, description, tasks=tasks, scratch=scratch, work=op.out.static_size)
    return True


def _describe_taps(job: Job, taps: Taps) -> Fields:
    lanes = job.kernels.lanes
    pitch = ceil_div(taps.out_length, lanes) * lanes
    padding = (0, 0), (0, pitch - taps.out_length)
    indices = np.ascontiguousarray(np.pad(taps.indices, padding, "edge"), np.int32)
    weights = np.ascontiguousarray(np.pad(taps.weights, padding), F32)
    by_vector = indices.reshape(taps.count, -1, lanes)
    lowest, highest = by_vector.min(axis=(0, 2)), by_vector.max(axis=(0, 2))
    reads_one_vector = (highest - lowest).max() < lanes  # as when enlarging
    return {
        "input_length": taps.in_length,
        "output_length": taps.out_length,
        "count": taps.count,
        "pitch": pitch,
        "indices": job.pointer(indices),
        "weights": job.pointer(weights),
        "windows": job.pointer(lowest) if reads_one_vector else ffi.NULL,
    }


def group_norm(job: Job, op: GroupNorm) -> bool:
    fields = {
        "x": job.dense_operand(op.x),
        "scale": job.dense_operand(op.gamma),
        "shift": job.dense_operand(op.beta),
        "y": job.operand(job.result),
        "mean": job.operand(op.mean_out),
        "inverse_deviation": job.operand(op.rstd_out),
        "groups": op.group,
        "channels": op.channels // op.group,
        "plane": op.pixels,
        "epsilon": op.eps,
        "epilogue": job.epilogue(),
    }
    description = job.new("Normalise*", fields)
    tasks = static(op.images * op.group)
    job.add_launch(C.NORMALISE_KERNEL, description, tasks=tasks, scratch=C.PIECE, work=op.x.static_size)
    return True
