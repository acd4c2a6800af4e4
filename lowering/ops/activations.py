"""Activation functions."""

import math

import numpy as np

from onnx2cann.lowering.declare.checks import Checks
from onnx2cann.lowering.declare.l0 import Chain
from onnx2cann.lowering.declare.parameters import Scalar, c_name, result
from onnx2cann.lowering.declare.reports import CANDLE, Doubt, Report, is_strided, takes
from onnx2cann.lowering.ir.dtypes import F16, FLOATS, I8, I32, I64, U8
from onnx2cann.lowering.ir.refusal import Status
from onnx2cann.lowering.ir.sizes import StaticShape
from onnx2cann.lowering.ir.tensor import Array, Tensor, TensorType
from onnx2cann.lowering.ops.elementwise import BOTH_310, COMMON_NUMBERS, CORE_FLOATS, Elementwise, Unary, elementwise
from onnx2cann.lowering.reference.special import erf, over_one_plus_exp
from onnx2cann.lowering.target.chips import A2, F310B, F950


@elementwise("ops-nn/activation/relu", unlisted=BOTH_310)
class Relu(Unary):
    """max(x, 0)."""

    dtypes = (*CORE_FLOATS, I8, U8, I32, I64)

    def check(self, c: Checks) -> None:
        c.dtype(self.x, *self.dtypes, also=self.more_dtypes)
        c.same_dtype(self.x, self.out)
        c.rank([self.x, self.out])
        c.same_shape(self.x, self.out)

    def expand(self, l0: Chain) -> None:
        if self.x.dtype != U8:
            super().expand(l0)
        elif self.x != self.out:  # nothing is negative, so the vendor only copies
            l0.view_copy(self.x if self.x.is_contiguous else l0.contiguous(self.x), self.out)

    def simulate(self, x: Array) -> Array:
        return np.maximum(x, 0)


@elementwise("ops-nn/activation/leaky_relu", unlisted=BOTH_310)
class LeakyRelu(Unary):
    """Keeps positive elements and scales the others by `negative_slope`."""

    negative_slope: Scalar
    out: Tensor = result()

    def simulate(self, x: Array) -> Array:
        if 0 < self.negative_slope <= 1:  # several times faster than selecting
            return np.maximum(x, x * self.negative_slope)
        return np.where(x > 0, x, x * self.negative_slope)


@elementwise("ops-nn/activation/p_relu", unlisted=F310B, header="prelu", in_place=None)
class Prelu(Unary):
    """LeakyRelu with one slope, or one for each channel, in `weight`."""

    weight: Tensor
    out: Tensor = result()

    dtypes = CORE_FLOATS
    passes = 3

    def check(self, c: Checks) -> None:
        c.dtype([self.x, self.weight, self.out], *self.dtypes, also=self.more_dtypes)
        c.same_dtype(self.x, self.weight)
        c.rank([self.x, self.weight, self.out])
        c.same_shape(self.x, self.out)
        c.format(self.out, self.x.format)
        channels = self.x.static_shape[1] if self.x.rank > 1 else 1
        c.require(self.weight.static_size in (1, channels), f"needs 1 or {channels} weights, got {self.weight.size}")

    def infer(self) -> TensorType:
        return self.x.type

    def expand(self, l0: Chain) -> None:
        x, weight = l0.contiguous(self.x), l0.contiguous(self.weight)
        if self.x.rank > 1:
            weight = l0.reshape(weight, self._along_channels)
        l0.view_copy(l0.vector("PRelu", x, weight, passes=self.passes), self.out)

    def simulate(self, x: Array, weight: Array) -> Array:
        return np.where(x > 0, x, x * weight.reshape(self._along_channels))

    @property
    def _along_channels(self) -> StaticShape:
        """The shape in which the weight broadcasts over x."""
        return tuple(self.weight.static_size if axis == 1 else 1 for axis in range(self.x.rank))


@elementwise("ops-math/conversion/clip_by_value_v2", unlisted=F310B, header="clamp", in_place=None)
class Clamp(Unary):
    """min(max(x, low), high). Either bound may be left out."""

    low: Scalar | None = c_name("clipValueMin")
    high: Scalar | None = c_name("clipValueMax")
    out: Tensor = result()

    dtypes = COMMON_NUMBERS
    lowest_rank = 1
    kernel = "ClipByValueV2"
    passes = 2

    def check(self, c: Checks) -> None:
        has_bound = self.low is not None or self.high is not None
        c.require(has_bound, "needs at least one bound", status=Status.NULL_POINTER)
        super().check(c)
        if c.on(F950) and self.x.dtype not in FLOATS:  # the bounds would promote the result to a float
            has_float = isinstance(self.low, float) or isinstance(self.high, float)
            c.require(not has_float, "takes only integer bounds for integers")

    def simulate(self, x: Array) -> Array:
        return np.clip(x, self.low, self.high)


@elementwise("ops-nn/activation/sigmoid", unlisted=F310B)
class Sigmoid(Unary):
    """1 / (1 + exp(-x))."""

    passes = 4
    reports = (Report(F310B, "computes float16 without widening it", "toolkit 8.1, dynamic/sigmoid.py", takes(F16)),)

    def simulate(self, x: Array) -> Array:
        return over_one_plus_exp(1, x)


@elementwise("ops-nn/activation/swish", unlisted=F310B, header="silu", in_place=None)
class Silu(Unary):
    """x * sigmoid(x)."""

    dtypes = CORE_FLOATS
    kernel = "Swish"
    passes = 4
    reports = (Doubt(A2, "returns 561103 for a strided input", CANDLE, is_strided),)

    def simulate(self, x: Array) -> Array:
        return over_one_plus_exp(x, x)


def _hard_sigmoid(x: Array) -> Array:
    sixths: Array = np.clip(x + 3, 0, 6)
    return sixths / 6


@elementwise("ops-nn/activation/hard_sigmoid", unlisted=BOTH_310, header="hardsigmoid", in_place="self")
class Hardsigmoid(Unary):
    """clamp(x / 6 + 1 / 2, 0, 1)."""

    dtypes = CORE_FLOATS
    keeps_format = True
    kernel = "HardSigmoid"
    passes = 4

    def simulate(self, x: Array) -> Array:
        return _hard_sigmoid(x)


@elementwise("ops-nn/activation/hard_swish", unlisted=BOTH_310, header="hardswish", in_place="self")
class Hardswish(Unary):
    """x * hardsigmoid(x)."""

    dtypes = CORE_FLOATS
    kernel = "HardSwish"
    passes = 5

    def simulate(self, x: Array) -> Array:
        return x * _hard_sigmoid(x)


@elementwise("ops-nn/activation/gelu_v2", unlisted=F310B, in_place=None)
class GeluV2(Elementwise):
    """x times the normal distribution function of x, which `approximate` = 1 replaces by a tanh."""

    x: Tensor
    approximate: int
    out: Tensor = result("y")

    dtypes = CORE_FLOATS
    passes = 12

    def check(self, c: Checks) -> None:
        super().check(c)
        c.require(self.approximate in (0, 1), f"takes 0 or 1 for 'approximate', got {self.approximate}")

    def simulate(self, x: Array) -> Array:
        if self.approximate:
            return over_one_plus_exp(x, math.sqrt(8 / math.pi) * x * (1 + 0.044715 * x * x))
        doubled: Array = 1 + erf(x * math.sqrt(0.5))
        return x / 2 * doubled


@elementwise("ops-nn/activation/elu", unlisted=F310B)
class Elu(Unary):
    """scale * x where x is positive, and scale * alpha * (exp(input_scale * x) - 1) elsewhere."""

    alpha: Scalar
    scale: Scalar
    input_scale: Scalar
    out: Tensor = result()

    passes = 6

    def simulate(self, x: Array) -> Array:
        return np.where(x > 0, x, self.alpha * np.expm1(self.input_scale * x)) * self.scale


@elementwise("ops-nn/activation/softplus_v2", unlisted=F310B | F950, header="softplus", in_place=None)
class Softplus(Unary):
    """log(1 + exp(beta * x)) / beta, or x itself where beta * x is above `threshold`."""

    beta: Scalar
    threshold: Scalar
    out: Tensor = result()

    dtypes = CORE_FLOATS
    kernel = "SoftplusV2"
    passes = 7
    reports = (Report(F310B, "returns 561103", CANDLE),)

    def simulate(self, x: Array) -> Array:
        scaled = self.beta * x
        return np.where(scaled > self.threshold, x, np.log1p(np.exp(scaled)) / self.beta)


@elementwise("ops-nn/activation/mish", unlisted=BOTH_310)
class Mish(Unary):
    """x * tanh(softplus(x))."""

    dtypes = CORE_FLOATS
    keeps_format = True
    passes = 10
    reports = (Report(F310B, "returns 561103", CANDLE),)

    def simulate(self, x: Array) -> Array:
        return x * np.tanh(np.log1p(np.exp(x)))
