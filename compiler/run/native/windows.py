"""Builds the jobs of convolutions, matrix products and maximum pools. Each returns whether the kernels can run it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from onnx2cann.compiler.run.native import geometry
from onnx2cann.compiler.run.native.geometry import Axis, Box, Phase, Workload
from onnx2cann.compiler.run.native.job import Fields, Job, PreparedKernel
from onnx2cann.compiler.run.native.library import C, CData, ffi
from onnx2cann.lowering.ir.dtypes import F32, widened
from onnx2cann.lowering.ir.sizes import ceil_div, static
from onnx2cann.lowering.ir.tensor import Array, Tensor
from onnx2cann.lowering.ops.convolution import Convolution
from onnx2cann.lowering.ops.cube import CubeOp, rounded_to_fp16
from onnx2cann.lowering.ops.matmul import Matmul
from onnx2cann.lowering.ops.pooling import MaxPool

_WINOGRAD_CHANNELS = 16  # with fewer, or fewer tiles, the transforms cost more than they save
_WINOGRAD_TILES = 12
_OUTLYING_WEIGHT = 2**12  # times all but a few weights of its filter
_FEW_WEIGHTS = 9
_LARGEST_WINDOW = 2**17  # floats staged for one position; only absurd strides or dilations ask for more
_HF32_ROUNDINGS = {10: C.TO_HF32_10, 11: C.TO_HF32_11}  # by the bits of the mantissa


@dataclass(frozen=True)
class _Window:
    """What the Window of c/jobs.h says before the work is cut into tasks. Channels and filters are one group's."""

    x: Fields
    axes: Sequence[Axis]
    images: int
    groups: int
    epilogue: Fields
    channels: int = 1
    filters: int = 1
    block: int = 1
    weights: Sequence[CData] = (ffi.NULL,)  # one pointer for each phase
    bias: CData = ffi.NULL
    operand_rounding: int = C.EXACT


class _Launch(NamedTuple):
    run: PreparedKernel
    description: CData


def convolution(job: Job, op: Convolution) -> bool:
    images, all_channels, *_ = op.x.static_shape
    groups = static(op.groups)
    channels, filters = all_channels // groups, static(op.out_channels) // groups
    kernel = (1, 1, *op.weight.static_shape[2:])[-3:]
    axes = _convolution_axes(op)

    def by_filter(weight: Array) -> Array:
        if op.transposed:
            return weight.reshape(groups, channels, filters, *kernel).swapaxes(1, 2)
        return weight.reshape(groups, filters, channels, *kernel)

    epilogue = job.epilogue(computed_in=op.operand_dtype(job.chip))
    window = _Window(job.dense_operand(op.x), axes, images, groups, epilogue, channels, filters)
    window = _with_weights(job, window, op, op.weight, by_filter)
    if op.bias is not None:
        bias = job.derived(op.bias, np.empty(op.bias.static_shape, F32), partial(_fill_bias, job, op))
        window = replace(window, bias=bias)
    if _suits_winograd(op, window):
        _add_winograd(job, window, op.weight)
        return True
    return _add(job, window, C.DIRECT)


def _convolution_axes(op: Convolution) -> list[Axis]:
    make_axis = Axis.transposed if op.transposed else Axis.sliding
    lengths, outputs, kernel = op.x.static_shape[2:], op.out.static_shape[2:], op.weight.static_shape[2:]
    befores = [before for before, _ in op.pads]
    axes = [make_axis(*map(static, sizes)) for sizes in zip(lengths, outputs, kernel, op.stride, op.dilation, befores)]
    if all(axis.is_pointwise for axis in axes):
        axes = [Axis.pointwise(prod(lengths))]  # the plane is one long row
    return _three_axes(axes)


def _three_axes(axes: list[Axis]) -> list[Axis]:
    """Returns the axes with outer ones of length 1 added, since the kernels always take three."""
    return [Axis.pointwise(1)] * (3 - len(axes)) + axes


def _fill_bias(job: Job, op: Convolution, target: Array, bias: Array) -> None:
    if op.operand_dtype(job.chip) == op.x.dtype:
        target[...] = widened(bias)
    else:
        target[...] = rounded_to_fp16(bias, job.chip)


def _suits_winograd(op: Convolution, window: _Window) -> bool:
    if op.transposed or op.weight.static_shape[2:] != (3, 3) or op.stride != (1, 1) or op.dilation != (1, 1):
        return False
    tiles = prod(ceil_div(length, geometry.WINOGRAD_OUTPUTS) for length in op.out.static_shape[2:])
    return min(window.channels, window.filters) >= _WINOGRAD_CHANNELS and tiles >= _WINOGRAD_TILES


def _has_outlying_weight(weight: Array) -> bool:
    """Whether a filter's largest weight dwarfs the rest. Its error would reach outputs for which its input is 0."""
    magnitudes = abs(widened(weight)).reshape(len(weight), -1)
    peaks = magnitudes.max(axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        is_near_peak = magnitudes >= peaks / _OUTLYING_WEIGHT
    return bool((np.count_nonzero(is_near_peak, axis=1) < _FEW_WEIGHTS).any())


def matmul(job: Job, op: Matmul) -> bool:
    """Builds a pointwise convolution of the right factor, with the left one as weights and the batch as groups."""
    left, right = op.x, op.mat2
    if left.rank < 2 or right.rank < 2:
        return False
    *batch, rows, columns = op.out.static_shape
    *right_batch, channels, _ = right.static_shape
    if columns < job.kernels.lanes:
        return False
    if prod(right_batch) == 1:  # one right factor for all
        groups, filters = 1, prod(batch) * rows
    elif right_batch == batch:
        groups, filters = prod(batch), rows
    else:
        return False

    def by_filter(weight: Array) -> Array:
        return np.broadcast_to(weight, (*batch, rows, channels)).reshape(groups, filters, channels, 1, 1, 1)

    axes = _three_axes([Axis.pointwise(columns)])
    window = _Window(job.dense_operand(right), axes, 1, groups, job.epilogue(), channels, filters)
    return _add(job, _with_weights(job, window, op, left, by_filter), C.DIRECT)


def max_pool(job: Job, op: MaxPool) -> bool:
    images, channels, *_ = op.x.static_shape
    axes = [Axis.sliding(*map(static, (w.length, w.number, w.kernel, w.stride, w.dilation, w.before))) for w in op.axes]
    window = _Window(job.dense_operand(op.x), _three_axes(axes), images, groups=channels, epilogue=job.epilogue())
    return _add(job, window, C.MAXIMUM)


def _with_weights(
    job: Job, window: _Window, op: CubeOp, weight: Tensor, by_filter: Callable[[Array], Array]
) -> _Window:
    """Returns the window with its weights packed. `by_filter` views them as [group, filter, channel, *kernel]."""
    block = window.filters if window.filters <= 2 else job.kernels.block

    def fill(phases: Sequence[Phase], target: Array, data: Array) -> None:
        _pack(target, by_filter(op.as_operand(job.chip, data)), phases)

    pointers = []
    for phases in _phase_combinations(window.axes):
        taps = prod(len(phase.taps) for phase in phases)
        shape = window.groups, ceil_div(window.filters, block), taps, window.channels, block
        allocation = np.zeros(prod(shape) + job.kernels.lanes, F32)  # the kernels read whole vectors
        packed = allocation[: prod(shape)].reshape(shape)
        pointers.append(job.derived(weight, packed, partial(fill, phases)))
    return replace(window, block=block, weights=pointers, operand_rounding=_operand_rounding(job, op))


def _pack(target: Array, weight: Array, phases: Sequence[Phase]) -> None:
    """Copies the phases' taps from [group, filter, channel, *kernel] to [group, block, tap, channel, filter]."""
    groups, filters, channels, *kernel = weight.shape
    _, _, taps, _, block = target.shape
    if taps < prod(kernel):
        for axis, phase in enumerate(phases, start=3):
            weight = weight.take(np.array(phase.taps, int), axis)
    weight = weight.reshape(groups, filters, channels, taps)
    full_blocks, left_over = divmod(filters, block)
    in_full_blocks = weight[:, : full_blocks * block].reshape(groups, full_blocks, block, channels, taps)
    in_last_block = weight[:, np.newaxis, full_blocks * block :]
    target[:, :full_blocks] = in_full_blocks.swapaxes(2, 4)
    target[:, full_blocks:, ..., :left_over] = in_last_block.swapaxes(2, 4)


def _operand_rounding(job: Job, op: CubeOp) -> int:
    """Returns how the cube rounds the factor that is not packed."""
    if op.inputs[0].dtype != F32 or not op.rounds_operands(job.chip):
        return C.EXACT
    dtype = op.operand_dtype(job.chip)
    return _HF32_ROUNDINGS[job.chip.hf32_mantissa_bits] if dtype == F32 else job.rounding(dtype)


def _phase_combinations(axes: Sequence[Axis]) -> list[tuple[Phase, ...]]:
    return list(product(*(axis.phases for axis in axes)))


def _add(job: Job, window: _Window, method: int) -> bool:
    if window.channels * geometry.staged_size(window.axes, Box(1, 1, 1)) > _LARGEST_WINDOW:
        return False
    job.launches.append(_prepare_launch(job, window, method).run)
    return True


def _add_winograd(job: Job, window: _Window, weight: Tensor) -> None:
    """Winograd's transforms spread an infinity, a NaN or an outlier's error over a tile. Such a call is direct."""
    slices, rows, columns = window.axes
    tiled_axes = [slices, rows.in_winograd_tiles(dense=False), columns.in_winograd_tiles(dense=True)]
    winograd = _prepare_launch(job, replace(window, axes=tiled_axes), C.WINOGRAD)
    has_outlier = np.empty((), bool)
    job.derived(weight, has_outlier, lambda target, data: target.fill(_has_outlying_weight(data)))

    @cache
    def direct() -> _Launch:
        return _prepare_launch(job, window, C.DIRECT)

    def convolve() -> None:
        winograd.description.not_finite = bool(has_outlier)  # which ends each task at once
        winograd.run()
        if winograd.description.not_finite:
            direct().run()

    job.launches.append(convolve)


def _prepare_launch(job: Job, window: _Window, method: int) -> _Launch:
    lanes, winograd = job.kernels.lanes, method == C.WINOGRAD
    combinations = _phase_combinations(window.axes)
    taps = sum(prod(len(phase.reads) for phase in phases) for phases in combinations)
    finishing_cost = 400 if winograd else 12 * len(combinations)  # of one vector of results, in vector operations
    cut = Workload(
        axes=window.axes,
        images=window.images * window.groups,
        channels=window.channels,
        blocks=ceil_div(window.filters, window.block),
        products=window.block * (taps * window.channels + finishing_cost),
        lanes=lanes,
        threads=job.threads,
        winograd=winograd,
    ).cheapest_cut()

    vectors = ceil_div(geometry.staged_size(window.axes, cut.box), lanes)
    if vectors % 2 == 0:  # an odd number keeps the channels from sharing cache sets
        vectors += 1
    channel_stride = vectors * lanes
    channel_offsets = np.arange(1 if winograd else window.channels) * channel_stride  # Winograd stages one at a time
    described_phases = []
    for phases, weights in zip(combinations, window.weights):
        offsets = np.add.outer(geometry.tap_offsets(window.axes, cut.box, phases), channel_offsets).astype(np.int32)
        origin = [phase.origin for phase in phases]
        described_phases.append(
            {"origin": origin, "depth": offsets.size, "offsets": job.pointer(offsets), "weights": weights}
        )

    fields = {
        "x": window.x,
        "y": job.operand(job.result),
        "method": method,
        "groups": window.groups,
        "channels": window.channels,
        "filters": window.filters,
        "block": window.block,
        "filter_parts": cut.filter_parts,
        "axes": [_describe_axis(job, axis, length) for axis, length in zip(window.axes, cut.box)],
        "channel_stride": channel_stride,
        "phase_count": len(described_phases),
        "phases": job.new("Phase[]", described_phases),
        "bias": window.bias,
        "operand_rounding": window.operand_rounding,
        "epilogue": window.epilogue,
    }
    description = job.new("Window*", fields)
    scratch = _scratch_floats(window, cut.box, channel_stride, lanes, winograd)
    work = job.result.static_size * (1 + taps * window.channels // 32)
    return _Launch(job.launcher(C.WINDOW_KERNEL, description, tasks=cut.tasks, scratch=scratch, work=work), description)


def _describe_axis(job: Job, axis: Axis, box_length: int) -> Fields:
    return {
        "input_length": axis.input_length,
        "output_length": axis.output_length,
        "positions": axis.positions,
        "box": box_length,
        "reach": axis.reach,
        "step": axis.step,
        "start_count": len(axis.starts),
        "starts": job.new("int64_t[]", axis.starts),
        "output_step": axis.output_step,
    }


def _scratch_floats(window: _Window, box: Box, channel_stride: int, lanes: int, winograd: bool) -> int:
    """Returns the scratch memory that slide_directly or slide_winograd lays out for one task."""
    _, _, columns = window.axes
    pitch = (ceil_div(box.rows * (box.columns + columns.reach), lanes) + 1) * lanes
    spare = geometry.spare_size(window.axes, box)
    if not winograd:
        return window.channels * channel_stride + window.block * pitch + spare
    inputs_and_sums = geometry.WINOGRAD_PRODUCTS * (window.channels + window.block + 1) * pitch
    weights = (geometry.WINOGRAD_INPUTS + 1) * C.WINOGRAD_CHUNK * window.block
    results = geometry.WINOGRAD_OUTPUTS**2 * pitch
    staged_and_peaks = 2 * channel_stride
    return inputs_and_sums + weights + results + staged_and_peaks + spare
