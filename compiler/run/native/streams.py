"""Builds the jobs of the calls that are bound by memory. Each builder returns whether the kernels can run the call."""

from math import prod

import numpy as np

from onnx2cann.compiler.run.native.job import Fields, Job
from onnx2cann.compiler.run.native.library import C
from onnx2cann.compiler.run.native.maps import (
    SHORTEST_ROW,
    MapAxis,
    add_map,
    axes_of,
    dense_operand,
    describe_map,
    merged_axes,
    padded_axes,
)
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.ir.dtypes import I32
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

_LONGEST_ROW = 2**20
_ARITHMETIC = {Add: C.ADD, Sub: C.SUBTRACT, Mul: C.MULTIPLY, Div: C.DIVIDE}


def unary(job: Job, op: Op) -> bool:
    """Builds a copy, a cast or an activation, whose epilogue is all that there is to do."""
    x = op.inputs[0]
    is_move = isinstance(op, Copy) and x.dtype == job.result.dtype
    return not job.is_fused and add_map(job, x, x, job.result, C.MOVE if is_move else C.COPY)


def binary(job: Job, op: Add | Sub | Mul | Div) -> bool:
    arithmetic = next(code for declaration, code in _ARITHMETIC.items() if isinstance(op, declaration))
    return getattr(op, "alpha", 1) == 1 and add_map(job, op.x, op.other, job.result, arithmetic)


def with_scalar(job: Job, op: Adds | Muls) -> bool:
    with np.errstate(over="ignore"):
        other = float(np.float32(op.scalar_on(job.chip)))
    return getattr(op, "alpha", 1) == 1 and add_map(
        job, op.x, other, job.result, C.ADD if isinstance(op, Adds) else C.MULTIPLY
    )


def prelu(job: Job, op: Prelu) -> bool:
    slopes = op.weight.reshaped((op.weight.size, *[1] * (op.x.rank - 2))) if op.x.rank > 1 else None
    return slopes is not None and add_map(job, op.x, slopes, job.result, C.PRELU)


def cat(job: Job, op: Cat) -> bool:
    slots = [(piece, slot) for piece, slot in op.slots(job.result) if piece.static_size]
    return all(piece.dtype == slot.dtype and add_map(job, piece, piece, slot, C.MOVE) for piece, slot in slots)


def pad(job: Job, op: ConstantPadNd) -> bool:
    """Fills the margins along each axis in turn, and then copies the input into what is left."""
    with np.errstate(over="ignore"):
        value = job.own_tensor(np.full((), op.value, op.x.dtype))
    inside, margins = job.result, []
    for axis, (before, length) in enumerate(zip(op.starts, op.x.static_shape)):
        margins += [inside.slice(axis, 0, before), inside.slice(axis, before + length)]
        inside = inside.slice(axis, before, before + length)
    moves = [(value, margin) for margin in margins if margin.static_size] + [(op.x, inside)]
    return all(add_map(job, source, source, target, C.MOVE) for source, target in moves)


def softmax(job: Job, op: Softmax) -> bool:
    """Along any axis but the last, the kernel's axes are those of a batch, the reduced one, and an inner one."""
    x, y = op.x, job.result
    if x.rank == 0:
        return False
    axes, dim = axes_of(x, x, y), op.dim % x.rank
    before, reduced, after = merged_axes(axes[:dim]), axes[dim], merged_axes(axes[dim + 1 :])
    if after:
        return _across(job, op, sorted(before + after[:-1]), reduced, after[-1:])
    if reduced.length < SHORTEST_ROW:
        return _across(job, op, before[:-1], reduced, before[-1:])
    return _add_rows(job, C.ROW_SOFTMAX, x, reduced.length, {})


def _across(job: Job, op: Softmax, batch: list[MapAxis], reduced: MapAxis, inner: list[MapAxis]) -> bool:
    axes = padded_axes([*batch, reduced, *padded_axes(inner, 1)], C.MAP_AXES)
    if len(axes) > C.MAP_AXES or reduced.length > C.PIECE:
        return False
    description = describe_map(job, op.x, job.operand(op.x), job.result, axes, C.COPY)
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
    is_along_rows = op.axes == tuple(range(first, op.x.rank)) and length >= SHORTEST_ROW
    return is_along_rows and _add_rows(job, C.ROW_MEAN, op.x, length, {})


def _add_rows(job: Job, method: int, x: Tensor, length: int, fields: Fields) -> bool:
    if not job.result.is_contiguous or length > _LONGEST_ROW:
        return False
    count, band = x.static_size // length, max(C.MAP_TASK // length, 1)
    operands = {"x": dense_operand(job, x), "y": job.operand(job.result), "epilogue": job.epilogue()}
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
    fields = {"x": dense_operand(job, x), "indices": dense_operand(job, op.indices), "y": job.operand(y)}
    description = job.new("Unpool*", fields | {"input_plane": input_plane, "output_plane": output_plane})
    launch = job.launch(C.UNPOOL_KERNEL, description, tasks=x.static_size // input_plane, scratch=0, work=y.static_size)
    job.steps.append(launch._replace(otherwise=job.in_numpy))
    return True


def group_norm(job: Job, op: GroupNorm) -> bool:
    fields = {
        "x": dense_operand(job, op.x),
        "scale": dense_operand(job, op.gamma),
        "shift": dense_operand(job, op.beta),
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
