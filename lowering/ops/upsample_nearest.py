"""The aclnnUpsample operators that copy the nearest sample."""

import numpy as np

from onnx2cann.lowering.declare.checks import Checks
from onnx2cann.lowering.declare.l0 import Chain, Unit, in_channel_blocks
from onnx2cann.lowering.declare.op import aclnn
from onnx2cann.lowering.declare.parameters import Float32, SizeArray, c_name, result
from onnx2cann.lowering.ir.dtypes import BF16, F16, F32, F64, U8
from onnx2cann.lowering.ir.tensor import Array, Tensor
from onnx2cann.lowering.ops.upsample import Upsample
from onnx2cann.lowering.reference.taps import Taps
from onnx2cann.lowering.target.chips import A2, A3, F310B, F310P, F910, F950, SINCE_A2


@aclnn("aclnnUpsampleNearest2dV2", "aclnn_upsample_nearest_2d_v2.h", "ops-cv/image/upsample_nearest3d", unlisted=F310B)
class Nearest2d(Upsample):
    """Output sample j copies input sample floor(j / scale)."""

    x: Tensor = c_name("self")
    output_size: SizeArray
    scales_h: Float32
    scales_w: Float32
    out: Tensor = result()

    moves_only = True
    takes_empty_batch = True

    def check(self, c: Checks) -> None:
        c.dtype(self.x, F16, F64, U8, also={SINCE_A2: [F32, BF16], F310B: [F32]})  # the page excludes f32 elsewhere
        self._check_geometry(c, "NCHW")
        if self.x.dtype in (F64, U8):
            c.require(max(self.x.static_shape[2:]) < 2**24, "takes an input height and width below 2^24 in this type")
        else:
            self._check_dimensions(c)

    def expand(self, l0: Chain) -> None:
        x = l0.contiguous(self.x)
        if self.x.dtype in (F64, U8):
            y = self._between_transposes(l0, "ResizeNearestNeighborV2", x, Unit.SCALAR)
        elif l0.chip.family is F950:
            y = self._kernel(l0, "ResizeNearestNeighborV2", x)
        elif l0.chip.family in A2 | A3 | F310P and all(self.scales):
            y = self._kernel(l0, "UpsampleNearest3d", x)
        else:
            y = self._in_channel_blocks(l0, "ResizeNearestNeighborV2", x)
        l0.view_copy(y, self.out)

    def taps(self, in_length: int, outputs: Array, spacing: np.float32) -> Taps:
        return Taps.picking(in_length, np.floor(outputs * spacing))


class _NearestVolume(Upsample):
    x: Tensor = c_name("self")
    output_size: SizeArray
    scales_d: float
    scales_h: float
    scales_w: float
    out: Tensor = result()

    moves_only = True


@aclnn("aclnnUpsampleNearest3d", "aclnn_upsample_nearest_3d.h", "ops-cv/image/upsample_nearest3d", unlisted=F310B)
class Nearest3d(_NearestVolume):
    """Output sample j copies input sample floor(j / scale)."""

    def check(self, c: Checks) -> None:
        c.dtype(self.x, F16, F32, also={~F310P: [F64], SINCE_A2: [BF16], F950: [U8]})
        self._check_geometry(c, "NCDHW", "ND")
        self._check_dimensions(c)

    def expand(self, l0: Chain) -> None:
        unit = Unit.SCALAR if l0.chip.family in F310B | F910 else Unit.VECTOR
        l0.view_copy(self._kernel(l0, "UpsampleNearest3d", l0.contiguous(self.x), unit), self.out)

    def taps(self, in_length: int, outputs: Array, spacing: np.float32) -> Taps:
        return Taps.picking(in_length, np.floor(outputs * spacing))


@aclnn(
    "aclnnUpsampleNearestExact2d",
    "aclnn_upsample_nearest_exact2d.h",
    "ops-cv/image/upsample_nearest",
    unlisted=F310B | F910,
)
class NearestExact2d(Upsample):
    """Output sample j copies input sample floor((j + 0.5) / scale)."""

    x: Tensor = c_name("self")
    output_size: SizeArray
    scales_h: float
    scales_w: float
    out: Tensor = result()

    moves_only = True
    takes_empty_batch = True

    def check(self, c: Checks) -> None:
        c.dtype(self.x, F16, F32, also={SINCE_A2: [BF16], A2 | A3: [U8]})
        self._check_geometry(c, "NCHW", "ND")
        if c.on(F950):
            self._check_dimensions(c, 2**20, "2^20")
            blocked_x, blocked_out = in_channel_blocks(self.x.type), in_channel_blocks(self.infer())
            self._check_memory(c, blocked_x.static_size + blocked_out.static_size)
        self._check_kernel_exists(c)

    def expand(self, l0: Chain) -> None:
        x = l0.contiguous(self.x)
        if l0.chip.family is F950:
            y = self._kernel(l0, "ResizeNearestNeighborV2", x)
        else:
            y = self._between_transposes(l0, "UpsampleNearest", x)
        l0.view_copy(y, self.out)

    def taps(self, in_length: int, outputs: Array, spacing: np.float32) -> Taps:
        return Taps.picking(in_length, np.floor((outputs + 0.5) * spacing))


@aclnn(
    "aclnnUpsampleNearestExact3d",
    "aclnn_upsample_nearest_exact3d.h",
    "ops-cv/image/upsample_nearest_exact3d",
    unlisted=F310B | F910,
)
class NearestExact3d(_NearestVolume):
    """Output sample j copies input sample floor((j + 0.5) / scale)."""

    kernel = "UpsampleNearestExact3d"

    def check(self, c: Checks) -> None:
        c.dtype(self.x, F16, F32, also={SINCE_A2: [BF16]})
        self._check_geometry(c, "NCDHW", "ND")
        self._check_dimensions(c)
        self._check_kernel_exists(c)

    def taps(self, in_length: int, outputs: Array, spacing: np.float32) -> Taps:
        return Taps.picking(in_length, np.floor((outputs + 0.5) * spacing))
