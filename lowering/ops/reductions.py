"""Sums, products, extremes and their indices along axes, and running sums."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from onnx2cann.lowering.declare.checks import Checks
from onnx2cann.lowering.declare.l0 import Chain
from onnx2cann.lowering.declare.op import Op, aclnn
from onnx2cann.lowering.declare.parameters import Ints, c_name, result
from onnx2cann.lowering.ir.dtypes import BF16, BOOL, F16, F32, F64, I64, INTEGERS, U16, DType
from onnx2cann.lowering.ir.sizes import Size
from onnx2cann.lowering.ir.tensor import Array, Tensor, TensorType
from onnx2cann.lowering.ops.elementwise import COMMON_NUMBERS
from onnx2cann.lowering.target.chips import F310B, F310P, F950, SINCE_A2


def check_dims(c: Checks, x: Tensor, dims: Sequence[int]) -> None:
    """Requires distinct axes of x. Dims may be negative, and a scalar counts as having one."""
    rank = max(x.rank, 1)
    for dim in dims:
        c.require(-rank <= dim < rank, f"needs a dim from {-rank} to {rank - 1}, got {dim}")
    c.require(len({dim % rank for dim in dims}) == len(dims), f"takes each dim once, got {list(dims)}")


class _Reduced(NamedTuple):
    """The two parameters that every reduction has, each under names of its own."""

    dims: Sequence[int]
    are_kept: bool


class _Reduction(Op):
    """Shrinks the axes that `dims` names, or all if it names none."""

    x: Tensor = c_name("self")

    @property
    def reduces(self) -> _Reduced:
        raise NotImplementedError

    @property
    def axes(self) -> tuple[int, ...]:
        """The axes that shrink, in order and counted from the first."""
        dims, rank = self.reduces.dims, self.x.rank
        if not dims:
            return tuple(range(rank))
        return tuple(axis for axis in range(rank) if axis in dims or axis - rank in dims)

    def reduced(self, dtype: DType) -> TensorType:
        axes = self.axes
        shape: list[Size] = []
        for axis, length in enumerate(self.x.shape):
            if axis not in axes:
                shape.append(length)
            elif self.reduces.are_kept:
                shape.append(1)
        return TensorType(dtype, tuple(shape))

    def working_type(self) -> DType:
        """Returns the type in which the kernel is handed its input."""
        return self.x.dtype

    def check_not_empty(self, c: Checks) -> None:
        c.require(all(self.x.static_shape[axis] > 0 for axis in self.axes), "cannot reduce an axis of length 0")

    def infer(self) -> TensorType:
        return self.reduced(self.x.dtype)

    def expand(self, l0: Chain) -> None:
        [out] = self.outputs
        x = l0.cast(l0.contiguous(self.x), self.working_type())
        y = l0.vector(self.kernel, x, out=self.reduced(x.type.dtype), passes=self.x.static_size / out.static_size)
        l0.view_copy(l0.cast(y, out.dtype), out)

    def simulate(self, x: Array) -> Array:
        return np.reshape(self.reduce(x), self.outputs[0].static_shape)

    def reduce(self, x: Array) -> Array:
        raise NotImplementedError


def _accumulator(x: Array) -> DType:
    """Returns the type to sum in. NumPy adds outer axes one by one, which drifts in float32; the chip uses a tree."""
    return F64 if x.dtype.kind == "f" else I64


@aclnn("aclnnReduceSum", "aclnn_reduce_sum.h", "ops-math/math/reduce_sum", unlisted=F310B)
class ReduceSum(_Reduction):
    """The sum over `dims`. Only the form in which `dtype` is the input's is declared."""

    dims: Ints
    keep_dims: bool
    dtype: DType
    out: Tensor = result()

    kernel = "ReduceSumOp"

    @property
    def reduces(self) -> _Reduced:
        return _Reduced(self.dims, self.keep_dims)

    def check(self, c: Checks) -> None:
        c.dtype([self.x, self.out], *COMMON_NUMBERS, also={SINCE_A2: [BF16]})
        c.require(self.dtype == self.out.dtype, "needs 'dtype' to be the type of 'out'")
        c.rank(self.x)
        check_dims(c, self.x, self.dims)

    def reduce(self, x: Array) -> Array:
        return np.asarray(x.sum(self.axes, _accumulator(x)))


@aclnn("aclnnMean", "aclnn_mean.h", "ops-math/math/reduce_mean", unlisted=F310B)
class Mean(_Reduction):
    """The mean over `dim`. Only floats are declared: how an integer mean rounds is not documented."""

    dim: Ints
    keep_dim: bool
    dtype: DType
    out: Tensor = result()

    kernel = "ReduceMean"

    @property
    def reduces(self) -> _Reduced:
        return _Reduced(self.dim, self.keep_dim)

    def check(self, c: Checks) -> None:
        c.dtype([self.x, self.out], F16, F32, F64, also={SINCE_A2: [BF16]})
        c.require(self.dtype == self.out.dtype, "needs 'dtype' to be the type of 'out'")
        check_dims(c, self.x, self.dim)
        c.rank([self.x, self.out])

    def reduce(self, x: Array) -> Array:
        return np.asarray(x.sum(self.axes, _accumulator(x)) / (x.size / self.out.static_size))


@aclnn("aclnnProdDim", "aclnn_prod.h", "ops-math/math/reduce_prod", unlisted=F310B)
class ProdDim(_Reduction):
    """The product along one axis. Only the form in which `dtype` is the input's is declared."""

    dim: int
    keep_dim: bool
    dtype: DType
    out: Tensor = result()

    kernel = "ReduceProd"

    @property
    def reduces(self) -> _Reduced:
        return _Reduced([self.dim], self.keep_dim)

    def check(self, c: Checks) -> None:
        c.dtype(self.x, *COMMON_NUMBERS, also={SINCE_A2: [BF16]})
        c.require(self.dtype == self.out.dtype, "needs 'dtype' to be the type of 'out'")
        c.rank([self.x, self.out])
        check_dims(c, self.x, [self.dim])

    def working_type(self) -> DType:
        return F32 if self.x.dtype == F16 else self.x.dtype

    def reduce(self, x: Array) -> Array:
        return np.asarray(x.prod(self.axes))


class _Extreme(_Reduction):
    dim: Ints
    keep_dim: bool
    out: Tensor = result()

    @property
    def reduces(self) -> _Reduced:
        return _Reduced(self.dim, self.keep_dim)

    def check(self, c: Checks) -> None:
        c.same_dtype(self.x, self.out)
        c.dtype(self.x, *COMMON_NUMBERS, BOOL, also={SINCE_A2: [BF16]})
        check_dims(c, self.x, self.dim)
        self.check_not_empty(c)
        c.rank([self.x, self.out])

    def working_type(self) -> DType:
        return F32 if self.x.dtype == BOOL else self.x.dtype


@aclnn("aclnnAmax", "aclnn_amax.h", "ops-math/math/reduce_max", unlisted=F310B)
class Amax(_Extreme):
    """The largest element over `dim`, or NaN if there is one."""

    kernel = "ReduceMax"

    def reduce(self, x: Array) -> Array:
        return np.asarray(x.max(self.axes))


@aclnn("aclnnAmin", "aclnn_amin.h", "ops-math/math/reduce_min", unlisted=F310B)
class Amin(_Extreme):
    """The smallest element over `dim`, or NaN if there is one."""

    kernel = "ReduceMin"

    def reduce(self, x: Array) -> Array:
        return np.asarray(x.min(self.axes))


class _IndexOfExtreme(_Reduction):
    dim: int
    keepdim: bool
    out: Tensor = result()

    finds_positions = True

    @property
    def reduces(self) -> _Reduced:
        return _Reduced([self.dim], self.keepdim)

    def infer(self) -> TensorType:
        return self.reduced(I64)

    def expand(self, l0: Chain) -> None:
        x = l0.cast(l0.contiguous(self.x), self.working_type())
        passes = 2 * self.x.static_size / self.out.static_size  # a comparison and a selection
        l0.view_copy(l0.vector(self.kernel, x, out=self.out.type, passes=passes), self.out)


@aclnn("aclnnArgMax", "aclnn_argmax.h", "ops-math/math/arg_max_v2", unlisted=F310B)
class ArgMax(_IndexOfExtreme):
    """The first index of the largest element along `dim`."""

    kernel = "ArgMaxV2"

    def check(self, c: Checks) -> None:
        c.dtype(self.x, *COMMON_NUMBERS, also={SINCE_A2 | F310B: [BF16], F950: [U16]})
        c.rank([self.x, self.out])
        check_dims(c, self.x, [self.dim])
        self.check_not_empty(c)  # the vendor returns success, and leaves `out` unwritten

    def reduce(self, x: Array) -> Array:
        return np.asarray(x.argmax(self.dim))


@aclnn("aclnnArgMin", "aclnn_argmin.h", "ops-math/math/arg_min", unlisted=F310B)
class ArgMin(_IndexOfExtreme):
    """The first index of the smallest element along `dim`."""

    kernel = "ArgMin"

    def check(self, c: Checks) -> None:
        check_dims(c, self.x, [self.dim])
        c.dtype(self.x, *COMMON_NUMBERS, also={SINCE_A2 | F310B: [BF16]})
        highest_rank = 7 if c.on(F310P) and self.x.dtype in INTEGERS else 8
        c.rank([self.x, self.out], highest=highest_rank)
        self.check_not_empty(c)

    def working_type(self) -> DType:
        return I64 if self.x.dtype in INTEGERS else self.x.dtype

    def reduce(self, x: Array) -> Array:
        return np.asarray(x.argmin(self.dim))


@aclnn("aclnnCumsumV2", "aclnn_cumsum.h", "ops-math/math/cumsum")
class Cumsum(Op):
    """Running sums along `dim`, from the far end if `reverse`. An `exclusive` one leaves out its own element."""

    x: Tensor = c_name("self")
    dim: int
    exclusive: bool
    reverse: bool
    out: Tensor = result()

    passes = 2

    def check(self, c: Checks) -> None:
        c.dtype([self.x, self.out], *COMMON_NUMBERS, also={SINCE_A2: [BF16]})
        c.same_dtype(self.x, self.out)
        c.same_shape(self.out, self.x)
        c.rank(self.x)
        check_dims(c, self.x, [self.dim])

    def simulate(self, x: Array) -> Array:
        order = slice(None, None, -1 if self.reverse else 1)
        rows = np.atleast_1d(x).swapaxes(self.dim, 0)[order]
        if self.exclusive:
            rows = np.concatenate([np.zeros_like(rows[:1]), rows[:-1]])
        return rows.cumsum(0, _accumulator(x))[order].swapaxes(self.dim, 0).reshape(x.shape)
