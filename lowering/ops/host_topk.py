"""TopK on the host, for where the vendor's operator does not work."""

from onnx2cann.lowering.declare.checks import Checks
from onnx2cann.lowering.declare.parameters import c_name, result
from onnx2cann.lowering.ir.dtypes import F32, F64, I32, I64
from onnx2cann.lowering.ir.sizes import Size, static
from onnx2cann.lowering.ir.tensor import Array, Tensor, TensorType
from onnx2cann.lowering.ops.assembly import with_lengths
from onnx2cann.lowering.ops.host import HostOp, host
from onnx2cann.lowering.ops.topk import top_k


@host("topk.h")
class TopK(HostOp):
    """ONNX's operator. Of equal elements the first wins, and NaN counts as largest."""

    x: Tensor = c_name("self", dense=True)
    k: Size
    dim: int
    largest: bool
    values_out: Tensor = result()
    indices_out: Tensor = result()

    finds_positions = True

    def check(self, c: Checks) -> None:
        c.dtype(self.x, F32, F64, I32, I64)
        c.require(0 <= self.dim < self.x.rank, f"needs 'dim' to be an axis of {self.x.type}, got {self.dim}")
        length = self.x.static_shape[self.dim]
        c.require(0 <= static(self.k) <= length, f"needs a k from 0 to {length}, got {self.k}")
        c.contiguous(*self.outputs)

    def infer(self) -> tuple[TensorType, TensorType]:
        shape = with_lengths(self.x.shape, self.dim, self.k)
        return TensorType(self.x.dtype, shape), TensorType(I64, shape)

    def simulate(self, x: Array) -> tuple[Array, Array]:
        return top_k(x, static(self.k), self.dim, self.largest)
