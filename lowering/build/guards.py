"""Conditions on sizes. Each is decided at compile time where it can be, and otherwise by a step of every run."""

from collections.abc import Sequence

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import UNBOUNDED, Dim, at_most, equal, high, maximum, minimum
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.host import Require


def require(b: Builder, condition: int, message: str, value: int = 0) -> None:
    """Declines unless the condition holds; or if only a run can tell, makes the run check it."""
    if isinstance(condition, Dim):
        b.step(Require(condition, message, value))
    elif not condition:
        raise Decline(message.replace("{}", str(value)))


def as_length(b: Builder, size: int, bound: int | None = None) -> int:
    """A size as the length of a new axis, which is never negative and always has a bound."""
    require(b, at_most(0, size), "a length is {}, which is negative", size)
    if isinstance(size, Dim) and size.high >= UNBOUNDED:
        return limited(b, maximum(size, 0), b.max_dim if bound is None else bound)
    return maximum(size, 0)


def limited(b: Builder, size: int, bound: int) -> int:
    require(b, at_most(size, bound), f"a length is {{}}, over its bound of {bound}; raise --max-dim", size)
    return minimum(size, bound)


def conform(b: Builder, x: Tensor, shape: Sequence[int]) -> Tensor:
    """`x` under a shape that must be its own, but may spell a run-time length otherwise."""
    if x.shape == tuple(shape):
        return x
    require(b, x.rank == len(shape), f"{x.type} needs rank {len(shape)}")
    for axis, (own, wanted) in enumerate(zip(x.shape, shape)):
        require(b, equal(own, wanted), f"axis {axis} of an input has length {{}}, where {wanted} is needed", own)
    return x.with_lengths(shape)


def agree(b: Builder, x: Tensor, axis: int, y: Tensor, other_axis: int) -> tuple[Tensor, Tensor]:
    """Gives one spelling to two lengths that must be equal. Fixed ones that differ are left for the rule to refuse."""
    lengths = x.shape[axis], y.shape[other_axis]
    if equal(*lengths) == 0:
        return x, y
    first, second = list(x.shape), list(y.shape)
    first[axis] = second[other_axis] = min(lengths, key=lambda length: (isinstance(length, Dim), high(length)))
    return conform(b, x, first), conform(b, y, second)


def broadcast(b: Builder, x: Tensor, shape: Sequence[int]) -> Tensor:
    """As Tensor.broadcast_to, with a check of the lengths that only a run knows."""
    y = x.broadcast_to(shape)
    for own, wanted in zip(x.shape[::-1], y.shape[::-1]):
        require(b, maximum(equal(own, 1), equal(own, wanted)), "a length of {} does not broadcast", own)
    return y
