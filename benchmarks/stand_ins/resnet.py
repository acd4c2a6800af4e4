"""ResNets, as in torchvision."""

import onnx

from benchmarks.stand_ins.net import ShapeNet

_BLOCKS = {18: (2, 2, 2, 2), 50: (3, 4, 6, 3), 152: (3, 8, 36, 3)}


def resnet(depth: int, batch: int) -> onnx.ModelProto:
    net = ShapeNet("Relu")
    x = net.pool(net.layer(net.image, 64, 7, 2), 3, 2)
    for stage, blocks in enumerate(_BLOCKS[depth]):
        for block in range(blocks):
            width = 64 * 2**stage
            stride = 2 if stage > 0 and block == 0 else 1
            if depth == 18:
                y = net.linear(net.layer(x, width, 3, stride), width, 3)
            else:
                y = net.linear(net.layer(net.layer(x, width), width, 3, stride), 4 * width)
            shortcut = x if x.channels == y.channels else net.linear(x, y.channels, 1, stride)
            x = net.apply("Relu", net.apply("Add", y, shortcut.name))
    features = net.node("Flatten", net.node("GlobalAveragePool", x.name))
    return net.finish(batch, 224, [net.node("Gemm", features, net.weight(x.channels, 1000), net.weight(1000))])
