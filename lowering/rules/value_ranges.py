"""Bounds the elements of a tensor by the calls that computed it."""

import math
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.ir.dtypes import BOOL, F16, F16_MAX, FLOATS, DType
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops import activations, arithmetic, maths
from onnx2cann.lowering.ops.assembly import Cat
from onnx2cann.lowering.ops.copies import Cast, Copy
from onnx2cann.lowering.ops.indexing import GatherAlongDim, Index
from onnx2cann.lowering.ops.logic import SWhere

_MAX_DEPTH = 48  # calls to look back
_RELATIVE_ROUNDING = 2**-7  # of bfloat16
_ABSOLUTE_ROUNDING = 2**-24  # of float16's smallest numbers


class Range(NamedTuple):
    """Every element that is not NaN lies within these two."""

    lowest: float
    highest: float

    @classmethod
    def around(cls, numbers: Iterable[float]) -> "Range":
        ends = list(numbers)
        return _ANY if any(map(math.isnan, ends)) else cls(min(ends), max(ends))

    def rounded(self) -> "Range":
        """Widens it by what rounding to any float type may add. Zero is exact."""
        return Range.around(
            end + side * (abs(end) * _RELATIVE_ROUNDING + _ABSOLUTE_ROUNDING) if end else 0
            for end, side in zip(self, (-1, 1))
        )

    def fits(self, dtype: DType) -> bool:
        limits = _limits(dtype)
        return limits.lowest <= self.lowest and self.highest <= limits.highest

    def plus(self, other: "Range") -> "Range":
        return Range.around([self.lowest + other.lowest, self.highest + other.highest])

    def times(self, other: "Range") -> "Range":
        return Range.around(a * b for a in self for b in other)


_ANY = Range(-math.inf, math.inf)


def value_range(b: Builder, x: Tensor) -> Range:
    @cache
    def bound(x: Tensor, depth: int) -> Range:
        if (data := x.buffer.data) is not None:
            return Range.around([data.min().item(), data.max().item()] if data.size else [0])
        op = b.producer(x)
        if op is None or depth == _MAX_DEPTH:
            return _any_of(x.dtype)
        if op.finds_positions and op.outputs[-1].buffer is x.buffer:
            return Range(0, max(source.type.bound.static_size for source in op.inputs))
        operands = _operands(op)
        if not operands:
            return _any_of(x.dtype)
        exact = _exact_result(op, [bound(operand, depth + 1) for operand in operands])
        return _as_stored(exact, x.dtype, is_rounded=not op.moves_only)

    return bound(x, 0)


def _operands(op: Op) -> list[Tensor]:
    """Returns the inputs that bound the result, or none if the call is not one that `_exact_result` knows."""
    if isinstance(op, GatherAlongDim | Index):
        return [op.x]
    if isinstance(op, SWhere):
        return op.operands
    return op.inputs if isinstance(op, _KNOWN) else []


_KNOWN = (
    *(Cast, Copy, Cat, activations.Clamp, maths.Floor, maths.Round),
    *(arithmetic.Add, arithmetic.Sub, arithmetic.Mul, arithmetic.Adds, arithmetic.Muls),
    *(arithmetic.Maximum, arithmetic.Minimum, arithmetic.Div, arithmetic.FloorDivide, arithmetic.DivMod),
)


def _exact_result(op: Op, operands: list[Range]) -> Range:
    x, other = operands[0], operands[-1]
    match op:
        case arithmetic.Add():
            return x.plus(other.times(Range(op.alpha, op.alpha)))
        case arithmetic.Sub():
            return x.plus(other.times(Range(-op.alpha, -op.alpha)))
        case arithmetic.Adds():
            return x.plus(Range(op.alpha * op.other, op.alpha * op.other).rounded())
        case arithmetic.Mul():
            return x.times(other)
        case arithmetic.Muls():
            return x.times(Range(op.other, op.other).rounded())
        case arithmetic.Div() | arithmetic.FloorDivide() | arithmetic.DivMod():
            if other.lowest <= 0:
                return _ANY
            quotient = x.times(Range(1 / other.highest, 1 / other.lowest))
            return Range(quotient.lowest - 1 if x.lowest < 0 else 0, quotient.highest + 1)
        case arithmetic.Maximum():
            return Range(max(x.lowest, other.lowest), max(x.highest, other.highest))
        case arithmetic.Minimum():
            return Range(min(x.lowest, other.lowest), min(x.highest, other.highest))
        case activations.Clamp():
            low = -math.inf if op.low is None else op.low
            high = math.inf if op.high is None else op.high
            return Range.around(min(max(end, low), high) for end in x)
        case maths.Floor() | maths.Round():
            return x.plus(Range(-1, 1))
    return Range.around(end for operand in operands for end in operand)


def _as_stored(exact: Range, dtype: DType, *, is_rounded: bool) -> Range:
    """Widens a range by what its type does to it: an integer wraps, a float rounds, and NaN may become 0."""
    if dtype not in FLOATS:
        return exact if exact.fits(dtype) and dtype != BOOL else _any_of(dtype)
    lowest, highest = exact.rounded() if is_rounded else exact
    limits = _limits(dtype)
    return Range(
        min(lowest, 0) if lowest >= limits.lowest else -math.inf,
        max(highest, 0) if highest <= limits.highest else math.inf,
    )


def _any_of(dtype: DType) -> Range:
    return _ANY if dtype in FLOATS else _limits(dtype)


def _limits(dtype: DType) -> Range:
    if dtype == BOOL:
        return Range(0, 1)
    if dtype in FLOATS:
        largest = F16_MAX if dtype == F16 else 1e38
        return Range(-largest, largest)
    return Range(int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
