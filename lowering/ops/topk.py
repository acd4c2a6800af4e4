"""The largest or smallest elements along an axis."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from onnx2cann.lowering.declare.checks import Checks
from onnx2cann.lowering.declare.l0 import Chain, Step
from onnx2cann.lowering.declare.op import Op, aclnn
from onnx2cann.lowering.declare.parameters import c_name, result
from onnx2cann.lowering.declare.reports import CANDLE, Report
from onnx2cann.lowering.ir.dtypes import BF16, F16, F32, I32, I64, U16, U32, U64, saturated
from onnx2cann.lowering.ir.sizes import Size, static
from onnx2cann.lowering.ir.tensor import Array, Tensor, TensorType
from onnx2cann.lowering.ops.elementwise import COMMON_NUMBERS
from onnx2cann.lowering.ops.reductions import check_dims
from onnx2cann.lowering.target.chips import F310B, F910, F950, SINCE_A2, Chip


@aclnn("aclnnTopk", "aclnn_topk.h", "ops-nn/index/gather_elements", unlisted=F310B)
class Topk(Op):
    """The `k` largest or smallest elements along `dim`, in order, and their indices. NaN counts as largest."""

    x: Tensor = c_name("self")
    k: Size
    dim: int
    largest: bool
    sorted: bool
    values_out: Tensor = result()
    indices_out: Tensor = result()

    finds_positions = True
    reports = (Report(F310B, "returns 561103", CANDLE),)

    def check(self, c: Checks) -> None:
        c.rank(self.x, 1)
        check_dims(c, self.x, [self.dim])
        length = self.x.static_shape[self.dim]
        c.require(0 <= static(self.k) <= length, f"needs a k from 0 to {length}, got {self.k}")
        c.dtype(self.x, *COMMON_NUMBERS, also={SINCE_A2: [BF16], F950: [U16, U32, U64]})
        c.require(self.sorted, "is documented only for sorted=true")

    def infer(self) -> tuple[TensorType, TensorType]:
        shape = list(self.x.shape)
        shape[self.dim] = self.k
        return TensorType(self.x.dtype, tuple(shape)), TensorType(I64, tuple(shape))

    def expand(self, l0: Chain) -> None:
        def swapped(step: Step, type: TensorType) -> Step:
            """Exchanges `dim` with the last axis, along which the kernel works."""
            if self.dim in (-1, self.x.rank - 1):
                return step
            return l0.vector("Transpose", step, out=type)

        x = l0.cast(l0.contiguous(self.x), F16 if self._ranks_in_f16(l0.chip) else self.x.dtype)
        values = TensorType(x.type.dtype, self.values_out.shape)
        indices = TensorType(I32, self.values_out.shape)
        passes = self.x.static_size / values.static_size * math.log2(2 * static(self.k))
        top = l0.vector("Topk", swapped(x, x.type), out=[values, indices], passes=passes, kernel="TopKV2")
        l0.view_copy(l0.cast(swapped(top, values), self.x.dtype), self.values_out)
        l0.view_copy(l0.vector("Cast", swapped(top, indices), out=self.indices_out.type), self.indices_out)

    def execute(self, chip: Chip, arrays: Sequence[Any]) -> Any:
        [x] = arrays
        if self._ranks_in_f16(chip):
            x = saturated(x).astype(F16)
        return super().execute(chip, [x])

    def simulate(self, x: Array) -> tuple[Array, Array]:
        return top_k(x, static(self.k), self.dim, self.largest)

    def caveat(self, chip: Chip) -> str:
        ties = "may order equal values differently on a device: the vendor does not say that the lower index wins"
        return f"round float32 to float16 on this chip, and {ties}" if self._ranks_in_f16(chip) else ties

    def _ranks_in_f16(self, chip: Chip) -> bool:
        """Whether float32 is ranked as float16, for which alone the 910's AI core has a kernel.

        Only a small k of a large tensor goes to the AI CPU instead.
        """
        return chip.family is F910 and self.x.dtype == F32 and (self.x.size <= 32768 or self.k >= 8)


def top_k(x: Array, k: int, dim: int, largest: bool) -> tuple[Array, Array]:
    """Returns the values and their indices. Of equal elements the first wins."""
    rows = x.swapaxes(dim, -1)
    is_one_row = rows.shape[-1] == rows.size
    if largest and is_one_row and 0 < k < rows.size:  # sorts only the elements that can be among the k
        kth_largest = np.partition(rows.ravel(), -k)[-k]
        contenders = np.flatnonzero(~(rows < kth_largest))  # unlike `>=`, this keeps NaN
        order = contenders[_falling_order(rows[..., contenders])]
    elif largest:
        order = _falling_order(rows)
    else:
        order = rows.argsort(kind="stable")
    indices = order[..., :k].swapaxes(dim, -1)
    return np.take_along_axis(x, indices, dim), indices


def _falling_order(rows: Array) -> Array:
    """Returns the indices that sort each row downward, with equal elements in their own order."""
    reversed_rising = rows[..., ::-1].argsort(kind="stable")
    return np.asarray(rows.shape[-1] - 1 - reversed_rising[..., ::-1])
