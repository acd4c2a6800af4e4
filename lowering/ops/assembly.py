"""Operators that lay their inputs out in a larger tensor: joining, repeating and padding."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, Literal, TypeVar

import numpy as np

from onnx2cann.lowering.declare.checks import Checks
from onnx2cann.lowering.declare.l0 import Chain, Step
from onnx2cann.lowering.declare.op import Op, aclnn
from onnx2cann.lowering.declare.parameters import Scalar, SizeArray, Tensors, c_name, result
from onnx2cann.lowering.declare.reports import CANDLE, Doubt, is_strided
from onnx2cann.lowering.ir.dtypes import BF16, BOOL, F16, F32, F64, INTEGERS, SIGNED, U8, U16, U32, U64
from onnx2cann.lowering.ir.sizes import Size, same_shape, static_sizes
from onnx2cann.lowering.ir.tensor import Array, Shape, Tensor, TensorType
from onnx2cann.lowering.target.chips import A2, F310B, F310P, F950, SINCE_A2

MOVABLE = (F16, F32, F64, *SIGNED, U8, BOOL)  # the types that most moving operators take on every chip
_WIDE_UNSIGNED = (U16, U32, U64)

_Length = TypeVar("_Length", bound=Size)


def check_dim(c: Checks, dim: int, x: Tensor) -> None:
    c.require(-x.rank <= dim < x.rank, f"needs 'dim' to be an axis of {x.type}, got {dim}")


def off_axis(shape: Shape, axis: int) -> Shape:
    """Returns `shape` without one axis."""
    return with_lengths(shape, axis)


def with_lengths(shape: Shape, axis: int, *lengths: Size) -> Shape:
    """Returns `shape` with one axis, which may count from the end, replaced by any number of others."""
    before, from_axis = shape[:axis], shape[axis:]
    return (*before, *lengths, *from_axis[1:])


@aclnn("aclnnCat", "aclnn_cat.h", "ops-math/conversion/concat_d", unlisted=F310B)
class Cat(Op):
    """Joins tensors along `dim`. Only the form with equal types is declared."""

    tensors: Tensors
    dim: int
    out: Tensor = result()

    moves_only = True
    reports = (Doubt(A2, "returns 561103 for a strided input", CANDLE, is_strided),)

    def check(self, c: Checks) -> None:
        first = self.tensors[0]
        c.dtype([*self.tensors, self.out], *MOVABLE, also={SINCE_A2 | F310B: [BF16], F950: _WIDE_UNSIGNED})
        c.same_dtype(*self.tensors, self.out)
        c.format([*self.tensors, self.out], first.format)
        c.rank(self.tensors, 1)
        check_dim(c, self.dim, first)
        for x in self.tensors:
            if x.rank != first.rank or not same_shape(off_axis(x.shape, self.dim), off_axis(first.shape, self.dim)):
                c.refuse(f"needs shapes that differ only along 'dim', got {first.type} and {x.type}")
        c.contiguous(self.out)

    def infer(self) -> TensorType:
        return self._joined([x.type for x in self.tensors])

    def slots(self, out: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Yields each input, and the part of `out` that it fills."""
        start: Size = 0
        for piece in self.tensors:
            stop = start + piece.shape[self.dim]
            yield piece, out.slice(self.dim, start, stop)
            start = stop

    def _joined(self, types: list[TensorType]) -> TensorType:
        first = types[0]
        length = sum(type.shape[self.dim] for type in types)
        return TensorType(first.dtype, with_lengths(first.shape, self.dim, length))

    def expand(self, l0: Chain) -> None:
        limit = 1536 if l0.chip.family is F950 else 32  # of the inputs of one kernel; more are joined in rounds

        def join(steps: list[Step]) -> Step:
            if len(steps) == 1:
                return steps[0]
            return l0.vector("ConcatD", *steps, out=self._joined([step.type for step in steps]))

        pieces = [l0.contiguous(x) for x in self.tensors if x.static_size > 0]
        while len(pieces) > 1:
            pieces = [join(pieces[start : start + limit]) for start in range(0, len(pieces), limit)]
        l0.view_copy(pieces[0], self.out)

    def simulate(self, tensors: list[Array]) -> Array:
        return np.concatenate(tensors, self.dim)


@aclnn("aclnnRepeat", "aclnn_repeat.h", "ops-math/math/tile", unlisted=F310B)
class Repeat(Op):
    """Repeats the whole tensor along each axis. Only the form with one count an axis is declared."""

    x: Tensor = c_name("self")
    repeats: SizeArray
    out: Tensor = result()

    kernel = "Tile"
    moves_only = True

    def check(self, c: Checks) -> None:
        c.dtype(self.x, *MOVABLE, U32, U64, also={SINCE_A2: [BF16], SINCE_A2 | F310P: [U16]})
        c.same_dtype(self.x, self.out)
        c.rank(self.x)
        repeats = list(static_sizes(self.repeats))
        c.require(len(repeats) == self.x.rank, f"needs a count for each axis of {self.x.type}")
        c.require(min(repeats, default=0) >= 0, f"takes no negative count, got {repeats}")
        # The kernel has room for 8 axes, and repeating one takes two.
        repeated = [count for count in repeats[1:] if count != 1]
        fits = len(repeated) <= 3 or self.infer().static_size == 0
        c.require(fits, f"repeats at most 3 axes besides the first, got {repeats}")

    def infer(self) -> TensorType:
        return TensorType(self.x.dtype, tuple(length * count for length, count in zip(self.x.shape, self.repeats)))

    def simulate(self, x: Array) -> Array:
        return np.tile(x, static_sizes(self.repeats))


def _margins(pads: Sequence[_Length], rank: int) -> list[tuple[_Length | int, _Length | int]]:
    """Returns (before, after) for each axis in order, from aclnn's pairs, which start at the last axis."""
    pairs = list(zip(pads[::2], pads[1::2]))
    unpadded = [(0, 0)] * (rank - len(pairs))
    return [*unpadded, *reversed(pairs)]


def _padded(x: Tensor, pads: SizeArray) -> TensorType:
    axes = zip(x.shape, _margins(pads, x.rank))
    return TensorType(x.dtype, tuple(before + length + after for length, (before, after) in axes))


@aclnn("aclnnConstantPadNd", "aclnn_constant_pad_nd.h", "ops-math/conversion/pad_v3", unlisted=F310B)
class ConstantPadNd(Op):
    """Surrounds the tensor with `value`. Negative pads, which crop, are not declared: a view does that."""

    x: Tensor = c_name("self")
    pad: SizeArray
    value: Scalar
    out: Tensor = result()

    kernel = "PadV3"
    moves_only = True

    def check(self, c: Checks) -> None:
        c.same_dtype(self.x, self.out)
        c.dtype(self.x, F16, F32, F64, BOOL, *INTEGERS, also={SINCE_A2: [BF16]})
        if self.x.format != "ND":
            c.format(self.out, self.x.format)
        c.rank(self.x)
        pads = list(static_sizes(self.pad))
        fits = len(pads) % 2 == 0 and len(pads) <= 2 * self.x.rank and min(pads, default=0) >= 0
        c.require(fits, f"needs at most a pair of non-negative pads an axis, got {pads} for {self.x.type}")
        first_padded_axis = self.x.rank - len(pads) // 2
        if any(pads) and 0 in self.out.static_shape[first_padded_axis:]:
            c.refuse(f"cannot leave a padded axis empty, as in {self.out.type}")

    def infer(self) -> TensorType:
        return _padded(self.x, self.pad)

    @property
    def starts(self) -> list[int]:
        """Where the input begins along each axis of the result."""
        return [before for before, _ in _margins(static_sizes(self.pad), self.x.rank)]

    def simulate(self, x: Array) -> Array:
        out = np.full(self.out.static_shape, self.value, x.dtype)
        inside = [slice(start, start + length) for start, length in zip(self.starts, x.shape)]
        out[tuple(inside)] = x
        return out


class BorderPad2d(Op):
    """Pads the last two axes from the tensor's own elements, by (left, right, top, bottom)."""

    x: Tensor = c_name("self")
    padding: SizeArray
    out: Tensor = result()

    mode: ClassVar[Literal["reflect", "edge"]]
    moves_only = True

    def check(self, c: Checks) -> None:
        c.format(self.out, self.x.format)
        c.rank(self.x, 3, 4)
        c.require(len(self.padding) == 4, f"needs 4 pads, got {len(self.padding)}")
        *_, height, width = self.x.static_shape
        # This limit is in the vendor's source for reflection, and on the page for both.
        fits = all(0 <= pad < length for pad, length in zip(self.padding, (width, width, height, height)))
        c.require(fits, f"needs each pad to be from 0 to below its axis, got {list(self.padding)} for {self.x.type}")
        c.require(0 not in self.x.static_shape[-3:], f"allows only the batch to be empty, got {self.x.type}")

    def infer(self) -> TensorType:
        return _padded(self.x, self.padding)

    def simulate(self, x: Array) -> Array:
        return np.pad(x, _margins(static_sizes(self.padding), x.ndim), self.mode)


@aclnn("aclnnReflectionPad2d", "aclnn_reflection_pad2d.h", "ops-math/conversion/mirror_pad", unlisted=F310B)
class ReflectionPad2d(BorderPad2d):
    """Mirrors the last two axes about their first and last elements."""

    kernel = "MirrorPad"
    mode = "reflect"

    def check(self, c: Checks) -> None:
        c.dtype([self.x, self.out], *MOVABLE, also={SINCE_A2: [BF16], F950: _WIDE_UNSIGNED})
        super().check(c)


@aclnn("aclnnReplicationPad2d", "aclnn_replication_pad2d.h", "ops-math/conversion/pad_v3", unlisted=F310B)
class ReplicationPad2d(BorderPad2d):
    """Repeats the first and last elements of the last two axes."""

    kernel = "PadV3"
    mode = "edge"

    def check(self, c: Checks) -> None:
        c.dtype([self.x, self.out], F16, F32, F64, *SIGNED, U8, also={SINCE_A2: [BF16], F950: [BOOL, *_WIDE_UNSIGNED]})
        super().check(c)
