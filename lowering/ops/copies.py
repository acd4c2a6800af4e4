"""Copies and casts, which the builder itself inserts."""

import numpy as np

from onnx2cann.lowering.declare.ai_core import casts_on_ai_core
from onnx2cann.lowering.declare.checks import Checks
from onnx2cann.lowering.declare.l0 import Chain, unit_if
from onnx2cann.lowering.declare.op import Op, aclnn
from onnx2cann.lowering.declare.parameters import c_name, result
from onnx2cann.lowering.ir.dtypes import BF16, BOOL, F16, F32, F64, FLOATS, I8, I32, I64, INTEGERS, DType
from onnx2cann.lowering.ir.tensor import Array, Tensor, TensorType
from onnx2cann.lowering.target.chips import BEFORE_950, F310B, F310P, SINCE_A2, Chip


@aclnn("aclnnInplaceCopy", "aclnn_copy.h", "ops-math/conversion/view_copy")
class Copy(Op):
    """Copies one view into another. Only the form with equal types is declared."""

    out: Tensor = result("selfRef")
    src: Tensor

    moves_only = True

    def check(self, c: Checks) -> None:
        c.dtype([self.out, self.src], F16, F32, F64, BOOL, *INTEGERS, also={SINCE_A2: [BF16]})
        c.rank([self.out, self.src])

    def expand(self, l0: Chain) -> None:
        l0.view_copy(self.src if self.src.is_contiguous else l0.contiguous(self.src), self.out)

    def simulate(self, src: Array) -> Array:
        return src


@aclnn("aclnnCast", "aclnn_cast.h", "ops-math/math/cast", unlisted=F310B)
class Cast(Op):
    """Converts to `dtype`. Floats round to the nearest even float, and toward zero to an integer; NaN to 0."""

    x: Tensor = c_name("self")
    dtype: DType
    out: Tensor = result()

    def check(self, c: Checks) -> None:
        c.dtype([self.x, self.out], F16, F32, F64, BOOL, *INTEGERS, also={SINCE_A2: [BF16]})
        c.format(self.out, self.x.format)
        c.rank(self.x)

    def infer(self) -> TensorType:
        return TensorType(self.dtype, self.x.shape)

    def expand(self, l0: Chain) -> None:
        unit = unit_if(casts_on_ai_core(l0.chip, self.x.dtype, self.dtype))
        l0.view_copy(l0.vector("Cast", l0.contiguous(self.x), out=self.out.type, unit=unit), self.out)

    def simulate(self, x: Array) -> Array:
        if self.x.dtype in FLOATS and self.dtype in INTEGERS:
            return np.where(np.isnan(x), 0, x)
        return x  # storing the result converts it

    def caveat(self, chip: Chip) -> str | None:
        conversion = (self.x.dtype, self.dtype)
        if conversion == (I32, I8) and chip.family in BEFORE_950:
            return "are exact from int32 to int8 only for values between -2048 and 1920 on this chip"
        if conversion in ((I64, F32), (F32, I64)) and chip.family is F310P:
            return "are exact between int64 and float32 only within the range of int32 on this chip"
        return None
