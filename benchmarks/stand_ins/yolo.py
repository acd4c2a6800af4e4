"""YOLOv5s, YOLOX and YOLOv8, at 640 x 640 with 80 classes."""

import numpy as np
import onnx

from benchmarks.stand_ins.net import ShapeNet
from onnx2cann.models.net import FeatureMap

_SIDE = 640
_CELLS = 8400
# The width of the stem, the repeats of the shallowest block and, for YOLOv8, the most channels.
_YOLOX = {"tiny": (24, 1), "s": (32, 1), "x": (80, 4)}
_YOLOV8 = {"n": (16, 1, 256), "s": (32, 1, 512), "m": (48, 2, 576), "l": (64, 3, 512), "x": (80, 3, 640)}


def _bottleneck(net: ShapeNet, x: FeatureMap, kernel: int, shortcut: bool) -> FeatureMap:
    y = net.layer(net.layer(x, x.channels, kernel), x.channels, 3)
    return net.apply("Add", y, x.name) if shortcut else y


def _c3(net: ShapeNet, x: FeatureMap, channels: int, repeats: int, shortcut: bool = False) -> FeatureMap:
    y = net.layer(x, channels // 2)
    for _ in range(repeats):
        y = _bottleneck(net, y, 1, shortcut)
    return net.layer(net.concat([y, net.layer(x, channels // 2)]), channels)


def _c2f(net: ShapeNet, x: FeatureMap, channels: int, repeats: int, shortcut: bool = False) -> FeatureMap:
    half = channels // 2
    pieces = [FeatureMap(name, half) for name in net.nodes("Split", 2, net.layer(x, channels).name, [half] * 2, axis=1)]
    for _ in range(repeats):
        pieces.append(_bottleneck(net, pieces[-1], 3, shortcut))
    return net.layer(net.concat(pieces), channels)


def _sppf(net: ShapeNet, x: FeatureMap) -> FeatureMap:
    pieces = [net.layer(x, x.channels // 2)]
    for _ in range(3):
        pieces.append(net.pool(pieces[-1], 5))
    return net.layer(net.concat(pieces), x.channels)


def _c3_stages(net: ShapeNet, x: FeatureMap, repeats: tuple[int, ...]) -> list[FeatureMap]:
    stages = []
    for count in repeats:
        x = _c3(net, net.layer(x, 2 * x.channels, 3, 2), 2 * x.channels, count, shortcut=True)
        stages.append(x)
    return stages


def _c3_neck(net: ShapeNet, fine: FeatureMap, middle: FeatureMap, coarse: FeatureMap, repeats: int) -> list[FeatureMap]:
    laterals = []
    x = coarse
    for skip in (middle, fine):
        laterals.append(net.layer(x, skip.channels))
        x = _c3(net, net.concat([net.enlarge(laterals[-1]), skip]), skip.channels, repeats)
    levels = [x]
    for lateral in reversed(laterals):
        x = _c3(net, net.concat([net.layer(x, x.channels, 3, 2), lateral]), 2 * x.channels, repeats)
        levels.append(x)
    return levels


def _flattened(net: ShapeNet, levels: list[FeatureMap]) -> str:
    return net.node("Concat", *(net.node("Reshape", x.name, [0, x.channels, -1]) for x in levels), axis=2)


def yolov5s(batch: int) -> onnx.ModelProto:
    """Ends at the sigmoid of each level, before the boxes are decoded."""
    net = ShapeNet("Silu")
    _, fine, middle, coarse = _c3_stages(net, net.layer(net.image, 32, 6, 2), (1, 2, 3, 1))
    outputs = []
    for x in _c3_neck(net, fine, middle, _sppf(net, coarse), 1):
        by_anchor = net.node("Reshape", net.linear(x, 255).name, [0, 3, 85, -1])
        outputs.append(net.node("Sigmoid", net.node("Transpose", by_anchor, perm=[0, 1, 3, 2])))
    return net.finish(batch, _SIDE, outputs)


def yolox(size: str, batch: int) -> onnx.ModelProto:
    """Leaves the boxes undecoded, as YOLOX's exporter does."""
    width, repeats = _YOLOX[size]
    net = ShapeNet("Silu")
    corners = [net.apply("Slice", net.image, start, [_SIDE] * 2, [2, 3], [2, 2]) for start in np.ndindex(2, 2)]
    _, fine, middle = _c3_stages(net, net.layer(net.concat(corners), width, 3), (repeats, 3 * repeats, 3 * repeats))
    x = net.layer(net.layer(middle, 16 * width, 3, 2), 8 * width)
    x = net.layer(net.concat([x, *(net.pool(x, kernel) for kernel in (5, 9, 13))]), 16 * width)
    levels = []
    for level in _c3_neck(net, fine, middle, _c3(net, x, 16 * width, repeats), repeats):
        stem = net.layer(level, 4 * width)
        boxes, classes = (_bottleneck(net, stem, 3, shortcut=False) for _ in range(2))
        scores = [net.apply("Sigmoid", y) for y in (net.linear(boxes, 1), net.linear(classes, 80))]
        levels.append(net.concat([net.linear(boxes, 4), *scores]))
    return net.finish(batch, _SIDE, [net.node("Transpose", _flattened(net, levels), perm=[0, 2, 1])])


def yolov8(size: str, batch: int) -> onnx.ModelProto:
    width, repeats, most_channels = _YOLOV8[size]
    net = ShapeNet("Silu")
    x = net.layer(net.image, width, 3, 2)
    stages = []
    for count in (repeats, 2 * repeats, 2 * repeats, repeats):
        channels = min(2 * x.channels, most_channels)
        x = _c2f(net, net.layer(x, channels, 3, 2), channels, count, shortcut=True)
        stages.append(x)
    levels = [*stages[1:3], _sppf(net, x)]
    for level in (1, 0):
        joined = net.concat([net.enlarge(levels[level + 1]), levels[level]])
        levels[level] = _c2f(net, joined, levels[level].channels, repeats)
    for level in (1, 2):
        joined = net.concat([net.layer(levels[level - 1], levels[level - 1].channels, 3, 2), levels[level]])
        levels[level] = _c2f(net, joined, levels[level].channels, repeats)
    return net.finish(batch, _SIDE, [_yolov8_head(net, levels)])


def _yolov8_head(net: ShapeNet, levels: list[FeatureMap]) -> str:
    def branch(x: FeatureMap, hidden: int, channels: int) -> FeatureMap:
        return net.linear(net.layer(net.layer(x, hidden, 3), hidden, 3), channels)

    finest = levels[0].channels
    rows = [net.concat([branch(x, max(64, finest // 4), 64), branch(x, max(80, finest), 80)]) for x in levels]
    sides, scores = net.nodes("Split", 2, _flattened(net, rows), [64, 80], axis=1)
    sides = net.node("Transpose", net.node("Reshape", sides, [0, 4, 16, -1]), perm=[0, 2, 1, 3])
    sides = net.node("Conv", net.node("Softmax", sides, axis=1), net.weight(1, 16, 1, 1))
    before, after = net.nodes("Split", 2, net.node("Reshape", sides, [0, 4, -1]), [2, 2], axis=1)
    cells = np.arange(float(_CELLS))  # for the centres and the strides; a uniform constant might be simplified away
    start, end = net.node("Sub", cells, before), net.node("Add", cells, after)
    boxes = net.node("Concat", net.node("Div", net.node("Add", start, end), 2.0), net.node("Sub", end, start), axis=1)
    return net.node("Concat", net.node("Mul", boxes, cells), net.node("Sigmoid", scores), axis=1)
