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
    always_empty,
    always_equal,
    are_static,
    as_size,
    as_sizes,
    equal,
    high,
    if_positive,
    maximum,
    minimum,
    same_shape,
    shares_bounds,
    static,
    static_sizes,
)
from onnx2cann.lowering.ir.sizes import Shape as Shape
from onnx2cann.passes.graph import Array as Array

MAX_TENSOR_BYTES = 2**38
FORMATS = {"ND": 2, "NCL": 47, "NCHW": 0, "NCDHW": 30, "NHWC": 1, "NDHWC": 27}  # with their aclFormat values


class TensorType(NamedTuple):
    """Two types are equal if they are so in every run."""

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
        return static_sizes(self.shape)

    @property
    def static_size(self) -> int:
        return static(self.size)

    @property
    def static_nbytes(self) -> int:
        return static(self.nbytes)

    @property
    def bound(self) -> TensorType:
        """The type with each length at its largest."""
        return TensorType(self.dtype, tuple(map(high, self.shape)))

    @property
    def largest_size(self) -> int:
        """The most elements that a run can give it. Lengths that share a bound are not all at their own at once."""
        at_bounds = math.prod(map(high, self.shape))
        if are_static(self.shape) or not shares_bounds(self.shape):
            return at_bounds
        return min(at_bounds, high(self.size))

    @property
    def largest_nbytes(self) -> int:
        return self.largest_size * self.dtype.itemsize

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TensorType):
            return NotImplemented
        return self.dtype == other.dtype and same_shape(self.shape, other.shape)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((self.dtype, self.shape))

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
    strides: list[Size] = []
    stride: Size = 1
    for length in reversed(shape):
        strides.append(stride)
        if type(length) is Dim or length != 0:
            stride *= length
    return tuple(reversed(strides))


def broadcast_shapes(*shapes: Shape) -> Shape:
    """Returns the shape to which all broadcast. Lengths that only a run can tell apart are taken to fit."""
    lengths: list[Size] = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, length in enumerate(shape, len(lengths) - len(shape)):
            common = _broadcast_length(lengths[axis], length)
            if common is None:
                raise ValueError(f"{' and '.join(str(list(shape)) for shape in shapes)} do not broadcast")
            lengths[axis] = common
    return tuple(lengths)


def _broadcast_length(a: Size, b: Size) -> Size | None:
    """Returns the length to which two broadcast, or None if they cannot."""
    if always_equal(b, 1) or always_equal(a, b):
        return a
    if always_equal(a, 1):
        return b
    if isinstance(a, Dim) and isinstance(b, Dim):
        return if_positive(equal(a, 1), b, a)
    if isinstance(a, Dim):
        return b
    if isinstance(b, Dim):
        return a
    return None


def _slice_edge(index: Size, length: Size) -> Size:
    """Returns the position from 0 to `length` that a slice's start or stop means. A negative one counts back."""
    from_start = if_positive(-index, index + length, index)
    return minimum(maximum(from_start, 0), length)


def _is_negative(shape: Sequence[Size]) -> bool:
    return any(high(length) < 0 for length in shape)


@dataclass(frozen=True, slots=True, eq=False)
class Tensor:
    """The arguments of aclCreateTensor. Strides and offset count elements and are never negative.

    Two tensors are equal if they are the same view of the same buffer in every run.
    """

    buffer: Buffer
    shape: Shape
    strides: Shape
    offset: Size = 0
    format: str = "ND"
    _is_contiguous: bool | None = field(default=None, init=False, repr=False)  # kept, since it multiplies formulas

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Tensor):
            return NotImplemented
        return (
            self.buffer is other.buffer
            and self.format == other.format
            and always_equal(self.offset, other.offset)
            and same_shape(self.shape, other.shape)
            and same_shape(self.strides, other.strides)
        )

    def __hash__(self) -> int:
        return hash((self.buffer, self.shape, self.strides, self.offset, self.format))

    @classmethod
    def empty(cls, dtype: DType, shape: Sequence[Size], name: str = "", storage: Storage = Storage.ARENA) -> Tensor:
        """Returns a dense tensor with a buffer of its own."""
        shape = as_sizes(shape)
        if _is_negative(shape):
            raise ValueError(f"the result would have the negative size {list(shape)}")
        buffer = Buffer(name, dtype, TensorType(dtype, shape).largest_size, storage, bounded=not are_static(shape))
        return cls.dense(buffer, shape)

    @classmethod
    def dense(cls, buffer: Buffer, shape: Shape, offset: Size = 0) -> Tensor:
        return cls(buffer, shape, dense_strides(shape), offset)

    @classmethod
    def constant(cls, array: Array, name: str = "") -> Tensor:
        """Returns a weight. Axes along which `array` is broadcast stay so, and take no memory."""
        stored = array
        if 0 in array.strides and array.size:
            stored = array[tuple(slice(None) if stride else slice(1) for stride in array.strides)]
        tensor = cls.empty(stored.dtype, stored.shape, name, Storage.WEIGHT)
        tensor.buffer.data = np.ascontiguousarray(stored).reshape(-1)
        return tensor if stored is array else tensor.broadcast_to(array.shape)

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype

    @property
    def type(self) -> TensorType:
        return TensorType(self.buffer.dtype, self.shape)

    @property
    def static_shape(self) -> StaticShape:
        """The shape as numbers. Declines the rule that asks, if only a run knows a length."""
        return static_sizes(self.shape)

    @property
    def static_size(self) -> int:
        return static(self.size)

    @property
    def static_nbytes(self) -> int:
        return static(self.nbytes)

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
        if always_empty(self.shape):
            return self.offset
        return self.offset + 1 + sum((length - 1) * stride for length, stride in zip(self.shape, self.strides))

    @property
    def span(self) -> tuple[int, int]:
        """The first element that any run may touch through the view, and one past the last."""
        if self.is_static and not self.buffer.bounded:
            return static(self.offset), static(self.end)
        return 0, self.buffer.size

    @property
    def sizes(self) -> Shape:
        """Every number that describes the view."""
        return (*self.shape, *self.strides, self.offset)

    @property
    def is_static(self) -> bool:
        return are_static(self.sizes)

    @property
    def is_constant(self) -> bool:
        return self.buffer.data is not None and self.is_static

    @property
    def is_contiguous(self) -> bool:
        """Whether aclnn takes the view as contiguous: the offset and the strides of length-1 axes do not count."""
        if self._is_contiguous is None:
            object.__setattr__(self, "_is_contiguous", self._has_dense_strides())
        return bool(self._is_contiguous)

    def _has_dense_strides(self) -> bool:
        dense_stride: Size = 1
        for length, stride in zip(reversed(self.shape), reversed(self.strides)):
            if not always_equal(stride, dense_stride) and not always_equal(length, 1):
                return always_empty(self.shape)
            dense_stride *= length
        return True

    @property
    def is_whole_buffer(self) -> bool:
        """Whether the view is dense and fills its buffer. It need fill a bounded buffer only at its largest."""
        size = self.type.largest_size if self.buffer.bounded else self.size
        return always_equal(size, self.buffer.size) and always_equal(self.offset, 0) and self.is_contiguous

    @property
    def value(self) -> Array | None:
        """The elements, if they are known at compile time."""
        if self.buffer.data is None or not self.is_static:
            return None
        return self.view_of(self.buffer.data)

    def as_scalar(self) -> Any:
        """Returns the Python number of a constant that is one element, broadcast or not; otherwise None."""
        if self.buffer.data is None or isinstance(self.offset, Dim) or not always_equal(self.end, self.offset + 1):
            return None
        return self.buffer.data[self.offset].item()

    def view_of(self, elements: Array) -> Array:
        """Returns this view of a flat array that holds the buffer."""
        shape, offset = self.static_shape, static(self.offset)
        if self.is_contiguous:
            return elements[offset : offset + math.prod(shape)].reshape(shape)
        width = elements.itemsize
        raw = elements.view(np.uint8)  # bfloat16 has no buffer protocol
        byte_strides = [static(stride) * width for stride in self.strides]
        return np.ndarray(shape, elements.dtype, raw, offset * width, byte_strides)

    def with_sizes(self, value: Callable[[Size], Size]) -> Tensor:
        """Returns the view with each size replaced by its `value`."""
        shape = tuple(map(value, self.shape))
        if self.is_contiguous:
            offset = 0 if always_empty(shape) else value(self.offset)
            return Tensor(self.buffer, shape, dense_strides(shape), offset, self.format)
        return self._view(shape, list(map(value, self.strides)), value(self.offset)).with_format(self.format)

    def with_lengths(self, shape: Sequence[Size]) -> Tensor:
        """Returns a view with the same strides, and other lengths that are known to fit."""
        return self._view(shape, self.strides, self.offset)

    def with_format(self, format: str) -> Tensor:
        return Tensor(self.buffer, self.shape, self.strides, self.offset, format)

    def channels_first(self) -> Tensor:
        """Returns the view tagged NCL, NCHW or NCDHW by its rank, as convolutions and their kin demand."""
        return self.with_format({3: "NCL", 4: "NCHW", 5: "NCDHW"}.get(self.rank, "ND"))

    def permute(self, axes: Sequence[int]) -> Tensor:
        if sorted(axes) != list(range(self.rank)):
            raise ValueError(f"{list(axes)} is not a permutation of {self.rank} axes")
        return self._view([self.shape[a] for a in axes], [self.strides[a] for a in axes], self.offset)

    def move_axis(self, source: int, destination: int) -> Tensor:
        axes = list(range(self.rank))
        axes.insert(destination % self.rank, axes.pop(source))
        return self.permute(axes)

    def slice(self, axis: int, start: Size | None, stop: Size | None = None, step: Size = 1) -> Tensor:
        """Returns Python's `start:stop:step` along one axis, for a positive step."""
        if step < 1:
            raise ValueError("a view cannot run backwards")
        shape, strides = list(self.shape), list(self.strides)
        length = shape[axis]
        first = _slice_edge(0 if start is None else as_size(start), length)
        last = _slice_edge(length if stop is None else as_size(stop), length)
        shape[axis] = (maximum(last - first, 0) + step - 1) // step
        if high(shape[axis]) > 1:
            strides[axis] *= step
        return self._view(shape, strides, self.offset + first * self.strides[axis])

    def at(self, axis: int, index: Size) -> Tensor:
        """Returns the part at an index that is known to be in range. The axis stays, with length 1."""
        shape = (*self.shape[:axis], 1, *self.shape[axis + 1 :])
        return self._view(shape, self.strides, self.offset + index * self.strides[axis])

    def broadcast_to(self, shape: Sequence[Size]) -> Tensor:
        """Returns a view of that shape. Lengths that only a run can tell apart are taken to fit."""
        shape = as_sizes(shape)
        if not self._may_broadcast_to(shape):
            raise ValueError(f"{list(self.shape)} does not broadcast to {list(shape)}")
        added = len(shape) - self.rank
        strides: list[Size] = [0] * added
        for old, new, stride in zip(self.shape, shape[added:], self.strides):
            strides.append(stride if always_equal(old, new) else if_positive(old - 1, stride, 0))
        return self._view(shape, strides, self.offset)

    def _may_broadcast_to(self, shape: Shape) -> bool:
        if len(shape) < self.rank or _is_negative(shape):
            return False
        pairs = zip(reversed(self.shape), reversed(shape))
        return all(old in (1, new) for old, new in pairs if are_static((old, new)))

    def reshaped(self, shape: Sequence[Size]) -> Tensor | None:
        """Returns the same elements under another shape, or None if no strides can express that."""
        is_static = are_static((*shape, *self.shape))
        if (is_static and math.prod(shape) != self.size) or _is_negative(shape):
            raise ValueError(f"{list(self.shape)} cannot be reshaped to {list(as_sizes(shape))}")
        if self.is_contiguous:
            return self._view(shape, dense_strides(shape), self.offset)
        strides = self._regrouped_strides(static_sizes(shape)) if is_static else self._strides_around_ones(shape)
        return None if strides is None else self._view(shape, strides, self.offset)

    def _long_axes(self) -> list[int]:
        """Returns the axes whose length is not always 1."""
        return [axis for axis, length in enumerate(self.shape) if not always_equal(length, 1)]

    def _strides_around_ones(self, shape: Sequence[Size]) -> list[Size] | None:
        """Returns the strides for a shape that only adds or drops axes of length 1, and None for any other."""
        axes = self._long_axes()
        long_lengths = [length for length in shape if not always_equal(length, 1)]
        if not same_shape(long_lengths, [self.shape[axis] for axis in axes]):
            return None
        strides = (self.strides[axis] for axis in axes)
        return [0 if always_equal(length, 1) else next(strides) for length in shape]

    def _regrouped_strides(self, shape: StaticShape) -> list[Size] | None:
        """Returns the strides for a shape that splits and joins axes, or None if it joins two with a gap between."""
        axes = self._long_axes()
        strides: list[Size] = []
        # Going outwards, `remaining` elements that lie `stride` apart have yet to be given to a new axis.
        remaining = 1
        stride: Size = 1
        for length in reversed(shape):
            while remaining % length != 0:
                outer = axes.pop()
                if remaining == 1:
                    stride = self.strides[outer]
                elif not always_equal(self.strides[outer], remaining * stride):
                    return None
                remaining *= static(self.shape[outer])
            strides.append(stride)
            remaining //= length
            stride *= length
        return strides[::-1]

    def _view(self, shape: Sequence[Size], strides: Sequence[Size], offset: Size) -> Tensor:
        start = 0 if always_empty(shape) else as_size(offset)
        view = Tensor(self.buffer, as_sizes(shape), as_sizes(strides), start)
        if view.is_contiguous:  # one spelling for each dense view, so that equal views compare equal
            return Tensor(self.buffer, view.shape, dense_strides(view.shape), view.offset)
        return view
