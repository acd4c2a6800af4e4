"""Average pools. They are declared for batched tensors and with a value for every axis."""

from math import prod

import numpy as np

from onnx2cann.lowering.declare.checks import Checks
from onnx2cann.lowering.declare.l0 import CHANNEL_BLOCK, Chain, Products, Step, Unit, in_channel_blocks
from onnx2cann.lowering.declare.op import Op, aclnn
from onnx2cann.lowering.declare.parameters import Int8, Ints, c_name, result
from onnx2cann.lowering.declare.reports import CANDLE, Doubt, Report
from onnx2cann.lowering.ir.dtypes import BF16, F16, F32, F64
from onnx2cann.lowering.ir.tensor import Array, Tensor, TensorType
from onnx2cann.lowering.ops.pooling import Pool
from onnx2cann.lowering.reference import pooling
from onnx2cann.lowering.reference.pooling import Windows
from onnx2cann.lowering.target.chips import A2, A3, F310B, F310P, F910, F950, SINCE_A2

_AVERAGE = "ops-nn/pooling/avg_pool3_d"


class AveragingPool(Pool):
    """What the pools that average windows share."""

    def _means(self, x: Array, with_padding: bool, divisor: int) -> Array:
        divisors = divisor or pooling.divisors(self.axes, with_padding).astype(x.dtype)
        return pooling.sum_pool(x, self.axes) / divisors

    def _pool_channels_last(self, l0: Chain, x: Step) -> Step:
        y = l0.vector("AvgPool3D", l0.vector("Transpose", x), out=self.pooled, passes=self.taps)
        return l0.vector("Transpose", y)


@aclnn("aclnnAvgPool2d", "aclnn_avgpool2d.h", _AVERAGE, unlisted=F310B)
class AvgPool2d(AveragingPool):
    """The mean of each 2D window. Only `cubeMathType` 0, which keeps the precision, is declared."""

    kernel_size: Ints
    strides: Ints
    paddings: Ints
    ceil_mode: bool
    count_include_pad: bool
    divisor_override: int
    cube_math_type: Int8
    out: Tensor = result()

    reports = (Report(F310B, "returns 161002", CANDLE), Doubt(A2, "returns 161002", CANDLE))

    @property
    def axes(self) -> list[Windows]:
        return self._axes(self.kernel_size, self.strides, (1, 1), self.paddings, self.paddings, self.ceil_mode)

    def check(self, c: Checks) -> None:
        c.dtype(self.x, F16, also={~(F310P | F910): [F32], SINCE_A2: [BF16]})
        c.format([self.x, self.out], "NCHW")
        self._check_windows(c, self.kernel_size, self.strides, self.paddings)
        c.require(self.x.static_size > 0, "takes no empty input")
        c.require(self.cube_math_type == 0, f"is declared only for cubeMathType 0, got {self.cube_math_type}")

    def expand(self, l0: Chain) -> None:
        x = l0.contiguous(self.x)
        plane, family = self.x.static_shape[2:], l0.chip.family
        small_kernel = max(self.kernel_size) <= 20 or self.taps <= 255
        if family is F950:
            y = l0.vector("AvgPoolV2", x, out=self.pooled, passes=self.taps)
        elif self.kernel_size == plane and not any(self.paddings):
            y = l0.vector("ReduceMean", x, out=self.pooled, passes=self.taps)
        elif family in A2 | A3 and (self.ceil_mode or not small_kernel or max(plane) >= 2 * min(plane)):
            y = self._pool_channels_last(l0, x)
        elif max(self.kernel_size) > 255:
            y = l0.vector("AvgPoolV2", x, out=self.pooled, passes=self.taps, unit=Unit.SCALAR)
        else:
            y = self._pool_on_cube(l0, x)
        l0.view_copy(y, self.out)

    def _pool_on_cube(self, l0: Chain, x: Step) -> Step:
        """Pools by a convolution with an identity matrix at every tap."""
        blocked = in_channel_blocks(self.pooled)
        batch, blocks, height, width, _ = blocked.static_shape
        products = Products(times=batch * blocks, m=height * width, k=self.taps * CHANNEL_BLOCK, n=CHANNEL_BLOCK)
        y = l0.cube("Pooling", l0.to_channel_blocks(x), out=blocked, products=products)
        if not self.count_include_pad and not self.divisor_override:
            y = l0.vector("AvgPoolUpdate", y)
        return l0.vector("TransData", y, out=self.pooled)

    def simulate(self, x: Array) -> Array:
        return self._means(x, self.count_include_pad, self.divisor_override)


@aclnn("aclnnAvgPool3d", "aclnn_avgpool3d.h", _AVERAGE, unlisted=F310B | F910)
class AvgPool3d(AveragingPool):
    """The mean of each 3D window."""

    kernel_size: Ints
    stride: Ints
    padding: Ints
    ceil_mode: bool
    count_include_pad: bool
    divisor_override: int
    out: Tensor = result()

    dimensions = 3
    reports = (Report(F310B, "has no registered kernel and no AI CPU fallback", f"{_AVERAGE}, avgpool3d.cpp"),)

    @property
    def axes(self) -> list[Windows]:
        return self._axes(self.kernel_size, self.stride, (1, 1, 1), self.padding, self.padding, self.ceil_mode)

    def check(self, c: Checks) -> None:
        c.dtype(self.x, F16, F32, also={SINCE_A2: [BF16]})
        self._check_windows(c, self.kernel_size, self.stride, self.padding)
        fits = all(windows.kernel <= windows.length for windows in self.axes)
        c.require(fits, f"needs a kernel no larger than the input, got {list(self.kernel_size)} for {self.x.type}")

    def expand(self, l0: Chain) -> None:
        x = l0.contiguous(self.x)
        if l0.chip.family is F950:
            l0.view_copy(l0.vector("AvgPool3D", x, out=self.pooled, passes=self.taps), self.out)
        else:
            l0.view_copy(self._pool_channels_last(l0, x), self.out)

    def simulate(self, x: Array) -> Array:
        return self._means(x, self.count_include_pad, self.divisor_override)


@aclnn("aclnnGlobalAveragePool", "aclnn_global_average_pool.h", "ops-math/math/reduce_mean", unlisted=F310B)
class GlobalAveragePool(Op):
    """The mean over every axis after the channels."""

    x: Tensor = c_name("self")
    out: Tensor = result()

    def check(self, c: Checks) -> None:
        c.dtype(self.x, F16, F32, F64, also={SINCE_A2: [BF16]})
        c.format(self.x, "ND", "NCHW", "NCDHW")
        c.format(self.out, self.x.format)
        c.rank(self.x, 4, 8)

    def infer(self) -> TensorType:
        return TensorType(self.x.dtype, self.x.shape[:2] + (1,) * (self.x.rank - 2))

    def expand(self, l0: Chain) -> None:
        pixels = prod(self.x.static_shape[2:])
        mean = l0.vector("ReduceMean", l0.contiguous(self.x), out=self.out.type, passes=pixels)
        l0.view_copy(mean, self.out)

    def simulate(self, x: Array) -> Array:
        return np.asarray(x.sum(tuple(range(2, x.ndim)), keepdims=True) / prod(x.shape[2:]))
