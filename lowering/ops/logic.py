"""Comparisons, logic, bitwise operators and selection."""

from typing import ClassVar

import numpy as np

from onnx2cann.lowering.declare.checks import Checks
from onnx2cann.lowering.declare.parameters import c_name, result
from onnx2cann.lowering.declare.reports import CANDLE, Report, takes
from onnx2cann.lowering.ir.dtypes import BF16, BOOL, I64, INTEGERS, SIGNED, U8, U16, U32, U64
from onnx2cann.lowering.ir.tensor import Array, Tensor, TensorType
from onnx2cann.lowering.ops.elementwise import (
    BOTH_310,
    COMMON_NUMBERS,
    IEEE_FLOATS,
    Binary,
    Elementwise,
    MoreDtypes,
    Unary,
    common_shape,
    elementwise,
)
from onnx2cann.lowering.target.chips import F310B, F310P, F910, F950, SINCE_A2

_EVERY_TYPE = (*IEEE_FLOATS, *INTEGERS, BOOL)


class _Comparison(Binary):
    """A comparison. Its in-place twin is left out, because it would store the truth values in the operands' type."""

    def infer(self) -> TensorType:
        return TensorType(BOOL, common_shape(self.inputs))


@elementwise("ops-math/math/equal", unlisted=BOTH_310, header="eq_tensor", in_place=None)
class EqTensor(_Comparison):
    """x == other."""

    dtypes = (*COMMON_NUMBERS, BOOL)
    more_dtypes: ClassVar[MoreDtypes] = {SINCE_A2: [BF16], F910: [U32, U64], F950: [U64]}
    kernel = "Equal"
    function = np.equal


@elementwise("ops-math/math/not_equal", unlisted=BOTH_310, header="ne_tensor", in_place=None)
class NeTensor(_Comparison):
    """x != other."""

    dtypes = (*COMMON_NUMBERS, BOOL)
    more_dtypes: ClassVar[MoreDtypes] = {SINCE_A2: [BF16], F950: [U64]}
    kernel = "NotEqual"
    function = np.not_equal


@elementwise("ops-math/math/less", unlisted=F310P, header="lt_tensor", in_place=None)
class LtTensor(_Comparison):
    """x < other."""

    dtypes = _EVERY_TYPE
    kernel = "Less"
    function = np.less
    reports = (Report(F310B, "crashes on int64", CANDLE, takes(I64)),)


@elementwise("ops-math/math/greater", unlisted=F310B, header="gt_tensor", in_place=None)
class GtTensor(_Comparison):
    """x > other."""

    dtypes = _EVERY_TYPE
    kernel = "Greater"
    function = np.greater
    reports = (Report(F310B, "crashes on int64", CANDLE, takes(I64)),)


@elementwise("ops-math/math/greater_equal", unlisted=F310B, header="ge_tensor", in_place=None)
class GeTensor(_Comparison):
    """x >= other."""

    dtypes = (*IEEE_FLOATS, *INTEGERS)
    kernel = "GreaterEqual"
    function = np.greater_equal


@elementwise("ops-math/math/logical_not", unlisted=F310B)
class LogicalNot(Unary):
    """not x."""

    dtypes = (BOOL,)
    more_dtypes: ClassVar[MoreDtypes] = {}
    function = np.logical_not


@elementwise("ops-math/math/logical_and", unlisted=F310B)
class LogicalAnd(Binary):
    """x and other."""

    dtypes = (BOOL,)
    more_dtypes: ClassVar[MoreDtypes] = {}
    function = np.logical_and


@elementwise("ops-math/math/logical_or", unlisted=F310B)
class LogicalOr(Binary):
    """x or other."""

    dtypes = (BOOL,)
    more_dtypes: ClassVar[MoreDtypes] = {}
    function = np.logical_or


@elementwise("ops-math/math/bitwise_not", unlisted=F310B, in_place=None)
class BitwiseNot(Unary):
    """~x."""

    dtypes = (*SIGNED, U8)
    more_dtypes: ClassVar[MoreDtypes] = {F950: [U16, U32, U64]}
    strided_out = False
    kernel = "Invert"
    function = np.invert


@elementwise("ops-math/math/bitwise_and", unlisted=F310B, header="bitwise_and_tensor", in_place_unlisted=BOTH_310)
class BitwiseAndTensor(Binary):
    """x & other."""

    dtypes = (*SIGNED, U8, U16)
    more_dtypes: ClassVar[MoreDtypes] = {}
    kernel = "BitwiseAnd"
    function = np.bitwise_and


@elementwise("ops-math/math/bitwise_or", unlisted=F310B, header="bitwise_or_tensor")
class BitwiseOrTensor(Binary):
    """x | other."""

    dtypes = INTEGERS
    more_dtypes: ClassVar[MoreDtypes] = {}
    kernel = "BitwiseOr"
    function = np.bitwise_or


@elementwise("ops-math/math/bitwise_xor", unlisted=F310B, header="bitwise_xor_tensor")
class BitwiseXorTensor(Binary):
    """x ^ other."""

    dtypes = (*SIGNED, U8)
    more_dtypes: ClassVar[MoreDtypes] = {F950: [U16, U32, U64]}
    kernel = "BitwiseXor"
    function = np.bitwise_xor


@elementwise("ops-math/math/select", unlisted=F310B, header="s_where", in_place=None)
class SWhere(Elementwise):
    """x where `condition` holds, and `other` elsewhere."""

    condition: Tensor
    x: Tensor = c_name("self")
    other: Tensor
    out: Tensor = result()

    dtypes = _EVERY_TYPE
    kernel = "SelectV2"
    moves_only = True
    reports = (Report(F310B, "returns 561000", CANDLE),)

    @property
    def operands(self) -> list[Tensor]:
        return [self.x, self.other]

    def check(self, c: Checks) -> None:
        c.dtype(self.condition, BOOL, U8)
        c.rank(self.condition)
        super().check(c)

    def simulate(self, condition: Array, x: Array, other: Array) -> Array:
        return np.where(condition, x, other)
