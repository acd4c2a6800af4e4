"""DeformConv, as a GridSample of every tap of the kernel and a convolution of size 1 over those samples."""

from math import prod

import numpy as np

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.guards import conform
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.declare.parameters import Ints
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import StaticShape, static_sizes
from onnx2cann.lowering.ir.tensor import Array, Tensor
from onnx2cann.lowering.rules.casts import without_halves
from onnx2cann.lowering.rules.constants import require_table_fits
from onnx2cann.passes.traits import Traits


@lowers("DeformConv", traits=Traits(multiplies_matrices=True, coordinate_inputs=(2,)))
def deform_conv(
    b: Builder,
    x: Tensor,
    weight: Tensor,
    offsets: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    offset_group: int = 1,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    if x.rank < 3 or weight.rank != x.rank:
        raise Decline(f"X and W need one rank of 3 or more, got {x.type} and {weight.type}")
    batch, (channels, *size) = x.shape[0], static_sizes(x.shape[1:])
    filters, group_channels, *kernel = weight.static_shape
    spatial, taps = len(size), prod(kernel)
    if kernel_shape is not None and list(kernel_shape) != kernel:
        raise Decline(f"kernel_shape is {list(kernel_shape)}, but W is {weight.type}")
    if min(group, offset_group) < 1 or channels != group * group_channels or channels % offset_group:
        raise Decline(f"{x.type} and {weight.type} do not fit {group} groups and {offset_group} offset groups")
    ones = (1,) * spatial
    positions = _tap_positions(size, kernel, strides or ones, dilations or ones, pads or (0,) * 2 * spatial)
    output_size: StaticShape = positions.shape[1:-1]
    pixels, images = prod(output_size), batch * offset_group

    offsets = conform(b, without_halves(b, offsets), (batch, offset_group * taps * spatial, *output_size))
    by_axis = b.reshape(offsets, (images, taps, spatial, pixels)).move_axis(2, 3)
    moves = b.lower("Concat", *(by_axis.at(3, axis) for axis in reversed(range(spatial))), axis=3)  # x before y
    lengths = np.array(size[::-1])
    unmoved = (2 * positions[..., ::-1].reshape(taps, pixels, spatial) + 1) / lengths - 1  # a grid spans -1 to 1
    grid = b.lower("Add", b.lower("Mul", moves, b.constant(2 / lengths, moves.dtype)), b.constant(unmoved, moves.dtype))
    grid = b.reshape(grid, (images, taps * output_size[0], *output_size[1:], spatial))

    samples = b.lower("GridSample", b.reshape(x, (images, channels // offset_group, *size)), grid)
    if mask is not None:
        mask = conform(b, mask, (batch, offset_group * taps, *output_size))
        samples = b.lower("Mul", samples, b.reshape(mask, (images, 1, *grid.shape[1:-1])))
    columns = b.reshape(samples, (batch, channels * taps, pixels // output_size[-1], output_size[-1]))
    y = b.lower("Conv", columns, b.reshape(weight, (filters, group_channels * taps, 1, 1)), bias, group=group)
    return b.reshape(y, (batch, filters, *output_size))


def _tap_positions(size: Ints, kernel: Ints, strides: Ints, dilations: Ints, pads: Ints) -> Array:
    """Returns where an ordinary convolution reads its input, as [tap, output axes..., coordinate]."""
    spatial = len(size)
    if not spatial == len(strides) == len(dilations) == len(pads) / 2 or min(*strides, *dilations) < 1 or min(pads) < 0:
        raise Decline(f"each of its {spatial} axes needs a positive stride and dilation, and two pads of 0 or more")
    output_size = [
        (length + before + after - dilation * (taps - 1) - 1) // stride + 1
        for length, taps, stride, dilation, before, after in zip(size, kernel, strides, dilations, pads, pads[spatial:])
    ]
    if min(*output_size, *kernel) < 1:
        raise Decline(f"a kernel of {list(kernel)} does not fit an input of {list(size)}")
    require_table_fits(prod(kernel) * prod(output_size) * spatial)
    corners = np.moveaxis(np.indices(output_size), 0, -1) * strides - pads[:spatial]
    within_window = np.moveaxis(np.indices(kernel), 0, -1) * dilations
    return np.asarray(corners + within_window.reshape(-1, *[1] * spatial, spatial))
