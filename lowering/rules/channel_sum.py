"""A pointwise convolution with one filter and no bias, such as YOLOv8's DFL: a weighted sum of the channels."""

from functools import partial
from math import isqrt, prod

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.cheapest import cheapest
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import always_empty, always_equal, low, static
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.convolution import MAX_PORTABLE_SIDE
from onnx2cann.lowering.ops.matmul import Matmul
from onnx2cann.lowering.rules.convolution_forward import Layer, forward_convolution

FEWEST_BINS = 8  # the DFL heads in use have 8 to 17


def is_channel_sum(x: Tensor, layer: Layer) -> bool:
    filters, channels, *kernel = layer.weight.shape
    is_pointwise = all(always_equal(length, 1) for length in (*kernel, *layer.strides))
    is_unpadded = all(always_equal(pad.total, 0) for pad in layer.pads)
    is_plain_image = x.rank == 4 and x.is_static and not always_empty(x.shape)
    is_one_sum = always_equal(filters, 1) and low(channels) >= FEWEST_BINS and layer.bias is None
    return is_one_sum and is_pointwise and is_unpadded and is_plain_image


def channel_sum(b: Builder, x: Tensor, layer: Layer) -> Tensor:
    """Every form accumulates on the cube and rounds once, so the choice is only one of speed."""
    forms = {"convolution": forward_convolution, "folded": _over_a_folded_plane, "matmul": _as_a_product}
    alternatives = {name: partial(form, b, x, layer) for name, form in forms.items()}
    return cheapest(b, alternatives, cost=lambda name, seconds: seconds)


def _over_a_folded_plane(b: Builder, x: Tensor, layer: Layer) -> Tensor:
    """Views a plane that is too long for one call as a squarer one, which spares it the strips."""
    batch, channels, *plane = x.static_shape
    positions = prod(plane)
    if max(plane) <= MAX_PORTABLE_SIDE:
        raise Decline("")
    height = next(side for side in range(isqrt(positions), 0, -1) if positions % side == 0)
    y = forward_convolution(b, b.reshape(x, (batch, channels, height, positions // height)), layer)
    return b.reshape(y, (batch, 1, *plane))


def _as_a_product(b: Builder, x: Tensor, layer: Layer) -> Tensor:
    if not Matmul.reads_plain_layouts(b.chip):
        raise Decline("")
    batch, channels, *plane = x.shape
    images = (batch,) if static(batch) > 1 else ()
    columns = b.reshape(b.contiguous(x), (*images, channels, prod(plane)))
    y = b.lower("MatMul", b.reshape(layer.weight, (1, channels)), columns)
    return b.reshape(y, (batch, 1, *plane))
