"""Keeps rounding from choosing the winner of a pooling window.

When a pool's indices are used, the last bit of a near tie moves a whole value to another pixel. So in such a
program equal windows must give equal results, with little rounding. The compiled direct convolution sums each window in
the same short blocks. NumPy's BLAS has no fixed order, so there convolutions sum in float64 and round once.
"""

from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.ir.dtypes import F64
from onnx2cann.lowering.ir.tensor import Array
from onnx2cann.lowering.ops.convolution import Convolution
from onnx2cann.lowering.ops.pooling import MaxPool2dWithIndices, MaxPool3dWithArgmax
from onnx2cann.lowering.ops.unpooling import Put


def needs_exact_sums(op: Op) -> bool:
    """Whether the call is part of unpooling. Put unpools on the chips that have no pool with indices."""
    return isinstance(op, MaxPool2dWithIndices | MaxPool3dWithArgmax | Put)


class _ExactConvolution(Convolution):
    def simulate(self, x: Array, weight: Array, bias: Array | None) -> Array:
        return super().simulate(x.astype(F64), weight.astype(F64), bias).astype(x.dtype)


def with_exact_sums(op: Convolution) -> Convolution:
    """Returns the same call, with a NumPy meaning that sums in float64."""
    exact = object.__new__(_ExactConvolution)
    vars(exact).update(vars(op))
    return exact
