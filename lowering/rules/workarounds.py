"""Other calls with the same meaning, for a call that is reported broken or has failed on the user's board.

A function whose rules have an alternative of their own, as aclnnGather and aclnnLayerNorm do, needs none here.
"""

from collections.abc import Sequence

import numpy as np

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.registry import works_around
from onnx2cann.lowering.ir.dtypes import BOOL, F16, F32, FLOATS, I32, UNSIGNED
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import Size, always_equal
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops import activations, arithmetic, logic, maths
from onnx2cann.lowering.ops.assembly import Cat
from onnx2cann.lowering.ops.convolution import Convolution
from onnx2cann.lowering.ops.cube import CubeMath
from onnx2cann.lowering.ops.host_topk import TopK
from onnx2cann.lowering.ops.indexing import GatherV2
from onnx2cann.lowering.ops.matmul import Matmul
from onnx2cann.lowering.ops.normalization import Softmax
from onnx2cann.lowering.ops.topk import Topk
from onnx2cann.lowering.rules.activations import gelu_stepwise, softplus_stepwise
from onnx2cann.lowering.rules.casts import without_halves
from onnx2cann.lowering.rules.constants import counting


@works_around(logic.SWhere)
def select(b: Builder, op: logic.SWhere) -> Tensor:
    condition = b.cast(op.condition, BOOL)
    if op.x.dtype == BOOL:
        return b.lower("Or", b.lower("And", condition, op.x), b.lower("And", b.lower("Not", condition), op.other))
    if op.x.dtype in FLOATS:
        return _select_by_gather(b, condition, op.x, op.other)
    return _select_integers(b, condition, op.x, op.other)


def _select_integers(b: Builder, condition: Tensor, x: Tensor, other: Tensor) -> Tensor:
    mask = b.cast(condition, x.dtype)
    if _is_table_of_indices(x) and _is_table_of_indices(other):  # their difference is a weight, and cannot overflow
        return b.lower("Add", b.lower("Mul", mask, b.lower("Sub", x, other)), other)
    return b.lower("Add", b.lower("Mul", mask, x), b.lower("Mul", b.lower("Sub", 1, mask), other))


def _is_table_of_indices(x: Tensor) -> bool:
    return x.dtype.kind == "i" and x.value is not None and bool((x.value >= 0).all())


def _select_by_gather(b: Builder, condition: Tensor, x: Tensor, other: Tensor) -> Tensor:
    """Picks from both inputs laid end to end. A product with a mask would let an unselected infinity or NaN through."""
    both = b.lower("Concat", b.reshape(x, [x.size]), b.reshape(other, [other.size]), axis=0)
    table = b.constant(counting(x.type.bound.size + other.type.bound.size), I32)
    in_x = b.reshape(table.slice(0, 0, x.size), x.shape)
    in_other = b.reshape(table.slice(0, x.size).with_lengths([other.size]), other.shape)
    positions = _select_integers(b, condition, in_x, in_other)
    return b.reshape(b.call(GatherV2(both, 0, b.reshape(positions, [positions.size]))), positions.shape)


@works_around(logic.LtTensor, logic.GtTensor)
def compare_the_other_way(b: Builder, op: logic.LtTensor | logic.GtTensor) -> Tensor:
    smaller, larger = (op.x, op.other) if isinstance(op, logic.LtTensor) else (op.other, op.x)
    if smaller.dtype not in FLOATS:
        return b.lower("Not", b.lower("GreaterOrEqual", smaller, larger))
    differ = b.lower("Not", b.lower("Equal", smaller, larger))  # a comparison with NaN must stay false
    return b.lower("And", b.lower("GreaterOrEqual", larger, smaller), differ)


@works_around(Topk)
def top_k(b: Builder, op: Topk) -> Sequence[Tensor]:
    """Only the best element has another function on the device."""
    axis = op.dim % op.x.rank

    def on_device() -> Sequence[Tensor]:
        ranks_nan_first = not op.largest and op.x.dtype in FLOATS  # aclnnArgMin does; in a TopK it is the largest
        if not always_equal(op.k, 1) or ranks_nan_first:
            raise Decline("")
        extreme = "Max" if op.largest else "Min"
        return b.lower(f"Reduce{extreme}", op.x, [axis]), b.lower(f"Arg{extreme}", op.x, axis=axis)

    def on_host() -> Sequence[Tensor]:
        is_narrow_integer = op.x.dtype not in FLOATS and op.x.dtype.itemsize < 4
        x = b.cast(op.x, I32) if is_narrow_integer else without_halves(b, op.x)
        values, indices = b.call_all(TopK(x, op.k, axis, op.largest))
        return b.cast(values, op.x.dtype), indices

    return b.first(on_device, on_host)


@works_around(activations.Softplus)
def softplus(b: Builder, op: activations.Softplus) -> Tensor:
    if op.beta != 1:
        raise Decline("")
    return b.cast(softplus_stepwise(b, without_halves(b, op.x)), op.x.dtype)


@works_around(activations.Mish)
def mish(b: Builder, op: activations.Mish) -> Tensor:
    x = without_halves(b, op.x)
    return b.cast(b.lower("Mul", b.lower("Tanh", b.lower("Softplus", x)), x), op.x.dtype)


@works_around(activations.Sigmoid)
def sigmoid(b: Builder, op: activations.Sigmoid) -> Tensor:
    x = without_halves(b, op.x)

    def stepwise() -> Tensor:
        return b.lower("Reciprocal", b.lower("Add", b.lower("Exp", b.lower("Neg", x)), 1))

    return b.cast(b.first(lambda: b.call(activations.Sigmoid(x)), stepwise), op.x.dtype)


@works_around(activations.GeluV2)
def gelu(b: Builder, op: activations.GeluV2) -> Tensor:
    return b.cast(gelu_stepwise(b, without_halves(b, op.x), bool(op.approximate)), op.x.dtype)


@works_around(Softmax)
def softmax(b: Builder, op: Softmax) -> Tensor:
    x = without_halves(b, op.x)
    powers = b.lower("Exp", b.lower("Sub", x, b.lower("ReduceMax", x, [op.dim])))
    return b.cast(b.lower("Div", powers, b.lower("ReduceSum", powers, [op.dim])), op.x.dtype)


@works_around(maths.Neg)
def negate(b: Builder, op: maths.Neg) -> Tensor:
    return b.lower("Mul", op.x, -1)


@works_around(arithmetic.Adds)
def add_as_tensor(b: Builder, op: arithmetic.Adds) -> Tensor:
    return b.call(arithmetic.Add(op.x, b.constant(op.other, op.x.dtype), op.alpha))


@works_around(arithmetic.Muls)
def multiply_as_tensor(b: Builder, op: arithmetic.Muls) -> Tensor:
    return b.call(arithmetic.Mul(op.x, b.constant(op.other, op.x.dtype)))


@works_around(arithmetic.Add, arithmetic.Sub)
def with_opposite_sign(b: Builder, op: arithmetic.Add | arithmetic.Sub) -> Tensor:
    if op.x.dtype in UNSIGNED:
        raise Decline("")
    opposite = arithmetic.Sub if isinstance(op, arithmetic.Add) else arithmetic.Add
    return b.call(opposite(op.x, op.other, -op.alpha))


@works_around(Cat)
def pad_and_add(b: Builder, op: Cat) -> Tensor:
    length = op.out.shape[op.dim]
    padded = []
    start: Size = 0
    for piece in op.tensors:
        stop = start + piece.shape[op.dim]
        padded.append(b.lower("Pad", piece, [start, length - stop], None, [op.dim]))
        start = stop
    return b.lower("Sum", *padded)


@works_around(Matmul)
def dot(b: Builder, op: Matmul) -> Tensor:
    if not op.is_dot:
        raise Decline("")
    terms = b.lower("Mul", without_halves(b, op.x), without_halves(b, op.mat2))
    return b.cast(b.lower("ReduceSum", terms, [0], keepdims=0), op.x.dtype)


@works_around(Convolution)
def float32_from_hf32(b: Builder, op: Convolution) -> Tensor:
    """Splits each operand into a head that HF32 holds exactly and a rest. Three products keep float32's accuracy."""
    if op.x.dtype != F32 or op.mode != CubeMath.KEEP_DTYPE:
        raise Decline("")

    def head_and_rest(x: Tensor) -> tuple[Tensor, Tensor]:
        largest = float(np.finfo(F16).max)
        head = b.cast(b.cast(b.lower("Clip", x, -largest, largest), F16), F32)
        return head, b.lower("Sub", x, head)

    def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        operands = {"x": x.channels_first(), "weight": weight.channels_first(), "bias": bias}
        return b.call(op.replace(**operands, cube_math_type=int(CubeMath.USE_HF32)))

    (x_head, x_rest), (weight_head, weight_rest) = head_and_rest(op.x), head_and_rest(op.weight)
    correction = b.lower("Add", product(x_rest, op.weight), product(x_head, weight_rest))
    return b.lower("Add", product(x_head, weight_head, op.bias), correction)
