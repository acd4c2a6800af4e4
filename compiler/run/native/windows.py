"""Jobs for convolutions, matrix products and maximum pools."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product
from math import prod
from typing import Any

import numpy as np

from onnx2cann.compiler.run.native import geometry
from onnx2cann.compiler.run.native.geometry import Axis, Phase, divide_up
from onnx2cann.compiler.run.native.job import Job, Step
from onnx2cann.compiler.run.native.library import C
from onnx2cann.lowering.ir.dtypes import F32, widened
from onnx2cann.lowering.ir.tensor import Array, Tensor
from onnx2cann.lowering.ops.convolution import Convolution
from onnx2cann.lowering.ops.cube import CubeOp, rounded_to_fp16
from onnx2cann.lowering.ops.matmul import Matmul
from onnx2cann.lowering.ops.pooling import MaxPool

_WINOGRAD_CHANNELS = 16  # with fewer, or fewer tiles, the transforms cost more than they save
_WINOGRAD_TILES = 12
_WINOGRAD_CHUNK = 64  # CHUNK in winograd.h
_LARGEST_STAGE = 2**27  # floats; only absurd strides or dilations ask for more


@dataclass(frozen=True)
class _Window:
    x: Any
    images: int
    groups: int
    channels: int
    filters: int
    block: int
    axes: Sequence[Axis]
    epilogue: Any
    weights: Sequence[int] = (0,)  # the address of each phase's
    bias: int = 0
    operand_rounding: int = C.EXACT


def convolution(job: Job, op: Convolution) -> bool:
    along = Axis.transposed if op.transposed else Axis.sliding
    sizes = op.x.shape[2:], op.out.shape[2:], op.kernel_shape, op.stride, op.dilation, [pad for pad, _ in op.pads]
    axes = list(map(along, *sizes))
    if all(a.phases == [Phase(0, [0], [0])] and a.step == 1 and a.input_length == a.output_length for a in axes):
        axes = [_line(prod(op.x.shape[2:]))]  # pointwise, so the plane is one long row
    axes = [_line(1)] * (3 - len(axes)) + axes
    channels, filters = op.x.shape[1] // op.groups, op.out_channels // op.groups
    kernel = [1] * (3 - op.axes) + list(op.kernel_shape)

    def by_filter(weight: Array) -> Array:
        if op.transposed:
            return weight.reshape(op.groups, channels, filters, *kernel).swapaxes(1, 2)
        return weight.reshape(op.groups, filters, channels, *kernel)

    window = _product(job, op, op.x, op.weight, by_filter, op.x.shape[0], op.groups, channels, filters, axes)
    computed_in = op.operand_dtype(job.chip)
    if op.bias:

        def fill(target: Array, bias: Array) -> None:
            target[...] = widened(bias) if computed_in == op.x.dtype else rounded_to_fp16(bias, job.chip)

        window = replace(window, bias=job.address(job.derived(op.bias, np.empty(op.bias.shape, F32), fill)))
    window = replace(window, epilogue=job.epilogue(computed_in))
    is_3x3 = (kernel, op.stride, op.dilation, op.transposed) == ([1, 3, 3], (1, 1), (1, 1), False)
    tiles = prod(divide_up(length, 4) for length in op.out.shape[2:])
    if is_3x3 and min(channels, filters) >= _WINOGRAD_CHANNELS and tiles >= _WINOGRAD_TILES:
        return _add_winograd(job, window)
    return _add(job, window, C.DIRECT)


def matmul(job: Job, op: Matmul) -> bool:
    """A pointwise convolution of the right factor, with the left one as weights and the batch as groups."""
    if op.x.rank < 2 or op.mat2.rank < 2 or op.mat2.shape[-1] < job.kernels.lanes:
        return False
    *batch, filters, length = op.out.shape
    channels = op.x.shape[-1]
    if op.mat2.size == channels * length:  # one right factor for all
        batch, filters = [], prod(batch) * filters
    elif op.mat2.shape[:-2] != tuple(batch):
        return False

    def by_filter(x: Array) -> Array:
        x = np.broadcast_to(x, (*op.out.shape[:-1], channels))
        return x.reshape(prod(batch), filters, channels, 1, 1, 1)

    axes = [_line(1), _line(1), _line(length)]
    return _add(job, _product(job, op, op.mat2, op.x, by_filter, 1, prod(batch), channels, filters, axes), C.DIRECT)


def max_pool(job: Job, op: MaxPool) -> bool:
    axes = [Axis.sliding(w.length, w.number, w.kernel, w.stride, w.dilation, w.before) for w in op.axes]
    window = _Window(job.dense_operand(op.x), op.x.shape[0], op.x.shape[1], 1, 1, 1, [_line(1), *axes], job.epilogue())
    return _add(job, window, C.MAXIMUM)


def _line(length: int) -> Axis:
    return Axis.sliding(length, length, 1, 1, 1, 0)


def _product(
    job: Job,
    op: CubeOp,
    x: Tensor,
    weight: Tensor,
    by_filter: Callable[[Array], Array],
    images: int,
    groups: int,
    channels: int,
    filters: int,
    axes: Sequence[Axis],
) -> _Window:
    """`by_filter` views the weight as [group, filter, channel, *kernel]."""
    block = filters if filters <= 2 else job.kernels.block
    whole, rest = divmod(filters, block)

    def pack(taps: Sequence[list[int]], target: Array, data: Array) -> None:
        data = by_filter(op.as_operand(job.chip, data))
        if prod(map(len, taps)) < prod(data.shape[3:]):
            for axis, some in enumerate(taps, start=3):
                data = data.take(np.array(some, int), axis)
        data = data.reshape(groups, filters, channels, target.shape[2])
        target[:, :whole] = data[:, : whole * block].reshape(groups, whole, block, *data.shape[2:]).swapaxes(2, 4)
        target[:, whole:, ..., :rest] = data[:, None, whole * block :].swapaxes(2, 4)

    weights = []
    for phases in product(*(axis.phases for axis in axes)):
        taps = [phase.taps for phase in phases]
        shape = groups, divide_up(filters, block), prod(map(len, taps)), channels, block
        packed = np.zeros(prod(shape) + job.kernels.lanes, F32)[: prod(shape)].reshape(shape)  # read in whole vectors
        weights.append(job.address(job.derived(weight, packed, partial(pack, taps))))
    rounding = C.EXACT
    if x.dtype == F32 and op.rounds_operands(job.chip):
        hf32 = {10: C.TO_HF32_10, 11: C.TO_HF32_11}[job.chip.hf32_mantissa_bits]
        rounding = job.rounding(op.operand_dtype(job.chip)) or hf32
    operand = job.dense_operand(x)
    return _Window(operand, images, groups, channels, filters, block, axes, job.epilogue(), weights, 0, rounding)


def _add(job: Job, window: _Window, method: int) -> bool:
    if prod(len(axis.starts) * (1 + axis.reach) for axis in window.axes) * window.channels > _LARGEST_STAGE >> 10:
        return False
    job.steps.append(_launcher(job, window, method)[0])
    return True


def _add_winograd(job: Job, window: _Window) -> bool:
    """Its transforms would spread an infinity or a NaN over a whole tile, so such a call is done again directly."""

    def in_tiles(axis: Axis, dense: bool) -> Axis:
        reads = [axis.phases[0].reads[0] + i for i in range(6)]
        return Axis(
            axis.input_length, axis.output_length, divide_up(axis.positions, 4), 4, [Phase(0, [], reads)], 4, dense
        )

    slices, rows, columns = window.axes
    tiled = replace(window, axes=[slices, in_tiles(rows, False), in_tiles(columns, True)])
    launch, description = _launcher(job, tiled, C.WINOGRAD)
    direct = cache(lambda: _launcher(job, window, C.DIRECT)[0])

    def convolve() -> None:
        description.not_finite = 0
        launch()
        if description.not_finite:
            direct()()

    job.steps.append(convolve)
    return True


def _launcher(job: Job, w: _Window, method: int) -> tuple[Step, Any]:
    lanes, winograd = job.kernels.lanes, method == C.WINOGRAD
    every_phase = list(product(*(axis.phases for axis in w.axes)))
    taps = sum(prod(len(phase.reads) for phase in phases) for phases in every_phase)
    products = w.block * (taps * w.channels + (400 if winograd else 12 * len(every_phase)))
    blocks = divide_up(w.filters, w.block)
    box, parts, tasks = geometry.cheapest_cut(
        w.axes, w.images * w.groups, w.channels, blocks, products, lanes, job.threads, winograd
    )
    stride = (divide_up(geometry.staged_size(w.axes, box), lanes) | 1) * lanes  # odd, so that channels do not alias
    described = (C.Phase * len(every_phase))()
    for index, (phases, weights) in enumerate(zip(every_phase, w.weights)):
        channel_offsets = np.arange(1 if winograd else w.channels) * stride
        offsets = np.add.outer(geometry.tap_offsets(w.axes, box, phases), channel_offsets).astype(np.int32)
        described[index] = C.Phase(tuple(p.origin for p in phases), offsets.size, job.address(offsets), weights)
    axes = tuple(
        C.Axis(a.input_length, a.output_length, a.positions, n, a.reach, a.step, len(a.starts),
               job.address(np.array(a.starts, np.int64)), a.output_step)
        for a, n in zip(w.axes, box)
    )  # fmt: skip
    description = C.Window(
        w.x, job.operand(job.result), method, w.groups, w.channels, w.filters, w.block, parts, axes, stride,
        len(described), job.address(described), w.bias, w.operand_rounding, w.epilogue,
    )  # fmt: skip
    pitch, spare = (divide_up(box[1] * (box[2] + w.axes[2].reach), lanes) + 1) * lanes, geometry.spare_size(w.axes, box)
    if winograd:
        scratch = (36 * (w.channels + w.block + 1) + 16) * pitch + 7 * _WINOGRAD_CHUNK * w.block + stride + spare
    else:
        scratch = w.channels * stride + w.block * pitch + spare
    work = job.result.size * (1 + taps * w.channels // 32)
    return job.launcher(C.WINDOW_KERNEL, description, tasks, scratch, work), description
