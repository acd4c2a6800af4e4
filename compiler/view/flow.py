"""Recovers the flow of data between calls that share and overwrite buffers."""

from collections import defaultdict
from typing import NamedTuple

from onnx2cann.lowering.ir.tensor import Buffer, Tensor
from onnx2cann.lowering.routine import Call


class Write(NamedTuple):
    source: Call | str  # or the name of an input
    tensor: Tensor


class Flow:
    """Told of the writes in order, it knows which of them a read sees."""

    def __init__(self) -> None:
        self._writes: dict[Buffer, list[Write]] = defaultdict(list)

    def write(self, source: Call | str, y: Tensor) -> None:
        earlier = (w for w in self._writes[y.buffer] if not _covers(y, w.tensor))
        self._writes[y.buffer] = [*earlier, Write(source, y)]

    def read(self, x: Tensor) -> list[Write]:
        """In the order in which they lie in memory; none for a weight."""
        seen = (w for w in self._writes[x.buffer] if not x.size or _overlap(w.tensor, x))
        return sorted(seen, key=lambda write: write.tensor.span[0])


def _covers(a: Tensor, b: Tensor) -> bool:
    return a.span[0] <= b.span[0] and b.span[1] <= a.span[1]


def _overlap(a: Tensor, b: Tensor) -> bool:
    return max(a.span[0], b.span[0]) < min(a.span[1], b.span[1])
