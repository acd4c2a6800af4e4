"""The private layout in which the host device keeps a converted weight.

It stands for FRACTAL_Z: it is padded to whole blocks, and only the aclTensor that was converted into reads it rightly.
"""

from collections.abc import Sequence
from math import prod

from onnx2cann.lowering.declare.l0 import CHANNEL_BLOCK
from onnx2cann.lowering.ir.sizes import StaticShape, ceil_div
from onnx2cann.lowering.ir.tensor import Buffer, Tensor


def converted_size(shape: Sequence[int]) -> int:
    return prod(_stored_shape(shape))


def in_private_layout(weight: Tensor) -> Tensor:
    filters, channels, _, _ = weight.static_shape
    buffer = Buffer("", weight.dtype, converted_size(weight.static_shape))
    stored = Tensor.dense(buffer, _stored_shape(weight.static_shape))
    return stored.permute((2, 3, 0, 1)).slice(0, 0, filters).slice(1, 0, channels).with_format(weight.format)


def _stored_shape(shape: Sequence[int]) -> StaticShape:
    filters, channels, height, width = shape
    return height, width, *(ceil_div(length, CHANNEL_BLOCK) * CHANNEL_BLOCK for length in (filters, channels))
