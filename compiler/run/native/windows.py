"""Builds the jobs of convolutions and pools. Each returns whether the kernels can run it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import product
from math import prod

import numpy as np

from onnx2cann.compiler.run.native import depthwise, geometry
from onnx2cann.compiler.run.native.geometry import Axis, Box, Cut, Phase, Workload
from onnx2cann.compiler.run.native.job import Fields, Job
from onnx2cann.compiler.run.native.launches import Launch
from onnx2cann.compiler.run.native.library import C, CData, ffi
from onnx2cann.compiler.run.native.maps import dense_operand
from onnx2cann.compiler.run.native.matrices import pointwise_convolution
from onnx2cann.compiler.run.native.streams import global_average_pool
from onnx2cann.lowering.ir.dtypes import F32, I32, widened
from onnx2cann.lowering.ir.sizes import ceil_div, static
from onnx2cann.lowering.ir.tensor import Array
from onnx2cann.lowering.ops.average_pooling import AvgPool2d, AvgPool3d
from onnx2cann.lowering.ops.convolution import Convolution
from onnx2cann.lowering.ops.cube import rounded_to_fp16
from onnx2cann.lowering.ops.pooling import IndexingPool, MaxPool, Pool
from onnx2cann.lowering.reference.pooling import divisors

_WINOGRAD_CHANNELS = 16  # with fewer, or fewer tiles, the transforms cost more than they save
_WINOGRAD_TILES = 12
_OUTLYING_WEIGHT = 2**12  # times all but a few weights of its filter
_FEW_WEIGHTS = 9
_LARGEST_WINDOW = 2**17  # floats staged for one position; only absurd strides or dilations ask for more
_NARROW = 12  # a map of at most this many positions for each that lies between its rows
_WIDE_DILATION = 3  # a map of at most this many rows for each that a window spans
_WORTH_STAGING_MORE = 16  # filters
_MOST_SUMMED = 256  # taps of an average pool; one longer sum would round too much
_EXACT_IN_FLOAT32 = 2**24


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
    indices: Fields = field(default_factory=dict)
    divisor: float = 1
    skips_padding: bool = False  # which needs the weights as [filter][kernel row][channel][kernel column]
    sums_in_blocks: bool = False


def convolution(job: Job, op: Convolution, sums_in_blocks: bool = False) -> bool:
    """Some kernels add or leave out terms of padding. Such a term is 0 only if its weight is finite."""
    if not _add_convolution(job, op, sums_in_blocks):
        return False
    if op.transposed or max(op.dilation) > 1 or op.weight.static_shape[1] == 1:
        job.only_if(op.weight, lambda weight: bool(np.isfinite(op.as_operand(job.chip, weight)).all()))
    return True


def _add_convolution(job: Job, op: Convolution, sums_in_blocks: bool) -> bool:
    """Only the direct kernel can sum in blocks."""
    images, all_channels, *_ = op.x.static_shape
    groups = static(op.groups)
    channels, filters = all_channels // groups, static(op.out_channels) // groups
    axes = _convolution_axes(op)
    bias = ffi.NULL if op.bias is None else job.floats(op.bias, partial(_as_bias, job, op))
    if all(axis.is_pointwise for axis in axes) and channels > 1 and not sums_in_blocks:
        [weights] = _direct_weights(job, op, axes)
        return pointwise_convolution(job, op, weights, bias)

    epilogue = job.epilogue(computed_in=op.operand_dtype(job.chip))
    rounding = job.operand_rounding(op)
    if channels == filters == 1 and depthwise.suits(axes) and not sums_in_blocks:
        [weights] = _direct_weights(job, op, axes)
        depthwise.add(
            job, op.x, axes, {"weights": weights, "bias": bias, "operand_rounding": rounding, "epilogue": epilogue}
        )
        return True

    x = dense_operand(job, op.x)
    window = _Window(x, axes, images, groups, epilogue, channels, filters, bias=bias, operand_rounding=rounding)
    window = replace(window, sums_in_blocks=sums_in_blocks)
    if _suits_winograd(op, window) and not sums_in_blocks:
        _add_winograd(job, op, window)
        return True
    if (launch := _direct(job, op, window)) is None:
        return False
    job.steps.append(launch)
    return True


def _direct(job: Job, op: Convolution, window: _Window) -> Launch | None:
    block = min(window.filters, job.kernels.tile_rows)
    _, rows, _ = window.axes
    is_widely_dilated = max(op.dilation) > 1 and rows.input_length <= _WIDE_DILATION * rows.reach
    skips = is_widely_dilated and op.x.rank == 4 and not op.transposed and not window.sums_in_blocks
    weights = _direct_weights(job, op, window.axes, by_kernel_row=skips)
    return _cheapest(job, replace(window, block=block, weights=weights, skips_padding=skips), C.DIRECT)


def _convolution_axes(op: Convolution) -> list[Axis]:
    make_axis = Axis.transposed if op.transposed else Axis.sliding
    lengths, outputs, kernel = op.x.static_shape[2:], op.out.static_shape[2:], op.weight.static_shape[2:]
    befores = [before for before, _ in op.pads]
    axes = [make_axis(*map(static, sizes)) for sizes in zip(lengths, outputs, kernel, op.stride, op.dilation, befores)]
    if max(op.dilation) > 1:
        axes = [axis.without_idle_taps() for axis in axes]
    if all(axis.is_pointwise for axis in axes) and prod(kernel) == 1:
        axes = [Axis.pointwise(prod(lengths))]  # the plane is one long row
    return _three_axes(axes)


def _three_axes(axes: list[Axis]) -> list[Axis]:
    """Returns the axes with outer ones of length 1 added, since the kernels always take three."""
    return [Axis.pointwise(1)] * (3 - len(axes)) + axes


def _as_bias(job: Job, op: Convolution, bias: Array) -> Array:
    return widened(bias) if op.operand_dtype(job.chip) == op.x.dtype else rounded_to_fp16(bias, job.chip)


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


def _pool_window(job: Job, op: Pool) -> _Window:
    images, channels, *_ = op.x.static_shape
    axes = [Axis.sliding(*map(static, (w.length, w.number, w.kernel, w.stride, w.dilation, w.before))) for w in op.axes]
    return _Window(dense_operand(job, op.x), _three_axes(axes), images, groups=channels, epilogue=job.epilogue())


def average_pool(job: Job, op: AvgPool2d | AvgPool3d) -> bool:
    """Takes small windows that all have the same divisor, and a window that is the whole plane."""
    counts = divisors(op.axes, op.count_include_pad)
    if op.divisor_override or op.x.rank != len(op.axes) + 2 or counts.min() != counts.max():
        return False
    if all(w.kernel == w.length and w.before == 0 and w.number == 1 for w in op.axes):
        return global_average_pool(job, op)
    if op.taps > _MOST_SUMMED:
        return False
    return _add_cheapest(job, replace(_pool_window(job, op), divisor=float(counts.max())), C.MEAN)


def max_pool(job: Job, op: MaxPool | IndexingPool) -> bool:
    window, plane, method = _pool_window(job, op), op.x.static_shape[2:], C.MAXIMUM
    if isinstance(op, IndexingPool):
        is_inside = all(w.before == 0 and w.taps().max() < w.length for w in op.axes)
        if not is_inside or prod(plane) > _EXACT_IN_FLOAT32 or op.indices.dtype != I32 or not op.indices.is_contiguous:
            return False
        places = np.ravel_multi_index(np.meshgrid(*(w.taps()[0] for w in op.axes), indexing="ij"), plane)
        window = replace(window, weights=[job.pointer(places.astype(F32).ravel())], indices=job.operand(op.indices))
        method = C.MAXIMUM_AND_INDEX
    return _add_cheapest(job, window, method)


def _add_cheapest(job: Job, window: _Window, method: int) -> bool:
    if (launch := _cheapest(job, window, method)) is None:
        return False
    job.steps.append(launch)
    return True


def _by_filter(job: Job, op: Convolution, weight: Array) -> Array:
    """Returns the weight as the cube reads it, as [group, filter, channel, *three axes of the kernel]."""
    first, second, *kernel = weight.shape
    groups = static(op.groups)
    grouped = op.as_operand(job.chip, weight).reshape(groups, first // groups, second, *(1, 1, *kernel)[-3:])
    return grouped.swapaxes(1, 2) if op.transposed else grouped


def _direct_weights(job: Job, op: Convolution, axes: Sequence[Axis], by_kernel_row: bool = False) -> list[CData]:
    """Returns [filter][channel][tap] for each phase. A plain float32 weight is that already."""
    data = op.weight.value
    has_all_taps = prod(len(axis.phases[0].taps) for axis in axes) == prod(op.weight.static_shape[2:])
    is_plain = has_all_taps and op.weight.dtype == F32 and not op.transposed and not op.rounds_operands(job.chip)
    if is_plain and not by_kernel_row and data is not None and data.flags.c_contiguous and data.flags.aligned:
        return [job.pointer(data)]

    def fill(phases: Sequence[Phase], target: Array, weight: Array) -> None:
        taps = _by_filter(job, op, weight)
        for axis, phase in enumerate(phases, start=3):
            taps = taps.take(np.array(phase.taps, int), axis) if len(phase.taps) < taps.shape[axis] else taps
        taps = taps.swapaxes(2, 4) if by_kernel_row else taps  # past the one slice
        target.reshape(taps.shape)[...] = taps

    pairs = prod(op.weight.static_shape[:2])
    targets = {
        i: np.empty(pairs * prod(len(p.taps) for p in own), F32) for i, own in enumerate(_phase_combinations(axes))
    }
    return [job.derived(op.weight, targets[i], partial(fill, own)) for i, own in enumerate(_phase_combinations(axes))]


def _winograd_weights(job: Job, op: Convolution, window: _Window) -> CData:
    """Returns [group][block of filters][tap][channel][filter]."""
    block = job.kernels.block
    shape = window.groups, ceil_div(window.filters, block), 9, window.channels, block

    def fill(target: Array, weight: Array) -> None:
        taps = _by_filter(job, op, weight).reshape(window.groups, window.filters, window.channels, 9)
        padded = (
            np.pad(taps, [(0, 0), (0, -window.filters % block), (0, 0), (0, 0)]) if window.filters % block else taps
        )
        target[...] = padded.reshape(window.groups, -1, block, window.channels, 9).swapaxes(2, 4)

    allocation = np.zeros(prod(shape) + job.kernels.lanes, F32)  # the kernel reads whole vectors
    return job.derived(op.weight, allocation[: prod(shape)].reshape(shape), fill)


def _phase_combinations(axes: Sequence[Axis]) -> list[tuple[Phase, ...]]:
    return list(product(*(axis.phases for axis in axes)))


def _add_winograd(job: Job, op: Convolution, window: _Window) -> None:
    """Winograd's transforms spread an infinity, a NaN or an outlier's error over a tile. Such a call is direct."""
    slices, rows, columns = window.axes
    axes = [slices, rows.in_winograd_tiles(dense=False), columns.in_winograd_tiles(dense=True)]
    tiled = replace(window, axes=axes, block=job.kernels.block, weights=[_winograd_weights(job, op, window)])
    winograd = _prepare_launch(job, tiled, C.WINOGRAD, _workload(job, tiled, C.WINOGRAD).cheapest_cut())

    def check_weight(_: Array, weight: Array) -> None:
        winograd.description.has_outlying_weight = _has_outlying_weight(weight)

    @cache
    def direct() -> Job:
        other = job.again()
        launch = _direct(other, op, window)
        other.steps.append(launch or job.in_numpy)
        return other

    job.derived(op.weight, np.empty(0), check_weight)
    job.steps.append(winograd._replace(otherwise=lambda: direct()()))


def _cheapest(job: Job, window: _Window, method: int) -> Launch | None:
    """Staging each tap by itself wastes no positions between the rows of a small map, and no memory on a dilation."""
    slices, rows, columns = window.axes
    choices = [window]
    if columns.reach * _NARROW >= columns.positions and window.filters >= _WORTH_STAGING_MORE:
        choices.append(replace(window, axes=[slices, rows, replace(columns, dense=True)]))
    if rows.reach > len(rows.places) * 2:
        choices.append(replace(window, axes=[slices, replace(rows, dense=True), replace(columns, dense=True)]))
    fitting = [w for w in choices if w.channels * geometry.staged_size(w.axes, Box(1, 1, 1)) <= _LARGEST_WINDOW]
    cuts = [(_workload(job, choice, method).cheapest_cut(), choice) for choice in fitting]
    if not cuts:
        return None
    cut, best = min(cuts, key=lambda pair: pair[0].cost)
    return _prepare_launch(job, best, method, cut)


def _taps(window: _Window) -> int:
    return sum(prod(len(phase.reads) for phase in phases) for phases in _phase_combinations(window.axes))


def _workload(job: Job, window: _Window, method: int) -> Workload:
    phases = prod(len(axis.phases) for axis in window.axes)
    finishing_cost = 400 if method == C.WINOGRAD else 12 * phases  # of one vector of results, in vector operations
    return Workload(
        axes=tuple(window.axes),
        images=window.images * window.groups,
        channels=window.channels,
        blocks=ceil_div(window.filters, window.block),
        products=window.block * (_taps(window) * window.channels + finishing_cost),
        lanes=job.kernels.lanes,
        threads=job.threads,
        winograd=method == C.WINOGRAD,
        skips_padding=window.skips_padding,
    )


def _prepare_launch(job: Job, window: _Window, method: int, cut: Cut) -> Launch:
    lanes, winograd = job.kernels.lanes, method == C.WINOGRAD
    vectors = ceil_div(geometry.staged_size(window.axes, cut.box), lanes)
    if vectors % 2 == 0:  # an odd number keeps the channels from sharing cache sets
        vectors += 1
    channel_stride = vectors * lanes
    channel_offsets = np.arange(1 if winograd else window.channels) * channel_stride  # Winograd stages one at a time
    described_phases = []
    for phases, weights in zip(_phase_combinations(window.axes), window.weights):
        offsets = np.add.outer(channel_offsets, geometry.tap_offsets(window.axes, cut.box, phases)).astype(np.int32)
        described = {"origin": [phase.origin for phase in phases], "depth": offsets.size, "weights": weights}
        if window.skips_padding:
            _, kernel_rows, kernel_columns = (len(phase.reads) for phase in phases)
            offsets = offsets.reshape(window.channels, kernel_rows, kernel_columns).swapaxes(0, 1).copy()
            useful_taps = np.array(window.axes[1].useful_taps(cut.box.rows), np.int32)
            described["useful_terms"] = job.pointer(useful_taps * (window.channels * kernel_columns))
        described_phases.append(described | {"offsets": job.pointer(offsets)})

    fields = {
        "x": window.x,
        "x_size": window.images * window.groups * window.channels * prod(axis.input_length for axis in window.axes),
        "y": job.operand(job.result),
        "indices": window.indices,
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
        "divisor": window.divisor,
        "sums_in_blocks": window.sums_in_blocks,
    }
    scratch = _scratch_floats(window, cut.box, channel_stride, lanes, winograd)
    work = job.result.static_size * (1 + _taps(window) * window.channels // 16)
    return job.launch(C.WINDOW_KERNEL, job.new("Window*", fields), tasks=cut.tasks, scratch=scratch, work=work)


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
        results = window.block * (2 if columns.output_step == 2 else 1)
        return window.channels * channel_stride + (results + 2) * pitch + spare
    inputs_and_sums = geometry.WINOGRAD_PRODUCTS * (window.channels + window.block + 1) * pitch
    weights = (geometry.WINOGRAD_INPUTS + 1) * C.WINOGRAD_CHUNK * window.block
    results = geometry.WINOGRAD_OUTPUTS**2 * pitch
    staged_and_peaks = 2 * channel_stride
    return inputs_and_sums + weights + results + staged_and_peaks + spare
