"""Softmax, and the normalisations by mean and variance."""

import math
from typing import NamedTuple

import numpy as np

from onnx2cann.lowering.declare.checks import Checks
from onnx2cann.lowering.declare.l0 import Chain
from onnx2cann.lowering.declare.op import Op, aclnn
from onnx2cann.lowering.declare.parameters import SizeArray, c_name, result
from onnx2cann.lowering.declare.reports import CANDLE, Report, takes
from onnx2cann.lowering.ir.dtypes import BF16, F16, F32, F64
from onnx2cann.lowering.ir.sizes import Size, StaticShape, static, static_sizes
from onnx2cann.lowering.ir.tensor import Array, Tensor, TensorType
from onnx2cann.lowering.ops.reductions import check_dims
from onnx2cann.lowering.target.chips import F310B, F310P, F910, F950, SINCE_A2


class _AlongAxis(Op):
    x: Tensor = c_name("self")
    dim: int
    out: Tensor = result()

    passes = 5

    def expand(self, l0: Chain) -> None:
        row = self.x.static_shape[self.dim] if self.x.rank else 1
        l0.view_copy(l0.vector(self.kernel, l0.contiguous(self.x), passes=self.passes, row=row), self.out)


@aclnn("aclnnSoftmax", "aclnn_softmax.h", "ops-nn/activation/softmax_v2")
class Softmax(_AlongAxis):
    """Exponentials that sum to 1 along `dim`."""

    kernel = "SoftmaxV2"

    def check(self, c: Checks) -> None:
        c.dtype([self.x, self.out], F16, F32, F64, also={SINCE_A2: [BF16]})
        check_dims(c, self.x, [self.dim])
        c.rank(self.x)

    def simulate(self, x: Array) -> Array:
        powers: Array = np.exp(x - x.max(self.dim, keepdims=True))
        powers /= powers.sum(self.dim, keepdims=True)
        return powers


@aclnn("aclnnLogSoftmax", "aclnn_logsoftmax.h", "ops-nn/activation/log_softmax_v2", unlisted=F310B)
class LogSoftmax(_AlongAxis):
    """The logarithm of the softmax along `dim`."""

    kernel = "LogSoftmaxV2"

    def check(self, c: Checks) -> None:
        check_dims(c, self.x, [self.dim])
        c.dtype([self.x, self.out], F16, F32, F64, also={SINCE_A2: [BF16]})
        c.rank([self.x, self.out], 1)

    def simulate(self, x: Array) -> Array:
        shifted: Array = x - x.max(self.dim, keepdims=True)
        shifted -= np.log(np.exp(shifted).sum(self.dim, keepdims=True))
        return shifted


@aclnn("aclnnBatchNorm", "aclnn_batch_norm.h", "ops-nn/norm/batch_norm_v3", unlisted=F310B)
class BatchNorm(Op):
    """Normalises each channel by given statistics. Only inference on NCHW, with every parameter, is declared."""

    input: Tensor
    weight: Tensor
    bias: Tensor
    running_mean: Tensor
    running_var: Tensor
    training: bool
    momentum: float
    eps: float
    output: Tensor = result()
    save_mean: Tensor | None = result()
    save_invstd: Tensor | None = result()

    def check(self, c: Checks) -> None:
        c.require(not self.training, "is declared only for training=false")
        c.require(not c.on(F310B), "takes no type on this chip")
        parameters = [self.weight, self.bias, self.running_mean, self.running_var]
        c.dtype([self.input, self.output, *parameters], F16, F32, also={SINCE_A2: [BF16]})
        c.format([self.input, self.output], "NCHW")
        c.rank([self.input, self.output], 4, 4)
        _check_parameters(c, parameters, self.input.static_shape[1:2])

    def infer(self) -> tuple[TensorType, None, None]:
        return self.input.type, None, None

    def expand(self, l0: Chain) -> None:
        x, *parameters = map(l0.contiguous, self.inputs)
        kernel = "BatchNormV3" if l0.chip.family is F950 else "BNInfer"
        y = l0.vector(kernel, x, *(l0.cast(parameter, F32) for parameter in parameters), passes=2)
        l0.view_copy(y, self.output)

    def simulate(self, x: Array, weight: Array, bias: Array, mean: Array, variance: Array) -> Array:
        y: Array = x - mean[:, None, None]
        y *= (weight / np.sqrt(variance + self.eps))[:, None, None]
        y += bias[:, None, None]
        return y


@aclnn("aclnnGroupNorm", "aclnn_group_norm.h", "ops-nn/norm/group_norm", unlisted=F310B)
class GroupNorm(Op):
    """Normalises each of `group` runs of channels in each image, then scales and shifts each channel."""

    x: Tensor = c_name("self")
    gamma: Tensor
    beta: Tensor
    images: Size = c_name("N")
    channels: Size = c_name("C")
    pixels: Size = c_name("HxW")
    group: Size
    eps: float
    out: Tensor = result()
    mean_out: Tensor = result()
    rstd_out: Tensor = result()

    def check(self, c: Checks) -> None:
        c.dtype(self.x, F16, F32, also={SINCE_A2: [BF16]})
        c.same_dtype(self.x, self.gamma, self.beta, self.out, self.mean_out, self.rstd_out)
        divides = self.group > 0 and static(self.channels) % self.group == 0
        c.require(divides, f"needs a group that divides C = {self.channels}, got {self.group}")
        c.require(self.eps > 0, f"needs an eps above 0, got {self.eps}")
        c.rank(self.x, 2)
        images, channels, *spatial = self.x.static_shape
        sizes = (images, channels, math.prod(spatial))
        given = static_sizes((self.images, self.channels, self.pixels))
        c.require(given == sizes, f"needs N, C and HxW to be {list(sizes)}")
        _check_parameters(c, [self.gamma, self.beta], (channels,))
        c.format(self.out, self.x.format)
        c.format(self.x, "ND", "NCL", "NCHW", "NCDHW")

    def infer(self) -> tuple[TensorType, TensorType, TensorType]:
        statistics = TensorType(self.x.dtype, (self.images, self.group))
        return self.x.type, statistics, statistics

    def expand(self, l0: Chain) -> None:
        dtype = F32 if l0.chip.family is F910 else self.x.dtype
        inputs = [l0.cast(l0.contiguous(tensor), dtype) for tensor in self.inputs]
        types = [TensorType(dtype, tensor.shape) for tensor in self.outputs]
        gives_variance = l0.chip.family in F310B | F910
        y = rstd = l0.vector("GroupNorm" if gives_variance else "GroupNormSilu", *inputs, out=types, passes=6)
        l0.view_copy(l0.cast(y, self.out.dtype), self.out)
        if gives_variance:
            rstd = l0.vector("Rsqrt", l0.vector("Add", y, out=self.rstd_out.type))
        l0.view_copy(y, self.mean_out)
        l0.view_copy(rstd, self.rstd_out)

    def simulate(self, x: Array, gamma: Array, beta: Array) -> tuple[Array, Array, Array]:
        images, channels, pixels = static_sizes((self.images, self.channels, self.pixels))
        y, mean, rstd = _standardised(x.reshape(images * self.group, -1), self.eps)
        y = y.reshape(images, channels, pixels)
        y *= gamma[:, None]
        y += beta[:, None]
        return y.reshape(x.shape), mean.reshape(self.mean_out.static_shape), rstd.reshape(self.rstd_out.static_shape)


@aclnn("aclnnLayerNorm", "aclnn_layer_norm.h", "ops-nn/norm/layer_norm_v4", unlisted=F310P)
class LayerNorm(Op):
    """Normalises over the trailing axes, then scales and shifts. Only the form with no statistics is declared."""

    input: Tensor
    normalized_shape: SizeArray
    weight: Tensor = c_name("weightOptional")
    bias: Tensor = c_name("biasOptional")
    eps: float
    out: Tensor = result()
    mean_out: Tensor | None = result("meanOutOptional")
    rstd_out: Tensor | None = result("rstdOutOptional")

    reports = (Report(F310B, "returns 561103 for float32", CANDLE, takes(F32)),)

    def check(self, c: Checks) -> None:
        c.dtype([self.input, self.weight, self.bias], F16, F32, also={SINCE_A2: [BF16]})
        c.require(self.weight.dtype in (F32, self.input.dtype), "needs a weight of the input's type, or f32")
        c.same_dtype(self.weight, self.bias)
        c.rank([self.input, self.out], 1)
        shape = static_sizes(self.normalized_shape)
        trailing = len(shape) > 0 and self.input.static_shape[-len(shape) :] == shape
        c.require(trailing, f"needs a normalizedShape that ends the input's, got {list(shape)}")
        _check_parameters(c, [self.weight, self.bias], shape)

    def infer(self) -> tuple[TensorType, None, None]:
        return self.input.type, None, None

    def expand(self, l0: Chain) -> None:
        kernel = "LayerNormV4" if l0.chip.family is F950 else "LayerNormV3"
        l0.view_copy(l0.vector(kernel, *map(l0.contiguous, self.inputs), passes=6), self.out)

    def simulate(self, x: Array, weight: Array, bias: Array) -> Array:
        y = _standardised(x.reshape(-1, weight.size), self.eps).rows.reshape(x.shape)
        y *= weight
        y += bias
        return y


def _check_parameters(c: Checks, parameters: list[Tensor], shape: StaticShape) -> None:
    for parameter in parameters:
        if parameter.static_shape != shape:
            c.refuse(f"needs parameters of shape {list(shape)}, got {parameter.type}")


class _Standardised(NamedTuple):
    rows: Array  # each at mean 0 and variance 1
    mean: Array
    rstd: Array  # the reciprocal of the standard deviation


def _standardised(rows: Array, eps: float) -> _Standardised:
    rows = np.ascontiguousarray(rows)  # NumPy sums pairwise only along a dense axis
    count = rows.shape[1]
    mean = rows.sum(1, keepdims=True) / max(count, 1)
    y = rows - mean
    rstd = 1 / np.sqrt(np.square(y).sum(1, keepdims=True) / count + eps)
    y *= rstd
    return _Standardised(y, mean, rstd)
