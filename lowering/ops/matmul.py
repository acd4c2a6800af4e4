"""Matrix products. Only the forms with one dtype are declared."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from onnx2cann.lowering.declare.checks import Checks
from onnx2cann.lowering.declare.l0 import Chain, Operand, Products, Step
from onnx2cann.lowering.declare.op import aclnn
from onnx2cann.lowering.declare.parameters import Int8, Scalar, c_name, result
from onnx2cann.lowering.declare.reports import CANDLE, Doubt, Report
from onnx2cann.lowering.ir.dtypes import BF16, F16, F32, DType, short_name, widened
from onnx2cann.lowering.ir.sizes import always_equal
from onnx2cann.lowering.ir.tensor import Array, Tensor, TensorType, broadcast_shapes
from onnx2cann.lowering.ops.cube import CubeMath, CubeOp
from onnx2cann.lowering.target.chips import A2, F310B, SINCE_A2, Chip

MAX_MATMUL_RANK = 6
NEGLIGIBLE_FACTOR = float(np.finfo(F32).eps)  # aclnnAddmm takes an alpha or a beta up to this for 0


class MatrixProduct(CubeOp):
    """What the matrix products share."""

    @staticmethod
    def has_fp32(chip: Chip) -> bool:
        """The 310B's cube has float32, but only convolutions use it (ops-nn/matmul/common, matmul_util.cpp)."""
        return chip.family in SINCE_A2

    @staticmethod
    def reads_plain_layouts(chip: Chip) -> bool:
        """Whether the cube takes the factors as they lie. Older chips may first convert them (matmul_util.cpp)."""
        return chip.family in SINCE_A2

    def check_cube_math(self, c: Checks) -> None:
        super().check_cube_math(c)
        dtype = self.inputs[0].dtype
        c.require(self.mode != CubeMath.USE_HF32 or dtype == F32, f"has no HF32 mode for {short_name(dtype)}")


@aclnn("aclnnMatmul", "aclnn_matmul.h", "ops-nn/matmul/mat_mul_v3", unlisted=F310B)
class Matmul(MatrixProduct):
    """NumPy's `matmul`: leading axes broadcast, and a vector is one row or one column."""

    x: Tensor = c_name("self")
    mat2: Tensor
    out: Tensor = result()
    cube_math_type: Int8

    reports = (
        Report(F310B, "needs the kernel Dot, which is not registered", "ops-math/math/dot", lambda op: op.is_dot),
        Doubt(
            A2,
            "returns 561103 for a strided input of rank 3 or more",
            CANDLE,
            lambda op: any(x.rank >= 3 and not x.is_contiguous for x in op.inputs),
        ),
    )

    @property
    def mode(self) -> int:
        return self.cube_math_type

    def check(self, c: Checks) -> None:
        c.dtype([self.x, self.mat2, self.out], F16, F32, also={SINCE_A2: [BF16]})
        c.same_dtype(self.x, self.mat2)
        self.check_cube_math(c)
        c.rank([self.x, self.mat2], 1, MAX_MATMUL_RANK)
        _check_product(c, self.x, self.mat2)
        c.contiguous(self.out)

    def infer(self) -> TensorType:
        return product_type(self.x, self.mat2)

    @property
    def is_dot(self) -> bool:
        """Whether both factors are vectors. These have a kernel of their own, which ignores cubeMathType."""
        return self.x.rank == self.mat2.rank == 1

    def operand_dtype(self, chip: Chip) -> DType:
        return self.x.dtype if self.is_dot else super().operand_dtype(chip)

    def rounds_operands(self, chip: Chip) -> bool:
        return self.x.dtype != F32 if self.is_dot else super().rounds_operands(chip)

    def expand(self, l0: Chain) -> None:
        if self.is_dot:
            y = l0.vector("Dot", *map(l0.contiguous, self.inputs), out=self.out.type, passes=2 * self.x.static_size)
        else:
            y = _multiply(l0, self, self.x, self.mat2)
        l0.view_copy(y, self.out)

    def simulate(self, x: Array, mat2: Array) -> Array:
        return matrix_product(x, mat2)


@aclnn("aclnnAddmm", "aclnn_addmm.h", "ops-nn/matmul/mat_mul_v3", unlisted=F310B)
class Addmm(MatrixProduct):
    """`beta * self + alpha * (mat1 @ mat2)`. A term with a negligible factor is left out, NaNs included."""

    addend: Tensor = c_name("self")
    mat1: Tensor
    mat2: Tensor
    beta: Scalar
    alpha: Scalar
    out: Tensor = result()
    cube_math_type: Int8

    @property
    def mode(self) -> int:
        return self.cube_math_type

    def check(self, c: Checks) -> None:
        c.dtype([self.mat1, self.mat2, self.addend, self.out], F16, F32, also={SINCE_A2: [BF16]})
        c.same_dtype(self.mat1, self.mat2, self.addend)
        self.check_cube_math(c)
        c.rank([self.mat1, self.mat2], 2, 2)
        _check_product(c, self.mat1, self.mat2)
        c.rank(self.addend, 1, 2)
        lengths = zip(reversed(self.addend.static_shape), reversed(self.infer().static_shape))
        fits = all(length in (1, needed) for length, needed in lengths)
        c.require(fits, f"cannot broadcast 'self', {self.addend.type}, to the product, {self.infer()}")
        c.contiguous(self.out)

    def infer(self) -> TensorType:
        return product_type(self.mat1, self.mat2)

    def expand(self, l0: Chain) -> None:
        addend = l0.contiguous(self.addend)
        _, columns = self.out.static_shape
        is_row = self.addend.static_shape in ((columns,), (1, columns))
        if is_row and self.alpha == self.beta == 1:  # the kernel takes it as its own bias
            y = _multiply(l0, self, self.mat1, self.mat2, addend)
        else:
            if self.beta != 1:
                addend = l0.vector("Muls", addend)
            product = _multiply(l0, self, self.mat1, self.mat2)
            y = l0.vector("Add" if self.alpha == 1 else "Axpy", product, addend)
        l0.view_copy(y, self.out)

    def simulate(self, addend: Array, mat1: Array, mat2: Array) -> Array:
        if abs(self.alpha) <= NEGLIGIBLE_FACTOR:
            return np.broadcast_to(self.beta * addend, self.out.static_shape)
        y = self.alpha * matrix_product(mat1, mat2)
        return y if abs(self.beta) <= NEGLIGIBLE_FACTOR else y + self.beta * addend

    def execute(self, chip: Chip, arrays: Sequence[Any]) -> Array:
        addend, mat1, mat2 = arrays
        return self.simulate(widened(addend), self.as_operand(chip, mat1), self.as_operand(chip, mat2))


def product_type(x: Tensor, y: Tensor) -> TensorType:
    """Returns the type of `x @ y`. Raises ValueError if the two cannot be multiplied."""
    y_inner_axis = -2 if y.rank > 1 else -1
    if x.rank == 0 or y.rank == 0 or not always_equal(x.shape[-1], y.shape[y_inner_axis]):
        raise ValueError(f"the inner sizes of {x.type} and {y.type} differ")
    shape = list(broadcast_shapes(x.shape[:-2], y.shape[:-2]))
    if x.rank > 1:
        shape.append(x.shape[-2])
    if y.rank > 1:
        shape.append(y.shape[-1])
    return TensorType(x.dtype, tuple(shape))


def matrix_product(x: Array, y: Array) -> Array:
    if x.ndim > 2 and y.ndim == 2 and x.size:  # one large product instead of a small one for each batch
        return np.reshape(x.reshape(-1, len(y)) @ y, (*x.shape[:-1], -1))
    return np.asarray(x @ y)


def _check_product(c: Checks, x: Tensor, y: Tensor) -> None:
    try:
        product_type(x, y)
    except ValueError:
        c.refuse(f"needs equal inner sizes and leading axes that broadcast, got {x.type} and {y.type}")


def _multiply(l0: Chain, op: CubeOp, x: Tensor, y: Tensor, bias: Step | None = None) -> Step:
    """Adds the cube kernel. It reads a transposed matrix as it lies, and writes the result's type from any factors."""
    dtype, out = op.operand_dtype(l0.chip), product_type(x, y)

    def factor(t: Tensor) -> Operand:
        transposed = t.rank > 1 and not t.is_contiguous and t.move_axis(-1, -2).is_contiguous
        return l0.cast(l0.contiguous(t.move_axis(-1, -2) if transposed else t), dtype)

    columns = y.static_shape[-1] if y.rank > 1 else 1
    if y.rank > 2:
        kernel = "BatchMatMul"
        rows = x.static_shape[-2] if x.rank > 1 else 1
    else:  # the batches of x are further rows of one product
        kernel = "MatMul"
        rows = out.static_size // columns
    version = "V3" if l0.chip.family in SINCE_A2 else "V2"
    products = Products(times=out.static_size // (rows * columns), m=rows, k=x.static_shape[-1], n=columns)
    return l0.cube(kernel + version, factor(x), factor(y), bias, out=out, products=products)
