"""Jobs for the calls that are bound by memory."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from onnx2cann.compiler.run.native.geometry import divide_up
from onnx2cann.compiler.run.native.job import Job
from onnx2cann.compiler.run.native.library import C
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.ir.dtypes import F32
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops import arithmetic
from onnx2cann.lowering.ops.assembly import Cat
from onnx2cann.lowering.ops.normalization import GroupNorm, Softmax
from onnx2cann.lowering.ops.upsample import Upsample
from onnx2cann.lowering.reference.taps import Taps

_MAP_TASK, _SOFTMAX_TASK, _PIECE = 8192, 256, 1024  # as in streams.h
_SHORTEST_ROW = 8
_ARITHMETIC = {arithmetic.Add: C.ADD, arithmetic.Sub: C.SUBTRACT, arithmetic.Mul: C.MULTIPLY}


def _merged(tensors: Sequence[Tensor], axes: range, room: int) -> list[list[int]] | None:
    """Each axis as [length, *strides], with neighbours merged where every tensor allows; exactly `room` of them."""
    merged: list[list[int]] = []
    for axis in (axis for axis in axes if tensors[0].shape[axis] > 1):
        length, strides = tensors[0].shape[axis], [x.strides[axis] for x in tensors]
        if merged and merged[-1][1:] == [length * stride for stride in strides]:
            length *= merged.pop()[0]
        merged.append([length, *strides])
    return [[1] * (1 + len(tensors))] * (room - len(merged)) + merged if len(merged) <= room else None


def _described(job: Job, tensors: Sequence[Tensor], axes: list[list[int]] | None, operation: int) -> Any:
    if axes is None or axes[-1][0] < _SHORTEST_ROW or axes[-1][3] != 1 or (operation != C.COPY and axes[-1][2] > 1):
        return None
    return C.Map(*map(job.operand, tensors), *zip(*axes), operation, job.epilogue())


def _add_map(job: Job, x: Tensor, other: Tensor, y: Tensor, operation: int) -> bool:
    tensors = x.broadcast_to(y.shape), other.broadcast_to(y.shape), y
    if description := _described(job, tensors, _merged(tensors, range(y.rank), 4), operation):
        tasks = y.size // description.shape[3] * divide_up(description.shape[3], _MAP_TASK)
        job.steps.append(job.launcher(C.MAP_KERNEL, description, tasks, 2 * _PIECE, y.size))
    return description is not None


def unary(job: Job, op: Op) -> bool:
    """A copy, a cast or an activation: the epilogue is all that there is to do."""
    return _add_map(job, op.inputs[0], op.inputs[0], job.result, C.COPY)


def binary(job: Job, op: Op) -> bool:
    x, other = op.inputs
    return getattr(op, "alpha", 1) == 1 and _add_map(job, x, other, job.result, _ARITHMETIC[type(op)])


def cat(job: Job, op: Cat) -> bool:
    return all(_add_map(job, piece, piece, slot, C.COPY) for piece, slot in op.slots(job.result))


def softmax(job: Job, op: Softmax) -> bool:
    tensors, axis = (op.x, op.x, job.result), op.dim % max(op.x.rank, 1)
    if axis >= op.x.rank - 1 or op.x.shape[axis] > _PIECE:
        return False
    outer = _merged(tensors, range(axis), 2), _merged(tensors, range(axis + 1, op.x.rank), 2)
    if outer[0] is None or outer[1] is None or min(outer[0][0][0], outer[1][0][0]) > 1:
        return False
    batch = sorted([*outer[0], outer[1][0]])[1:]  # one of the three has length 1
    axes = [*batch, [op.x.shape[axis], *(x.strides[axis] for x in tensors)], outer[1][1]]
    if description := _described(job, tensors, axes, C.COPY):
        tasks = batch[0][0] * batch[1][0] * divide_up(axes[3][0], _SOFTMAX_TASK)
        scratch = axes[2][0] * (_SOFTMAX_TASK + job.kernels.lanes)
        job.steps.append(job.launcher(C.SOFTMAX_KERNEL, description, tasks, scratch, op.x.size))
    return description is not None


def resample(job: Job, op: Upsample) -> bool:
    if op.x.rank != 4:
        return False
    rows, columns = (_taps(job, taps) for taps in op.tables().values())
    planes = prod(op.x.shape[:2])
    band = divide_up(rows.output_length, divide_up(4 * job.threads, planes))
    description = C.Resample(job.dense_operand(op.x), job.operand(job.result), rows, columns, band, job.epilogue())
    scratch = (rows.count + 1) * (columns.pitch + 2) + columns.input_length
    tasks = planes * divide_up(rows.output_length, band)
    job.steps.append(job.launcher(C.RESAMPLE_KERNEL, description, tasks, scratch, op.out.size))
    return True


def _taps(job: Job, taps: Taps) -> Any:
    lanes = job.kernels.lanes
    padding = (0, 0), (0, -taps.out_length % lanes)
    indices, weights = np.pad(taps.indices, padding, "edge").astype(np.int32), np.pad(taps.weights, padding).astype(F32)
    vectors = indices.reshape(taps.count, -1, lanes)
    windows = vectors.min((0, 2))
    within_a_vector = (vectors.max((0, 2)) - windows).max() < lanes  # as when enlarging
    tables = (np.ascontiguousarray(table) for table in (indices, weights, windows)[: 2 + int(within_a_vector)])
    return C.Taps(taps.in_length, taps.out_length, taps.count, indices.shape[1], *map(job.address, tables))


def group_norm(job: Job, op: GroupNorm) -> bool:
    operands = *map(job.dense_operand, (op.x, op.gamma, op.beta)), *map(job.operand, (job.result, *op.outputs[1:]))
    description = C.Normalise(*operands, op.group, op.channels // op.group, op.pixels, op.eps, job.epilogue())
    job.steps.append(job.launcher(C.NORMALISE_KERNEL, description, op.images * op.group, _PIECE, op.x.size))
    return True
