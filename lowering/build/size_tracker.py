"""Tracks the elements of small integer tensors as sizes, and moves them between the host and the device."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.ir.dtypes import BOOL, I64, DType
from onnx2cann.lowering.ir.sizes import Size, are_static, static, variable
from onnx2cann.lowering.ir.tensor import Array, Buffer, Tensor
from onnx2cann.lowering.ops.host import SIZE_TYPES, Read, Write

MAX_SIZES = 32  # elements; a larger tensor is data

Address = tuple[Buffer, Size]  # a buffer, and the offset of one element in it


class _Builder(Protocol):
    """The part of Builder with which the tracker adds its host steps."""

    def call(self, op: Op) -> Tensor: ...
    def append(self, op: Op) -> None: ...
    def contiguous(self, x: Tensor) -> Tensor: ...
    def reshape(self, x: Tensor, shape: Sequence[Size]) -> Tensor: ...
    def producer(self, x: Tensor) -> Op | None: ...


def holds_sizes(x: Tensor) -> bool:
    """Returns whether the tensor has an integer type and so few elements that they could be part of a shape."""
    return x.dtype in SIZE_TYPES and are_static(x.shape) and x.size <= MAX_SIZES


class SizeTracker:
    """Sizes are kept by their address, so that every view of a tracked tensor is tracked too.

    They come and go as NumPy arrays of objects, each of which is a Size.
    """

    def __init__(self, builder: _Builder) -> None:
        self._builder = builder
        self._sizes: dict[Address, Size] = {}

    def track(self, x: Tensor, sizes: Array) -> None:
        """Records that the elements of `x` are these sizes."""
        for address, size in zip(_addresses(x), sizes.flat, strict=True):
            self._sizes.setdefault(address, size)

    def tracked(self, x: Tensor) -> Array | None:
        """Returns the sizes recorded for `x`, or None if it is a constant or has an element that is not tracked."""
        if x.is_constant or not holds_sizes(x):
            return None
        addresses = _addresses(x)
        if not all(address in self._sizes for address in addresses):
            return None
        return np.array([self._sizes[address] for address in addresses], object).reshape(x.static_shape)

    def is_on_host(self, x: Tensor) -> bool:
        """Returns whether the host has the elements of `x` without waiting for the device."""
        if x.is_constant:
            return True
        return isinstance(self._builder.producer(x), Write) and self.tracked(x) is not None

    def read(self, x: Tensor) -> Array | None:
        """Returns the elements of `x` as sizes, or None if it cannot hold sizes.

        If they are not tracked yet, a host step waits for the device and reads them.
        """
        if not holds_sizes(x):
            return None
        if (data := x.value) is not None:
            return data.astype(I64).astype(object)
        if self.tracked(x) is None:
            # An int32 gets the bounds of int64, or half of it would pass for a number that the graph has bounded.
            bounds = (0, 1) if x.dtype == BOOL else (-(2**63), 2**63 - 1)
            variables = [variable(*bounds) for _ in range(static(x.size))]
            self._builder.append(Read(variables, self._builder.contiguous(x)))
            self.track(x, np.array(variables, object))
        return self.tracked(x)

    def write(self, sizes: Size | Sequence[Size] | Array, dtype: DType = I64) -> Tensor:
        """Returns a tensor that holds these sizes. It is a constant if they all are."""
        array = np.asarray(sizes, object)
        write = Write(list(array.flat), dtype)
        if are_static(array.flat):
            return Tensor.constant(write.simulate().reshape(array.shape).astype(dtype))
        written = self._builder.call(write)
        self.track(written, array)
        return self._builder.reshape(written, array.shape)

    def checkpoint(self) -> int:
        """Returns a mark to which `roll_back` can return."""
        return len(self._sizes)

    def roll_back(self, checkpoint: int) -> None:
        """Forgets the sizes that were recorded after the checkpoint."""
        while len(self._sizes) > checkpoint:
            self._sizes.popitem()


def _addresses(x: Tensor) -> list[Address]:
    addresses: list[Address] = []
    for index in np.ndindex(x.static_shape):
        distance = sum(position * stride for position, stride in zip(index, x.strides))
        addresses.append((x.buffer, x.offset + distance))
    return addresses
