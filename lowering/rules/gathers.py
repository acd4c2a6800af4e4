"""The gathers, and what is built from them. aclnnIndex, which every chip lists, is the fallback of each."""

import numpy as np

from onnx2cann.lowering.build.attributes import checked_axes, checked_axis
from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.guards import broadcast, require
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.ir.dtypes import I32, I64
from onnx2cann.lowering.ir.refusal import Decline, KernelFault
from onnx2cann.lowering.ir.sizes import Dim, are_static, at_most, high, if_positive, less, minimum
from onnx2cann.lowering.ir.tensor import Array, Shape, Tensor
from onnx2cann.lowering.ops import indexing as ops
from onnx2cann.lowering.ops.assembly import off_axis, with_lengths
from onnx2cann.lowering.ops.nonzero import Nonzero
from onnx2cann.lowering.rules.constants import counting
from onnx2cann.lowering.rules.elementwise import unexpanded
from onnx2cann.passes.traits import Traits


def non_negative(b: Builder, indices: Tensor, length: int) -> Tensor:
    """ONNX counts a negative index from the end of the axis; most aclnn operators take none."""
    if indices.dtype not in (I32, I64):
        raise Decline(f"indices must be i32 or i64, got {indices.type}")
    core = unexpanded(indices)
    if (known := core.value) is not None and isinstance(length, Dim):
        if (known >= 0).all():
            return indices
    elif known is not None:
        try:
            ops.in_range(known, length, -length)
        except KernelFault as fault:
            raise Decline(str(fault)) from None
        return b.constant(known % length, indices.dtype).broadcast_to(indices.shape) if (known < 0).any() else indices
    source = b.producer(indices)
    if source and source.finds_positions and source.outputs[-1].buffer is indices.buffer:
        return indices
    counted = b.lower("Where", b.lower("Less", core, 0), b.lower("Add", core, length), core)
    return counted.broadcast_to(indices.shape)


def coordinates(b: Builder, indices: Tensor, lengths: Shape) -> list[Tensor]:
    """The tuples in the last axis of `indices`, as one flat non-negative tensor for each axis that they address."""
    count = indices.shape[-1]
    columns = [b.reshape(indices.slice(-1, n, n + 1), [indices.size // count]) for n in range(count)]
    return [non_negative(b, column, length) for column, length in zip(columns, lengths)]


def own_coordinates(b: Builder, indices: Tensor, shape: Shape, axis: int) -> Tensor:
    """For each element of a tensor of `shape`, its position along `axis`, in the type of `indices`."""
    table = b.constant(counting(high(shape[axis]), axis, len(shape)), indices.dtype)
    return table.slice(axis, 0, shape[axis]).broadcast_to(shape)


def element_coordinates(b: Builder, x: Tensor, indices: Tensor, axis: int) -> list[Tensor]:
    """Where in `x` each element of `indices` points, as one tensor for each axis."""
    places = non_negative(b, indices, x.shape[axis])
    return [places if a == axis else own_coordinates(b, indices, indices.shape, a) for a in range(x.rank)]


def check_element_indices(x: Tensor, indices: Tensor, axis: int) -> None:
    pairs = zip(off_axis(x.shape, axis), off_axis(indices.shape, axis))
    if indices.rank != x.rank or any(less(room, length) == 1 for room, length in pairs):
        raise Decline(f"the indices {indices.type} do not fit {x.type} off axis {axis}")


@lowers("Gather", traits=Traits(moves_data=True, indexes_table=True))
def gather(b: Builder, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    """Constant indices that rise in equal steps are a view, as is a single one that the host knows."""
    axis = checked_axis(axis, x.rank)
    length, shape = x.shape[axis], with_lengths(x.shape, axis, *indices.shape)
    if indices.size == 1 and b.is_on_host(indices) and not (indices.is_constant and x.is_static):
        index = np.asarray(b.sizes(indices)).item()
        require(b, minimum(at_most(-length, index), less(index, length)), "the index {} is out of range", index)
        return b.reshape(x.at(axis, if_positive(-index, index + length, index)), shape)
    places = b.reshape(non_negative(b, indices, x.shape[axis]), [indices.size])
    picked = _as_view(x, axis, None if isinstance(length, Dim) else places.value) or b.first(
        lambda: b.call(ops.GatherV2(x, axis, places)),
        lambda: b.call(ops.Index(x.move_axis(axis, 0), [places])).move_axis(0, axis),
    )
    return b.reshape(picked, shape)


def _as_view(x: Tensor, axis: int, places: Array | None) -> Tensor | None:
    if places is None:
        return None
    if not places.size:
        return x.slice(axis, 0, 0)
    first, last, steps = int(places[0]), int(places[-1]), np.diff(places)
    step = int(steps[0]) if steps.size else 0
    if step < 0 or (steps != step).any():
        return None
    return x.slice(axis, first, last + 1, step or 1).broadcast_to(with_lengths(x.shape, axis, places.size))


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
    if (
        not 0 <= batch_dims < indices.rank
        or not 1 <= indices.shape[-1] <= x.rank - batch_dims
        or any(m not in (1, n) and are_static((m, n)) for m, n in zip(x.shape[:batch_dims], indices.shape))
    ):
        raise Decline(f"the indices {indices.type} do not fit {x.type} with {batch_dims} batch axes")
    tuples = indices.shape[:-1]
    x = broadcast(b, x, tuples[:batch_dims] + x.shape[batch_dims:])
    within = coordinates(b, indices, x.shape[batch_dims:])
    batches = [b.reshape(own_coordinates(b, indices, tuples, axis), within[0].shape) for axis in range(batch_dims)]
    picked = b.call(ops.Index(x, batches + within))
    return b.reshape(picked, tuples + picked.shape[1:])


@lowers("NonZero")
def non_zero(b: Builder, x: Tensor) -> Tensor:
    return b.call(Nonzero(x if x.rank else b.reshape(x, [1])))


@lowers("Compress")
def compress(b: Builder, x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    source = b.reshape(x, [x.size]) if axis is None else x
    return gather(b, source, b.reshape(found := non_zero(b, condition), [found.size]), axis=axis or 0)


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
    kept = b.lower("GreaterOrEqual" if upper else "LessOrEqual", diagonals, b.reshape(k, ()) if k else 0)
    return b.lower("Where", kept, x, 0)


@lowers("OneHot", traits=Traits(coordinate_inputs=(0,)))
def one_hot(b: Builder, indices: Tensor, depth: Array, values: Tensor, *, axis: int = -1) -> Tensor:
    """An index outside [-depth, depth) matches no class."""
    axis, count = checked_axis(axis, indices.rank + 1), int(depth.item())
    if count < 1 or values.shape != (2,):
        raise Decline(f"it needs a positive depth and two values, got {count} and {values.type}")
    places = b.reshape(b.cast(indices, I64), (*indices.shape[:axis], 1, *indices.shape[axis:]))
    classes = counting(count, axis, places.rank)
    hot = b.lower("Or", b.lower("Equal", places, classes), b.lower("Equal", places, classes - count))
    return b.lower("Where", hot, values.slice(0, 1, 2), values.slice(0, 0, 1))
