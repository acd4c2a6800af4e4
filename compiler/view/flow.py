"""Recovers the flow of data between calls that share and overwrite buffers."""

from collections import defaultdict
from typing import NamedTuple

from onnx2cann.lowering.ir.sizes import always_empty
from onnx2cann.lowering.ir.tensor import Buffer, Tensor
from onnx2cann.lowering.ops.host import Block, End
from onnx2cann.lowering.routine import Call


class Write(NamedTuple):
    source: Call | str  # or the name of an input
    tensor: Tensor


class Flow:
    """Records writes in program order, and tells which of them a read sees."""

    def __init__(self) -> None:
        self._writes: dict[Buffer, list[Write]] = defaultdict(list)
        self._before_blocks: list[dict[Buffer, list[Write]]] = []  # the writes at the start of each open block

    def follow_control(self, call: Call) -> None:
        """Opens or closes a block. An If or a While may not run, so what it overwrites is seen again after its End."""
        if isinstance(call.op, Block):
            self._before_blocks.append(dict(self._writes))
        elif isinstance(call.op, End):
            for buffer, earlier in self._before_blocks.pop().items():
                self._writes[buffer] = list(dict.fromkeys([*earlier, *self._writes[buffer]]))

    def write(self, source: Call | str, y: Tensor) -> None:
        surviving = [write for write in self._writes[y.buffer] if not _covers(y, write.tensor)]
        self._writes[y.buffer] = [*surviving, Write(source, y)]

    def read(self, x: Tensor) -> list[Write]:
        """Returns the writes that `x` sees, in the order in which they lie in memory. A weight sees none."""
        seen = [write for write in self._writes[x.buffer] if always_empty(x.shape) or _overlap(write.tensor, x)]
        return sorted(seen, key=_first_element)


def _first_element(write: Write) -> int:
    start, _ = write.tensor.span
    return start


def _covers(outer: Tensor, inner: Tensor) -> bool:
    outer_start, outer_end = outer.span
    inner_start, inner_end = inner.span
    return outer_start <= inner_start and inner_end <= outer_end


def _overlap(a: Tensor, b: Tensor) -> bool:
    a_start, a_end = a.span
    b_start, b_end = b.span
    return max(a_start, b_start) < min(a_end, b_end)
