"""Gathers and scatters. Only aclnnGather is documented to take negative indices."""

from collections.abc import Sequence
from math import prod
from typing import ClassVar

import numpy as np

from onnx2cann.lowering.declare.checks import Checks
from onnx2cann.lowering.declare.l0 import Chain, Step, Unit, unit_if
from onnx2cann.lowering.declare.op import InPlace, Op, aclnn
from onnx2cann.lowering.declare.parameters import Tensors, c_name, result, updated
from onnx2cann.lowering.declare.reports import CANDLE, Report
from onnx2cann.lowering.ir.dtypes import BF16, BOOL, F16, F32, F64, I8, I16, I32, I64, INTEGERS, U8, U16
from onnx2cann.lowering.ir.refusal import KernelFault
from onnx2cann.lowering.ir.sizes import StaticShape, same_shape, static_sizes
from onnx2cann.lowering.ir.tensor import Array, Shape, Tensor, TensorType, dense_strides
from onnx2cann.lowering.ops.assembly import MOVABLE, check_dim, off_axis, with_lengths
from onnx2cann.lowering.target.chips import A2, A3, F310B, F310P, F910, F950, SINCE_A2, Chip


def in_range(index: Array, length: int, lowest: int = 0) -> Array:
    """Returns `index` after checking it. The device checks nothing and touches stray memory; the simulator stops."""
    if index.size == 0:
        return index
    for extreme in (index.min(), index.max()):
        if not lowest <= extreme < length:
            raise KernelFault(f"the index {extreme} is out of range for an axis of length {length}")
    return index


def _swap_with_last(l0: Chain, step: Step, dim: int) -> Step:
    shape = list(step.type.shape)
    shape[dim], shape[-1] = shape[-1], shape[dim]
    return l0.vector("Transpose", step, out=TensorType(step.type.dtype, tuple(shape)))


def _places_along(dim: int, index: Array) -> tuple[Array, ...]:
    """Returns the coordinates of each element of `index`, with its value in place of the one along `dim`."""
    places: list[Array] = list(np.indices(index.shape, sparse=True))
    places[dim] = index
    return tuple(places)


def _check_index_fits(c: Checks, x: Tensor, dim: int, index: Tensor) -> None:
    c.require(index.rank == x.rank, f"needs one rank for 'self' and 'index', got {x.type} and {index.type}")
    c.rank(x, 1)
    check_dim(c, dim, x)
    fits = _within(off_axis(index.shape, dim), off_axis(x.shape, dim))
    c.require(fits, f"needs 'index' to be no larger than 'self' off 'dim', got {index.type} for {x.type}")


def _within(inner: Shape, outer: Shape) -> bool:
    return len(inner) == len(outer) and all(a <= b for a, b in zip(inner, outer))


class GatherAlongDim(Op):
    """The parameters that both gathers along an axis take."""

    x: Tensor = c_name("self")
    dim: int
    index: Tensor
    out: Tensor = result()

    moves_only = True


@aclnn("aclnnGatherV2", "aclnn_gather_v2.h", "ops-nn/index/gather_v2", unlisted=F310B)
class GatherV2(GatherAlongDim):
    """Picks whole slices along `dim`, whose place in the shape the axes of `index` take."""

    def check(self, c: Checks) -> None:
        c.same_dtype(self.x, self.out)
        c.dtype(self.x, *MOVABLE, also={SINCE_A2: [BF16], F950: [U16]})
        c.dtype(self.index, I32, I64)
        c.rank([self.x, self.index, self.out], 1)
        check_dim(c, self.dim, self.x)
        c.contiguous(self.out)

    def infer(self) -> TensorType:
        return TensorType(self.x.dtype, with_lengths(self.x.shape, self.dim, *self.index.shape))

    def expand(self, l0: Chain) -> None:
        dim = self.dim % self.x.rank
        run = prod(self.x.static_shape[dim + 1 :])  # along the last axis it moves one element at a time
        unit = unit_if(self.x.dtype != F64 or l0.chip.family is F950)
        picked = l0.vector("GatherV2", *map(l0.contiguous, self.inputs), out=self.out.type, run=run, unit=unit)
        l0.view_copy(picked, self.out)

    def simulate(self, x: Array, index: Array) -> Array:
        return np.take(x, in_range(index, x.shape[self.dim]), self.dim)


@aclnn("aclnnGather", "aclnn_gather.h", "ops-nn/index/gather_elements_v2", unlisted=~(A2 | A3))
class Gather(GatherAlongDim):
    """Picks one element along `dim` for each element of `index`. This is ONNX's GatherElements."""

    reports = (Report(F310B, "returns 561103", CANDLE),)

    def check(self, c: Checks) -> None:
        c.dtype(self.x, F16, F32, F64, BOOL, *INTEGERS, also={SINCE_A2: [BF16]})
        c.dtype(self.index, I32, I64)
        c.same_dtype(self.x, self.out)
        _check_index_fits(c, self.x, self.dim, self.index)
        can_pick = self.x.static_shape[self.dim] > 0 or self.index.static_size == 0
        c.require(can_pick, "cannot pick from an axis of length 0")

    def infer(self) -> TensorType:
        return TensorType(self.x.dtype, self.index.shape)

    def expand(self, l0: Chain) -> None:
        """Before the 950 the general kernel works along the last axis, so another is transposed there and back."""
        dim = self.dim % self.x.rank

        def swapped(step: Step) -> Step:
            return step if dim == self.x.rank - 1 or l0.chip.family is F950 else _swap_with_last(l0, step, dim)

        x, index = swapped(l0.contiguous(self.x)), swapped(l0.contiguous(self.index))
        picked = l0.vector("GatherElements", x, index, out=TensorType(self.x.dtype, index.type.shape))
        l0.view_copy(swapped(picked), self.out)

    def simulate(self, x: Array, index: Array) -> Array:
        length = x.shape[self.dim]
        in_range(index, length, lowest=-length)
        by_slice = index.swapaxes(0, self.dim).reshape(index.shape[self.dim], -1)
        covers_slices = off_axis(x.shape, self.dim) == off_axis(index.shape, self.dim)
        if covers_slices and (by_slice == by_slice[:, :1]).all():
            return x.take(by_slice[:, 0], self.dim)  # whole slices, as a detector picks its best boxes
        return x[_places_along(self.dim, index)]


def _check_coordinates(c: Checks, x: Tensor, indices: Tensors) -> None:
    c.dtype(x, *MOVABLE, also={SINCE_A2: [BF16]})
    c.dtype(indices, I32, I64)
    c.rank([x, *indices], 1)
    c.require(1 <= len(indices) <= x.rank, f"takes 1 to {x.rank} index tensors for {x.type}, got {len(indices)}")
    c.same_shape(*indices)


def _coordinates(indices: Sequence[Array], shape: StaticShape) -> tuple[Array, ...]:
    return tuple(in_range(index, length) for index, length in zip(indices, shape))


@aclnn("aclnnIndex", "aclnn_index.h", "ops-nn/index/index")
class Index(Op):
    """`self[i, j, ...]`. Only integer indices of one shape are declared: others leave the AI core."""

    x: Tensor = c_name("self")
    indices: Tensors
    out: Tensor = result()

    moves_only = True

    def check(self, c: Checks) -> None:
        c.same_dtype(self.x, self.out)
        _check_coordinates(c, self.x, self.indices)
        c.rank(self.out, 1)
        c.contiguous(self.out)

    def infer(self) -> TensorType:
        return TensorType(self.x.dtype, self.indices[0].shape + self.x.shape[len(self.indices) :])

    def expand(self, l0: Chain) -> None:
        picks_many_elements = len(self.indices) == self.x.rank and self.indices[0].static_size > 500_000
        on_ai_cpu = self.x.dtype in (F64, I16) or (picks_many_elements and l0.chip.family not in SINCE_A2)
        picked = l0.vector("Index", *map(l0.contiguous, self.inputs), out=self.out.type, unit=unit_if(not on_ai_cpu))
        l0.view_copy(picked, self.out)

    def simulate(self, x: Array, indices: list[Array]) -> Array:
        return x[_coordinates(indices, x.shape)]


def _scattered(x: Array, places: tuple[Array, ...], values: Array, combine: np.ufunc | None) -> Array:
    out = x.copy()
    if combine:
        combine.at(out, places, values)
    else:
        out[places] = values
    return out


@aclnn("aclnnIndexPutImpl", "aclnn_index_put_impl.h", "ops-nn/index/index_put_v2", unlisted=F310B | F310P)
class IndexPut(Op):
    """`selfRef[i, j, ...] = values`, or `+=`. Declared for the indices of aclnnIndex, and unbroadcast values."""

    x: Tensor = updated("selfRef")
    indices: Tensors = c_name(dense=True)  # the page allows strides only up to rank 4
    values: Tensor = c_name(dense=True)
    accumulate: bool
    unsafe: bool

    MAX_INDICES: ClassVar[dict[int, int]] = {5: 54_247_424, 6: 48_611_328, 7: 44_384_256, 8: 40_861_696}  # by rank

    def check(self, c: Checks) -> None:
        c.same_dtype(self.x, self.values)
        _check_coordinates(c, self.x, self.indices)
        c.rank(self.values, 1)
        if max(x.rank for x in self.inputs) > 4:
            c.contiguous(self.x)
        shape = self.indices[0].shape + self.x.shape[len(self.indices) :]
        fits = same_shape(self.values.shape, shape)
        c.require(fits, f"needs 'values' of shape {list(shape)}, got {self.values.type}")
        limit = self.MAX_INDICES.get(self.x.rank, 60_000_000)
        count = self.indices[0].static_size
        c.require(count <= limit, f"takes at most {limit} indices, got {count}")

    def expand(self, l0: Chain) -> None:
        on_ai_core = self._runs_on_ai_core(l0.chip)
        name = "IndexPutV2" if on_ai_core else "IndexPut"
        l0.view_copy(l0.vector(name, *map(l0.contiguous, self.inputs), unit=unit_if(on_ai_core)), self.x)

    def _runs_on_ai_core(self, chip: Chip) -> bool:
        """The main cases of aclnn_index_put_impl.cpp: beyond a few short rows, the core needs atomic writes."""
        dtype = self.x.dtype
        is_small = self.indices[0].static_size <= 100 and prod(self.x.static_shape[len(self.indices) :]) <= 128
        if dtype in (F64, I16):
            return False
        if is_small or chip.family is F950:
            return True
        if chip.family in F310P | F910:
            return self.accumulate and dtype in (F16, F32)
        return dtype in (F16, BF16, F32, I32, BOOL) or (dtype == I8 and chip.family in SINCE_A2)

    def simulate(self, x: Array, indices: list[Array], values: Array) -> Array:
        return _scattered(x, _coordinates(indices, x.shape), values, np.add if self.accumulate else None)


_SCATTERED_ON_AI_CORE = (F16, BF16, F32, I8, U8, I32)


def scatter_kernel(chip: Chip, x: TensorType, index: TensorType, along_last: bool, reduce: int = 0) -> tuple[str, Unit]:
    """Returns the kernel behind the L0 function ScatterElements, by the main cases of scatter_elements.cpp."""
    if chip.family is F950:
        return "ScatterElementsV2", Unit.VECTOR
    if x.dtype in _SCATTERED_ON_AI_CORE:
        is_matrix = len(index.shape) == 2 and index.shape[0] >= 3 and x.shape[-1] < 48_000
        if along_last and (chip.family in A2 | A3 or (chip.family is F310P and is_matrix and reduce < 2)):
            return "ScatterElementsV2", Unit.VECTOR
        if chip.family is F910 and x.static_size <= 2**21 and index.static_size <= 30_000:
            return "ScatterElements", Unit.VECTOR
    return "ScatterElements", Unit.SCALAR


@aclnn(
    "aclnnScatter",
    "aclnn_scatter.h",
    "ops-nn/index/scatter_elements_v2",
    unlisted=~SINCE_A2,
    in_place=InPlace("aclnnInplaceScatter"),
)
class Scatter(Op):
    """The inverse of aclnnGather: writes, adds or multiplies each element of `src` in at its index along `dim`."""

    x: Tensor = c_name("self")
    dim: int
    index: Tensor = c_name(dense=True)  # a broadcast index is routed to kernels made for sums
    src: Tensor
    reduce: int
    out: Tensor = result()

    # What each value of `reduce` means. The vendor's other values are experimental.
    REDUCTIONS: ClassVar[tuple[np.ufunc | None, ...]] = (None, np.add, np.multiply)

    def check(self, c: Checks) -> None:
        c.dtype(self.x, *MOVABLE, also={SINCE_A2: [BF16]})
        c.same_dtype(self.x, self.src, self.out)
        c.dtype(self.index, I32, I64)
        fits = _within(self.index.shape, self.src.shape)
        c.require(fits, f"needs 'index' to be no larger than 'src', got {self.index.type} and {self.src.type}")
        _check_index_fits(c, self.x, self.dim, self.index)
        c.require(0 <= self.reduce < len(self.REDUCTIONS), f"takes 0, 1 or 2 for 'reduce', got {self.reduce}")

    def expand(self, l0: Chain) -> None:
        """Except on the 310P and the 950, the axis is transposed to the end and back."""
        family, dim, last = l0.chip.family, self.dim % self.x.rank, self.x.rank - 1
        transposes = dim != last and family not in F310P | F950 and self.x.dtype in _SCATTERED_ON_AI_CORE

        def swapped(step: Step) -> Step:
            return _swap_with_last(l0, step, dim) if transposes else step

        x, index, src = (swapped(l0.contiguous(tensor)) for tensor in self.inputs)
        kernel, unit = scatter_kernel(l0.chip, x.type, index.type, transposes or dim == last, self.reduce)
        if family in A2 | A3 and unit is Unit.VECTOR:
            index = l0.vector("LinearIndex", index, out=TensorType(I32, index.type.shape))
            if self.x != self.out:  # the kernel works in place
                x = l0.vector("TensorMove", x)
        l0.view_copy(swapped(l0.vector("ScatterElements", x, index, src, unit=unit, kernel=kernel)), self.out)

    def simulate(self, x: Array, index: Array, src: Array) -> Array:
        places = _places_along(self.dim, in_range(index, x.shape[self.dim]))
        used = src[tuple(slice(length) for length in index.shape)]
        # NumPy takes one flat index several times quicker than one for each axis. Small terms are added first.
        steps = static_sizes(dense_strides(x.shape))
        flat = sum(sorted((place * np.intp(step) for place, step in zip(places, steps)), key=np.size))
        return _scattered(x.ravel(), (np.ravel(flat),), used.ravel(), self.REDUCTIONS[self.reduce]).reshape(x.shape)
