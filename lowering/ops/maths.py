"""Functions of one number: roots, logarithms, rounding and trigonometry.

The vendor takes integers for most of them too, and returns floats; only the forms that keep the type are declared.
"""

import numpy as np

from onnx2cann.lowering.declare.parameters import c_name, result
from onnx2cann.lowering.ir.dtypes import BF16, F64, I8, I32, I64
from onnx2cann.lowering.ir.tensor import Array, Tensor
from onnx2cann.lowering.ops.elementwise import BOTH_310, COMMON_NUMBERS, CORE_FLOATS, IEEE_FLOATS, Unary, elementwise
from onnx2cann.lowering.reference.special import erf
from onnx2cann.lowering.target.chips import BEFORE_950, F310B, F310P, F910, F950, SINCE_A2


class _UnaryOfInput(Unary):
    x: Tensor = c_name("input")
    out: Tensor = result()


@elementwise("ops-math/math/abs", F310B, in_place=None)
class Abs(Unary):
    """|x|."""

    dtypes = COMMON_NUMBERS
    keeps_format = True
    function = np.abs


@elementwise("ops-math/math/neg", F310P)
class Neg(Unary):
    """-x."""

    dtypes = (*IEEE_FLOATS, I8, I32, I64)
    function = np.negative


@elementwise("ops-math/math/sign", BOTH_310 | F910, in_place=None)
class Sign(Unary):
    """1 for positive elements, -1 for negative ones, and otherwise 0."""

    out: Tensor = result("result")

    dtypes = (*IEEE_FLOATS, I32, I64)
    lowest_rank = 1
    passes = 3

    def simulate(self, x: Array) -> Array:
        return np.subtract(x > 0, x < 0, dtype=I8)


@elementwise("ops-math/math/floor", BOTH_310)
class Floor(Unary):
    """Rounds down."""

    function = np.floor


@elementwise("ops-math/math/ceil", F310B)
class Ceil(Unary):
    """Rounds up."""

    function = np.ceil


@elementwise("ops-math/math/round", BOTH_310)
class Round(Unary):
    """Rounds to the nearest whole number, and halves to the even one."""

    kernel, function = "RoundDecimals", np.rint


@elementwise("ops-math/math/reciprocal", F310B)
class Reciprocal(Unary):
    """1 / x."""

    keeps_format = True
    function = np.reciprocal


@elementwise("ops-math/math/sqrt", BOTH_310, in_place="self")
class Sqrt(Unary):
    """The square root."""

    function = np.sqrt


@elementwise("ops-math/math/exp", BOTH_310 | F910)
class Exp(Unary):
    """e to the power of x."""

    function = np.exp


@elementwise("ops-math/math/log", BOTH_310 | F910)
class Log(Unary):
    """The natural logarithm."""

    lowest_rank, strided_out = 1, False
    function = np.log


@elementwise("ops-math/math/expm1", F310B)
class Expm1(Unary):
    """exp(x) - 1, accurate near 0."""

    dtypes = CORE_FLOATS
    passes, function = 8, np.expm1


@elementwise("ops-math/math/log1p", F310B)
class Log1p(Unary):
    """log(1 + x), accurate near 0."""

    passes, function = 8, np.log1p


@elementwise("ops-math/math/erf", BOTH_310)
class Erf(Unary):
    """The error function."""

    passes = 16

    def simulate(self, x: Array) -> Array:
        return erf(x)


@elementwise("ops-math/math/tanh", BOTH_310)
class Tanh(Unary):
    """The hyperbolic tangent."""

    dtypes = CORE_FLOATS
    keeps_format = True
    passes, function = 6, np.tanh


@elementwise("ops-math/math/sin")
class Sin(Unary):
    """The sine."""

    passes, function = 16, np.sin


@elementwise("ops-math/math/cos", F950, in_place="inputRef")
class Cos(_UnaryOfInput):
    """The cosine."""

    passes, function = 16, np.cos


@elementwise("ops-math/math/tan", F310B | F950)
class Tan(Unary):
    """The tangent."""

    passes, function = 24, np.tan


@elementwise("ops-math/math/asin", F310B)
class Asin(Unary):
    """The inverse sine."""

    passes, function = 24, np.arcsin


@elementwise("ops-math/math/acos", F310B | F950, in_place="inputRef")
class Acos(_UnaryOfInput):
    """The inverse cosine."""

    passes, function = 24, np.arccos


@elementwise("ops-math/math/atan", F310B, in_place="inputRef")
class Atan(_UnaryOfInput):
    """The inverse tangent."""

    dtypes, more_dtypes = CORE_FLOATS, {BEFORE_950: [F64], SINCE_A2: [BF16]}
    passes, function = 24, np.arctan


@elementwise("ops-math/math/sinh", F310B | F950)
class Sinh(Unary):
    """The hyperbolic sine."""

    passes, function = 6, np.sinh


@elementwise("ops-math/math/cosh", F310B | F950)
class Cosh(Unary):
    """The hyperbolic cosine."""

    passes, function = 6, np.cosh


@elementwise("ops-math/math/asinh", F310B | F950, in_place="inputRef")
class Asinh(_UnaryOfInput):
    """The inverse hyperbolic sine."""

    passes, function = 8, np.arcsinh


@elementwise("ops-math/math/acosh", F310B | F950)
class Acosh(Unary):
    """The inverse hyperbolic cosine."""

    passes, function = 8, np.arccosh


@elementwise("ops-math/math/atanh", F310B | F950, in_place="inputRef")
class Atanh(_UnaryOfInput):
    """The inverse hyperbolic tangent."""

    passes, function = 6, np.arctanh
