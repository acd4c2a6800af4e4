"""Maximum pools, and what all pools share. They are declared for batched tensors and with a value for every axis."""

from collections.abc import Sequence
from itertools import repeat
from math import prod
from typing import Any, ClassVar

import numpy as np

from onnx2cann.lowering.declare.checks import Checks
from onnx2cann.lowering.declare.l0 import Chain, in_channel_blocks
from onnx2cann.lowering.declare.op import Op, aclnn
from onnx2cann.lowering.declare.parameters import Ints, c_name, result
from onnx2cann.lowering.ir.dtypes import BF16, F16, F32, I8, I32, SIGNED, U8, U16, widened
from onnx2cann.lowering.ir.sizes import ceil_div, static, static_sizes
from onnx2cann.lowering.ir.tensor import Array, Tensor, TensorType
from onnx2cann.lowering.reference import pooling
from onnx2cann.lowering.reference.pooling import Windows
from onnx2cann.lowering.target.chips import A2, A3, BEFORE_950, F310B, F310P, F910, F950, SINCE_A2

_ARGMAX = "ops-nn/pooling/max_pool3d_with_argmax_v2"


class Pool(Op):
    """A pool over the axes after the batch and the channels. Only those two may be run-time sizes."""

    x: Tensor = c_name("self")

    dimensions: ClassVar[int] = 2

    @property
    def axes(self) -> list[Windows]:
        raise NotImplementedError

    @property
    def taps(self) -> int:
        """The number of elements in a window."""
        return prod(windows.kernel for windows in self.axes)

    @property
    def pooled(self) -> TensorType:
        return TensorType(self.x.dtype, pooling.pooled_shape(self.x.shape, self.axes))

    def infer(self) -> TensorType | Sequence[TensorType]:
        return self.pooled

    def _axes(self, kernel: Ints, stride: Ints, dilation: Ints, before: Ints, after: Ints, ceil: int) -> list[Windows]:
        lengths = static_sizes(self.x.shape[2:])
        return list(map(Windows, lengths, kernel, stride, dilation, before, after, repeat(bool(ceil))))

    def _check_windows(self, c: Checks, *arrays: Ints, half_padded: bool = True) -> None:
        c.format(self.outputs[0], self.x.format)
        c.rank(self.x, self.dimensions + 2, self.dimensions + 2)
        c.require(all(len(a) == self.dimensions for a in arrays), f"needs {self.dimensions} values in each array")
        for w in self.axes:
            c.require(min(w.kernel, w.stride, w.dilation) > 0, "needs a kernel, stride and dilation above 0")
            if half_padded:
                limit, rule = w.kernel // 2, "at most half the kernel"
            else:
                limit, rule = w.kernel - w.after, "that sum to at most the kernel"
            c.require(
                0 <= w.before <= limit and w.after >= 0,
                f"needs pads {rule}, got {w.before} and {w.after} for a kernel of {w.kernel}",
            )
            c.require(w.number > 0, f"has no room for a window of {w.span} in an axis of {w.length}")
        c.require(0 not in self.x.static_shape[1:], f"takes no empty axis but the batch, got {self.x.type}")

    def _check_undilated(self, c: Checks) -> None:
        dilations = [windows.dilation for windows in self.axes]
        c.require(set(dilations) == {1}, f"takes only dilation 1 on this chip, got {dilations}")


@aclnn("aclnnMaxPool", "aclnn_max_pool.h", "ops-nn/pooling/max_pool_v3", unlisted=F310B | F310P)
class MaxPool(Pool):
    """The maximum of each 2D window. `pads` are top, left, bottom, right."""

    kernel_shape: Ints
    strides: Ints
    auto_pad: int
    pads: Ints
    dilations: Ints
    ceil_mode: int
    out: Tensor = result()

    moves_only = True

    @property
    def axes(self) -> list[Windows]:
        return self._axes(self.kernel_shape, self.strides, self.dilations, self.pads[:2], self.pads[2:], self.ceil_mode)

    def check(self, c: Checks) -> None:
        c.dtype(self.x, F16, also={SINCE_A2: [F32], F950: [BF16, *SIGNED, U8, U16]})
        c.require(self.auto_pad == 0, f"takes only autoPad 0, got {self.auto_pad}")
        self._check_undilated(c)
        arrays = self.kernel_shape, self.strides, self.pads[2:], self.dilations
        self._check_windows(c, *arrays, half_padded=False)

    def expand(self, l0: Chain) -> None:
        x = l0.contiguous(self.x)
        if l0.chip.family is F950:
            y = l0.vector("MaxPoolV3", x, out=self.pooled, passes=self.taps)
        else:
            y = l0.vector("MaxPoolV3", l0.to_channel_blocks(x), out=in_channel_blocks(self.pooled), passes=self.taps)
            y = l0.vector("TransData", y, out=self.pooled)
        l0.view_copy(y, self.out)

    def simulate(self, x: Array) -> Array:
        return pooling.max_pool(widened(x), self.axes)


class IndexingPool(Pool):
    """A maximum pool with a second result. Padding is the same on both sides."""

    kernel_size: Ints
    stride: Ints
    padding: Ints
    dilation: Ints
    ceil_mode: bool
    out: Tensor = result()
    indices: Tensor = result()

    moves_only = True

    @property
    def axes(self) -> list[Windows]:
        return self._axes(self.kernel_size, self.stride, self.dilation, self.padding, self.padding, self.ceil_mode)

    def check(self, c: Checks) -> None:
        self._check_type(c)
        self._check_windows(c, self.kernel_size, self.stride, self.padding, self.dilation)
        if c.on(BEFORE_950):
            self._check_undilated(c)
        c.require(prod(self.x.static_shape[2:]) < 2**31, f"cannot number the planes of {self.x.type} in i32")

    def _check_type(self, c: Checks) -> None:
        c.require(c.on(SINCE_A2), "is not available on this chip")
        c.dtype(self.x, F16, F32, BF16)

    def infer(self) -> Sequence[TensorType]:
        return self.pooled, TensorType(I32, self.pooled.shape)

    def expand(self, l0: Chain) -> None:
        planar = self.dimensions == 2 and l0.chip.family is F950
        name = "MaxPoolWithArgmaxV3" if planar else "MaxPool3DWithArgmaxV2"
        step = l0.vector(name, l0.contiguous(self.x), out=self.infer(), passes=3 * self.taps)
        l0.view_copy(step, self.out)
        l0.view_copy(step, self.indices)

    def simulate(self, x: Array) -> Any:
        return pooling.max_pool_with_indices(widened(x), self.axes)


@aclnn("aclnnMaxPool2dWithIndices", "aclnn_max_pool2d_with_indices.h", _ARGMAX, unlisted=~SINCE_A2)
class MaxPool2dWithIndices(IndexingPool):
    """The maximum of each 2D window, and its position within its own plane."""


@aclnn("aclnnMaxPool3dWithArgmax", "aclnn_max_pool3d_with_argmax.h", _ARGMAX, unlisted=~SINCE_A2)
class MaxPool3dWithArgmax(IndexingPool):
    """The maximum of each 3D window, and its position within its own volume."""

    dimensions = 3

    def check(self, c: Checks) -> None:
        super().check(c)
        c.format(self.indices, self.x.format)


@aclnn("aclnnMaxPool2dWithMask", "aclnn_max_pool2d_with_indices.h", _ARGMAX, unlisted=F310B | F950)
class MaxPool2dWithMask(IndexingPool):
    """The maximum of each 2D window. `indices` is a mask in a private layout, which is simulated as zeros."""

    def check(self, c: Checks) -> None:
        super().check(c)
        c.contiguous(self.indices)
        if c.on(F310P) and self.ceil_mode:
            beyond = any(windows.rounds_up_beyond_data for windows in self.axes)
            c.require(not beyond, "cannot round up to a window beyond the data on this chip")

    def _check_type(self, c: Checks) -> None:
        c.require(not c.on(F310B | F950), "is not available on this chip")
        c.dtype(self.x, also={F310P: [F32], F910: [F16], A2 | A3: [F16, F32, BF16]})  # the 910 would round f32 to f16

    def infer(self) -> Sequence[TensorType]:
        batch, channels, height, width = self.pooled.shape
        blocks = ceil_div(static(height * width), 16) + 1  # of 32 bytes, for each tap
        return self.pooled, TensorType(I8, (batch, channels, self.taps, blocks * 32))

    def expand(self, l0: Chain) -> None:
        if l0.chip.family in A2 | A3:
            return super().expand(l0)
        x = l0.to_channel_blocks(l0.contiguous(self.x))
        y = l0.vector(
            "MaxPoolWithArgmaxV1", x, out=[in_channel_blocks(self.pooled), self.indices.type], passes=2 * self.taps
        )
        l0.view_copy(l0.vector("TransData", y, out=self.pooled), self.out)

    def simulate(self, x: Array) -> Any:
        return pooling.max_pool(widened(x), self.axes), np.zeros((), I8)
