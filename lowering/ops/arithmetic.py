"""Arithmetic on two tensors, or on a tensor and a scalar."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from onnx2cann.lowering.declare.checks import Checks
from onnx2cann.lowering.declare.parameters import Int32, Scalar, c_name, result
from onnx2cann.lowering.ir.dtypes import BOOL, F16, FLOATS, HALVES, I32, I64, SIGNED, U8, DType
from onnx2cann.lowering.ir.refusal import KernelFault
from onnx2cann.lowering.ir.tensor import Array, Tensor
from onnx2cann.lowering.ops.elementwise import BOTH_310, COMMON_NUMBERS, Binary, Unary, elementwise
from onnx2cann.lowering.target.chips import A2, A3, BEFORE_950, F310B, F310P, F950, Chip, Family


class _WithAlpha(Binary):
    """`function` of x and alpha * other."""

    alpha: Scalar
    out: Tensor = result()

    dtypes = COMMON_NUMBERS

    def check(self, c: Checks) -> None:
        super().check(c)
        c.require(self.x.dtype in FLOATS or not isinstance(self.alpha, float), "takes an integer 'alpha' for integers")

    def simulate(self, x: Array, other: Array) -> Any:
        return super().simulate(x, other if self.alpha == 1 else self.alpha * other)


@elementwise("ops-math/math/add", BOTH_310)
class Add(_WithAlpha):
    """x + alpha * other."""

    function = np.add


@elementwise("ops-math/math/sub", F310P)
class Sub(_WithAlpha):
    """x - alpha * other."""

    function = np.subtract


@elementwise("ops-math/math/mul", F310B)
class Mul(Binary):
    """x * other."""

    dtypes = (*COMMON_NUMBERS, BOOL)
    function = np.multiply


@elementwise("ops-math/math/div", F310P)
class Div(Binary):
    """x / other."""

    kernel, function = "RealDiv", np.divide


@elementwise("ops-math/math/maximum", F310B, in_place=None)
class Maximum(Binary):
    """The larger of x and other."""

    dtypes = COMMON_NUMBERS
    function = np.maximum


@elementwise("ops-math/math/minimum", F310B, in_place=None)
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
    kernel, passes = "Pow", 10

    def simulate(self, x: Array, exponent: Array) -> Array:
        if x.dtype not in SIGNED:
            return np.power(x, exponent)
        inverse = np.where((x == 1) | (x == -1), np.power(x, exponent & 1), 0)
        return np.where(exponent < 0, inverse, np.power(x, np.maximum(exponent, 0)))


# The scalar forms are declared for floats alone: the pages of aclnnAdds and aclnnMuls warn that integers lose digits.


class _WithScalar(Unary):
    """The scalar becomes a tensor for the kernel, and on some chips one of the input's half-precision type."""

    scalar: ClassVar[str] = "other"
    rounded_in: ClassVar[Mapping[DType, Family]] = dict.fromkeys(HALVES, BEFORE_950)

    def execute(self, chip: Chip, arrays: Sequence[Any]) -> Any:
        op, dtype = self, self.x.dtype
        if dtype in self.rounded_in and chip.family in self.rounded_in[dtype]:
            op = self.replace(**{self.scalar: float(dtype.type(float(getattr(self, self.scalar))))})
        return Unary.execute(op, chip, arrays)


@elementwise("ops-math/math/add", F310B, in_place_unlisted=BOTH_310)
class Adds(_WithScalar):
    """x + alpha * other, for a scalar `other`."""

    other: Scalar
    alpha: Scalar
    out: Tensor = result()

    kernel = "Add"

    def simulate(self, x: Array) -> Array:
        return x + self.alpha * self.other


@elementwise("ops-math/math/sub", F310B, header="rsub", in_place=None)
class Rsubs(_WithScalar):
    """other - alpha * x, for a scalar `other`."""

    other: Scalar
    alpha: Scalar
    out: Tensor = result()

    kernel = "Sub"

    def check(self, c: Checks) -> None:
        super().check(c)
        c.require(not isinstance(self.other, bool), "takes no bool for 'other'")

    def simulate(self, x: Array) -> Array:
        return self.other - self.alpha * x


@elementwise("ops-math/math/mul", F310B)
class Muls(_WithScalar):
    """x * other, for a scalar `other`."""

    other: Scalar
    out: Tensor = result()

    rounded_in: ClassVar[Mapping[DType, Family]] = {F16: BEFORE_950}
    kernel = "Mul"

    def simulate(self, x: Array) -> Array:
        return x * self.other


@elementwise("ops-math/math/pow", in_place="self")
class PowTensorScalar(_WithScalar):
    """x to the power of the scalar `exponent`."""

    exponent: Scalar
    out: Tensor = result()

    scalar, rounded_in = "exponent", dict.fromkeys(HALVES, BEFORE_950 | F950)
    strided_out = False
    kernel, passes = "Pow", 4

    def check(self, c: Checks) -> None:
        super().check(c)
        with np.errstate(over="ignore"):
            overflows = np.isfinite(self.exponent) and np.isinf(self.x.dtype.type(self.exponent))
        c.require(not overflows, f"needs an exponent within the range of {self.x.type}, got {self.exponent}")

    def simulate(self, x: Array) -> Array:
        return x**self.exponent


# Quotients of integers, and remainders of floats.


def _nonzero(divisor: Array) -> Array:
    if not divisor.all():
        raise KernelFault("an integer is divided by zero")
    return divisor


@elementwise("ops-math/math/floor_div", F310B, header="floor_divide")
class FloorDivide(Binary):
    """The quotient of integers, rounded down."""

    dtypes, more_dtypes = (*SIGNED, U8), {}
    kernel, passes = "FloorDiv", 8

    def simulate(self, x: Array, other: Array) -> Array:
        return x // _nonzero(other)


@elementwise("ops-math/math/div", BOTH_310)
class DivMod(Binary):
    """The quotient of integers, rounded toward zero (mode 1), for the types that do not pass through float32."""

    mode: Int32
    out: Tensor = result()

    TRUNCATE = 1
    dtypes, more_dtypes = (), {A2 | A3: [I32], F950: [I32, I64]}
    kernel, passes = "RealDiv", 8

    def check(self, c: Checks) -> None:
        super().check(c)
        c.require(self.mode == self.TRUNCATE, f"is declared for mode {self.TRUNCATE} only, got {self.mode}")

    def simulate(self, x: Array, other: Array) -> Array:
        multiple: Array = x - np.fmod(x, _nonzero(other))
        return multiple // other


@elementwise("ops-math/math/mod", F310B, header="fmod_tensor")
class FmodTensor(Binary):
    """The remainder that has the sign of x."""

    kernel, passes, function = "Mod", 8, np.fmod

    def check(self, c: Checks) -> None:
        super().check(c)
        c.same_shape(self.x, self.out)


@elementwise("ops-math/math/floor_mod", F310B, header="remainder")
class RemainderTensorTensor(Binary):
    """The remainder that has the sign of `other`."""

    kernel, passes, function = "FloorMod", 8, np.remainder

    def check(self, c: Checks) -> None:
        c.require(not c.on(F310B), "takes no type on this chip")
        super().check(c)
