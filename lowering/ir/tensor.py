"""Tensors as aclnn sees them: strided views of buffers. All layout arithmetic is here."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from onnx2cann.lowering.ir.dtypes import DType, short_name
from onnx2cann.lowering.ir.sizes import (
    Dim,
    Size,
    StaticShape,
    are_static,
    as_size,
    as_sizes,
    equal,
    high,
    if_positive,
    maximum,
    minimum,
    static,
)
from onnx2cann.lowering.ir.sizes import Shape as Shape
from onnx2cann.passes.graph import Array as Array

MAX_TENSOR_BYTES = 2**38
FORMATS = {"ND": 2, "NCL": 47, "NCHW": 0, "NCDHW": 30, "NHWC": 1, "NDHWC": 27}  # with their aclFormat values


class TensorType(NamedTuple):
    dtype: DType
    shape: Shape

    @property
    def size(self) -> Size:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> Size:
        return self.size * self.dtype.itemsize

    @property
    def static_shape(self) -> StaticShape:
        return tuple(map(static, self.shape))

    @property
    def bound(self) -> TensorType:
        """With each length at its largest."""
        return TensorType(self.dtype, tuple(map(high, self.shape)))

    def __str__(self) -> str:
        return f"{short_name(self.dtype)}[{','.join(map(str, self.shape))}]"


class Storage(StrEnum):
    INPUT = "input"
    OUTPUT = "output"
    WEIGHT = "weight"
    ARENA = "arena"


@dataclass(eq=False, slots=True)
class Buffer:
    """A run of elements. Only a weight has its `data`, which is flat."""

    name: str
    dtype: DType
    size: int
    storage: Storage = Storage.ARENA
    data: Array | None = field(default=None, repr=False)
    bounded: bool = False  # whether `size` is only the most that a run uses

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


def dense_strides(shape: Sequence[Size]) -> Shape:
    strides, step = [], 1
    for length in reversed(shape):
        strides.append(step)
        step *= length or 1
    return tuple(reversed(strides))


def broadcast_shapes(*shapes: Shape) -> Shape:
    """Lengths that only a run can tell apart are taken to fit."""
    lengths = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, new in enumerate(shape, len(lengths) - len(shape)):
            old = lengths[axis]
            if new in (1, old):
                continue
            if old == 1 or (isinstance(old, Dim) and not isinstance(new, Dim)):
                lengths[axis] = new
            elif isinstance(old, Dim):
                lengths[axis] = if_positive(equal(old, 1), new, old)
            elif not isinstance(new, Dim):
                raise ValueError(f"{' and '.join(str(list(shape)) for shape in shapes)} do not broadcast")
    return tuple(lengths)


def _is_negative(shape: Sequence[Size]) -> bool:
    return any(high(length) < 0 for length in shape)


@dataclass(frozen=True, slots=True)
class Tensor:
    """The arguments of aclCreateTensor. Strides and offset count elements and are never negative."""

    buffer: Buffer
    shape: Shape
    strides: Shape
    offset: Size = 0
    format: str = "ND"

    @classmethod
    def empty(cls, dtype: DType, shape: Sequence[Size], name: str = "", storage: Storage = Storage.ARENA) -> Tensor:
        """A dense tensor with a buffer of its own."""
        shape = as_sizes(shape)
        most = shape if are_static(shape) else tuple(map(high, shape))
        if min(most, default=0) < 0:
            raise ValueError(f"the result would have the negative size {list(shape)}")
        buffer = Buffer(name, dtype, math.prod(most), storage, bounded=most is not shape)
        return cls.dense(buffer, shape)

    @classmethod
    def dense(cls, buffer: Buffer, shape: Shape, offset: Size = 0) -> Tensor:
        return cls(buffer, shape, dense_strides(shape), offset)

    @classmethod
    def constant(cls, array: Array, name: str = "") -> Tensor:
        """A weight. Axes along which `array` is broadcast stay so, and take no memory."""
        core = array
        if 0 in array.strides and array.size:
            core = array[tuple(slice(None) if stride else slice(1) for stride in array.strides)]
        tensor = cls.empty(core.dtype, core.shape, name, Storage.WEIGHT)
        tensor.buffer.data = np.ascontiguousarray(core).reshape(-1)
        return tensor if core is array else tensor.broadcast_to(array.shape)

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype

    @property
    def type(self) -> TensorType:
        return TensorType(self.buffer.dtype, self.shape)

    @property
    def static_shape(self) -> StaticShape:
        """The shape as numbers. Declines the rule that asks, if only a run knows a length."""
        return tuple(map(static, self.shape))

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Size:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> Size:
        return self.size * self.dtype.itemsize

    @property
    def end(self) -> Size:
        """One past the last element of the buffer that the view touches."""
        if 0 in self.shape:
            return self.offset
        return self.offset + 1 + sum((length - 1) * step for length, step in zip(self.shape, self.strides))

    @property
    def span(self) -> tuple[int, int]:
        """The first element that any run may touch through the view, and one past the last."""
        return (self.offset, self.end) if self.is_static and not self.buffer.bounded else (0, self.buffer.size)

    @property
    def sizes(self) -> Shape:
        return (*self.shape, *self.strides, self.offset)

    @property
    def is_static(self) -> bool:
        return are_static(self.sizes)

    @property
    def is_constant(self) -> bool:
        return self.buffer.data is not None and self.is_static

    @property
    def is_contiguous(self) -> bool:
        """As aclnn judges it: the offset and the strides of length-1 axes do not count."""
        step = 1
        for length, stride in zip(reversed(self.shape), reversed(self.strides)):
            if length != 1 and stride != step:
                return 0 in self.shape
            step *= length
        return True

    @property
    def is_whole_buffer(self) -> bool:
        """For a bounded buffer, whether the view is dense and can fill it."""
        fills = self.type.bound.size if self.buffer.bounded else self.size
        return fills == self.buffer.size and self.offset == 0 and self.is_contiguous

    @property
    def value(self) -> Array | None:
        """The elements, if they are known at compile time."""
        return self.view_of(self.buffer.data) if self.buffer.data is not None and self.is_static else None

    def as_scalar(self) -> Any:
        """The Python number of a constant that is one element, broadcast or not; otherwise None."""
        if self.buffer.data is None or self.end != self.offset + 1 or isinstance(self.offset, Dim):
            return None
        return self.buffer.data[self.offset].item()

    def view_of(self, elements: Array) -> Array:
        """This view of a flat array that holds the buffer."""
        if self.is_contiguous:
            return elements[self.offset : self.offset + self.size].reshape(self.shape)
        width = elements.itemsize
        raw = elements.view(np.uint8)  # bfloat16 has no buffer protocol
        return np.ndarray(self.shape, elements.dtype, raw, self.offset * width, [s * width for s in self.strides])

    def with_sizes(self, value: Callable[[Size], Size]) -> Tensor:
        """The view that it is when each run-time size has that value."""
        shape = tuple(map(value, self.shape))
        strides = dense_strides(shape) if self.is_contiguous else list(map(value, self.strides))
        return self._view(shape, strides, value(self.offset)).with_format(self.format)

    def with_lengths(self, shape: Sequence[Size]) -> Tensor:
        """The same strides under lengths that are known to fit."""
        return self._view(shape, self.strides, self.offset)

    def with_format(self, format: str) -> Tensor:
        return Tensor(self.buffer, self.shape, self.strides, self.offset, format)

    def channels_first(self) -> Tensor:
        """Tagged NCL, NCHW or NCDHW by its rank, as convolutions and their kin demand."""
        return self.with_format({3: "NCL", 4: "NCHW", 5: "NCDHW"}.get(self.rank, "ND"))

    def permute(self, axes: Sequence[int]) -> Tensor:
        if sorted(axes) != list(range(self.rank)):
            raise ValueError(f"{list(axes)} is not a permutation of {self.rank} axes")
        return self._view([self.shape[a] for a in axes], [self.strides[a] for a in axes], self.offset)

    def move_axis(self, source: int, destination: int) -> Tensor:
        axes = list(range(self.rank))
        axes.insert(destination % self.rank, axes.pop(source))
        return self.permute(axes)

    def slice(self, axis: int, start: Size | None, stop: Size | None = None, step: int = 1) -> Tensor:
        """Python's `start:stop:step` along one axis, for a positive step."""
        if step < 1:
            raise ValueError("a view cannot run backwards")
        shape, strides = list(self.shape), list(self.strides)
        first, last = (
            minimum(maximum(if_positive(-edge, edge + shape[axis], edge), 0), shape[axis])
            for edge in (as_size(start or 0), shape[axis] if stop is None else as_size(stop))
        )
        shape[axis] = (maximum(last - first, 0) + step - 1) // step
        strides[axis] *= step if high(shape[axis]) > 1 else 1
        return self._view(shape, strides, self.offset + first * self.strides[axis])

    def at(self, axis: int, index: Size) -> Tensor:
        """The part at an index that is known to be in range. The axis stays, with length 1."""
        shape = (*self.shape[:axis], 1, *self.shape[axis + 1 :])
        return self._view(shape, self.strides, self.offset + index * self.strides[axis])

    def broadcast_to(self, shape: Sequence[Size]) -> Tensor:
        added = len(shape) - self.rank
        pairs = list(zip(self.shape, map(as_size, shape[added:])))
        if added < 0 or _is_negative(shape) or any(a not in (1, b) and are_static((a, b)) for a, b in pairs):
            raise ValueError(f"{list(self.shape)} does not broadcast to {list(map(as_size, shape))}")
        kept = [step if a == b else if_positive(a - 1, step, 0) for (a, b), step in zip(pairs, self.strides)]
        return self._view(shape, [0] * added + kept, self.offset)

    def reshaped(self, shape: Sequence[Size]) -> Tensor | None:
        """The same elements under another shape, or None if no strides can express that."""
        is_static = are_static((*shape, *self.shape))
        if (is_static and math.prod(shape) != self.size) or _is_negative(shape):
            raise ValueError(f"{list(self.shape)} cannot be reshaped to {list(map(as_size, shape))}")
        if self.is_contiguous:
            return self._view(shape, dense_strides(shape), self.offset)
        old = [(length, step) for length, step in zip(self.shape, self.strides) if length != 1]
        if not is_static:  # only axes of length 1 can come and go
            if [length for length in shape if length != 1] != [length for length, _ in old]:
                return None
            return self._view(shape, [0 if length == 1 else old.pop(0)[1] for length in shape], self.offset)
        strides, left, step = [], 1, 1  # `left` elements, `step` apart, remain of the run being split
        for length in reversed(shape):
            while left % length:
                outer, outer_step = old.pop()
                if left > 1 and outer_step != left * step:
                    return None
                left, step = left * outer, step if left > 1 else outer_step
            strides.append(step)
            left, step = left // length, step * length
        return self._view(shape, strides[::-1], self.offset)

    def _view(self, shape: Sequence[Size], strides: Sequence[Size], offset: Size) -> Tensor:
        start = 0 if 0 in shape else as_size(offset)
        view = Tensor(self.buffer, as_sizes(shape), as_sizes(strides), start)
        if view.is_contiguous:  # one spelling for each dense view, so that equal views compare equal
            return Tensor(self.buffer, view.shape, dense_strides(view.shape), view.offset)
        return view
