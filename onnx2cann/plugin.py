"""What another package needs to lower its own operator. docs/plugins.md has an example."""

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.tensor import Array, Tensor
from onnx2cann.passes.traits import Traits

__all__ = ["Array", "Builder", "Decline", "Tensor", "Traits", "lowers"]
