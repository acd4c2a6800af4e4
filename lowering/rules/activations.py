"""The activations that have attributes, or that need a fallback for some types and chips."""

import math

import numpy as np

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.registry import FALLBACK, lowers
from onnx2cann.lowering.build.shape_arithmetic import for_each_size
from onnx2cann.lowering.ir.dtypes import F64, FLOATS
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import Size, always_equal, maximum, minimum
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops import activations as ops
from onnx2cann.lowering.rules.elementwise import float_scalar, unexpanded

_SOFTPLUS_IS_IDENTITY_ABOVE = 20.0  # the difference is below float32's resolution


@lowers("Relu")
def relu(b: Builder, x: Tensor) -> Tensor:
    return b.first(lambda: b.call(ops.Relu(x)), lambda: b.lower("Clip", x, 0))


@lowers("LeakyRelu")
def leaky_relu(b: Builder, x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return b.first(
        lambda: b.call(ops.LeakyRelu(x, alpha)),
        lambda: b.call(ops.Prelu(x, b.constant([alpha], x.dtype))),
    )


def _fits_last_axis(slope: Tensor, x: Tensor) -> bool:
    return always_equal(slope.size, 1) or always_equal(slope.size, x.shape[-1])


@lowers("PRelu")
def prelu(b: Builder, x: Tensor, slope: Tensor) -> Tensor:
    if slope.rank == 1 and x.rank > 2 and always_equal(slope.size, x.shape[1]) and not _fits_last_axis(slope, x):
        shape = [x.shape[1], *[1] * (x.rank - 2)]
        raise Decline(
            f"ONNX lines the slope {slope.type} up with the last axis of {x.type}, and not with its channels",
            f"MXNet writes it so: reshape the slope to {shape}",
        )
    slope = unexpanded(slope.broadcast_to(x.shape))

    def by_selection() -> Tensor:
        return b.lower("Where", b.lower("Less", x, 0), b.lower("Mul", x, slope), x)

    alpha = float_scalar(slope)
    if alpha is not None:
        return leaky_relu(b, x, alpha=alpha)
    is_per_channel = all(always_equal(length, 1) for axis, length in enumerate(slope.shape) if axis != 1)
    if x.dtype in FLOATS and is_per_channel:
        return b.first(lambda: b.call(ops.Prelu(x, b.reshape(slope, [slope.size]))), by_selection)
    return by_selection()


def _clip_size(size: Size, low: Size | None = None, high: Size | None = None) -> Size:
    if low is not None:
        size = maximum(size, low)
    if high is not None:
        size = minimum(size, high)
    return size


@lowers("Clip", on_sizes=for_each_size(_clip_size))
def clip_to_constants(b: Builder, x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    lower, upper = _clamp_bound(low, -math.inf), _clamp_bound(high, math.inf)
    if lower is None and upper is None:
        return x
    if x.rank == 0:
        return b.reshape(b.call(ops.Clamp(b.reshape(x, [1]), lower, upper)), ())
    return b.call(ops.Clamp(x, lower, upper))


def _clamp_bound(bound: Tensor | None, no_limit: float) -> float | None:
    """Returns the bound as aclnnClamp takes it: a finite number, or None if that side has no limit."""
    value: float | None = no_limit if bound is None else bound.as_scalar()
    if value == no_limit:
        return None
    if value is None or not math.isfinite(value):
        raise Decline("aclnnClamp takes only bounds that are finite constants")
    return value


@lowers("Clip", priority=FALLBACK)
def clip_to_tensors(b: Builder, x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    if low is not None:
        x = b.lower("Max", x, b.reshape(low, ()))
    if high is not None:
        x = b.lower("Min", x, b.reshape(high, ()))
    return x


@lowers("Swish")
def swish(b: Builder, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    def decomposed() -> Tensor:
        scaled = x if alpha == 1 else b.lower("Mul", x, alpha)
        return b.lower("Mul", b.lower("Sigmoid", scaled), x)

    if alpha == 1:
        return b.first(lambda: b.call(ops.Silu(x)), decomposed)
    return decomposed()


@lowers("HardSigmoid")
def hard_sigmoid(b: Builder, x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    def decomposed() -> Tensor:
        return b.lower("Clip", b.lower("Add", b.lower("Mul", x, alpha), beta), 0, 1)

    if np.float32(alpha) == np.float32(1 / 6) and beta == 0.5:  # aclnnHardsigmoid fixes both
        return b.first(lambda: b.call(ops.Hardsigmoid(x)), decomposed)
    return decomposed()


@lowers("HardSwish")
def hard_swish(b: Builder, x: Tensor) -> Tensor:
    return b.first(lambda: b.call(ops.Hardswish(x)), lambda: b.lower("Mul", hard_sigmoid(b, x, alpha=1 / 6), x))


@lowers("Gelu")
def gelu(b: Builder, x: Tensor, *, approximate: str = "none") -> Tensor:
    if approximate not in ("none", "tanh"):
        raise Decline(f"the approximation '{approximate}' is neither none nor tanh")
    if x.dtype != F64:
        return b.call(ops.GeluV2(x, approximate == "tanh"))
    return gelu_stepwise(b, x, by_tanh=approximate == "tanh")


def gelu_stepwise(b: Builder, x: Tensor, by_tanh: bool) -> Tensor:
    if by_tanh:
        cubic = b.lower("Add", x, b.lower("Mul", b.lower("Pow", x, 3), 0.044715))
        gate = b.lower("Tanh", b.lower("Mul", cubic, math.sqrt(2 / math.pi)))
    else:
        gate = b.lower("Erf", b.lower("Mul", x, math.sqrt(0.5)))
    return b.lower("Mul", b.lower("Mul", x, 0.5), b.lower("Add", gate, 1))


@lowers("Elu")
def elu(b: Builder, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return b.call(ops.Elu(x, alpha, scale=1.0, input_scale=1.0))


@lowers("Selu")
def selu(b: Builder, x: Tensor, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323) -> Tensor:
    return b.call(ops.Elu(x, alpha, scale=gamma, input_scale=1.0))


@lowers("Celu")
def celu(b: Builder, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return b.call(ops.Elu(x, alpha, scale=1.0, input_scale=1 / alpha))


@lowers("Softplus")
def softplus(b: Builder, x: Tensor) -> Tensor:
    if x.dtype != F64:
        return b.call(ops.Softplus(x, beta=1.0, threshold=_SOFTPLUS_IS_IDENTITY_ABOVE))
    return softplus_stepwise(b, x)


def softplus_stepwise(b: Builder, x: Tensor) -> Tensor:
    """Returns max(x, 0) + log(1 + exp(-|x|)), whose exponential cannot overflow."""
    positive_part = relu(b, x)
    exponential = b.lower("Exp", b.lower("Neg", b.lower("Abs", x)))
    return b.lower("Add", positive_part, b.lower("Log1p", exponential))


@lowers("Mish")
def mish(b: Builder, x: Tensor) -> Tensor:
    if x.dtype != F64:
        return b.call(ops.Mish(x))
    return b.lower("Mul", b.lower("Tanh", softplus(b, x)), x)
