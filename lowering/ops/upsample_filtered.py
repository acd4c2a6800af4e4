"""The aclnnUpsample operators that interpolate."""

import math
from collections.abc import Callable
from typing import ClassVar, Self

import numpy as np

from onnx2cann.lowering.declare.checks import Checks
from onnx2cann.lowering.declare.l0 import Chain, Products, Step, Unit
from onnx2cann.lowering.declare.op import aclnn
from onnx2cann.lowering.declare.parameters import SizeArray, c_name, result
from onnx2cann.lowering.ir.dtypes import BF16, F16, F32, F64
from onnx2cann.lowering.ir.sizes import ceil_div
from onnx2cann.lowering.ir.tensor import Array, Tensor, TensorType
from onnx2cann.lowering.ops.upsample import MAX_SHRINK, Upsample
from onnx2cann.lowering.reference.taps import LINEAR, Filter, Taps, cubic
from onnx2cann.lowering.target.chips import A2, A3, F310B, F310P, F910, F950, SINCE_A2

# The matrix kernels make fewer outputs at a time the more they shrink. This maps the largest in/out to that number.
OUTPUTS_A_TILE = {1: 128, 5: 64, 8: 48, 20: 32, math.inf: 16}


def _between_corners(in_length: int, out_length: int) -> float:
    """Returns the spacing at which the first and the last output fall on the first and the last input."""
    return (in_length - 1) / (out_length - 1) if out_length > 1 else 0


class Interpolation(Upsample):
    """Centres a filter on the position (j + 0.5) / scale - 0.5, or spreads the positions from corner to corner."""

    x: Tensor = c_name("self")
    output_size: SizeArray
    align_corners: bool
    scales_h: float
    scales_w: float
    out: Tensor = result()

    filter: ClassVar[Filter]

    @classmethod
    def forms(cls, x: Tensor, size: SizeArray) -> list[Self]:
        build: Callable[..., Self] = cls
        scales = [0] * len(size)
        return [build(x, size, align_corners, *scales) for align_corners in (False, True)]

    @property
    def spacings(self) -> list[float]:
        if self.align_corners:
            return [_between_corners(axis.in_length, axis.out_length) for axis in self._axes()]
        return super().spacings

    def taps(self, in_length: int, outputs: Array, spacing: np.float32) -> Taps:
        positions = outputs * spacing if self.align_corners else (outputs + 0.5) * spacing - 0.5
        return Taps.filtering(in_length, positions, self.filter)

    def _as_matrix_products(self, l0: Chain, name: str, x: Step) -> Step:
        """Adds a float32 step for each axis, the innermost first, that multiplies by a band of weights."""
        y = l0.cast(x, F32)
        shape = list(self.x.static_shape)
        for axis, taps in reversed(self.tables().items()):
            shrink = taps.in_length / taps.out_length
            tile = next(outputs for limit, outputs in OUTPUTS_A_TILE.items() if shrink <= limit)
            band = min(math.ceil(tile * shrink) + taps.count, taps.in_length)
            shape[axis] = taps.out_length
            rows = math.prod(shape) // taps.out_length
            products = Products(times=ceil_div(taps.out_length, tile), m=rows, k=band, n=min(tile, taps.out_length))
            y = l0.cube(name, y, out=TensorType(F32, tuple(shape)), products=products)
        return l0.cast(y, self.x.dtype)


@aclnn("aclnnUpsampleBilinear2d", "aclnn_upsample_bilinear_2d.h", "ops-cv/image/upsample_bilinear2d", unlisted=F310B)
class Bilinear2d(Interpolation):
    """Interpolates linearly between the 2 x 2 nearest samples."""

    filter = LINEAR
    passes = 7

    def check(self, c: Checks) -> None:
        c.dtype(self.x, F16, F32, also={SINCE_A2: [BF16]})  # f64 needs NHWC
        self._check_geometry(c, "NCHW")

    def expand(self, l0: Chain) -> None:
        x = l0.contiguous(self.x)
        is_bf16 = self.x.dtype == BF16
        suits_the_cube = all(self.scales) and max(self.spacings) <= MAX_SHRINK and (is_bf16 or self.scales != [2, 2])
        if l0.chip.family is F950:
            y = self._kernel(l0, "ResizeBilinearV2", x)
        elif l0.chip.family in A2 | A3 and suits_the_cube:
            y = self._as_matrix_products(l0, "UpsampleBilinear2d", x)
        else:
            y = self._in_channel_blocks(l0, "ResizeBilinearV2", l0.cast(x, F32) if is_bf16 else x)
        l0.view_copy(l0.cast(y, self.x.dtype), self.out)


@aclnn(
    "aclnnUpsampleTrilinear3d",
    "aclnn_upsample_trilinear_3d.h",
    "ops-cv/image/resize_upsample_trilinear",
    unlisted=F310B,
)
class Trilinear3d(Interpolation):
    """Interpolates linearly between the 2 x 2 x 2 nearest samples."""

    scales_d: float
    scales_h: float
    scales_w: float
    out: Tensor = result()

    filter = LINEAR
    passes = 15

    def check(self, c: Checks) -> None:
        c.dtype(self.x, F16, F32, also={F910 | A2 | A3: [F64], SINCE_A2: [BF16]})
        self._check_geometry(c, "NCDHW", "ND")
        self._check_shrinking(c)
        c.require(max(self.scales) <= MAX_SHRINK, f"takes scales up to {MAX_SHRINK}, got {max(self.scales):g}")
        self._check_sizes(c)
        c.require(math.prod(self.output_size[1:]) < 2**31, "takes fewer than 2^31 samples in an output plane")

    def expand(self, l0: Chain) -> None:
        x = l0.contiguous(self.x)
        name, family = "ResizeUpsampleTrilinear", l0.chip.family
        if family in F310B | F910 or self.x.dtype == F64:
            y = self._kernel(l0, "UpsampleTrilinear3d", x, Unit.SCALAR)
        elif family is F950:
            y = self._kernel(l0, name, x)
        elif family in A2 | A3:
            y = self._as_matrix_products(l0, name, x)
        else:
            y = self._between_transposes(l0, name, l0.cast(x, F32))
        l0.view_copy(l0.cast(y, self.x.dtype), self.out)


@aclnn("aclnnUpsampleBicubic2d", "aclnn_upsample_bicubic_2d.h", "ops-cv/image/upsample_bicubic2d")
class Bicubic2d(Interpolation):
    """Cubic convolution over the 4 x 4 nearest samples, with a = -0.75 and the edges repeated."""

    filter = cubic(-0.75)
    passes = 31

    def check(self, c: Checks) -> None:
        c.dtype(self.x, F16, F32, also={SINCE_A2: [BF16]})
        self._check_geometry(c, "NCHW", "ND")
        self._check_sizes(c)

    def expand(self, l0: Chain) -> None:
        x, family = l0.contiguous(self.x), l0.chip.family
        if family is F950:
            y = self._kernel(l0, "ResizeBicubicV2", x)
        elif family in A2 | A3 and max(self.spacings) <= 40 and min(self.spacings) <= 30:
            y = self._as_matrix_products(l0, "UpsampleBicubic2d", x)
        else:
            y = self._between_transposes(l0, "UpsampleBicubic2d" if family in F310B | F310P else "ResizeD", x)
        l0.view_copy(y, self.out)


class _Antialiased(Interpolation):
    """An interpolation whose filter widens as it shrinks.

    Samples beyond the edges are left out, and the weights are scaled to sum to 1.
    """

    def check(self, c: Checks) -> None:
        c.dtype(self.x, F16, F32, also={SINCE_A2: [BF16]})
        self._check_geometry(c, "NCHW", "ND")
        if not c.on(F950):
            self._check_dimensions(c)
            self._check_rows(c)
            self._check_shrinking(c)
        self._check_kernel_exists(c)

    def expand(self, l0: Chain) -> None:
        x = l0.contiguous(self.x)
        if l0.chip.family is F950:
            samples = math.prod(taps.count for taps in self.tables().values())
            y = l0.vector(self.kernel, x, out=self.out.type, passes=2 * samples)
        else:
            y = self._as_matrix_products(l0, self.kernel, x)
        l0.view_copy(y, self.out)

    def taps(self, in_length: int, outputs: Array, spacing: np.float32) -> Taps:
        positions = (outputs + 0.5) * spacing - 0.5
        return Taps.filtering(in_length, positions, self.filter, max(float(spacing), 1), exclude_outside=True)


@aclnn(
    "aclnnUpsampleBilinear2dAA",
    "aclnn_upsample_bilinear2d_aa.h",
    "ops-cv/image/upsample_bilinear2d_aa",
    unlisted=~SINCE_A2,
)
class Bilinear2dAA(_Antialiased):
    """Antialiased linear interpolation."""

    x: Tensor = c_name("input")
    output_size: SizeArray
    align_corners: bool
    scales_h: float
    scales_w: float
    out: Tensor = result()

    kernel = "UpsampleBilinear2dAA"
    filter = LINEAR


@aclnn(
    "aclnnUpsampleBicubic2dAA",
    "aclnn_upsample_bicubic2d_aa.h",
    "ops-cv/image/upsample_bicubic2d_aa",
    unlisted=~SINCE_A2,
)
class Bicubic2dAA(_Antialiased):
    """Antialiased cubic convolution, with a = -0.5."""

    x: Tensor
    output_size: SizeArray
    align_corners: bool
    scales_h: float
    scales_w: float
    out: Tensor = result()

    kernel = "UpsampleBicubic2dAA"
    filter = cubic(-0.5)
    takes_empty_batch = True

    def check(self, c: Checks) -> None:
        super().check(c)
        self._check_sizes(c)
