"""aclnnTransConvolutionWeight. No routine has this call: the emitted C++ makes it while it loads a model."""

from onnx2cann.lowering.declare.checks import Checks
from onnx2cann.lowering.declare.l0 import Chain
from onnx2cann.lowering.declare.op import Op, aclnn
from onnx2cann.lowering.declare.parameters import c_name, result
from onnx2cann.lowering.ir.dtypes import F16, F32
from onnx2cann.lowering.ir.tensor import Array, Tensor, TensorType
from onnx2cann.lowering.ops.convolution import TAKE_CONVERTED_WEIGHTS, to_fractal


@aclnn(
    "aclnnTransConvolutionWeight",
    "aclnn_trans_convolution_weight.h",
    "ops-math/conversion/trans_data",
    unlisted=~TAKE_CONVERTED_WEIGHTS,
)
class TransConvolutionWeight(Op):
    """Copies a weight into the cube's layout, FRACTAL_Z, and notes that layout in the result's aclTensor."""

    weight: Tensor = c_name("weightIn")
    transposed: bool
    groups: int
    out: Tensor = result("weightOut")

    def check(self, c: Checks) -> None:
        c.rank(self.weight, 4, 4)
        c.require(not self.transposed, "takes no weight of a transposed convolution")
        c.require(1 <= self.groups <= 65535, f"takes groups from 1 to 65535, got {self.groups}")
        c.require(c.on(TAKE_CONVERTED_WEIGHTS), "does not exist on this chip")
        c.dtype(self.weight, F16, F32)
        c.dtype(self.out, F16)
        c.format([self.weight, self.out], "NCHW")
        c.contiguous(self.out)

    def infer(self) -> TensorType:
        return TensorType(F16, self.weight.shape)

    def expand(self, l0: Chain) -> None:
        l0.view_copy(to_fractal(l0, l0.cast(l0.contiguous(self.weight), F16), self.groups), self.out)

    def simulate(self, weight: Array) -> Array:
        return weight
