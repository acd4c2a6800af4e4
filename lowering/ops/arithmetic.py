"""Arithmetic on two tensors, or on a tensor and a scalar."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from onnx2cann.lowering.declare.checks import Checks
from onnx2cann.lowering.declare.parameters import Int32, Scalar, c_name, result
from onnx2cann.lowering.ir.dtypes import BOOL, F16, FLOATS, HALVES, I32, I64, SIGNED, U8, DType
from onnx2cann.lowering.ir.refusal import KernelFault
from onnx2cann.lowering.ir.tensor import Array, Tensor
from onnx2cann.lowering.ops.elementwise import BOTH_310, COMMON_NUMBERS, Binary, MoreDtypes, Unary, elementwise
from onnx2cann.lowering.target.chips import A2, A3, BEFORE_950, F310B, F310P, F950, Chip


class _WithAlpha(Binary):
    """An operator that applies `function` to x and alpha * other."""

    alpha: Scalar
    out: Tensor = result()

    dtypes = COMMON_NUMBERS

    def check(self, c: Checks) -> None:
        super().check(c)
        c.require(self.x.dtype in FLOATS or not isinstance(self.alpha, float), "takes an integer 'alpha' for integers")

    def simulate(self, x: Array, other: Array) -> Any:
        return super().simulate(x, other if self.alpha == 1 else self.alpha * other)


@elementwise("ops-math/math/add", unlisted=BOTH_310)
class Add(_WithAlpha):
    """x + alpha * other."""

    function = np.add


@elementwise("ops-math/math/sub", unlisted=F310P)
class Sub(_WithAlpha):
    """x - alpha * other."""

    function = np.subtract


@elementwise("ops-math/math/mul", unlisted=F310B)
class Mul(Binary):
    """x * other."""

    dtypes = (*COMMON_NUMBERS, BOOL)
    function = np.multiply


@elementwise("ops-math/math/div", unlisted=F310P)
class Div(Binary):
    """x / other."""

    kernel = "RealDiv"
    function = np.divide


@elementwise("ops-math/math/maximum", unlisted=F310B, in_place=None)
class Maximum(Binary):
    """The larger of x and other."""

    dtypes = COMMON_NUMBERS
    function = np.maximum


@elementwise("ops-math/math/minimum", unlisted=F310B, in_place=None)
class Minimum(Binary):
    """The smaller of x and other."""

    dtypes = COMMON_NUMBERS
    function = np.minimum


@elementwise("ops-math/math/pow", header="pow_tensor_tensor", in_place="self")
class PowTensorTensor(Binary):
    """x to the power of `exponent`. An integer's negative power is rounded toward zero."""

    other: Tensor = c_name("exponent")
    out: Tensor = result()

    dtypes = COMMON_NUMBERS
    kernel = "Pow"
    passes = 10

    def simulate(self, x: Array, exponent: Array) -> Array:
        if x.dtype not in SIGNED:
            return np.power(x, exponent)
        inverse = np.where((x == 1) | (x == -1), np.power(x, exponent & 1), 0)
        return np.where(exponent < 0, inverse, np.power(x, np.maximum(exponent, 0)))


# The scalar forms are declared for floats alone: the pages of aclnnAdds and aclnnMuls warn that integers lose digits.


def _rounded(scalar: Scalar, dtype: DType) -> float:
    return float(dtype.type(float(scalar)))


class _WithScalar(Unary):
    """An operator whose scalar becomes a tensor for the kernel. Before the 950, that may round it to half precision."""

    other: Scalar
    out: Tensor = result()

    rounds_scalar_to: ClassVar[Sequence[DType]] = HALVES

    def execute(self, chip: Chip, arrays: Sequence[Any]) -> Any:
        return Unary.execute(self.replace(other=self.scalar_on(chip)), chip, arrays)

    def scalar_on(self, chip: Chip) -> Scalar:
        is_rounded = self.x.dtype in self.rounds_scalar_to and chip.family in BEFORE_950
        return _rounded(self.other, self.x.dtype) if is_rounded else self.other


@elementwise("ops-math/math/add", unlisted=F310B, in_place_unlisted=BOTH_310)
class Adds(_WithScalar):
    """x + alpha * other, for a scalar `other`."""

    alpha: Scalar
    out: Tensor = result()

    kernel = "Add"

    def simulate(self, x: Array) -> Array:
        return x + self.alpha * self.other


@elementwise("ops-math/math/sub", unlisted=F310B, header="rsub", in_place=None)
class Rsubs(_WithScalar):
    """other - alpha * x, for a scalar `other`."""

    alpha: Scalar
    out: Tensor = result()

    kernel = "Sub"

    def check(self, c: Checks) -> None:
        super().check(c)
        c.require(not isinstance(self.other, bool), "takes no bool for 'other'")

    def simulate(self, x: Array) -> Array:
        return self.other - self.alpha * x


@elementwise("ops-math/math/mul", unlisted=F310B)
class Muls(_WithScalar):
    """x * other, for a scalar `other`."""

    rounds_scalar_to = (F16,)
    kernel = "Mul"

    def simulate(self, x: Array) -> Array:
        return x * self.other


@elementwise("ops-math/math/pow", in_place="self")
class PowTensorScalar(Unary):
    """x to the power of the scalar `exponent`, which every chip rounds to the type of a half-precision x."""

    exponent: Scalar
    out: Tensor = result()

    strided_out = False
    kernel = "Pow"
    passes = 4

    def check(self, c: Checks) -> None:
        super().check(c)
        with np.errstate(over="ignore"):
            overflows = np.isfinite(self.exponent) and np.isinf(self.x.dtype.type(self.exponent))
        c.require(not overflows, f"needs an exponent within the range of {self.x.type}, got {self.exponent}")

    def execute(self, chip: Chip, arrays: Sequence[Any]) -> Any:
        op = self
        if self.x.dtype in HALVES:
            op = self.replace(exponent=_rounded(self.exponent, self.x.dtype))
        return Unary.execute(op, chip, arrays)

    def simulate(self, x: Array) -> Array:
        return x**self.exponent


# Quotients of integers, and remainders of floats.


def _nonzero(divisor: Array) -> Array:
    if not divisor.all():
        raise KernelFault("an integer is divided by zero")
    return divisor


@elementwise("ops-math/math/floor_div", unlisted=F310B, header="floor_divide")
class FloorDivide(Binary):
    """The quotient of integers, rounded down."""

    dtypes = (*SIGNED, U8)
    more_dtypes: ClassVar[MoreDtypes] = {}
    kernel = "FloorDiv"
    passes = 8

    def simulate(self, x: Array, other: Array) -> Array:
        return x // _nonzero(other)


@elementwise("ops-math/math/div", unlisted=BOTH_310)
class DivMod(Binary):
    """The quotient of integers, rounded toward zero (mode 1), for the types that do not pass through float32."""

    mode: Int32
    out: Tensor = result()

    TRUNCATE = 1
    dtypes = ()
    more_dtypes: ClassVar[MoreDtypes] = {A2 | A3: [I32], F950: [I32, I64]}
    kernel = "RealDiv"
    passes = 8

    def check(self, c: Checks) -> None:
        super().check(c)
        c.require(self.mode == self.TRUNCATE, f"is declared for mode {self.TRUNCATE} only, got {self.mode}")

    def simulate(self, x: Array, other: Array) -> Array:
        multiple: Array = x - np.fmod(x, _nonzero(other))
        return multiple // other


@elementwise("ops-math/math/mod", unlisted=F310B, header="fmod_tensor")
class FmodTensor(Binary):
    """The remainder that has the sign of x."""

    kernel = "Mod"
    passes = 8
    function = np.fmod

    def check(self, c: Checks) -> None:
        super().check(c)
        c.same_shape(self.x, self.out)


@elementwise("ops-math/math/floor_mod", unlisted=F310B, header="remainder")
class RemainderTensorTensor(Binary):
    """The remainder that has the sign of `other`."""

    kernel = "FloorMod"
    passes = 8
    function = np.remainder

    def check(self, c: Checks) -> None:
        c.require(not c.on(F310B), "takes no type on this chip")
        super().check(c)
