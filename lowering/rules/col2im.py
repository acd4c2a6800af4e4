"""Col2Im, as a scatter that adds."""

from math import prod

import numpy as np

from onnx2cann.lowering.build.attributes import integers
from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.declare.parameters import Ints
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import always_equal
from onnx2cann.lowering.ir.tensor import Array, Tensor
from onnx2cann.lowering.ops import indexing as ops
from onnx2cann.lowering.rules.constants import require_table_fits


@lowers("Col2Im")
def columns_to_image(
    b: Builder,
    x: Tensor,
    image_shape: Array,
    block_shape: Array,
    *,
    dilations: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    """Adds each element of each block to its pixel of the padded image, and crops that image."""
    image = integers(image_shape)
    block = integers(block_shape)
    rank = len(image)
    dilations = dilations or [1] * rank
    strides = strides or [1] * rank
    pads = pads or [0] * 2 * rank
    covers_each_axis = len(block) == len(dilations) == len(strides) == rank and len(pads) == 2 * rank
    if not covers_each_axis or min(pads) < 0:
        raise Decline(f"the block, dilations, strides and pads do not fit an image of {image}")
    if min(*block, *dilations, *strides) < 1:
        raise Decline("the block, dilations and strides must be positive")

    padded = [length + pads[axis] + pads[rank + axis] for axis, length in enumerate(image)]
    spans = [(length - 1) * dilation + 1 for length, dilation in zip(block, dilations)]
    counts = [(length - span) // stride + 1 for length, span, stride in zip(padded, spans, strides)]
    holds_blocks = x.rank == 3 and always_equal(x.shape[1] % prod(block), 0) and always_equal(x.shape[2], prod(counts))
    if not holds_blocks or min(counts) < 1:
        raise Decline(f"{x.type} does not hold {counts} blocks of {block}")

    require_table_fits(prod(block) * prod(counts))
    grid = np.indices(block + counts, sparse=True)
    within_block, block_numbers = grid[:rank], grid[rank:]
    positions = [within_block[axis] * dilations[axis] + block_numbers[axis] * strides[axis] for axis in range(rank)]
    pixels = np.ravel_multi_index(positions, padded).ravel()

    batch, channels = x.shape[0], x.shape[1] // prod(block)
    columns = b.reshape(x, (batch, channels, pixels.size)).move_axis(2, 0)
    zeros = b.constant(0, x.dtype).broadcast_to((prod(padded), batch, channels))
    sums = b.call(ops.IndexPut(zeros, [b.constant(pixels)], columns, accumulate=True, unsafe=False))
    y = b.reshape(sums.move_axis(0, 2), (batch, channels, *padded))
    for axis, (before, length) in enumerate(zip(pads, image), start=2):
        y = y.slice(axis, before, before + length)
    return y
