"""The grid samplers, for channels-first tensors."""

import math
from typing import ClassVar

from onnx2cann.lowering.declare.checks import Checks
from onnx2cann.lowering.declare.l0 import Chain, Unit
from onnx2cann.lowering.declare.op import Op, aclnn
from onnx2cann.lowering.declare.parameters import c_name, result
from onnx2cann.lowering.ir.dtypes import BF16, F16, F32, F64
from onnx2cann.lowering.ir.sizes import always_equal
from onnx2cann.lowering.ir.tensor import Array, Tensor, TensorType
from onnx2cann.lowering.reference.grid_sample import Mode, Padding, grid_sample
from onnx2cann.lowering.target.chips import F310B, F310P, F950, SINCE_A2, Chip

_SAMPLES_AN_AXIS = {Mode.NEAREST: 1, Mode.LINEAR: 2, Mode.CUBIC: 4}


class GridSampler(Op):
    """What the 2D and the 3D sampler share."""

    x: Tensor = c_name("input")
    grid: Tensor
    interpolation_mode: int
    padding_mode: int
    align_corners: bool
    out: Tensor = result()

    spatial: ClassVar[int]
    last_mode: ClassVar[Mode]

    def check(self, c: Checks) -> None:
        c.same_dtype(self.x, self.grid, self.out)
        c.dtype(self.x, F16, F32, F64, also={SINCE_A2: [BF16]})
        mode, padding = self.interpolation_mode, self.padding_mode
        c.require(0 <= mode <= self.last_mode, f"takes an interpolationMode of 0 to {self.last_mode}, got {mode}")
        c.require(0 <= padding <= max(Padding), f"takes a paddingMode of 0 to {max(Padding)}, got {padding}")
        c.rank([self.x, self.grid, self.out], self.spatial + 2, self.spatial + 2)
        shape, grid_shape = self.x.static_shape, self.grid.static_shape
        c.require(shape[0] == grid_shape[0], "needs one batch size for 'input' and 'grid'")
        c.require(0 < math.prod(shape[2:]) < 2**31 - 1, "needs 1 to 2^31 - 2 samples in each input channel")
        c.require(grid_shape[-1] == self.spatial, f"needs {self.spatial} coordinates for each point of 'grid'")
        c.require(mode != Mode.CUBIC or self.runs_on_ai_core(c.chip), "has no bicubic kernel for this type and chip")

    def infer(self) -> TensorType:
        return TensorType(self.x.dtype, (*self.x.shape[:2], *self.grid.shape[1:-1]))

    def runs_on_ai_core(self, chip: Chip) -> bool:
        return chip.family in SINCE_A2 and self.x.dtype != F64

    def caveat(self, chip: Chip) -> str | None:
        return None if self.runs_on_ai_core(chip) else "run on the AI CPU, which is slow"

    def expand(self, l0: Chain) -> None:
        x, grid = l0.contiguous(self.x), l0.contiguous(self.grid)
        passes = 2 * _SAMPLES_AN_AXIS[Mode(self.interpolation_mode)] ** self.spatial
        if self.runs_on_ai_core(l0.chip):
            if l0.chip.family is not F950 or self.interpolation_mode != Mode.LINEAR:
                x = l0.vector("Transpose", x)  # the kernel reads channels last
            y = l0.vector("GridSample", x, grid, out=self.out.type, passes=passes)
        else:
            y = l0.vector(f"GridSampler{self.spatial}D", x, grid, out=self.out.type, passes=passes, unit=Unit.SCALAR)
        l0.view_copy(y, self.out)

    def simulate(self, x: Array, grid: Array) -> Array:
        return grid_sample(x, grid, Mode(self.interpolation_mode), Padding(self.padding_mode), self.align_corners)


@aclnn("aclnnGridSampler2D", "aclnn_grid_sampler2d.h", "ops-cv/image/grid_sample")
class GridSampler2D(GridSampler):
    """Samples each image at the points (x, y) of its grid, which spans it from -1 to 1."""

    spatial = 2
    last_mode = Mode.CUBIC

    def runs_on_ai_core(self, chip: Chip) -> bool:
        if chip.family not in F310B | F310P:
            return super().runs_on_ai_core(chip)
        sliding_dtype = F32 if chip.family is F310P else F16
        has_sliding_kernel = always_equal(self.x.shape[1], 32) and self.x.dtype == sliding_dtype
        fits_on_core = chip.family is F310P and self.x.dtype != F64 and math.prod(self.x.shape[1:]) < 20480
        has_default_modes = self.interpolation_mode == Mode.LINEAR and self.padding_mode == Padding.ZEROS
        return (has_sliding_kernel or fits_on_core) and has_default_modes


@aclnn("aclnnGridSampler3D", "aclnn_grid_sampler3d.h", "ops-cv/image/grid_sample", unlisted=F310B | F310P)
class GridSampler3D(GridSampler):
    """Samples each volume at the points (x, y, z) of its grid, which spans it from -1 to 1."""

    spatial = 3
    last_mode = Mode.NEAREST

    def check(self, c: Checks) -> None:
        super().check(c)
        c.format([self.x, self.out], "NCDHW", "ND")
