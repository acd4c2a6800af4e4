"""The ways to resample a tensor, given a table of taps for each axis that changes. Each is exact, or declines."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.declare.l0 import Unit
from onnx2cann.lowering.declare.run_time import l0_chain
from onnx2cann.lowering.ir.dtypes import F32, I32
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.matmul import Matmul
from onnx2cann.lowering.ops.upsample import Upsample
from onnx2cann.lowering.ops.upsample_filtered import Bicubic2d, Bicubic2dAA, Bilinear2d, Bilinear2dAA, Trilinear3d
from onnx2cann.lowering.ops.upsample_nearest import Nearest2d, Nearest3d, NearestExact2d, NearestExact3d
from onnx2cann.lowering.reference.taps import Taps, cheapest_order
from onnx2cann.lowering.rules.casts import without_halves

Tables = Mapping[int, Taps]

BAND_OUTPUTS = 64
MAX_MATRIX_CELLS = 2**22

_PICKING = (Nearest2d, Nearest3d, NearestExact2d, NearestExact3d)
_FILTERING = (Bilinear2d, Bicubic2d, Bilinear2dAA, Bicubic2dAA, Trilinear3d)


def resample(b: Builder, x: Tensor, tables: Tables) -> Tensor:
    ways = {name: partial(strategy, b, x, tables) for name, strategy in STRATEGIES.items()}
    if b.resize_strategy == "auto":
        if _only_pick(tables):  # a mask may hold infinities, which a product's zeros would spread
            del ways["matmul"], ways["banded"]
        return b.cheapest(ways, _with_margins)
    try:
        return b.cheapest({b.resize_strategy: ways[b.resize_strategy]}, _with_margins)
    except Decline as decline:
        raise Decline(
            f"the strategy '{b.resize_strategy}' cannot be used: {decline}", "drop --resize-strategy"
        ) from None


def _with_margins(strategy: str, seconds: float) -> float:
    """A roofline is too coarse to give up the vendor's kernel for less than twice the speed. And a product spreads
    an infinity along its row, which is not worth a few launches."""
    return seconds / 2 if strategy == "native" else seconds + 50e-6 * (strategy in ("matmul", "banded"))


def native(b: Builder, x: Tensor, tables: Tables) -> Tensor:
    """One aclnnUpsample call whose own tables are these, whatever attributes led to them."""
    first = min(tables)
    spatial = list(range(min(first, x.rank - 2), x.rank)) if x.rank in (4, 5) and first >= 2 else sorted(tables)
    order = [axis for axis in range(x.rank) if axis not in spatial] + spatial
    moved = x.permute(order)
    outer, lengths = moved.shape[: -len(spatial)], moved.shape[-len(spatial) :]
    size = [tables[axis].out_length if axis in tables else x.shape[axis] for axis in spatial]

    def call(declaration: type[Upsample]) -> Tensor:
        added = [1] * (len(declaration.scale_fields()) - len(spatial))
        images = b.reshape(moved, (math.prod(outer[:-1]), math.prod(outer[-1:]), *added, *lengths)).channels_first()
        wanted = {images.rank - x.rank + order.index(axis): taps for axis, taps in tables.items()}
        op = _equivalent_call(declaration, images, [*added, *size], wanted)
        y = b.call(op)
        if any(step.unit is Unit.SCALAR for step in l0_chain(op.replace(out=y), b.chip).steps):
            raise Decline(f"{op.plain_api.name} would run on the AI CPU")
        return b.reshape(y, (*outer, *size)).permute(np.argsort(order).tolist())

    if len(spatial) > 3:
        raise Decline("aclnnUpsample resizes at most 3 axes")
    kind = _PICKING if _only_pick(tables) else _FILTERING
    return b.first(*(partial(call, op) for op in kind if len(op.scale_fields()) >= len(spatial)))


def _equivalent_call(declaration: type[Upsample], x: Tensor, size: Sequence[int], wanted: Tables) -> Upsample:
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
    """For each axis, a gather of all taps, a product with weights shared over the other axes, and a sum."""
    y = x if _only_pick(tables) else without_halves(b, x)  # half-precision weights would not sum to 1
    for axis in cheapest_order(tables):
        taps, before, after = tables[axis], y.shape[:axis], y.shape[axis + 1 :]
        y = b.lower("Gather", y, b.constant(taps.indices.ravel(), I32), axis=axis)
        if not taps.only_picks:
            terms = b.reshape(y, (math.prod(before), *taps.indices.shape, math.prod(after)))
            weighted = b.lower("Mul", terms, b.constant(taps.weights[..., None], y.dtype))
            y = b.reshape(b.lower("ReduceSum", weighted, [1], keepdims=0), (*before, taps.out_length, *after))
    return b.cast(y, x.dtype)


def gathers_with_channels_last(b: Builder, x: Tensor, tables: Tables) -> Tensor:
    """The same, after moving the untouched axes innermost, so that every gather moves whole vectors."""
    order = [*sorted(tables), *(axis for axis in range(x.rank) if axis not in tables)]
    y = gathers(b, b.contiguous(x.permute(order)), {order.index(axis): taps for axis, taps in tables.items()})
    return b.contiguous(y.permute(np.argsort(order).tolist()))


def matrix_products(b: Builder, x: Tensor, tables: Tables) -> Tensor:
    """For each axis, one product with the matrix of its weights, on the cube."""
    y = _for_the_cube(b, x)
    for axis in cheapest_order(tables):
        taps, before, after = tables[axis], y.shape[:axis], y.shape[axis + 1 :]
        if taps.in_length * taps.out_length > MAX_MATRIX_CELLS:
            raise Decline(f"a matrix of {taps.in_length} x {taps.out_length} weights is too large")
        if math.prod(after) == 1:
            y = b.lower("MatMul", b.reshape(y, (math.prod(before), taps.in_length)), b.constant(taps.matrix(), F32))
        else:
            columns = b.reshape(y, (math.prod(before), taps.in_length, math.prod(after)))
            y = b.lower("MatMul", b.constant(taps.matrix().T, F32), columns)
        y = b.reshape(y, (*before, taps.out_length, *after))
    return b.cast(y, x.dtype)


def banded_products(b: Builder, x: Tensor, tables: Tables) -> Tensor:
    """Only the blocks of those matrices that are not zero, for as many planes at a time as fit in L2."""
    first = min(tables)
    planes = b.reshape(_for_the_cube(b, x), (math.prod(x.shape[:first]), *x.shape[first:]))
    shape = [tables[axis].out_length if axis in tables else length for axis, length in enumerate(x.shape)]
    plane_bytes = 3 * F32.itemsize * max(x.size, math.prod(shape)) // planes.shape[0]  # a band, a product and its copy
    together = max((b.chip.l2_mib << 20) // plane_bytes, 1)
    parts = []
    for start in range(0, planes.shape[0], together):
        y = planes.slice(0, start, start + together)
        for axis in cheapest_order(tables):
            y = _banded_product(b, y, axis - first + 1, tables[axis])
        parts.append(y)
    return b.cast(b.reshape(b.lower("Concat", *parts, axis=0), shape), x.dtype)


def _banded_product(b: Builder, x: Tensor, axis: int, taps: Taps) -> Tensor:
    """Gathers the band of inputs that each block of outputs reads, and multiplies all blocks in one call."""
    outputs = min(BAND_OUTPUTS, taps.out_length)
    padding = (0, 0), (0, -taps.out_length % outputs)
    indices, weights = (
        np.pad(t, padding, "edge").reshape(taps.count, -1, outputs) for t in (taps.indices, taps.weights)
    )
    starts = indices.min((0, 2))
    blocks, band = len(starts), int((indices.max((0, 2)) - starts).max()) + 1
    starts = np.minimum(starts, taps.in_length - band)
    matrices = np.zeros((blocks, outputs, band))
    np.add.at(matrices, (np.arange(blocks)[:, None], np.arange(outputs), indices - starts[:, None]), weights)
    before, after = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
    bands = b.lower("Gather", x, b.constant((starts[:, None] + np.arange(band)).ravel(), I32), axis=axis)
    if after == 1:
        rows = b.reshape(bands, (before, blocks, band)).move_axis(1, 0)
        y = b.lower("MatMul", rows, b.constant(matrices.swapaxes(1, 2), F32)).move_axis(0, 1)
    else:
        y = b.lower("MatMul", b.constant(matrices, F32), b.reshape(bands, (before, blocks, band, after)))
    return b.reshape(y, (*x.shape[:axis], blocks * outputs, *x.shape[axis + 1 :])).slice(axis, 0, taps.out_length)


STRATEGIES = {
    "native": native,
    "gather": gathers,
    "gather-channels-last": gathers_with_channels_last,
    "matmul": matrix_products,
    "banded": banded_products,
}


def _for_the_cube(b: Builder, x: Tensor) -> Tensor:
    y = without_halves(b, x)
    if y.dtype != F32 or not Matmul.has_fp32(b.chip) or b.hf32:
        raise Decline("the cube would round the operands of a resize")
    return y


def _only_pick(tables: Tables) -> bool:
    return all(taps.only_picks for taps in tables.values())
