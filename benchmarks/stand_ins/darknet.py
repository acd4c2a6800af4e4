"""YOLOv3 and YOLOv4, up to their three raw predictions."""

import onnx

from benchmarks.stand_ins.net import ShapeNet
from onnx2cann.models.net import FeatureMap

_REPEATS = (1, 2, 8, 8, 4)


def _residuals(net: ShapeNet, x: FeatureMap, hidden: int, repeats: int) -> FeatureMap:
    for _ in range(repeats):
        x = net.apply("Add", net.layer(net.layer(x, hidden), x.channels, 3), x.name)
    return x


def _alternating(net: ShapeNet, x: FeatureMap, channels: int, layers: int = 5) -> FeatureMap:
    for index in range(layers):
        x = net.layer(x, 2 * channels, 3) if index % 2 else net.layer(x, channels)
    return x


def _top_down(net: ShapeNet, coarse: FeatureMap, fine: FeatureMap) -> FeatureMap:
    channels = coarse.channels // 2
    return _alternating(net, net.concat([net.enlarge(net.layer(coarse, channels)), fine]), channels)


def _predictions(net: ShapeNet, levels: list[FeatureMap]) -> list[str]:
    return [net.linear(net.layer(x, 2 * x.channels, 3), 255).name for x in levels]


def yolov3(batch: int) -> onnx.ModelProto:
    net = ShapeNet("LeakyRelu")
    stages = [net.layer(net.image, 32, 3)]
    for repeats in _REPEATS:
        x = stages[-1]
        stages.append(_residuals(net, net.layer(x, 2 * x.channels, 3, 2), x.channels, repeats))
    levels = [_alternating(net, stages[5], 512)]
    for fine in (stages[4], stages[3]):
        levels.append(_top_down(net, levels[-1], fine))
    return net.finish(batch, 416, _predictions(net, levels))


def yolov4(batch: int) -> onnx.ModelProto:
    net = ShapeNet("Mish")
    stages = [net.layer(net.image, 32, 3)]
    for stage, repeats in enumerate(_REPEATS):
        half = stages[-1].channels
        x = net.layer(stages[-1], 2 * half, 3, 2)
        width = 2 * half if stage == 0 else half
        y = net.layer(_residuals(net, net.layer(x, width), half, repeats), width)
        stages.append(net.layer(net.concat([y, net.layer(x, width)]), 2 * half))
    net.activation = "LeakyRelu"
    x = _alternating(net, stages[5], 512, layers=3)
    coarse = _alternating(net, net.concat([*(net.pool(x, kernel) for kernel in (13, 9, 5)), x]), 512, layers=3)
    middle = _top_down(net, coarse, net.layer(stages[4], 256))
    levels = [_top_down(net, middle, net.layer(stages[3], 128))]
    for x in (middle, coarse):
        levels.append(_alternating(net, net.concat([net.layer(levels[-1], x.channels, 3, 2), x]), x.channels))
    return net.finish(batch, 608, _predictions(net, levels))
