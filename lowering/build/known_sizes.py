"""Which elements of which buffers are known as run-time sizes."""

import numpy as np

from onnx2cann.lowering.build.shape_arithmetic import MAX_SIZES
from onnx2cann.lowering.ir.sizes import are_static
from onnx2cann.lowering.ir.tensor import Array, Buffer, Tensor
from onnx2cann.lowering.ops.host import SIZE_TYPES


def holds_sizes(x: Tensor) -> bool:
    """Whether it is small and whole enough to be part of a shape."""
    return x.dtype in SIZE_TYPES and are_static(x.shape) and x.size <= MAX_SIZES


class KnownSizes:
    """They are kept by position, so that every view of a known tensor is known too."""

    def __init__(self) -> None:
        self._sizes: dict[tuple[Buffer, int], int] = {}

    def __len__(self) -> int:
        return len(self._sizes)

    def keep_first(self, count: int) -> None:
        while len(self._sizes) > count:
            self._sizes.popitem()

    def note(self, x: Tensor, sizes: Array) -> None:
        for place, size in zip(_places(x), sizes.flat, strict=True):
            self._sizes.setdefault(place, size)

    def of(self, x: Tensor) -> Array | None:
        if x.is_constant or not holds_sizes(x):
            return None
        sizes = list(map(self._sizes.get, _places(x)))
        return None if None in sizes else np.array(sizes, object).reshape(x.shape)


def _places(x: Tensor) -> list[tuple[Buffer, int]]:
    return [(x.buffer, x.offset + sum(i * step for i, step in zip(index, x.strides))) for index in np.ndindex(x.shape)]
