"""Softmax and the normalisations: one aclnn call where the chip takes it, and plain arithmetic elsewhere."""

import math
from collections.abc import Sequence
from functools import partial, reduce

import numpy as np
import onnx

from onnx2cann.lowering.build.attributes import checked_axis
from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.ir.dtypes import F32, F64, FLOATS, HALVES, DType
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.normalization import BatchNorm, GroupNorm, LayerNorm, LogSoftmax, Softmax
from onnx2cann.lowering.rules.casts import in_full_precision
from onnx2cann.passes.traits import Traits


@lowers("Softmax", traits=Traits(needs_float32=True, ascend_types=("SoftmaxV2",)))
def softmax(b: Builder, x: Tensor, *, axis: int = -1) -> Tensor:
    return b.call(Softmax(x, checked_axis(axis, x.rank)))


@lowers("LogSoftmax", traits=Traits(needs_float32=True, ascend_types=("LogSoftmaxV2",)))
def log_softmax(b: Builder, x: Tensor, *, axis: int = -1) -> Tensor:
    """ONNX wants the log of a probability near 1 to keep its digits, which log(1 + rest) rounds away.

    aclnnLogSoftmax has the spare digits only for half precision; wider types go through log1p(rest).
    """
    axes = [checked_axis(axis, x.rank)]
    if x.dtype in HALVES:
        return b.call(LogSoftmax(x, axes[0]))
    shifted = b.lower("Sub", x, b.lower("ReduceMax", x, axes))
    peaks = b.cast(b.lower("Equal", shifted, 0), x.dtype)
    below_peak = b.lower("ReduceSum", b.lower("Sub", b.lower("Exp", shifted), peaks), axes)
    rest = b.lower("Add", below_peak, b.lower("Sub", b.lower("ReduceSum", peaks, axes), 1))
    return b.lower("Sub", shifted, b.lower("Log1p", rest))


@lowers("BatchNormalization", traits=Traits(ascend_types=("BatchNorm",)))
def batch_norm(
    b: Builder,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> Sequence[Tensor]:
    channels = x.shape[1] if x.rank > 1 else 1
    _require_shape((channels,), scale=scale, bias=bias, mean=mean, variance=variance)
    images = x if x.rank == 4 else b.reshape(x, (x.shape[0], channels, 1, math.prod(x.shape[2:])))
    running = []
    if training_mode:
        _, *of_batch = _moments(b, in_full_precision(b, images), [0, 2, 3])
        of_batch = [b.reshape(statistic, [channels]) for statistic in of_batch]
        running = [_blended(b, old, new, momentum) for old, new in zip((mean, variance), of_batch)]
        mean, variance = of_batch

    def as_scale_and_shift() -> Tensor:
        wide = in_full_precision(b, images)
        s, t, m, v = (b.reshape(b.cast(p, wide.dtype), (channels, 1, 1)) for p in (scale, bias, mean, variance))
        factor = b.lower("Div", s, _deviation(b, v, epsilon))
        return b.cast(_affine(b, wide, factor, b.lower("Sub", t, b.lower("Mul", m, factor))), x.dtype)

    fused = BatchNorm(images.channels_first(), scale, bias, mean, variance, False, 0.0, epsilon)
    return b.reshape(b.first(lambda: b.call(fused), as_scale_and_shift), x.shape), *running


@lowers("InstanceNormalization")
def instance_norm(b: Builder, x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    return group_norm(b, x, scale, bias, epsilon=epsilon, num_groups=max(scale.size, 1))


@lowers("GroupNormalization")
def group_norm(
    b: Builder, x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    if x.rank < 2:
        raise Decline(f"the input needs a batch and a channel axis, got {x.type}")
    images, channels, pixels = x.shape[0], x.shape[1], math.prod(x.shape[2:])
    _require_shape((channels,), scale=scale, bias=bias)
    if num_groups < 1 or channels % num_groups:
        raise Decline(f"num_groups = {num_groups} does not divide the {channels} channels")
    if not x.size:
        return x
    source = b.cast(x, F64) if _stash_dtype(stash_type) == F64 else x

    def fused() -> Tensor:
        gamma, beta = b.cast(scale, source.dtype), b.cast(bias, source.dtype)
        return b.call(GroupNorm(source, gamma, beta, images, channels, pixels, num_groups, epsilon))

    def stepwise() -> Tensor:
        groups = b.reshape(in_full_precision(b, source), (images, num_groups, channels // num_groups * pixels))
        centred, _, variance = _moments(b, groups, [2])
        y = b.reshape(b.lower("Div", centred, _deviation(b, variance, epsilon)), (images, channels, pixels))
        return b.reshape(_affine(b, y, b.reshape(scale, (channels, 1)), b.reshape(bias, (channels, 1))), x.shape)

    return b.cast(b.first(fused, stepwise), x.dtype)


@lowers("LayerNormalization", traits=Traits(optional_outputs=True, ascend_types=("LayerNorm",)))
def layer_norm(
    b: Builder,
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    outputs: int,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Sequence[Tensor]:
    axis, stash = checked_axis(axis, x.rank), _stash_dtype(stash_type)
    source = b.cast(x, F64) if stash == F64 else x
    shift = bias or b.constant(0, scale.dtype)
    parameters = [parameter.broadcast_to(x.shape) for parameter in (scale, shift)]

    def fused() -> Sequence[Tensor]:
        if outputs > 1 or not x.size or any(math.prod(p.shape[: axis - x.rank]) != 1 for p in (scale, shift)):
            raise Decline("aclnnLayerNorm is used for one output, and a scale and bias that all rows share")
        row = [Tensor(p.buffer, p.shape[axis:], p.strides[axis:], p.offset) for p in parameters]
        weight, addend = (p if p.dtype == F32 else b.cast(p, source.dtype) for p in row)
        return [b.call(LayerNorm(source, x.shape[axis:], weight, b.cast(addend, weight.dtype), epsilon))]

    def stepwise() -> Sequence[Tensor]:
        centred, mean, variance = _moments(b, in_full_precision(b, source), range(axis, x.rank))
        deviation = _deviation(b, variance, epsilon)
        y = _affine(b, b.lower("Div", centred, deviation), scale, bias)
        return y, b.cast(mean, stash), b.cast(b.lower("Reciprocal", deviation), stash)

    y, *statistics = b.first(fused, stepwise)
    return b.cast(y, x.dtype), *statistics


@lowers("LpNormalization", traits=Traits(needs_float32=True))
def lp_norm(b: Builder, x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    """A vector of zeros stays one."""
    if p not in (1, 2):
        raise Decline(f"p must be 1 or 2, got {p}")
    wide, axes = in_full_precision(b, x), [checked_axis(axis, x.rank)]
    norm = b.lower("ReduceL2", wide, axes) if p == 2 else b.lower("ReduceSum", b.lower("Abs", wide), axes)
    return b.cast(b.lower("Div", wide, b.lower("Where", b.lower("Equal", norm, 0), 1, norm)), x.dtype)


@lowers("LRN")
def local_response_norm(
    b: Builder, x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    if size < 1 or x.rank < 2:
        raise Decline(f"it needs a size above 0 and a channel axis, got size {size} and {x.type}")
    if not x.size:
        return x
    wide, channels = in_full_precision(b, x), x.shape[1]
    before, after = min((size - 1) // 2, channels - 1), min(size // 2, channels - 1)
    others = [0] * (x.rank - 2)
    squares = b.lower("Pad", b.lower("Mul", wide, wide), [0, before, *others, 0, after, *others])
    neighbours = (squares.slice(1, start, start + channels) for start in range(before + after + 1))
    energy = b.lower("Mul", reduce(partial(b.lower, "Add"), neighbours), alpha / size)
    return b.cast(b.lower("Div", wide, b.lower("Pow", b.lower("Add", energy, bias), beta)), x.dtype)


def _require_shape(shape: tuple[int, ...], **parameters: Tensor) -> None:
    for name, parameter in parameters.items():
        if parameter.shape != shape:
            raise Decline(f"the {name} needs the shape {list(shape)}, one value a channel, got {parameter.type}")


def _stash_dtype(stash_type: int) -> DType:
    """The least precision that the statistics may have. They never have less than float32."""
    dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(stash_type))
    if dtype not in FLOATS:
        raise Decline(f"stash_type must be a float type, got {dtype.name}")
    return dtype


def _moments(b: Builder, x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor, Tensor]:
    """`x` less its mean, the mean and the variance. Two passes, because E[x^2] - E[x]^2 cancels."""
    mean = b.lower("ReduceMean", x, list(axes))
    centred = b.lower("Sub", x, mean)
    return centred, mean, b.lower("ReduceMean", b.lower("Mul", centred, centred), list(axes))


def _deviation(b: Builder, variance: Tensor, epsilon: float) -> Tensor:
    return b.lower("Sqrt", b.lower("Add", variance, epsilon))


def _affine(b: Builder, x: Tensor, scale: Tensor, bias: Tensor | None) -> Tensor:
    scaled = b.lower("Mul", x, b.cast(scale, x.dtype))
    return b.lower("Add", scaled, b.cast(bias, x.dtype)) if bias else scaled


def _blended(b: Builder, old: Tensor, new: Tensor, momentum: float) -> Tensor:
    kept = b.lower("Mul", b.cast(old, new.dtype), momentum)
    return b.cast(b.lower("Add", kept, b.lower("Mul", new, 1 - momentum)), old.dtype)
