"""A U-Net and a SegNet."""

import onnx

from onnx2cann.models.net import FeatureMap, Net

_RELU_GAIN = 1.7  # keeps the spread of the activations level from layer to layer
_WINDOW = {"kernel_shape": [2, 2], "strides": [2, 2]}


def _double_conv(net: Net, x: FeatureMap, middle: int, channels: int) -> FeatureMap:
    for width in (middle, channels):
        x = FeatureMap(net.node("Relu", net.conv(x, width, 3, gain=_RELU_GAIN).name), width)
    return x


def unet(size: int = 128, base: int = 16, classes: int = 3, seed: int = 0) -> onnx.ModelProto:
    """Builds a U-Net: four levels down, and transposed convolutions back up to each skip connection."""
    net = Net(seed)
    x = FeatureMap("image", 3)
    skips = []
    for level in range(4):
        net.scope = f"down{level}"
        channels = base * 2**level
        x = _double_conv(net, x, channels, channels)
        skips.append(x)
        x = FeatureMap(net.node("MaxPool", x.name, **_WINDOW), x.channels)
    net.scope = "bottom"
    x = _double_conv(net, x, 2 * x.channels, 2 * x.channels)
    for level, skip in reversed(list(enumerate(skips))):
        net.scope = f"up{level}"
        enlarged = net.conv_transpose(x, skip.channels)
        x = _double_conv(net, net.concat([skip, enlarged]), skip.channels, skip.channels)
    net.scope = "head"
    net.conv(x, classes, 1, gain=4)
    return net.model({"image": (1, 3, size, size)}, "logits", (1, classes, size, size))


def segnet(size: int = 64, base: int = 16, classes: int = 4, seed: int = 0) -> onnx.ModelProto:
    """Builds a SegNet of three levels, whose decoder puts each value back where the encoder found its maximum."""
    net = Net(seed)
    x = FeatureMap("image", 3)
    indices = []
    for level in range(3):
        net.scope = f"encoder{level}"
        channels = base * 2**level
        x = _double_conv(net, x, channels, channels)
        pooled, positions = net.nodes("MaxPool", 2, x.name, **_WINDOW)
        x = FeatureMap(pooled, x.channels)
        indices.append(positions)
    for level, positions in reversed(list(enumerate(indices))):
        net.scope = f"decoder{level}"
        x = FeatureMap(net.node("MaxUnpool", x.name, positions, **_WINDOW), x.channels)
        x = _double_conv(net, x, x.channels, max(base, x.channels // 2))
    net.scope = "head"
    net.conv(x, classes, 1, gain=4)
    return net.model({"image": (1, 3, size, size)}, "logits", (1, classes, size, size))
