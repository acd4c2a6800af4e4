"""Chains of operations with constant scalars."""

import numpy as np

from onnx2cann.passes.fusions.rewrite import Rewriter, rewrites
from onnx2cann.passes.graph import Node, Value

_HALF = np.finfo(np.float16)


def scalar_of(value: Value | None) -> float | None:
    """The number, if `value` is a float constant of one element."""
    if value is None or value.data is None or value.data.size != 1 or value.data.dtype.kind in "biu":
        return None
    return float(value.data.item())


@rewrites("Mul", "Div")
def merge_scales(rw: Rewriter, node: Node) -> None:
    """Mul(Mul(x, a), b) -> Mul(x, a * b), and Div(Div(x, a), b) -> Div(x, a * b).

    The two do not mix: x * a / b is often a whole number that a rounded a / b would just miss, ahead of a Floor.
    """
    if (outer := _split(node)) and (first := rw.producer(outer[0], node.op)) and (inner := _split(first)):
        product = inner[1] * outer[1]
        if float(_HALF.smallest_normal) <= abs(product) <= float(_HALF.max):  # safe in any precision
            _restate(rw, node, node.op, inner[0], product, first)


@rewrites("Add", "Sub")
def merge_shifts(rw: Rewriter, node: Node) -> None:
    """Add(Add(x, a), b) -> Add(x, a + b), and likewise with Sub, if a + b is exact.

    Shifts in opposite directions stay: adding and removing a large number is a way to round.
    """
    outer = _split(node)
    first = outer and (rw.producer(outer[0], "Add") or rw.producer(outer[0], "Sub"))
    if outer and first and (inner := _split(first)):
        a, b = inner[1], outer[1]
        with np.errstate(over="ignore"):
            total = float(np.array(a + b, inner[0].dtype))
        if a * b > 0 and (total - a, total - b) == (b, a):
            _restate(rw, node, "Add", inner[0], total, first)


def _split(node: Node) -> tuple[Value, float] | None:
    """The x and c of `x op c`, where a Sub counts as adding -c."""
    for x, constant in (node.operands, node.operands[::-1])[: 2 if node.op in ("Add", "Mul") else 1]:
        if (number := scalar_of(constant)) is not None and x.shape == node.outputs[0].shape:
            return x, -number if node.op == "Sub" else number
    return None


def _restate(rw: Rewriter, node: Node, op: str, x: Value, number: float, absorbed: Node) -> None:
    constant = Value.constant(f"{node.outputs[0].name}.scalar", np.array(number, x.dtype))
    rw.replace(node, op, [x, constant], [absorbed])
