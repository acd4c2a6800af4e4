"""How tensors leave an If or a Loop: the block copies them into tensors that were allocated before it."""

from collections.abc import Sequence

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.guards import limited
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import Dim, Shape, Size, always_empty, always_equal, high, low, variable
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.copies import Copy
from onnx2cann.lowering.ops.host import Set


def of_one_rank(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Returns two values of one result in the same rank. Exporters give an empty one any shape, such as [0]."""
    if x.dtype == y.dtype and x.rank != y.rank and x.rank > 0 and y.rank > 0:
        new_x = _without_rows(y) if always_empty(x.shape) else x
        new_y = _without_rows(x) if always_empty(y.shape) else y
        x, y = new_x, new_y
    if x.dtype != y.dtype or x.rank != y.rank:
        raise Decline(f"one result is {x.type} or {y.type} by the path taken, and types and ranks must be fixed")
    return x, y


def _without_rows(like: Tensor) -> Tensor:
    row_shape = [0 if isinstance(length, Dim) else length for length in like.shape[1:]]
    return Tensor.empty(like.dtype, (0, *row_shape))


def shape_for_either(first: Shape, second: Shape) -> Shape:
    """Returns a shape that can take both. A length that differs, or that only a run knows, becomes a new variable."""
    return tuple(map(_length_for_either, first, second))


def _length_for_either(first: Size, second: Size) -> Size:
    if not isinstance(first, Dim) and always_equal(first, second):
        return first
    lowest = max(min(low(first), low(second)), 0)
    return variable(lowest, max(high(first), high(second)))


def assign(b: Builder, targets: Sequence[Tensor], sources: Sequence[Tensor]) -> None:
    """Copies each source into its target and sets the target's variables, all as if at once."""
    overwritten = {target.buffer for target, source in zip(targets, sources) if source != target}
    copies = []
    for target, source in zip(targets, sources):
        if source != target:
            saved = b.copy_at_run_time(source) if source.buffer in overwritten else source
            copies.append((target, saved))
    lengths: dict[Size, Size] = {}
    for target, source in copies:
        for own, new in zip(target.shape, source.shape):
            if isinstance(own, Dim):
                lengths[own] = limited(b, new, own.high)
        b.append(Copy(source).replace(out=Tensor.dense(target.buffer, source.shape)))
    if lengths:
        b.append(Set(list(lengths), list(lengths.values())))
