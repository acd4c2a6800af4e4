"""MatMul and Gemm."""

from math import prod

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.guards import agree, broadcast
from onnx2cann.lowering.build.registry import FALLBACK, lowers
from onnx2cann.lowering.ir.dtypes import F32, FLOATS, HALVES, short_name
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import are_static
from onnx2cann.lowering.ir.tensor import Tensor, broadcast_shapes
from onnx2cann.lowering.ops.cube import CubeMath
from onnx2cann.lowering.ops.matmul import MAX_MATMUL_RANK, NEGLIGIBLE_FACTOR, Addmm, Matmul, product_type
from onnx2cann.passes.traits import Traits

MAX_VECTOR_PRODUCTS = 2**26  # all of them are in memory at once


_PRODUCT = Traits(multiplies_matrices=True, ascend_types=("MatMulV2", "BatchMatMul", "BatchMatMulV2"))


@lowers("MatMul", traits=_PRODUCT)
def matmul(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    x, y = _fitted(b, x, y)
    shape = product_type(x, y).shape
    if max(x.rank, y.rank) > MAX_MATMUL_RANK:
        x, y = _as_stacks(b, x, y)
    return b.reshape(b.call(Matmul(x, y, CubeMath.choose(x.dtype, b.chip, b.hf32, Matmul))), shape)


@lowers("MatMul", priority=FALLBACK)
def matmul_on_the_vector_unit(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    """The cube has no integers or float64, so those are multiplied element by element and summed."""
    x, y = _fitted(b, x, y)
    result = product_type(x, y)
    if x.dtype in (*HALVES, F32) or result.size * x.shape[-1] > MAX_VECTOR_PRODUCTS:
        raise Decline(f"only integer and f64 products of up to {MAX_VECTOR_PRODUCTS} terms go to the vector unit")
    x, y = _as_stacks(b, x, y)
    terms = b.lower("Mul", b.reshape(x, (*x.shape, 1)), b.reshape(y, (y.shape[0], 1, *y.shape[1:])))
    return b.reshape(b.lower("ReduceSum", terms, [2]), result.shape)


def _fitted(b: Builder, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """The factors with one spelling for the lengths that only a run can tell apart."""
    if not x.rank or not y.rank:
        return x, y
    x, y = agree(b, x, -1, y, max(y.rank - 2, 0))
    if any(m != n and 1 not in (m, n) and not are_static((m, n)) for m, n in zip(x.shape[-3::-1], y.shape[-3::-1])):
        batch = broadcast_shapes(x.shape[:-2], y.shape[:-2])
        x, y = (broadcast(b, t, (*batch, *t.shape[-2:])) for t in (x, y))
    return x, y


def _as_stacks(b: Builder, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """The factors as [batch, m, k] and [batch, k, n]."""
    x = b.reshape(x, (1, x.size)) if x.rank == 1 else x
    y = b.reshape(y, (y.size, 1)) if y.rank == 1 else y
    batch = broadcast_shapes(x.shape[:-2], y.shape[:-2])
    x, y = (b.reshape(t.broadcast_to((*batch, *t.shape[-2:])), (prod(batch), *t.shape[-2:])) for t in (x, y))
    return x, y


@lowers("Gemm", traits=_PRODUCT)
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
    x, y = x.move_axis(-1, -2) if transA and x.rank > 1 else x, y.move_axis(-1, -2) if transB else y
    if addend is None or beta == 0:
        return _scaled(b, b.lower("MatMul", x, y), alpha)
    x, y = _fitted(b, x, y)
    addend.broadcast_to(product_type(x, y).shape)  # raises if it does not fit
    return b.first(
        lambda: _addmm(b, addend, x, y, beta, alpha),
        lambda: b.lower("Add", _scaled(b, b.lower("MatMul", x, y), alpha), _scaled(b, addend, beta)),
    )


def _addmm(b: Builder, addend: Tensor, x: Tensor, y: Tensor, beta: float, alpha: float) -> Tensor:
    """One call, for which the leading axes of `x` become rows."""
    if x.dtype not in FLOATS:
        raise Decline(f"aclnnAddmm would scale {short_name(x.dtype)} in floating point")
    if min(abs(alpha), abs(beta)) <= NEGLIGIBLE_FACTOR:
        raise Decline("aclnnAddmm would drop a term with so small a factor")
    if prod(addend.shape[:-1]) == 1:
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
