"""The gathers, and what is built from them. aclnnIndex, which every chip lists, is the fallback of each."""

import numpy as np

from onnx2cann.lowering.build.attributes import checked_axes, checked_axis, counted_from_front
from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.guards import both, broadcast, require
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.build.shape_arithmetic import SizeTensor
from onnx2cann.lowering.ir.dtypes import I32, I64
from onnx2cann.lowering.ir.refusal import Decline, KernelFault
from onnx2cann.lowering.ir.sizes import Dim, Shape, Size, always_equal, at_most, high, less, same_shape, static
from onnx2cann.lowering.ir.tensor import Array, Tensor
from onnx2cann.lowering.ops import indexing as ops
from onnx2cann.lowering.ops.assembly import off_axis, with_lengths
from onnx2cann.lowering.ops.nonzero import Nonzero
from onnx2cann.lowering.rules.constants import counting
from onnx2cann.lowering.rules.elementwise import unexpanded
from onnx2cann.lowering.rules.value_ranges import value_range
from onnx2cann.passes.traits import Traits


def non_negative(b: Builder, indices: Tensor, length: Size) -> Tensor:
    """Returns the indices counted from the front. ONNX counts a negative one from the end; most of aclnn takes none."""
    if indices.dtype not in (I32, I64):
        raise Decline(f"indices must be i32 or i64, got {indices.type}")
    distinct = unexpanded(indices)
    constant = distinct.value
    if constant is not None:
        if not isinstance(length, Dim):
            _require_in_range(constant, length)
        if (constant >= 0).all():
            return indices
        if not isinstance(length, Dim):
            return b.constant(constant % length, indices.dtype).broadcast_to(indices.shape)
    if value_range(b, indices).lowest >= 0:
        return indices
    from_front = b.lower("Where", b.lower("Less", distinct, 0), b.lower("Add", distinct, length), distinct)
    return from_front.broadcast_to(indices.shape)


def _require_in_range(indices: Array, length: int) -> None:
    try:
        ops.in_range(indices, length, -length)
    except KernelFault as fault:
        raise Decline(str(fault)) from None


def coordinates(b: Builder, indices: Tensor, lengths: Shape) -> list[Tensor]:
    """Returns the tuples in the last axis of `indices`, as a flat non-negative tensor for each axis they address."""
    count = static(indices.shape[-1])
    columns = [b.reshape(indices.slice(-1, column, column + 1), [indices.size // count]) for column in range(count)]
    return [non_negative(b, column, length) for column, length in zip(columns, lengths)]


def own_coordinates(b: Builder, indices: Tensor, shape: Shape, axis: int) -> Tensor:
    """Returns the position along `axis` of each element of a tensor of `shape`, in the type of `indices`."""
    table = b.constant(counting(high(shape[axis]), axis, len(shape)), indices.dtype)
    return table.slice(axis, 0, shape[axis]).broadcast_to(shape)


def element_coordinates(b: Builder, x: Tensor, indices: Tensor, axis: int) -> list[Tensor]:
    """Returns where in `x` each element of `indices` points, as one tensor for each axis."""
    positions = non_negative(b, indices, x.shape[axis])
    return [
        positions if other == axis else own_coordinates(b, indices, indices.shape, other) for other in range(x.rank)
    ]


def check_element_indices(x: Tensor, indices: Tensor, axis: int) -> None:
    """Declines indices of another rank than `x`, or that are longer than `x` off the axis in every run."""
    pairs = zip(off_axis(x.shape, axis), off_axis(indices.shape, axis))
    too_long = any(always_equal(less(limit, length), 1) for limit, length in pairs)
    if indices.rank != x.rank or too_long:
        raise Decline(f"the indices {indices.type} do not fit {x.type} off axis {axis}")


def _gather_sizes(x: SizeTensor, indices: Array, *, axis: int = 0) -> SizeTensor:
    return x.with_elements(x.elements.take(indices.astype(I64), axis))


@lowers("Gather", traits=Traits(moves_data=True, indexes_table=True), on_sizes=_gather_sizes)
def gather(b: Builder, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    """Constant indices that rise evenly give a view, as does a single index that the host knows."""
    axis = checked_axis(axis, x.rank)
    length = x.shape[axis]
    shape = with_lengths(x.shape, axis, *indices.shape)
    is_all_fixed = indices.is_constant and x.is_static
    if always_equal(indices.size, 1) and not is_all_fixed and b.sizes.is_on_host(indices):
        index = np.asarray(b.sizes.read(indices)).item()
        require(b, both(at_most(-length, index), less(index, length)), "the index {} is out of range", index)
        return b.reshape(x.at(axis, counted_from_front(index, length)), shape)
    positions = b.reshape(non_negative(b, indices, length), [indices.size])
    if positions.value is not None and not isinstance(length, Dim):
        view = _as_view(x, axis, positions.value)
        if view is not None:
            return b.reshape(view, shape)
    picked = b.first(
        lambda: b.call(ops.GatherV2(x, axis, positions)),
        lambda: b.call(ops.Index(x.move_axis(axis, 0), [positions])).move_axis(0, axis),
    )
    return b.reshape(picked, shape)


def _as_view(x: Tensor, axis: int, positions: Array) -> Tensor | None:
    """Returns the view of `x` at these positions, or None unless they are all the same or rise evenly."""
    if not positions.size:
        return x.slice(axis, 0, 0)
    gaps = np.diff(positions)
    step = int(gaps[0]) if gaps.size else 0
    if step < 0 or (gaps != step).any():
        return None
    first, last = int(positions[0]), int(positions[-1])
    distinct = x.slice(axis, first, last + 1, max(step, 1))
    return distinct.broadcast_to(with_lengths(x.shape, axis, positions.size))


@lowers("GatherElements", traits=Traits(moves_data=True, indexes_table=True))
def gather_elements(b: Builder, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis = checked_axis(axis, x.rank)
    check_element_indices(x, indices, axis)
    return b.first(
        lambda: b.call(ops.Gather(x, axis, indices)),
        lambda: b.call(ops.Index(x, element_coordinates(b, x, indices, axis))),
    )


@lowers("GatherND", traits=Traits(moves_data=True, indexes_table=True))
def gather_nd(b: Builder, x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    if not _tuples_fit(x, indices, batch_dims):
        raise Decline(f"the indices {indices.type} do not fit {x.type} with {batch_dims} batch axes")
    outer_shape = indices.shape[:-1]
    x = broadcast(b, x, outer_shape[:batch_dims] + x.shape[batch_dims:])
    within_batch = coordinates(b, indices, x.shape[batch_dims:])
    flat_shape = within_batch[0].shape
    of_batch = [b.reshape(own_coordinates(b, indices, outer_shape, axis), flat_shape) for axis in range(batch_dims)]
    picked = b.call(ops.Index(x, of_batch + within_batch))
    return b.reshape(picked, outer_shape + picked.shape[1:])


def _tuples_fit(x: Tensor, indices: Tensor, batch_dims: int) -> bool:
    """Returns whether GatherND's indices can address `x`. A batch length that only a run knows is checked then."""
    if not 0 <= batch_dims < indices.rank or not 1 <= indices.shape[-1] <= x.rank - batch_dims:
        return False
    for own, wanted in zip(x.shape[:batch_dims], indices.shape):
        if not isinstance(own, Dim) and not isinstance(wanted, Dim) and own not in (1, wanted):
            return False
    return True


@lowers("NonZero")
def non_zero(b: Builder, x: Tensor) -> Tensor:
    return b.call(Nonzero(x if x.rank else b.reshape(x, [1])))


@lowers("Compress")
def compress(b: Builder, x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    source = b.reshape(x, [x.size]) if axis is None else x
    found = non_zero(b, condition)
    return gather(b, source, b.reshape(found, [found.size]), axis=0 if axis is None else axis)


@lowers("ReverseSequence")
def reverse_sequence(b: Builder, x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0) -> Tensor:
    batch_axis, time_axis = checked_axes((batch_axis, time_axis), x.rank)
    ends = b.reshape(lengths, with_lengths((1,) * x.rank, batch_axis, x.shape[batch_axis]))
    times = counting(x.shape[time_axis], time_axis, x.rank)
    sources = b.lower("Where", b.lower("Greater", ends, times), b.lower("Sub", ends, times + 1), times)
    return gather_elements(b, x, sources.broadcast_to(x.shape), axis=time_axis)


@lowers("Trilu")
def triangle(b: Builder, x: Tensor, k: Tensor | None = None, *, upper: int = 1) -> Tensor:
    """Selects by a mask, which is a weight unless `k` is computed at run time."""
    if x.rank < 2:
        raise Decline(f"it needs rank 2 or more, got {x.type}")
    diagonals = b.lower("Sub", b.constant(counting(x.shape[-1])), counting(x.shape[-2], 0, 2))
    boundary = 0 if k is None else b.reshape(k, ())
    kept = b.lower("GreaterOrEqual" if upper else "LessOrEqual", diagonals, boundary)
    return b.lower("Where", kept, x, 0)


@lowers("OneHot", traits=Traits(coordinate_inputs=(0,)))
def one_hot(b: Builder, indices: Tensor, depth: Array, values: Tensor, *, axis: int = -1) -> Tensor:
    """An index outside [-depth, depth) matches no class."""
    axis = checked_axis(axis, indices.rank + 1)
    count = int(depth.item())
    if count < 1 or not same_shape(values.shape, (2,)):
        raise Decline(f"it needs a positive depth and two values, got {count} and {values.type}")
    positions = b.reshape(b.cast(indices, I64), (*indices.shape[:axis], 1, *indices.shape[axis:]))
    classes = counting(count, axis, positions.rank)
    hot = b.lower("Or", b.lower("Equal", positions, classes), b.lower("Equal", positions, classes - count))
    off_value, on_value = values.slice(0, 0, 1), values.slice(0, 1, 2)
    return b.lower("Where", hot, on_value, off_value)
