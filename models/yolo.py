"""A detector of YOLOv8's shape: C2f backbone, SPPF, two-way neck, and a head that decodes its boxes."""

import numpy as np
import numpy.typing as npt
import onnx

from onnx2cann.models.net import FeatureMap, Net

_STRIDES = (8, 16, 32)
_BINS = 16  # each side of a box is a distribution over this many distances
_GAIN = 1.63  # keeps the spread of the activations level from layer to layer


def _conv(net: Net, x: FeatureMap, channels: int, kernel: int, stride: int = 1, gain: float = _GAIN) -> FeatureMap:
    y = net.conv(x, channels, kernel, stride, gain).name
    return FeatureMap(net.node("Mul", y, net.node("Sigmoid", y)), channels)


def _c2f(net: Net, x: FeatureMap, channels: int, repeats: int, shortcut: bool) -> FeatureMap:
    half = channels // 2
    x = _conv(net, x, channels, 1)
    pieces = [FeatureMap(name, half) for name in net.nodes("Split", 2, x.name, [half, half], axis=1)]
    for _ in range(repeats):
        y = _conv(net, _conv(net, pieces[-1], half, 3), half, 3)
        if shortcut:
            y = FeatureMap(net.node("Add", pieces[-1].name, y.name), half)
        pieces.append(y)
    return _conv(net, net.concat(pieces), channels, 1)


def _sppf(net: Net, x: FeatureMap) -> FeatureMap:
    pieces = [_conv(net, x, x.channels // 2, 1)]
    for _ in range(3):
        pieces.append(
            FeatureMap(net.node("MaxPool", pieces[-1].name, kernel_shape=[5, 5], pads=[2] * 4), x.channels // 2)
        )
    return _conv(net, net.concat(pieces), x.channels, 1, gain=_GAIN / 2)


def _features(net: Net, width: int) -> list[FeatureMap]:
    """Adds the backbone and the neck, and returns a feature map for each of _STRIDES."""
    net.scope = "stem"
    x = _conv(net, FeatureMap("images", 3), width, 3, stride=2, gain=16)
    stages = []
    for stage, repeats in enumerate((1, 2, 2, 1), start=1):
        net.scope = f"stage{stage}"
        channels = width * 2**stage
        x = _conv(net, x, channels, 3, stride=2)
        x = _c2f(net, x, channels, repeats, shortcut=True)
        stages.append(x)
    net.scope = "sppf"
    levels = [*stages[1:-1], _sppf(net, x)]
    for level in (1, 0):
        net.scope = f"up{level}"
        coarse = levels[level + 1]
        modes = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        enlarged = FeatureMap(net.node("Resize", coarse.name, "", [1.0, 1, 2, 2], **modes), coarse.channels)
        levels[level] = _c2f(net, net.concat([enlarged, levels[level]]), levels[level].channels, 1, shortcut=False)
    for level in (1, 2):
        net.scope = f"down{level}"
        shrunk = _conv(net, levels[level - 1], levels[level - 1].channels, 3, stride=2)
        levels[level] = _c2f(net, net.concat([shrunk, levels[level]]), levels[level].channels, 1, shortcut=False)
    return levels


def _branch(net: Net, levels: list[FeatureMap], name: str, channels: int, gain: float, bias: float) -> str:
    """Adds a branch of the head, which predicts `channels` values for every cell of every level."""
    hidden = max(channels, levels[0].channels)
    rows = []
    for level, x in enumerate(levels):
        net.scope = f"head/{name}{level}"
        y = _conv(net, _conv(net, x, hidden, 3), hidden, 3)
        y = net.conv(y, channels, 1, gain=gain, bias=bias)
        rows.append(net.node("Reshape", y.name, [0, channels, -1]))
    net.scope = "head"
    return net.node("Concat", *rows, axis=2)


def _cell_centres(cells: int) -> npt.NDArray[np.float64]:
    """Returns the centres of a square grid's cells, as a row of x above a row of y."""
    y, x = np.indices((cells, cells)) + 0.5
    return np.stack([x.ravel(), y.ravel()])


def yolo(size: int = 256, width: int = 16, classes: int = 80, seed: int = 0) -> onnx.ModelProto:
    """Builds the detector. Its output has a column for each cell: centre and size in pixels, then the class scores."""
    net = Net(seed)
    levels = _features(net, width)
    sides = _branch(net, levels, "box", 4 * _BINS, gain=2, bias=0)
    scores = _branch(net, levels, "class", classes, gain=1, bias=-5)
    centres = np.hstack([_cell_centres(size // stride) for stride in _STRIDES])[None]
    strides = np.hstack([np.full((size // stride) ** 2, float(stride)) for stride in _STRIDES])[None]

    sides = net.node("Transpose", net.node("Reshape", sides, [0, 4, _BINS, -1]), perm=[0, 2, 1, 3])
    sides = net.node("Conv", net.node("Softmax", sides, axis=1), np.arange(float(_BINS)).reshape(1, -1, 1, 1))
    before, after = net.nodes("Split", 2, net.node("Reshape", sides, [0, 4, -1]), [2, 2], axis=1)
    start, end = net.node("Sub", centres, before), net.node("Add", centres, after)
    middle = net.node("Div", net.node("Add", start, end), 2.0)
    boxes = net.node("Concat", middle, net.node("Sub", end, start), axis=1)
    net.node("Concat", net.node("Mul", boxes, strides), net.node("Sigmoid", scores), axis=1)
    return net.model({"images": (1, 3, size, size)}, "output0", (1, 4 + classes, strides.size))
