"""Conv and ConvTranspose: checks their attributes, and restates every kind of padding as explicit pads."""

from collections.abc import Sequence
from dataclasses import replace

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.declare.parameters import Ints
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import Size, always_empty, always_equal, same_shape
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.rules.channel_sum import channel_sum, is_channel_sum
from onnx2cann.lowering.rules.convolution_forward import Layer, Padding, forward_convolution
from onnx2cann.lowering.rules.convolution_transposed import transposed_convolution, uncropped_lengths
from onnx2cann.passes.traits import Traits


@lowers("Conv", traits=Traits(multiplies_matrices=True, ascend_types=("Conv2D", "Conv3D", "DepthwiseConv2D")))
@lowers(
    "ConvTranspose",
    traits=Traits(multiplies_matrices=True, ascend_types=("Conv2DTranspose", "Conv2DTransposeD", "Conv3DTranspose")),
)
def convolution(
    b: Builder,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    op_type: str,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    windows = {"dilations": dilations, "kernel_shape": kernel_shape, "pads": pads, "strides": strides}
    sizing = {"output_padding": output_padding, "output_shape": output_shape}
    layer = read_layer(x, weight, bias, op_type=op_type, auto_pad=auto_pad, group=group, **windows, **sizing)
    if op_type == "Conv" and b.options.checked and is_channel_sum(x, layer):
        return channel_sum(b, x, layer)
    return forward_convolution(b, x, layer) if op_type == "Conv" else transposed_convolution(b, x, layer)


def read_layer(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    op_type: str,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Layer:
    """Checks the attributes, and restates every way of padding as pads. A transposed layer's are cropped off."""
    axes = x.rank - 2
    if axes < 1 or weight.rank != x.rank or weight.dtype != x.dtype or always_empty(weight.shape):
        raise Decline(f"needs an input and a non-empty weight of one type and rank, 3 or more: {x.type}, {weight.type}")
    if kernel_shape and not same_shape(kernel_shape, weight.shape[2:]):
        raise Decline(f"kernel_shape {list(kernel_shape)} is not that of the weight, {weight.type}")
    if auto_pad not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise Decline(f"auto_pad must be NOTSET, VALID, SAME_UPPER or SAME_LOWER, got '{auto_pad}'")
    if auto_pad != "NOTSET" and any(pads):
        raise Decline(f"pads {list(pads)} cannot be given together with auto_pad {auto_pad}")
    pads = _per_axis("pads", pads, count=2 * axes, least=0)
    layer = Layer(
        weight,
        bias,
        strides=_per_axis("strides", strides, count=axes, least=1),
        dilations=_per_axis("dilations", dilations, count=axes, least=1),
        pads=[Padding(before, after) for before, after in zip(pads[:axes], pads[axes:])],
        groups=group,
    )
    if op_type == "Conv":
        _require_channels(x, layer, inputs=weight.shape[1] * group, outputs=weight.shape[0])
        return replace(layer, pads=_forward_pads(x, layer, auto_pad))
    _require_channels(x, layer, inputs=weight.shape[0], outputs=weight.shape[1] * group)
    return replace(layer, pads=_transposed_pads(x, layer, auto_pad, output_padding, output_shape))


def _forward_pads(x: Tensor, layer: Layer, auto_pad: str) -> Sequence[Padding]:
    """Returns the padding of each spatial axis of a Conv's input."""
    lengths, pads = x.shape[2:], layer.pads
    if auto_pad.startswith("SAME"):
        pads = [
            _split_padding(span - 1 - (length - 1) % stride, auto_pad)
            for length, stride, span in zip(lengths, layer.strides, layer.spans)
        ]
    if any(length + pad.total < span for length, pad, span in zip(lengths, pads, layer.spans)):
        raise Decline(f"the kernel covers {layer.spans}, which is more than the padded input, {x.type}")
    return pads


def _transposed_pads(x: Tensor, layer: Layer, auto_pad: str, output_padding: Ints, output_shape: Ints) -> list[Padding]:
    """Restates every way of sizing a ConvTranspose's result as what is cropped off each end."""
    lengths, pads = x.shape[2:], layer.pads
    uncropped = uncropped_lengths(x, layer)
    output_padding = _per_axis("output_padding", output_padding, count=len(lengths), least=0)
    extended = [length + extra for length, extra in zip(uncropped, output_padding)]

    wanted: Sequence[Size]
    if output_shape:
        if len(output_shape) == x.rank:  # some exporters include the batch and the channels
            output_shape = output_shape[2:]
        wanted = _per_axis("output_shape", output_shape, count=len(lengths), least=1)
    elif auto_pad.startswith("SAME"):  # as in onnxruntime, a kernel shorter than the stride is not made up for
        wanted = [min(length * stride, most) for length, stride, most in zip(lengths, layer.strides, extended)]
    else:
        wanted = [length - pad.total for length, pad in zip(extended, pads)]
    if min(*wanted, *lengths) < 1:
        raise Decline(f"{x.type} would give a result of extent {list(wanted)}")

    if output_shape or auto_pad.startswith("SAME"):
        pads = [_split_padding(length - kept, auto_pad) for length, kept in zip(extended, wanted)]
    return [Padding(pad.before, length - pad.before - kept) for pad, length, kept in zip(pads, uncropped, wanted)]


def _per_axis(name: str, values: Ints, *, count: int, least: int) -> Ints:
    """Returns the checked values of an attribute. An attribute that is left out has its least value on each axis."""
    if not values:
        return [least] * count
    if len(values) != count or min(values) < least:
        raise Decline(f"{name} must hold {count} values of {least} or more, got {list(values)}")
    return values


def _require_channels(x: Tensor, layer: Layer, *, inputs: Size, outputs: Size) -> None:
    """Declines unless the input, the groups and the bias fit a weight with these numbers of channels."""
    weight, bias, groups = layer.weight, layer.bias, layer.groups
    if groups < 1 or not always_equal(x.shape[1], inputs) or not always_equal(weight.shape[0] % groups, 0):
        raise Decline(f"the weight {weight.type} with group={groups} does not fit the input {x.type}")
    if bias is not None and (bias.dtype != x.dtype or not same_shape(bias.shape, (outputs,))):
        raise Decline(f"the bias must hold {outputs} values of the input's type, got {bias.type}")


def _split_padding(total: Size, auto_pad: str) -> Padding:
    """Splits a total, if it is positive, between two ends. An odd element goes to the end only under SAME_UPPER."""
    total = max(total, 0)
    smaller = total // 2
    larger = total - smaller
    if auto_pad == "SAME_UPPER":
        return Padding(before=smaller, after=larger)
    return Padding(before=larger, after=smaller)
