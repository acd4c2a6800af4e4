"""Builds the jobs of the calls that are bound by memory. Each builder returns whether the kernels can run the call."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from onnx2cann.compiler.run.native.job import Fields, Job
from onnx2cann.compiler.run.native.library import C, CData
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.ir.dtypes import F32, I32
from onnx2cann.lowering.ir.sizes import ceil_div, static
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.activations import Prelu
from onnx2cann.lowering.ops.arithmetic import Add, Adds, Div, Mul, Muls, Sub
from onnx2cann.lowering.ops.assembly import Cat, ConstantPadNd
from onnx2cann.lowering.ops.average_pooling import AveragingPool, GlobalAveragePool
from onnx2cann.lowering.ops.copies import Copy
from onnx2cann.lowering.ops.normalization import GroupNorm, LayerNorm, Softmax
from onnx2cann.lowering.ops.reductions import Mean
from onnx2cann.lowering.ops.unpooling import Unpool

_SHORTEST_ROW, _LONGEST_ROW = 8, 2**20
_ARITHMETIC = {Add: C.ADD, Sub: C.SUBTRACT, Mul: C.MULTIPLY, Div: C.DIVIDE}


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


def _band(axes: Sequence[_Axis]) -> int:
    return max(C.MAP_TASK // axes[-1].length, 1)


def _describe_map(job: Job, x: Tensor, other: Fields, y: Tensor, axes: Sequence[_Axis], arithmetic: int) -> CData:
    fields = {
        "x": job.operand(x),
        "other": other,
        "y": job.operand(y),
        "shape": [axis.length for axis in axes],
        "x_strides": [axis.x_stride for axis in axes],
        "other_strides": [axis.other_stride for axis in axes],
        "y_strides": [axis.y_stride for axis in axes],
        "band": _band(axes),
        "arithmetic": arithmetic,
        "epilogue": job.epilogue(),
    }
    return job.new("Map*", fields)


def _add_map(job: Job, x: Tensor, other: Tensor | float, y: Tensor, arithmetic: int) -> bool:
    x = x.broadcast_to(y.shape)
    if isinstance(other, Tensor):
        operand, axes = job.operand(other), _merged(_axes_of(x, other.broadcast_to(y.shape), y))
    else:
        operand = job.operand_at(job.pointer(np.array([other], F32)), F32)
        axes = _merged([axis._replace(other_stride=0) for axis in _axes_of(x, x, y)])
    if len(axes) > C.MAP_AXES:
        return False
    if axes and axes[-1].length < _SHORTEST_ROW:  # strided rows are quicker than tiny ones
        axes.append(axes.pop(max(range(len(axes)), key=lambda index: axes[index].length)))
    *outer, rows, inner = axes = _padded(axes, C.MAP_AXES)
    tasks = (
        prod(axis.length for axis in outer) * ceil_div(rows.length, _band(axes)) * ceil_div(inner.length, C.MAP_TASK)
    )
    description = _describe_map(job, x, operand, y, axes, arithmetic)
    job.add_launch(C.MAP_KERNEL, description, tasks=tasks, scratch=2 * C.PIECE, work=y.static_size)
    return True


def unary(job: Job, op: Op) -> bool:
    """Builds a copy, a cast or an activation, whose epilogue is all that there is to do."""
    x = op.inputs[0]
    is_move = isinstance(op, Copy) and x.dtype == job.result.dtype
    return not job.is_fused and _add_map(job, x, x, job.result, C.MOVE if is_move else C.COPY)


def binary(job: Job, op: Add | Sub | Mul | Div) -> bool:
    arithmetic = next(code for declaration, code in _ARITHMETIC.items() if isinstance(op, declaration))
    return getattr(op, "alpha", 1) == 1 and _add_map(job, op.x, op.other, job.result, arithmetic)


def with_scalar(job: Job, op: Adds | Muls) -> bool:
    with np.errstate(over="ignore"):
        other = float(np.float32(op.scalar_on(job.chip)))
    return getattr(op, "alpha", 1) == 1 and _add_map(
        job, op.x, other, job.result, C.ADD if isinstance(op, Adds) else C.MULTIPLY
    )


def prelu(job: Job, op: Prelu) -> bool:
    slopes = op.weight.reshaped((op.weight.size, *[1] * (op.x.rank - 2))) if op.x.rank > 1 else None
    return slopes is not None and _add_map(job, op.x, slopes, job.result, C.PRELU)


def cat(job: Job, op: Cat) -> bool:
    slots = [(piece, slot) for piece, slot in op.slots(job.result) if piece.static_size]
    return all(piece.dtype == slot.dtype and _add_map(job, piece, piece, slot, C.MOVE) for piece, slot in slots)


def pad(job: Job, op: ConstantPadNd) -> bool:
    """Fills the margins along each axis in turn, and then copies the input into what is left."""
    with np.errstate(over="ignore"):
        value = job.constant(np.full((), op.value, op.x.dtype))
    inside, margins = job.result, []
    for axis, (before, length) in enumerate(zip(op.starts, op.x.static_shape)):
        margins += [inside.slice(axis, 0, before), inside.slice(axis, before + length)]
        inside = inside.slice(axis, before, before + length)
    moves = [(value, margin) for margin in margins if margin.static_size] + [(op.x, inside)]
    return all(_add_map(job, source, source, target, C.MOVE) for source, target in moves)


def softmax(job: Job, op: Softmax) -> bool:
    """Along any axis but the last, the kernel's axes are those of a batch, the reduced one, and an inner one."""
    x, y = op.x, job.result
    if x.rank == 0:
        return False
    axes, dim = _axes_of(x, x, y), op.dim % x.rank
    before, reduced, after = _merged(axes[:dim]), axes[dim], _merged(axes[dim + 1 :])
    if after:
        return _across(job, op, sorted(before + after[:-1]), reduced, after[-1:])
    if reduced.length < _SHORTEST_ROW:
        return _across(job, op, before[:-1], reduced, before[-1:])
    return _add_rows(job, C.ROW_SOFTMAX, x, reduced.length, {})


def _across(job: Job, op: Softmax, batch: list[_Axis], reduced: _Axis, inner: list[_Axis]) -> bool:
    axes = _padded([*batch, reduced, *_padded(inner, 1)], C.MAP_AXES)
    if len(axes) > C.MAP_AXES or reduced.length > C.PIECE:
        return False
    description = _describe_map(job, op.x, job.operand(op.x), job.result, axes, C.COPY)
    tasks = prod(axis.length for axis in batch) * ceil_div(axes[-1].length, C.SOFTMAX_TASK)
    scratch = reduced.length * (C.SOFTMAX_TASK + job.kernels.lanes)
    job.add_launch(C.SOFTMAX_KERNEL, description, tasks=tasks, scratch=scratch, work=op.x.static_size)
    return True


def layer_norm(job: Job, op: LayerNorm) -> bool:
    fields = {"scale": job.floats(op.weight), "shift": job.floats(op.bias), "epsilon": op.eps}
    return len(op.outputs) == 1 and _add_rows(job, C.ROW_LAYER_NORM, op.input, op.weight.static_size, fields)


def global_average_pool(job: Job, op: GlobalAveragePool | AveragingPool) -> bool:
    return _add_rows(job, C.ROW_MEAN, op.x, prod(op.x.static_shape[2:]), {})


def mean(job: Job, op: Mean) -> bool:
    first = op.x.rank - len(op.axes)
    length = prod(op.x.static_shape[first:])
    is_along_rows = op.axes == tuple(range(first, op.x.rank)) and length >= _SHORTEST_ROW
    return is_along_rows and _add_rows(job, C.ROW_MEAN, op.x, length, {})


def _add_rows(job: Job, method: int, x: Tensor, length: int, fields: Fields) -> bool:
    if not job.result.is_contiguous or length > _LONGEST_ROW:
        return False
    count, band = x.static_size // length, max(C.MAP_TASK // length, 1)
    operands = {"x": job.dense_operand(x), "y": job.operand(job.result), "epilogue": job.epilogue()}
    description = job.new(
        "Rows*", {"method": method, "count": count, "length": length, "band": band} | operands | fields
    )
    job.add_launch(C.ROWS_KERNEL, description, tasks=ceil_div(count, band), scratch=length + band, work=x.static_size)
    return True


def unpool(job: Job, op: Unpool) -> bool:
    """NumPy says what is wrong with an index."""
    x, y = op.x, job.result
    if op.indices.dtype != I32 or not y.is_contiguous or job.is_fused:
        return False
    input_plane, output_plane = (prod(tensor.static_shape[-op.dimensions :]) for tensor in (x, y))
    fields = {"x": job.dense_operand(x), "indices": job.dense_operand(op.indices), "y": job.operand(y)}
    description = job.new("Unpool*", fields | {"input_plane": input_plane, "output_plane": output_plane})
    launch = job.launch(C.UNPOOL_KERNEL, description, tasks=x.static_size // input_plane, scratch=0, work=y.static_size)
    job.steps.append(launch._replace(otherwise=job.in_numpy))
    return True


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
