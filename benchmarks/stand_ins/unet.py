"""The U-Net of milesial/Pytorch-UNet, and UNet++."""

from itertools import pairwise

import onnx

from benchmarks.stand_ins.net import ShapeNet
from onnx2cann.models.net import FeatureMap


def _double_conv(net: ShapeNet, x: FeatureMap, channels: int) -> FeatureMap:
    return net.layer(net.layer(x, channels, 3), channels, 3)


def _encoder(net: ShapeNet, base: int) -> list[FeatureMap]:
    levels = [_double_conv(net, net.image, base)]
    for level in range(1, 5):
        levels.append(_double_conv(net, net.pool(levels[-1], 2, 2), base * 2**level))
    return levels


def unet(batch: int, side: int = 572) -> onnx.ModelProto:
    net = ShapeNet("Relu")
    *skips, x = _encoder(net, 64)
    for level, skip in reversed(list(enumerate(skips))):
        weight, bias = net.weight(x.channels, skip.channels, 2, 2), net.weight(skip.channels)
        x = FeatureMap(net.node("ConvTranspose", x.name, weight, bias, strides=[2, 2]), skip.channels)
        if (side // 2**level) % 2:
            x = net.apply("Pad", x, [0, 0, 0, 0, 0, 0, 1, 1])
        x = _double_conv(net, net.concat([skip, x]), skip.channels)
    return net.finish(batch, side, [net.linear(x, 1).name])


def nested_unet(batch: int, side: int = 96) -> onnx.ModelProto:
    net = ShapeNet("Relu")
    rows = [[x] for x in _encoder(net, 32)]
    for column in range(1, 5):
        for row, below in pairwise(rows[: 6 - column]):
            enlarged = net.enlarge(below[column - 1], "linear", "align_corners")
            row.append(_double_conv(net, net.concat([*row, enlarged]), row[0].channels))
    return net.finish(batch, side, [net.linear(rows[0][-1], 1).name])
