"""GELU, HardSwish and Mish, which exporters spell out as x times a gate.

Each exporter orders the products and sums in its own way, so they are multiplied out and compared as polynomials.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from onnx2cann.passes.fusions.rewrite import Rewriter, in_both_orders, rewrites
from onnx2cann.passes.fusions.scalars import scalar_of, suits_any_precision
from onnx2cann.passes.graph import Node, Value

Polynomial = dict[tuple[Value, ...], float]  # the coefficient of each product of values

_MAX_NODES = 12  # more than any spelling has; it bounds the work on long chains of arithmetic
_SEVEN_DIGITS = 1e-6  # to which exporters write constants such as 0.1666667
_TOLERANCES = {"float32": _SEVEN_DIGITS, "float16": 2**-10, "bfloat16": 2**-7}  # the types that aclnn fuses
_TANH_SCALE = math.sqrt(2 / math.pi)


@dataclass(frozen=True)
class _Spelling:
    """op(x) = x * (offset + scale * gate(argument, *settings)); `argument` has a coefficient for each power of x."""

    op: str
    offset: float
    scale: float
    argument: tuple[float, ...]
    settings: tuple[float, ...] = ()
    attributes: Mapping[str, str] = field(default_factory=dict)


_SPELLINGS = {
    "Erf": _Spelling("Gelu", 0.5, 0.5, (0, math.sqrt(0.5))),
    "Tanh": _Spelling("Gelu", 0.5, 0.5, (0, _TANH_SCALE, 0, 0.044715 * _TANH_SCALE), (), {"approximate": "tanh"}),
    "Clip": _Spelling("HardSwish", 0, 1 / 6, (3, 1), (0, 6)),
    "HardSigmoid": _Spelling("HardSwish", 0, 1, (0, 1), (1 / 6, 0.5)),
}


@rewrites("Mul", "Div")
def fuse_gelu_and_hard_swish(rw: Rewriter, node: Node) -> None:
    """x * (1 + Erf(x / sqrt 2)) / 2 -> Gelu(x), x * Clip(x + 3, 0, 6) / 6 -> HardSwish(x), and their other forms."""
    y = node.outputs[0]
    if y.dtype is None or not (tolerance := _TOLERANCES.get(y.dtype.name)):
        return
    absorbed: list[Node] = []
    outer = _multiply_out(rw, node, absorbed) or {}
    factors = max(outer, key=len, default=())
    if len(factors) != 2:
        return
    for x, gated in (factors, factors[::-1]):
        gate = next(filter(None, (rw.producer(gated, op) for op in _SPELLINGS)), None)
        if gate is None or not x.has_shape_of(y):
            continue
        spelling, inner = _SPELLINGS[gate.op], [gate]
        argument = _polynomial(rw, gate.operands[0], inner)
        if (
            _agree(outer, {(x,): spelling.offset, factors: spelling.scale}, tolerance)
            and _agree(argument, {(x,) * power: c for power, c in enumerate(spelling.argument)}, tolerance)
            and np.allclose(_settings(gate), spelling.settings, rtol=_SEVEN_DIGITS, atol=0)
        ):
            return rw.replace(node, spelling.op, [x], [*inner[::-1], *absorbed[::-1]], **spelling.attributes)


@rewrites("Mul")
def fuse_mish(rw: Rewriter, node: Node) -> None:
    """Mul(x, Tanh(Softplus(x))) -> Mish(x)."""
    for x, gated in in_both_orders(node):
        tanh = rw.producer(gated, "Tanh")
        if tanh and (softplus := rw.producer(tanh.inputs[0], "Softplus")) and softplus.inputs[0] is x:
            return rw.replace(node, "Mish", [x], [softplus, tanh])


def _settings(gate: Node) -> list[float]:
    """Returns Clip's bounds, with NaN for one that is not a constant, or HardSigmoid's attributes."""
    if gate.op == "Clip":
        return [math.nan if (bound := scalar_of(gate.input(index))) is None else bound for index in (1, 2)]
    if gate.op == "HardSigmoid":
        return [gate.attributes.get("alpha", 0.2), gate.attributes.get("beta", 0.5)]
    return []


def _polynomial(rw: Rewriter, value: Value, absorbed: list[Node]) -> Polynomial:
    """Returns `value` in terms of values that are read elsewhere too, or that no product or sum computes."""
    if (number := _coefficient(value)) is not None:
        return {(): number}
    node = value.producer and rw.producer(value, value.producer.op)
    if node and len(absorbed) < _MAX_NODES and (expanded := _multiply_out(rw, node, absorbed)):
        return expanded
    return {(value,): 1}


def _coefficient(value: Value | None) -> float | None:
    """Returns a constant's number, unless it is so extreme that it could overflow or flush what it multiplies."""
    number = scalar_of(value)
    return number if number is not None and (number == 0 or suits_any_precision(number)) else None


def _multiply_out(rw: Rewriter, node: Node, absorbed: list[Node]) -> Polynomial | None:
    constant = _coefficient(node.input(1))
    if not (node.op in ("Add", "Mul") or (node.op == "Div" and constant) or (node.op == "Pow" and constant in (2, 3))):
        return None
    absorbed.append(node)
    left = _polynomial(rw, node.operands[0], absorbed)
    if node.op == "Div" and constant:
        return _times(left, {(): 1 / constant})
    if node.op == "Pow":
        if len(left) != 1:
            return None
        square = _times(left, left)
        return square if constant == 2 else _times(left, square)
    right = _polynomial(rw, node.operands[1], absorbed)
    if node.op == "Mul":
        return _times(left, right)
    if any(left[term] * right[term] < 0 for term in left.keys() & right.keys()):
        return None  # terms that cancel are a way to round
    return {term: left.get(term, 0) + right.get(term, 0) for term in left | right}


def _times(left: Polynomial, right: Polynomial) -> Polynomial:
    terms: Polynomial = defaultdict(float)
    for first, second in product(left, right):
        terms[tuple(sorted(first + second, key=id))] += left[first] * right[second]
    return terms


def _agree(found: Polynomial, wanted: Polynomial, tolerance: float) -> bool:
    return all(math.isclose(found.get(term, 0), wanted.get(term, 0), rel_tol=tolerance) for term in found | wanted)
