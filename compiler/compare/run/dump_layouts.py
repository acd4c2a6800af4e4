"""Turns a dumped tensor from the device's layout back into ONNX's."""

from collections.abc import Sequence
from math import prod

import numpy as np

from onnx2cann.compiler.compare.run.dump_file import DumpedTensor
from onnx2cann.lowering.ir.dtypes import FLOATS
from onnx2cann.lowering.ir.tensor import Array

_NCHW, _NHWC, _ND, _NC1HWC0, _NC1HWC0_C04 = 0, 1, 2, 3, 12
_NDHWC, _FRACTAL_NZ, _NCDHW, _NDC1HWC0, _NCL = 27, 29, 30, 32, 47
# For a layout with blocks of channels, the order of its axes that gives N, C1, C0 and then space.
_BLOCKED = {_NC1HWC0: (0, 1, 4, 2, 3), _NC1HWC0_C04: (0, 1, 4, 2, 3), _NDC1HWC0: (0, 2, 5, 1, 3, 4)}
MAX_BLOCK = 64  # bounds the padding, and so what is read for one ONNX tensor

Shape = tuple[int, ...]


def restored(tensor: DumpedTensor, like: Array, *, is_reshaped: bool = False) -> Array | None:
    """Returns the values in the shape of the oracle's tensor, or None if they cannot be that tensor's.

    The two shapes may differ in axes of length 1, since ATC runs 1D as 2D; and in any way if `is_reshaped`.
    """
    is_plain = tensor.layout in (_NCHW, _ND, _NCDHW, _NCL)
    original = tensor.original_shape or (tensor.shape if is_plain else like.shape)
    fits = prod(original) == like.size if is_reshaped else _squeezed(original) == _squeezed(like.shape)
    if not fits or (tensor.dtype in FLOATS) != (like.dtype in FLOATS):
        return None
    array = None
    if is_plain and prod(tensor.shape) == like.size:
        array = tensor.read()
    elif tensor.layout in (_NHWC, _NDHWC):
        array = _from_channels_last(tensor, original)
    elif tensor.layout in _BLOCKED:
        array = _from_channel_blocks(tensor, original)
    elif tensor.layout == _FRACTAL_NZ:
        array = _from_fractals(tensor, original)
    return None if array is None else array.reshape(like.shape)


def _from_channels_last(tensor: DumpedTensor, original: Shape) -> Array | None:
    shape = tensor.shape
    was_moved = len(shape) > 2 and tensor.original_layout != tensor.layout
    if was_moved and _squeezed((shape[0], shape[-1], *shape[1:-1])) == _squeezed(original):
        return np.moveaxis(tensor.read(), -1, 1)
    return tensor.read() if shape == original else None


def _from_channel_blocks(tensor: DumpedTensor, original: Shape) -> Array | None:
    order = _BLOCKED[tensor.layout]
    if len(tensor.shape) != len(order):
        return None
    batch, blocks, block, *space = (tensor.shape[axis] for axis in order)
    channels = prod(original) // (batch * prod(space))
    if _squeezed((batch, channels, *space)) != _squeezed(original) or not _pads_to(channels, blocks, block):
        return None
    return tensor.read().transpose(order).reshape(batch, blocks * block, *space)[:, :channels]


def _from_fractals(tensor: DumpedTensor, original: Shape) -> Array | None:
    if len(tensor.shape) < 4:
        return None
    *batch, column_blocks, row_blocks, block_height, block_width = tensor.shape
    *original_batch, rows, columns = (1, 1, *original)
    fits = _pads_to(rows, row_blocks, block_height) and _pads_to(columns, column_blocks, block_width)
    if not fits or prod(batch) != prod(original_batch):
        return None
    padded = np.moveaxis(tensor.read(), -4, -2).reshape(-1, row_blocks * block_height, column_blocks * block_width)
    return padded[:, :rows, :columns]


def _pads_to(length: int, blocks: int, block: int) -> bool:
    return block <= MAX_BLOCK and (blocks - 1) * block < length <= blocks * block


def _squeezed(shape: Sequence[int]) -> list[int]:
    return [length for length in shape if length != 1]
