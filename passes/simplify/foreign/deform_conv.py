"""The spellings that mmcv, mmdeploy and torchvision have for DeformConv."""

from collections.abc import Sequence

import numpy as np

from onnx2cann.passes.graph import Value
from onnx2cann.passes.simplify.nodes import Nodes

PerAxis = int | Sequence[int]


def mmcv_modulated(
    nodes: Nodes,
    x: Value,
    offsets: Value,
    mask: Value | None,
    weight: Value,
    bias: Value | None = None,
    /,
    *,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    deform_groups: int = 1,
) -> list[Value]:
    if isinstance(padding, Sequence) and len(padding) == 4:  # mmdeploy writes top, bottom, left, right
        top, bottom, left, right = padding
        pads: tuple[int, ...] = (top, left, bottom, right)
    else:
        pads = _pair(padding) * 2
    window = {"strides": _pair(stride), "pads": pads, "dilations": _pair(dilation)}
    return [nodes.add("DeformConv", x, weight, offsets, bias, mask, group=groups, offset_group=deform_groups, **window)]


def mmcv_plain(
    nodes: Nodes,
    x: Value,
    offsets: Value,
    weight: Value,
    /,
    *,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    deform_groups: int = 1,
    bias: int = 0,
    im2col_step: int = 0,
) -> list[Value]:
    """`im2col_step` says only how many images mmcv computes at a time."""
    if bias:
        raise ValueError("it asks for a bias, and has no input for one")
    window = {"stride": stride, "padding": padding, "dilation": dilation}
    return mmcv_modulated(nodes, x, offsets, None, weight, groups=groups, deform_groups=deform_groups, **window)


def torchvision(
    nodes: Nodes, x: Value, weight: Value, offsets: Value, mask: Value | None, bias: Value | None, /, *settings: Value
) -> list[Value]:
    """PyTorch's own signature, in which every setting is an input."""
    numbers = [int(value.data.item()) for value in settings if value is not None and value.data is not None]
    if not len(numbers) == len(settings) == 9:
        raise ValueError("it needs 9 constant inputs after the bias")
    stride, padding, dilation, (groups, deform_groups, uses_mask) = numbers[:2], numbers[2:4], numbers[4:6], numbers[6:]
    window = {"stride": stride, "padding": padding, "dilation": dilation}
    mask = mask if uses_mask else None
    return mmcv_modulated(nodes, x, offsets, mask, weight, bias, groups=groups, deform_groups=deform_groups, **window)


def _pair(numbers: PerAxis) -> tuple[int, ...]:
    return tuple(np.broadcast_to(numbers, 2).tolist())
