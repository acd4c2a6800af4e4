"""What the operators of the cube unit share: cubeMathType, which picks the precision of their operands."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np

from onnx2cann.lowering.declare.checks import Checks
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.ir.dtypes import BF16, F16, F32, DType, saturated, short_name, widened
from onnx2cann.lowering.ir.tensor import Array
from onnx2cann.lowering.target.chips import Chip

_SOURCE = "ops-nn/matmul/common"
_F32_MANTISSA_BITS = 23


class CubeMath(IntEnum):
    KEEP_DTYPE = 0
    ALLOW_FP32_DOWN_PRECISION = 1  # to HF32, or to float16 where the cube has no float32
    USE_FP16 = 2
    USE_HF32 = 3

    @staticmethod
    def choose(dtype: DType, chip: Chip, hf32: bool, op: "type[CubeOp] | None" = None) -> "CubeMath":
        """Returns the most exact mode that the chip has for `dtype`, in `op` if given, unless `hf32` asks for less."""
        if dtype != F32:
            return CubeMath.KEEP_DTYPE
        if not (op or CubeOp).has_fp32(chip):
            return CubeMath.ALLOW_FP32_DOWN_PRECISION
        return CubeMath.USE_HF32 if hf32 else CubeMath.KEEP_DTYPE


class CubeOp(Op):
    """Rounds the two factors as cubeMathType says, then multiplies and accumulates in float32."""

    @staticmethod
    def has_fp32(chip: Chip) -> bool:
        """Whether the operator hands float32 factors to this chip's cube."""
        return chip.has_fp32_cube

    @property
    def mode(self) -> int:
        """The `cube_math_type` that every subclass declares as its last parameter."""
        raise NotImplementedError

    def operand_dtype(self, chip: Chip) -> DType:
        """Returns the type in which the factors reach the cube. HF32 is stored as float32."""
        dtype = self.inputs[0].dtype
        if dtype == F32 and (self.mode == CubeMath.USE_FP16 or not self.has_fp32(chip)):
            return F16
        return dtype

    def rounds_operands(self, chip: Chip) -> bool:
        return self.operand_dtype(chip) != F32 or self.mode != CubeMath.KEEP_DTYPE

    def check_cube_math(self, c: Checks) -> None:
        """Checks the mode. Float32 with KEEP_DTYPE follows the source, though aclnnConvolution's page excludes it."""
        mode, dtype = self.mode, self.inputs[0].dtype
        c.require(mode in list(CubeMath), f"takes cubeMathType 0 to 3, got {mode}", source=_SOURCE)
        needs_fp32 = mode == CubeMath.USE_HF32 or (dtype == F32 and mode == CubeMath.KEEP_DTYPE)
        if (needs_fp32 and not self.has_fp32(c.chip)) or (dtype == BF16 and mode == CubeMath.USE_FP16):
            c.refuse(f"cannot compute {short_name(dtype)} with cubeMathType {mode} on this chip", source=_SOURCE)

    def as_operand(self, chip: Chip, array: Array) -> Array:
        """Returns a factor as the cube reads it, held in float32."""
        if array.dtype != F32:
            return widened(array)
        if self.operand_dtype(chip) == F16:
            return rounded_to_fp16(array, chip)
        return rounded_to_hf32(array, chip) if self.rounds_operands(chip) else array

    def execute(self, chip: Chip, arrays: Sequence[Any]) -> Any:
        return self.simulate(*(self.as_operand(chip, array) for array in arrays))

    def caveat(self, chip: Chip) -> str | None:
        if self.has_fp32(chip) or self.operand_dtype(chip) == self.inputs[0].dtype:
            return None
        if chip.has_fp32_cube:
            return "compute in float16, because the operator has no float32 form on this chip"
        return "compute in float16, because this chip's cube unit has no float32"


def rounded_to_fp16(array: Array, chip: Chip) -> Array:
    return (saturated(array) if chip.saturates else array).astype(F16).astype(F32)


def rounded_to_hf32(array: Array, chip: Chip) -> Array:
    """Rounds to the nearest, ties away from zero, like the vendor's reference (ops-nn/conv/conv2d_v2, golden.py)."""
    dropped = _F32_MANTISSA_BITS - chip.hf32_mantissa_bits
    half = 1 << (dropped - 1)
    bits = ((array.view(np.uint32) + half) >> dropped) << dropped
    return np.where(np.isnan(array), array, bits.view(F32))  # the carry would turn some NaNs into numbers
