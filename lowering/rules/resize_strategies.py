"""The ways to resample a tensor, given a table of taps for each axis that changes. Each is exact, or declines."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from onnx2cann.lowering.build.builder import MAX_CALLS_FOR_A_NODE, Builder
from onnx2cann.lowering.build.cheapest import cheapest
from onnx2cann.lowering.declare.l0 import Unit
from onnx2cann.lowering.declare.run_time import l0_chain
from onnx2cann.lowering.ir.dtypes import F32, I32
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import Size, always_equal, static
from onnx2cann.lowering.ir.tensor import Array, Tensor
from onnx2cann.lowering.ops.matmul import Matmul
from onnx2cann.lowering.ops.upsample import Upsample
from onnx2cann.lowering.ops.upsample_filtered import Bicubic2d, Bicubic2dAA, Bilinear2d, Bilinear2dAA, Trilinear3d
from onnx2cann.lowering.ops.upsample_nearest import Nearest2d, Nearest3d, NearestExact2d, NearestExact3d
from onnx2cann.lowering.reference.taps import Taps, cheapest_order
from onnx2cann.lowering.rules.casts import without_halves

Tables = Mapping[int, Taps]  # by axis

BAND_OUTPUTS = 64  # the output samples in one block of a banded product
MAX_MATRIX_CELLS = 2**22

_PRODUCT_STRATEGIES = ("matmul", "banded")
_PRODUCT_MARGIN_SECONDS = 50e-6

_PICKING = (Nearest2d, Nearest3d, NearestExact2d, NearestExact3d)
_FILTERING = (Bilinear2d, Bicubic2d, Bilinear2dAA, Bicubic2dAA, Trilinear3d)


def resample(b: Builder, x: Tensor, tables: Tables) -> Tensor:
    """Resamples `x` by the strategy that the options name, or else by the one that is estimated to be quickest."""
    alternatives = {name: partial(strategy, b, x, tables) for name, strategy in STRATEGIES.items()}
    chosen = b.options.resize_strategy
    if chosen != "auto":
        try:
            return cheapest(b, {chosen: alternatives[chosen]}, _with_margin)
        except Decline as decline:
            raise Decline(f"the strategy '{chosen}' cannot be used: {decline}", "drop --resize-strategy") from None
    if _only_pick(tables):  # a mask may hold infinities, which a product's zeros would spread
        for name in _PRODUCT_STRATEGIES:
            del alternatives[name]
    return cheapest(b, alternatives, _with_margin)


def _with_margin(strategy: str, seconds: float) -> float:
    """Returns the time by which a strategy is compared with the others."""
    if strategy == "native":  # a roofline is too coarse to give up the vendor's kernel for less than twice the speed
        return seconds / 2
    if strategy in _PRODUCT_STRATEGIES:  # they spread an infinity along its row, which is not worth a few launches
        return seconds + _PRODUCT_MARGIN_SECONDS
    return seconds


def native(b: Builder, x: Tensor, tables: Tables) -> Tensor:
    """Makes one aclnnUpsample call whose own tables are these, whatever attributes led to them."""
    spatial = _spatial_axes(x, tables)
    if len(spatial) > 3:
        raise Decline("aclnnUpsample resizes at most 3 axes")
    others = [axis for axis in range(x.rank) if axis not in spatial]
    order = others + spatial
    moved = x.permute(order)
    outer, old_lengths = moved.shape[: len(others)], moved.shape[len(others) :]
    batch, channels = math.prod(outer[:-1]), math.prod(outer[-1:])
    new_lengths = [tables[axis].out_length if axis in tables else x.shape[axis] for axis in spatial]

    def call(declaration: type[Upsample]) -> Tensor:
        ones = [1] * (len(declaration.scale_fields()) - len(spatial))  # for the call's other spatial axes
        images = b.reshape(moved, (batch, channels, *ones, *old_lengths)).channels_first()
        first_spatial = images.rank - len(spatial)
        wanted = {first_spatial + spatial.index(axis): taps for axis, taps in tables.items()}
        op = _equivalent_call(declaration, images, [*ones, *new_lengths], wanted)
        y = b.call(op)
        if any(step.unit is Unit.SCALAR for step in l0_chain(op.replace(out=y), b.chip).steps):
            raise Decline(f"{op.plain_api.name} would run on the AI CPU")
        return b.reshape(y, (*outer, *new_lengths)).permute(_inverse(order))

    declarations = _PICKING if _only_pick(tables) else _FILTERING
    with_enough_axes = [op for op in declarations if len(op.scale_fields()) >= len(spatial)]
    return b.first(*(partial(call, op) for op in with_enough_axes))


def _spatial_axes(x: Tensor, tables: Tables) -> list[int]:
    """Returns the axes that a call takes as spatial. Images and volumes keep their layout where they can."""
    first = min(tables)
    if x.rank in (4, 5) and first >= 2:
        return list(range(min(first, x.rank - 2), x.rank))
    return sorted(tables)


def _inverse(permutation: Sequence[int]) -> list[int]:
    return [permutation.index(axis) for axis in range(len(permutation))]


def _equivalent_call(declaration: type[Upsample], x: Tensor, size: Sequence[Size], wanted: Tables) -> Upsample:
    """Returns the form of the call that has the wanted tables, and leaves the other axes as they are."""

    def agrees(op: Upsample) -> bool:
        own = op.tables().items()
        return all(taps.agrees_with(wanted[axis]) if axis in wanted else taps.is_identity for axis, taps in own)

    for op in declaration.forms(x, size):
        if agrees(op):
            # Scales open the faster kernels. Other kernels ignore them, so they must change nothing.
            scaled = op.with_scales()
            return scaled if agrees(scaled) else op
    raise Decline("no aclnnUpsample operator reads the same samples with the same weights")


def gathers(b: Builder, x: Tensor, tables: Tables) -> Tensor:
    """Gathers all taps of each axis, multiplies them by weights shared over the other axes, and sums them."""
    y = x if _only_pick(tables) else without_halves(b, x)  # half-precision weights would not sum to 1
    for axis in cheapest_order(tables):
        taps = tables[axis]
        before, after = y.shape[:axis], y.shape[axis + 1 :]
        y = b.lower("Gather", y, b.constant(taps.indices.ravel(), I32), axis=axis)
        if not taps.only_picks:
            terms = b.reshape(y, (math.prod(before), *taps.indices.shape, math.prod(after)))
            weighted = b.lower("Mul", terms, b.constant(taps.weights[..., None], y.dtype))
            y = b.reshape(b.lower("ReduceSum", weighted, [1], keepdims=0), (*before, taps.out_length, *after))
    return b.cast(y, x.dtype)


def gathers_with_channels_last(b: Builder, x: Tensor, tables: Tables) -> Tensor:
    """Does as `gathers` after moving the untouched axes innermost, so that every gather moves whole vectors."""
    order = [*sorted(tables), *(axis for axis in range(x.rank) if axis not in tables)]
    moved_tables = {order.index(axis): taps for axis, taps in tables.items()}
    y = gathers(b, b.contiguous(x.permute(order)), moved_tables)
    return b.contiguous(y.permute(_inverse(order)))


def matrix_products(b: Builder, x: Tensor, tables: Tables) -> Tensor:
    """Multiplies each axis by the matrix of its weights, on the cube."""
    y = _for_the_cube(b, x)
    for axis in cheapest_order(tables):
        taps = tables[axis]
        before, after = y.shape[:axis], y.shape[axis + 1 :]
        if taps.in_length * taps.out_length > MAX_MATRIX_CELLS:
            raise Decline(f"a matrix of {taps.in_length} x {taps.out_length} weights is too large")
        if always_equal(math.prod(after), 1):
            y = b.lower("MatMul", b.reshape(y, (math.prod(before), taps.in_length)), b.constant(taps.matrix(), F32))
        else:
            columns = b.reshape(y, (math.prod(before), taps.in_length, math.prod(after)))
            y = b.lower("MatMul", b.constant(taps.matrix().T, F32), columns)
        y = b.reshape(y, (*before, taps.out_length, *after))
    return b.cast(y, x.dtype)


def banded_products(b: Builder, x: Tensor, tables: Tables) -> Tensor:
    """Multiplies only by the non-zero blocks of the weight matrices, for as many planes at a time as fit in L2."""
    first = min(tables)
    planes = b.reshape(_for_the_cube(b, x), (math.prod(x.shape[:first]), *x.shape[first:]))
    shape = [tables[axis].out_length if axis in tables else length for axis, length in enumerate(x.shape)]
    plane_count = static(planes.shape[0])
    plane_bytes = 3 * F32.itemsize * max(x.size, math.prod(shape)) // plane_count  # a band, a product and its copy
    planes_at_once = static(max((b.chip.l2_mib << 20) // plane_bytes, 1))
    if plane_count > planes_at_once * MAX_CALLS_FOR_A_NODE:
        raise Decline(f"it would take over {MAX_CALLS_FOR_A_NODE} calls", "use smaller input shapes")
    parts = []
    for start in range(0, plane_count, planes_at_once):
        y = planes.slice(0, start, start + planes_at_once)
        for axis in cheapest_order(tables):
            y = _banded_product(b, y, axis - first + 1, tables[axis])
        parts.append(y)
    return b.cast(b.reshape(b.lower("Concat", *parts, axis=0), shape), x.dtype)


class _Bands(NamedTuple):
    """A table of taps, cut into blocks of outputs that each read one short run of inputs, their band."""

    indices: Array  # [block, position in the band]
    matrices: Array  # [block, output, position in the band]


def _bands(taps: Taps) -> _Bands:
    outputs = min(BAND_OUTPUTS, taps.out_length)

    def in_blocks(table: Array) -> Array:
        """Returns [tap, output] as [tap, block, output]. The last output is repeated to fill the last block."""
        missing = -taps.out_length % outputs
        return np.pad(table, ((0, 0), (0, missing)), "edge").reshape(taps.count, -1, outputs)

    indices, weights = in_blocks(taps.indices), in_blocks(taps.weights)
    firsts, lasts = indices.min(axis=(0, 2)), indices.max(axis=(0, 2))
    blocks, width = len(firsts), int((lasts - firsts).max()) + 1
    starts = np.minimum(firsts, taps.in_length - width)[:, None]
    matrices = np.zeros((blocks, outputs, width))
    np.add.at(matrices, (np.arange(blocks)[:, None], np.arange(outputs), indices - starts), weights)
    return _Bands(starts + np.arange(width), matrices)


def _banded_product(b: Builder, x: Tensor, axis: int, taps: Taps) -> Tensor:
    """Gathers the band of inputs that each block of outputs reads, and multiplies all blocks in one call."""
    bands = _bands(taps)
    blocks, outputs, width = bands.matrices.shape
    before, after = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
    gathered = b.lower("Gather", x, b.constant(bands.indices.ravel(), I32), axis=axis)
    if always_equal(after, 1):
        rows = b.reshape(gathered, (before, blocks, width)).move_axis(1, 0)
        y = b.lower("MatMul", rows, b.constant(bands.matrices.swapaxes(1, 2), F32)).move_axis(0, 1)
    else:
        y = b.lower("MatMul", b.constant(bands.matrices, F32), b.reshape(gathered, (before, blocks, width, after)))
    padded = b.reshape(y, (*x.shape[:axis], blocks * outputs, *x.shape[axis + 1 :]))
    return padded.slice(axis, 0, taps.out_length)


STRATEGIES = {
    "native": native,
    "gather": gathers,
    "gather-channels-last": gathers_with_channels_last,
    "matmul": matrix_products,
    "banded": banded_products,
}


def _for_the_cube(b: Builder, x: Tensor) -> Tensor:
    """Returns `x` in float32, and declines unless the cube multiplies that exactly."""
    y = without_halves(b, x)
    if y.dtype != F32 or not Matmul.has_fp32(b.chip) or b.hf32:
        raise Decline("the cube would round the operands of a resize")
    return y


def _only_pick(tables: Tables) -> bool:
    return all(taps.only_picks for taps in tables.values())
