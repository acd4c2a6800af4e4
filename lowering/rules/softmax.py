"""Softmax and LogSoftmax."""

from onnx2cann.lowering.build.attributes import checked_axis
from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.ir.dtypes import HALVES
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.normalization import LogSoftmax, Softmax
from onnx2cann.passes.traits import Traits


@lowers("Softmax", traits=Traits(needs_float32=True, ascend_types=("SoftmaxV2",)))
def softmax(b: Builder, x: Tensor, *, axis: int = -1) -> Tensor:
    return b.call(Softmax(x, checked_axis(axis, x.rank)))


@lowers("LogSoftmax", traits=Traits(needs_float32=True, ascend_types=("LogSoftmaxV2",)))
def log_softmax(b: Builder, x: Tensor, *, axis: int = -1) -> Tensor:
    """ONNX wants the log of a probability near 1 to keep its digits, which log(1 + rest) rounds away.

    aclnnLogSoftmax has the spare digits only for half precision; wider types go through log1p(rest).
    """
    axis = checked_axis(axis, x.rank)
    if x.dtype in HALVES:
        return b.call(LogSoftmax(x, axis))
    shifted = b.lower("Sub", x, b.lower("ReduceMax", x, [axis]))
    peaks = b.cast(b.lower("Equal", shifted, 0), x.dtype)
    below_peak = b.lower("ReduceSum", b.lower("Sub", b.lower("Exp", shifted), peaks), [axis])
    further_peaks = b.lower("Sub", b.lower("ReduceSum", peaks, [axis]), 1)
    rest = b.lower("Add", below_peak, further_peaks)
    return b.lower("Sub", shifted, b.lower("Log1p", rest))
