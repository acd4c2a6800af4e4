"""The positions of the elements that are not zero."""

import numpy as np

from onnx2cann.lowering.declare.checks import Checks
from onnx2cann.lowering.declare.l0 import Chain, Unit
from onnx2cann.lowering.declare.measuring import Measuring
from onnx2cann.lowering.declare.op import aclnn
from onnx2cann.lowering.declare.parameters import c_name, result
from onnx2cann.lowering.ir.dtypes import BF16, BOOL, F16, F32, F64, I8, I64, INTEGERS, U8, U64
from onnx2cann.lowering.ir.tensor import Array, Tensor, TensorType
from onnx2cann.lowering.target.chips import F310B, F950, SINCE_A2, Chip


@aclnn("aclnnNonzeroV2", "aclnn_nonzero_v2.h", "ops-nn/index/non_zero", unlisted=F310B)
class Nonzero(Measuring):
    """Gives a row for each axis and a column for each element found, in row-major order."""

    x: Tensor = c_name("self")
    out: Tensor = result()

    measured_axis = 1
    finds_positions = True

    def check(self, c: Checks) -> None:
        c.dtype(self.x, F16, F32, F64, BOOL, *INTEGERS, also={SINCE_A2: [BF16]})
        c.dtype(self.out, I64)
        c.rank([self.x, self.out])
        c.require(c.on(F950) or max(self.x.static_shape, default=0) < 2**31, "takes no dimension of 2^31 or more")
        fits = self.infer().static_nbytes <= 2**31
        c.require(fits, f"has room for 2 GiB of positions, too few for all of {self.x.type}")
        c.contiguous(self.out)

    def infer(self) -> TensorType:
        return TensorType(I64, (self.x.rank, self.x.size))

    def expand(self, l0: Chain) -> None:
        unit = Unit.VECTOR if self._runs_on_ai_core(l0.chip) else Unit.SCALAR
        l0.vector("NonZero", l0.contiguous(self.x), out=self.out.type, unit=unit)

    def _runs_on_ai_core(self, chip: Chip) -> bool:
        if chip.family is F950:
            return self.x.dtype not in (F64, U64)
        return chip.family in SINCE_A2 and self.x.dtype in (BOOL, F16, BF16, F32, I8, U8)

    def simulate(self, x: Array) -> Array:
        return np.argwhere(x).T
