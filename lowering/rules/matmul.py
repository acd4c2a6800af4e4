"""MatMul and Gemm."""

from math import prod

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.guards import agree, broadcast
from onnx2cann.lowering.build.registry import FALLBACK, lowers
from onnx2cann.lowering.ir.dtypes import F32, FLOATS, HALVES, short_name
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import Size, always_equal, are_static
from onnx2cann.lowering.ir.tensor import Tensor, broadcast_shapes
from onnx2cann.lowering.ops.cube import CubeMath
from onnx2cann.lowering.ops.matmul import MAX_MATMUL_RANK, NEGLIGIBLE_FACTOR, Addmm, Matmul, product_type
from onnx2cann.passes.traits import Traits

MAX_VECTOR_PRODUCTS = 2**26  # all of them are in memory at once

_MATRIX_PRODUCT = Traits(multiplies_matrices=True, ascend_types=("MatMulV2", "BatchMatMul", "BatchMatMulV2"))


@lowers("MatMul", traits=_MATRIX_PRODUCT)
def matmul(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    x, y = _with_matching_lengths(b, x, y)
    shape = product_type(x, y).shape
    if max(x.rank, y.rank) > MAX_MATMUL_RANK:
        x, y = _as_batched_matrices(b, x, y)
    return b.reshape(b.call(Matmul(x, y, CubeMath.choose(x.dtype, b.chip, b.hf32, Matmul))), shape)


@lowers("MatMul", priority=FALLBACK)
def matmul_on_the_vector_unit(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    """The cube has no integers or float64, so those are multiplied element by element and summed."""
    x, y = _with_matching_lengths(b, x, y)
    result = product_type(x, y)
    if x.dtype in (*HALVES, F32) or result.size * x.shape[-1] > MAX_VECTOR_PRODUCTS:
        raise Decline(f"only integer and f64 products of up to {MAX_VECTOR_PRODUCTS} terms go to the vector unit")
    x, y = _as_batched_matrices(b, x, y)
    batch, inner, columns = y.shape
    terms = b.lower("Mul", b.reshape(x, (*x.shape, 1)), b.reshape(y, (batch, 1, inner, columns)))
    return b.reshape(b.lower("ReduceSum", terms, [2]), result.shape)


def _with_matching_lengths(b: Builder, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the factors with the same size wherever two lengths must match. The run checks what only it can tell."""
    if x.rank == 0 or y.rank == 0:
        return x, y
    inner_axis_of_y = max(y.rank - 2, 0)
    x, y = agree(b, x, -1, y, inner_axis_of_y)
    x_batch, y_batch = x.shape[:-2], y.shape[:-2]
    if any(map(_only_a_run_can_broadcast, reversed(x_batch), reversed(y_batch))):
        batch = broadcast_shapes(x_batch, y_batch)
        x = broadcast(b, x, (*batch, *x.shape[-2:]))
        y = broadcast(b, y, (*batch, *y.shape[-2:]))
    return x, y


def _only_a_run_can_broadcast(length: Size, other: Size) -> bool:
    """Whether it takes a run to tell how two lengths broadcast."""
    if are_static((length, other)):
        return False
    return not (always_equal(length, other) or always_equal(length, 1) or always_equal(other, 1))


def _as_batched_matrices(b: Builder, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the factors as [batch, rows, inner] and [batch, inner, columns]."""
    if x.rank == 1:
        x = b.reshape(x, (1, x.size))
    if y.rank == 1:
        y = b.reshape(y, (y.size, 1))
    batch = broadcast_shapes(x.shape[:-2], y.shape[:-2])

    def with_one_batch_axis(factor: Tensor) -> Tensor:
        matrix = factor.shape[-2:]
        return b.reshape(factor.broadcast_to((*batch, *matrix)), (prod(batch), *matrix))

    return with_one_batch_axis(x), with_one_batch_axis(y)


@lowers("Gemm", traits=_MATRIX_PRODUCT)
def gemm(
    b: Builder,
    x: Tensor,
    y: Tensor,
    addend: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    if x.rank < 1 or y.rank != 2:
        raise Decline(f"A must be a vector or more, and B a matrix, got {x.type} and {y.type}")
    if transA and x.rank > 1:
        x = x.move_axis(-1, -2)
    if transB:
        y = y.move_axis(-1, -2)
    if addend is None or beta == 0:
        return _scaled(b, b.lower("MatMul", x, y), alpha)
    x, y = _with_matching_lengths(b, x, y)
    addend.broadcast_to(product_type(x, y).shape)  # raises if it does not fit
    return b.first(
        lambda: _addmm(b, addend, x, y, beta, alpha),
        lambda: b.lower("Add", _scaled(b, b.lower("MatMul", x, y), alpha), _scaled(b, addend, beta)),
    )


def _addmm(b: Builder, addend: Tensor, x: Tensor, y: Tensor, beta: float, alpha: float) -> Tensor:
    """Makes one call of aclnnAddmm, for which the leading axes of `x` become rows."""
    if x.dtype not in FLOATS:
        raise Decline(f"aclnnAddmm would scale {short_name(x.dtype)} in floating point")
    if min(abs(alpha), abs(beta)) <= NEGLIGIBLE_FACTOR:
        raise Decline("aclnnAddmm would drop a term with so small a factor")
    if always_equal(prod(addend.shape[:-1]), 1):
        addend = b.reshape(addend, (addend.size,))
    elif x.rank != 2:
        raise Decline(f"aclnnAddmm cannot broadcast {addend.type} over the leading axes of {x.type}")
    rows = b.reshape(x, (prod(x.shape[:-1]), x.shape[-1]))
    result = b.call(Addmm(addend, rows, y, beta, alpha, CubeMath.choose(x.dtype, b.chip, b.hf32, Addmm)))
    return b.reshape(result, product_type(x, y).shape)


def _scaled(b: Builder, x: Tensor, factor: float) -> Tensor:
    if x.dtype not in FLOATS and factor != int(factor):
        raise Decline(f"ONNX does not say how {short_name(x.dtype)} scaled by {factor} is rounded")
    return x if factor == 1 else b.lower("Mul", x, factor)
