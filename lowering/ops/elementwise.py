"""What the element-wise operators share.

Only the forms whose operands have one type are declared, and `dtypes` may leave out types that no rule needs.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any, ClassVar

import numpy as np

from onnx2cann.lowering.declare.checks import Checks
from onnx2cann.lowering.declare.l0 import Chain, Unit
from onnx2cann.lowering.declare.op import Declaration, InPlace, Op, aclnn
from onnx2cann.lowering.declare.parameters import c_name, result
from onnx2cann.lowering.ir.dtypes import BF16, F16, F32, F64, SIGNED, U8, DType
from onnx2cann.lowering.ir.sizes import same_shape
from onnx2cann.lowering.ir.tensor import Shape, Tensor, TensorType, broadcast_shapes
from onnx2cann.lowering.target.chips import F310B, F310P, NO_FAMILY, SINCE_A2, Family

BOTH_310 = F310B | F310P
CORE_FLOATS = (F16, F32)
IEEE_FLOATS = (F16, F32, F64)
COMMON_NUMBERS = (*IEEE_FLOATS, *SIGNED, U8)

MoreDtypes = Mapping[Family, Sequence[DType]]  # the types that only some families take


def elementwise(
    source: str,
    *,
    unlisted: Family = NO_FAMILY,
    header: str = "",
    in_place: str | None = "selfRef",
    in_place_unlisted: Family | None = None,
) -> Callable[[Declaration], Declaration]:
    """Declares a function as `aclnn` does, by the vendor's naming habits.

    The class X is aclnnX, and its header is named after the folder of its source. Its twin is aclnnInplaceX, whose
    first parameter is called `in_place`; None says that there is no twin.
    """

    def register(op: Declaration) -> Declaration:
        twin = InPlace(f"aclnnInplace{op.__name__}", in_place, in_place_unlisted) if in_place else None
        file = f"aclnn_{header or PurePosixPath(source).name}.h"
        return aclnn(f"aclnn{op.__name__}", file, source, unlisted=unlisted, in_place=twin)(op)

    return register


def common_shape(tensors: Sequence[Tensor]) -> Shape:
    """Returns the shape to which all the tensors broadcast."""
    shape = tensors[0].shape
    if all(x.rank == 0 or same_shape(x.shape, shape) for x in tensors):
        return shape
    return broadcast_shapes(*(x.shape for x in tensors))


class Elementwise(Op):
    """One kernel over inputs that broadcast."""

    dtypes: ClassVar[Sequence[DType]] = IEEE_FLOATS
    more_dtypes: ClassVar[MoreDtypes] = {SINCE_A2: [BF16]}
    lowest_rank: ClassVar[int] = 0
    keeps_format: ClassVar[bool] = False  # whether `out` must have the input's format
    strided_out: ClassVar[bool] = True  # whether the vendor documents a strided `out` for the plain function
    function: ClassVar[np.ufunc]  # the meaning, unless `simulate` is overridden

    @property
    def operands(self) -> list[Tensor]:
        """The inputs that share one of `dtypes`."""
        return self.inputs

    def check(self, c: Checks) -> None:
        operands = self.operands
        c.dtype(operands, *self.dtypes, also=self.more_dtypes)
        c.same_dtype(*operands)
        if self.keeps_format:
            c.format(self.outputs, self.inputs[0].format)
        c.rank(operands, self.lowest_rank)
        if not self.strided_out and self.api is self.plain_api:
            c.contiguous(*self.outputs)
        try:
            common_shape(self.inputs)
        except ValueError as mismatch:
            c.refuse(f"needs inputs of one shape after broadcasting, but {mismatch}")

    def infer(self) -> TensorType:
        return TensorType(self.inputs[-1].dtype, common_shape(self.inputs))

    def expand(self, l0: Chain) -> None:
        (out,) = self.outputs
        unit = Unit.SCALAR if self.inputs[-1].dtype == F64 else Unit.VECTOR  # float64 is left to the AI CPU
        inputs = [l0.contiguous(x) for x in self.inputs]
        name = self.kernel or type(self).__name__
        l0.view_copy(l0.vector(name, *inputs, out=out.type, passes=self.passes, unit=unit), out)

    def simulate(self, *arrays: Any, **unused: Any) -> Any:
        return self.function(*arrays)


class Unary(Elementwise):
    """An operator on one tensor. A subclass that takes scalars too declares them, and then `out` again."""

    x: Tensor = c_name("self")
    out: Tensor = result()


class Binary(Elementwise):
    """An operator on two tensors."""

    x: Tensor = c_name("self")
    other: Tensor
    out: Tensor = result()
