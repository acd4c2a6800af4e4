"""The normalisations: one aclnn call where the chip takes it, and plain arithmetic elsewhere."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import onnx

from onnx2cann.lowering.build.attributes import checked_axis
from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.ir.dtypes import F32, F64, FLOATS, DType
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import Shape, Size, always_empty, always_equal, same_shape, static
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.normalization import BatchNorm, GroupNorm, LayerNorm
from onnx2cann.lowering.rules.casts import in_full_precision
from onnx2cann.passes.traits import Traits


class _Moments(NamedTuple):
    centred: Tensor  # the input less its mean
    mean: Tensor
    variance: Tensor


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
    running_statistics = []
    if training_mode:
        moments = _moments(b, in_full_precision(b, images), [0, 2, 3])
        batch_mean = b.reshape(moments.mean, [channels])
        batch_variance = b.reshape(moments.variance, [channels])
        running_statistics = [
            _moving_average(b, mean, batch_mean, momentum),
            _moving_average(b, variance, batch_variance, momentum),
        ]
        mean, variance = batch_mean, batch_variance

    def fused() -> Tensor:
        op = BatchNorm(images.channels_first(), scale, bias, mean, variance, training=False, momentum=0.0, eps=epsilon)
        return b.call(op)

    def as_scale_and_shift() -> Tensor:
        wide = in_full_precision(b, images)
        gamma, beta, wide_mean, wide_variance = (
            b.reshape(b.cast(parameter, wide.dtype), (channels, 1, 1)) for parameter in (scale, bias, mean, variance)
        )
        factor = b.lower("Div", gamma, _deviation(b, wide_variance, epsilon))
        shift = b.lower("Sub", beta, b.lower("Mul", wide_mean, factor))
        return b.cast(_affine(b, wide, factor, shift), x.dtype)

    y = b.first(fused, as_scale_and_shift)
    return b.reshape(y, x.shape), *running_statistics


@lowers("InstanceNormalization")
def instance_norm(b: Builder, x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    return group_norm(b, x, scale, bias, epsilon=epsilon, num_groups=max(scale.size, 1))


@lowers("GroupNormalization")
def group_norm(
    b: Builder, x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: Size, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    if x.rank < 2:
        raise Decline(f"the input needs a batch and a channel axis, got {x.type}")
    images, channels, *plane = x.shape
    pixels = math.prod(plane)
    _require_shape((channels,), scale=scale, bias=bias)
    if num_groups < 1 or not always_equal(channels % num_groups, 0):
        raise Decline(f"num_groups = {num_groups} does not divide the {channels} channels")
    if always_empty(x.shape):
        return x
    source = b.cast(x, F64) if _stash_dtype(stash_type) == F64 else x

    def fused() -> Tensor:
        gamma, beta = b.cast(scale, source.dtype), b.cast(bias, source.dtype)
        return b.call(GroupNorm(source, gamma, beta, images, channels, pixels, num_groups, epsilon))

    def stepwise() -> Tensor:
        groups = b.reshape(in_full_precision(b, source), (images, num_groups, channels // num_groups * pixels))
        moments = _moments(b, groups, [2])
        y = b.lower("Div", moments.centred, _deviation(b, moments.variance, epsilon))
        y = b.reshape(y, (images, channels, pixels))
        y = _affine(b, y, b.reshape(scale, (channels, 1)), b.reshape(bias, (channels, 1)))
        return b.reshape(y, x.shape)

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
    axis = checked_axis(axis, x.rank)
    stash = _stash_dtype(stash_type)
    source = b.cast(x, F64) if stash == F64 else x
    shift = b.constant(0, scale.dtype) if bias is None else bias
    full_scale, full_shift = scale.broadcast_to(x.shape), shift.broadcast_to(x.shape)

    def is_shared_by_rows(parameter: Tensor) -> bool:
        leading_axes = parameter.shape[: axis - x.rank]
        return always_equal(math.prod(leading_axes), 1)

    def first_row(parameter: Tensor) -> Tensor:
        row = Tensor(parameter.buffer, parameter.shape[axis:], parameter.strides[axis:], parameter.offset)
        return row if row.dtype == F32 else b.cast(row, source.dtype)

    def fused() -> Sequence[Tensor]:
        if outputs > 1 or always_empty(x.shape) or not is_shared_by_rows(scale) or not is_shared_by_rows(shift):
            raise Decline("aclnnLayerNorm is used for one output, and a scale and bias that all rows share")
        weight = first_row(full_scale)
        addend = b.cast(first_row(full_shift), weight.dtype)
        return [b.call(LayerNorm(source, x.shape[axis:], weight, addend, epsilon))]

    def stepwise() -> Sequence[Tensor]:
        moments = _moments(b, in_full_precision(b, source), range(axis, x.rank))
        deviation = _deviation(b, moments.variance, epsilon)
        y = _affine(b, b.lower("Div", moments.centred, deviation), scale, bias)
        return y, b.cast(moments.mean, stash), b.cast(b.lower("Reciprocal", deviation), stash)

    y, *statistics = b.first(fused, stepwise)
    return b.cast(y, x.dtype), *statistics


@lowers("LpNormalization", traits=Traits(needs_float32=True))
def lp_norm(b: Builder, x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    """Divides each vector by its norm. A vector of zeros stays as it is."""
    if p not in (1, 2):
        raise Decline(f"p must be 1 or 2, got {p}")
    wide = in_full_precision(b, x)
    axes = [checked_axis(axis, x.rank)]
    norm = b.lower("ReduceL2", wide, axes) if p == 2 else b.lower("ReduceSum", b.lower("Abs", wide), axes)
    divisor = b.lower("Where", b.lower("Equal", norm, 0), 1, norm)
    return b.cast(b.lower("Div", wide, divisor), x.dtype)


@lowers("LRN")
def local_response_norm(
    b: Builder, x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    if size < 1 or x.rank < 2:
        raise Decline(f"it needs a size above 0 and a channel axis, got size {size} and {x.type}")
    if always_empty(x.shape):
        return x
    wide = in_full_precision(b, x)
    channels = x.shape[1]
    before = static(min((size - 1) // 2, channels - 1))
    after = static(min(size // 2, channels - 1))
    spatial = [0] * (x.rank - 2)
    squares = b.lower("Pad", b.lower("Mul", wide, wide), [0, before, *spatial, 0, after, *spatial])
    neighbours = (squares.slice(1, start, start + channels) for start in range(before + after + 1))
    energy = b.lower("Mul", reduce(partial(b.lower, "Add"), neighbours), alpha / size)
    divisor = b.lower("Pow", b.lower("Add", energy, bias), beta)
    return b.cast(b.lower("Div", wide, divisor), x.dtype)


def _require_shape(shape: Shape, **parameters: Tensor) -> None:
    for name, parameter in parameters.items():
        if not same_shape(parameter.shape, shape):
            raise Decline(f"the {name} needs the shape {list(shape)}, one value a channel, got {parameter.type}")


def _stash_dtype(stash_type: int) -> DType:
    """Returns the least precision that the statistics may have. They never have less than float32."""
    dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(stash_type))
    if dtype not in FLOATS:
        raise Decline(f"stash_type must be a float type, got {dtype.name}")
    return dtype


def _moments(b: Builder, x: Tensor, axes: Sequence[int]) -> _Moments:
    """Computes the mean and the variance in two passes, because E[x^2] - E[x]^2 cancels."""
    mean = b.lower("ReduceMean", x, list(axes))
    centred = b.lower("Sub", x, mean)
    variance = b.lower("ReduceMean", b.lower("Mul", centred, centred), list(axes))
    return _Moments(centred, mean, variance)


def _deviation(b: Builder, variance: Tensor, epsilon: float) -> Tensor:
    return b.lower("Sqrt", b.lower("Add", variance, epsilon))


def _affine(b: Builder, x: Tensor, scale: Tensor, bias: Tensor | None) -> Tensor:
    scaled = b.lower("Mul", x, b.cast(scale, x.dtype))
    if bias is None:
        return scaled
    return b.lower("Add", scaled, b.cast(bias, x.dtype))


def _moving_average(b: Builder, old: Tensor, new: Tensor, momentum: float) -> Tensor:
    kept = b.lower("Mul", b.cast(old, new.dtype), momentum)
    return b.cast(b.lower("Add", kept, b.lower("Mul", new, 1 - momentum)), old.dtype)
