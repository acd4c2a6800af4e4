"""Conditions on sizes. Each is decided at compile time where it can be, and otherwise by a host step of every run."""

from collections.abc import Iterable, Sequence
from math import prod

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import (
    UNBOUNDED,
    Dim,
    Size,
    always_equal,
    at_most,
    equal,
    high,
    maximum,
    minimum,
    same_shape,
)
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.host import Require


def either(first: Size, second: Size) -> Size:
    """Returns the condition that one of two conditions holds. A condition is a size that is 1 or 0."""
    return maximum(first, second)


def both(first: Size, second: Size) -> Size:
    """Returns the condition that two conditions hold."""
    return minimum(first, second)


def all_of(conditions: Iterable[Size]) -> Size:
    """Returns the condition that any number of conditions hold."""
    return prod(conditions)


def negated(condition: Size) -> Size:
    """Returns the condition that this one does not hold."""
    return 1 - condition


def never_equal(first: Size, second: Size) -> bool:
    """Returns whether two sizes differ in every run. False says only that this cannot be shown."""
    return always_equal(equal(first, second), 0)


def require(b: Builder, condition: Size, message: str, value: Size = 0) -> None:
    """Declines unless the condition holds, or makes each run check it. In the message, {} stands for `value`."""
    if isinstance(condition, Dim):
        b.append(Require(condition, message, value))
    elif not condition:
        raise Decline(message.replace("{}", str(value)))


def as_length(b: Builder, size: Size, bound: int | None = None) -> Size:
    """Returns a size as the length of a new axis, which is never negative and always has a bound.

    A size without a bound of its own gets `bound`, by default --max-dim.
    """
    require(b, at_most(0, size), "a length is {}, which is negative", size)
    length = maximum(size, 0)
    if isinstance(size, Dim) and size.high >= UNBOUNDED:
        return limited(b, length, b.options.max_dim if bound is None else bound)
    return length


def limited(b: Builder, size: Size, bound: int) -> Size:
    """Returns the size with this bound, which it is required to keep."""
    require(b, at_most(size, bound), f"a length is {{}}, over its bound of {bound}; raise --max-dim", size)
    return minimum(size, bound)


def conform(b: Builder, x: Tensor, shape: Sequence[Size]) -> Tensor:
    """Returns `x` with this shape, which must equal its own but may have other formulas for run-time lengths."""
    if same_shape(x.shape, shape):
        return x
    require(b, x.rank == len(shape), f"{x.type} needs rank {len(shape)}")
    for axis, (own, wanted) in enumerate(zip(x.shape, shape)):
        require(b, equal(own, wanted), f"axis {axis} of an input has length {{}}, where {wanted} is needed", own)
    return x.with_lengths(shape)


def agree(b: Builder, x: Tensor, axis: int, y: Tensor, other_axis: int) -> tuple[Tensor, Tensor]:
    """Returns `x` and `y` with one formula for two lengths that must be equal.

    Lengths that are never equal are left for the rule to refuse.
    """
    x_length, y_length = x.shape[axis], y.shape[other_axis]
    if never_equal(x_length, y_length):
        return x, y
    x_shape, y_shape = list(x.shape), list(y.shape)
    x_shape[axis] = y_shape[other_axis] = _more_exact(x_length, y_length)
    return conform(b, x, x_shape), conform(b, y, y_shape)


def _more_exact(first: Size, second: Size) -> Size:
    """Returns the fixed one of two equal sizes, or else the one with the lower bound."""
    if not isinstance(first, Dim):
        return first
    if not isinstance(second, Dim):
        return second
    return min(first, second, key=high)


def broadcast(b: Builder, x: Tensor, shape: Sequence[Size]) -> Tensor:
    """Returns `x.broadcast_to(shape)`, with a check of the lengths that only a run knows."""
    y = x.broadcast_to(shape)
    for own, wanted in zip(reversed(x.shape), reversed(y.shape)):
        require(b, either(equal(own, 1), equal(own, wanted)), "a length of {} does not broadcast", own)
    return y
