"""Where each buffer lives during a run."""

import ctypes
from collections import defaultdict

from onnx2cann.lowering.ir.tensor import Array, Buffer, Tensor

POISON = 0xFF  # NaN in every float type and -1 in every signed one, so that reading stale memory shows


class Memory:
    """The array that holds each buffer, and a pointer to it through which the compiled kernels reach it."""

    def __init__(self) -> None:
        self._elements: dict[Buffer, Array] = {}
        self._slots: dict[Buffer, ctypes.c_void_p] = defaultdict(ctypes.c_void_p)

    def bind(self, buffer: Buffer, elements: Array) -> None:
        """Binding a buffer again redirects the kernels that were prepared for it."""
        self._elements[buffer] = elements
        self._slots[buffer].value = elements.ctypes.data

    def view(self, tensor: Tensor) -> Array:
        return tensor.view_of(self._elements[tensor.buffer])

    def slot(self, buffer: Buffer) -> int:
        """Returns the address of the pointer to the buffer, which need not be bound yet."""
        return ctypes.addressof(self._slots[buffer])
