"""Chains of operations with constant scalars."""

from typing import NamedTuple

import ml_dtypes
import numpy as np
import numpy.typing as npt

from onnx2cann.passes.fusions.rewrite import Rewriter, in_both_orders, rewrites
from onnx2cann.passes.graph import Node, Value

_HALF = np.finfo(np.float16)


class _WithScalar(NamedTuple):
    """The operands of `x op number`."""

    x: Value
    number: float


def scalar_of(value: Value | None) -> float | None:
    """Returns the number, if `value` is a float constant of one element."""
    if value is None or value.data is None or value.data.size != 1 or value.data.dtype.kind in "biu":
        return None
    return float(value.data.item())


def suits_any_precision(number: float) -> bool:
    """Whether float16, which has the narrowest range, holds the number with all its digits."""
    return float(_HALF.smallest_normal) <= abs(number) <= float(_HALF.max)


@rewrites("Mul", "Div")
def merge_scales(rw: Rewriter, node: Node) -> None:
    """Mul(Mul(x, a), b) -> Mul(x, a * b), and Div(Div(x, a), b) -> Div(x, a * b).

    The two do not mix: x * a / b is often a whole number that a rounded a / b would just miss, ahead of a Floor.
    """
    if (outer := _split(node)) and (first := rw.producer(outer.x, node.op)) and (inner := _split(first)):
        product = inner.number * outer.number
        if all(map(suits_any_precision, (inner.number, outer.number, product))):
            _restate(rw, node, node.op, inner.x, product, first)


@rewrites("Add", "Sub")
def merge_shifts(rw: Rewriter, node: Node) -> None:
    """Add(Add(x, a), b) -> Add(x, a + b), and likewise with Sub, if a + b is exact in any precision.

    Shifts in opposite directions stay: adding and removing a large number is a way to round.
    """
    outer = _split(node)
    first = outer and (rw.producer(outer.x, "Add") or rw.producer(outer.x, "Sub"))
    if outer and first and (inner := _split(first)):
        a, b = inner.number, outer.number
        if a * b > 0 and all(_add_exactly(a, b, dtype) for dtype in (inner.x.dtype, np.float16, ml_dtypes.bfloat16)):
            _restate(rw, node, "Add", inner.x, a + b, first)


def _add_exactly(a: float, b: float, dtype: npt.DTypeLike | None) -> bool:
    """Whether the sum, rounded to this type, is that of the rounded numbers."""
    with np.errstate(over="ignore"):
        a, b, total = (float(np.array(number, dtype)) for number in (a, b, a + b))
    return (total - a, total - b) == (b, a)


def _split(node: Node) -> _WithScalar | None:
    """Returns the node as `x op number`, if it is that. A Sub counts as adding the negated number."""
    orders = in_both_orders(node) if node.op in ("Add", "Mul") else [(node.operands[0], node.operands[1])]
    for x, constant in orders:
        if (number := scalar_of(constant)) is not None and x.has_shape_of(node.outputs[0]):
            return _WithScalar(x, -number if node.op == "Sub" else number)
    return None


def _restate(rw: Rewriter, node: Node, op: str, x: Value, number: float, absorbed: Node) -> None:
    constant = Value.constant(f"{node.outputs[0].name}.scalar", np.array(number, x.dtype))
    rw.replace(node, op, [x, constant], [absorbed])
