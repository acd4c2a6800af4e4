"""Functions of one number: roots, logarithms, rounding and trigonometry.

The vendor takes integers for most of them too, and returns floats; only the forms that keep the type are declared.
"""

from typing import ClassVar

import numpy as np

from onnx2cann.lowering.declare.parameters import c_name, result
from onnx2cann.lowering.declare.reports import CANDLE, Doubt, is_strided
from onnx2cann.lowering.ir.dtypes import BF16, F64, I8, I32, I64
from onnx2cann.lowering.ir.tensor import Array, Tensor
from onnx2cann.lowering.ops.elementwise import (
    BOTH_310,
    COMMON_NUMBERS,
    CORE_FLOATS,
    IEEE_FLOATS,
    MoreDtypes,
    Unary,
    elementwise,
)
from onnx2cann.lowering.reference.special import erf
from onnx2cann.lowering.target.chips import A2, BEFORE_950, F310B, F310P, F910, F950, SINCE_A2


class _UnaryOfInput(Unary):
    x: Tensor = c_name("input")
    out: Tensor = result()


@elementwise("ops-math/math/abs", unlisted=F310B, in_place=None)
class Abs(Unary):
    """|x|."""

    dtypes = COMMON_NUMBERS
    keeps_format = True
    function = np.abs


@elementwise("ops-math/math/neg", unlisted=F310P)
class Neg(Unary):
    """-x."""

    dtypes = (*IEEE_FLOATS, I8, I32, I64)
    function = np.negative
    reports = (Doubt(A2, "returns 561103 for a strided input", CANDLE, is_strided),)


@elementwise("ops-math/math/sign", unlisted=BOTH_310 | F910, in_place=None)
class Sign(Unary):
    """1 for positive elements, -1 for negative ones, and otherwise 0."""

    out: Tensor = result("result")

    dtypes = (*IEEE_FLOATS, I32, I64)
    lowest_rank = 1
    passes = 3

    def simulate(self, x: Array) -> Array:
        return np.subtract(x > 0, x < 0, dtype=I8)


@elementwise("ops-math/math/floor", unlisted=BOTH_310)
class Floor(Unary):
    """Rounds down."""

    function = np.floor


@elementwise("ops-math/math/ceil", unlisted=F310B)
class Ceil(Unary):
    """Rounds up."""

    function = np.ceil


@elementwise("ops-math/math/round", unlisted=BOTH_310)
class Round(Unary):
    """Rounds to the nearest whole number, and halves to the even one."""

    kernel = "RoundDecimals"
    function = np.rint


@elementwise("ops-math/math/reciprocal", unlisted=F310B)
class Reciprocal(Unary):
    """1 / x."""

    keeps_format = True
    function = np.reciprocal


@elementwise("ops-math/math/sqrt", unlisted=BOTH_310, in_place="self")
class Sqrt(Unary):
    """The square root."""

    function = np.sqrt


@elementwise("ops-math/math/exp", unlisted=BOTH_310 | F910)
class Exp(Unary):
    """e to the power of x."""

    function = np.exp


@elementwise("ops-math/math/log", unlisted=BOTH_310 | F910)
class Log(Unary):
    """The natural logarithm."""

    lowest_rank = 1
    strided_out = False
    function = np.log


@elementwise("ops-math/math/expm1", unlisted=F310B)
class Expm1(Unary):
    """exp(x) - 1, accurate near 0."""

    dtypes = CORE_FLOATS
    passes = 8
    function = np.expm1


@elementwise("ops-math/math/log1p", unlisted=F310B)
class Log1p(Unary):
    """log(1 + x), accurate near 0."""

    passes = 8
    function = np.log1p


@elementwise("ops-math/math/erf", unlisted=BOTH_310)
class Erf(Unary):
    """The error function."""

    passes = 16

    def simulate(self, x: Array) -> Array:
        return erf(x)


@elementwise("ops-math/math/tanh", unlisted=BOTH_310)
class Tanh(Unary):
    """The hyperbolic tangent."""

    dtypes = CORE_FLOATS
    keeps_format = True
    passes = 6
    function = np.tanh


@elementwise("ops-math/math/sin")
class Sin(Unary):
    """The sine."""

    passes = 16
    function = np.sin


@elementwise("ops-math/math/cos", unlisted=F950, in_place="inputRef")
class Cos(_UnaryOfInput):
    """The cosine."""

    passes = 16
    function = np.cos


@elementwise("ops-math/math/tan", unlisted=F310B | F950)
class Tan(Unary):
    """The tangent."""

    passes = 24
    function = np.tan


@elementwise("ops-math/math/asin", unlisted=F310B)
class Asin(Unary):
    """The inverse sine."""

    passes = 24
    function = np.arcsin


@elementwise("ops-math/math/acos", unlisted=F310B | F950, in_place="inputRef")
class Acos(_UnaryOfInput):
    """The inverse cosine."""

    passes = 24
    function = np.arccos


@elementwise("ops-math/math/atan", unlisted=F310B, in_place="inputRef")
class Atan(_UnaryOfInput):
    """The inverse tangent."""

    dtypes = CORE_FLOATS
    more_dtypes: ClassVar[MoreDtypes] = {BEFORE_950: [F64], SINCE_A2: [BF16]}
    passes = 24
    function = np.arctan


@elementwise("ops-math/math/sinh", unlisted=F310B | F950)
class Sinh(Unary):
    """The hyperbolic sine."""

    passes = 6
    function = np.sinh


@elementwise("ops-math/math/cosh", unlisted=F310B | F950)
class Cosh(Unary):
    """The hyperbolic cosine."""

    passes = 6
    function = np.cosh


@elementwise("ops-math/math/asinh", unlisted=F310B | F950, in_place="inputRef")
class Asinh(_UnaryOfInput):
    """The inverse hyperbolic sine."""

    passes = 8
    function = np.arcsinh


@elementwise("ops-math/math/acosh", unlisted=F310B | F950)
class Acosh(Unary):
    """The inverse hyperbolic cosine."""

    passes = 8
    function = np.arccosh


@elementwise("ops-math/math/atanh", unlisted=F310B | F950, in_place="inputRef")
class Atanh(_UnaryOfInput):
    """The inverse hyperbolic tangent."""

    passes = 6
    function = np.arctanh
