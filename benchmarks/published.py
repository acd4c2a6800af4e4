"""Holds the cost estimate against the speeds that the vendor publishes for float16 .om models."""

import onnx

import onnx2cann
from onnx2cann.models import unet, yolo
from onnx2cann.models.net import FeatureMap, Net


def resnet50() -> onnx.ModelProto:
    net = Net(0)

    def relu(x: FeatureMap) -> FeatureMap:
        return FeatureMap(net.node("Relu", x.name), x.channels)

    x = relu(net.conv(FeatureMap("image", 3), 64, 7, 2))
    x = FeatureMap(net.node("MaxPool", x.name, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), 64)
    for stage, blocks in enumerate((3, 4, 6, 3)):
        for block in range(blocks):
            width = 64 * 2**stage
            stride = 2 if stage > 0 and block == 0 else 1
            y = relu(net.conv(x, width, 1))
            y = relu(net.conv(y, width, 3, stride))
            y = net.conv(y, 4 * width, 1)
            shortcut = net.conv(x, 4 * width, 1, stride) if block == 0 else x
            x = relu(FeatureMap(net.node("Add", y.name, shortcut.name), 4 * width))
    net.conv(FeatureMap(net.node("GlobalAveragePool", x.name), x.channels), 1000, 1)
    return net.model({"image": (1, 3, 224, 224)}, "logits", (1, 1000, 1, 1))


# Model, chip, batch and images a second, from the READMEs of Ascend/ModelZoo-PyTorch and Ascend/modelzoo-GPL.
PUBLISHED = [
    ("YOLOv8n 640", lambda: yolo(640), "Ascend310P3", 8, 753),
    ("U-Net 572", lambda: unet(576, 64, 1), "Ascend310P3", 1, 75.06),
    ("U-Net 572", lambda: unet(576, 64, 1), "Ascend310B1", 1, 12.78),
    ("ResNet-50", resnet50, "Ascend310P3", 64, 4250),
]

if __name__ == "__main__":
    print(
        "| Model | Chip | Batch | Published, ms | Floor / published | Estimate / published |\n|---|---|---|---|---|---|"
    )
    for name, build, soc, batch, rate in PUBLISHED:
        model = build()
        model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = batch
        estimate = onnx2cann.compile(model, soc, "fp16").describe()["estimate"]
        measured = batch / rate
        ratios = " | ".join(f"{estimate[key] / measured:.2f}" for key in ("floor_seconds", "seconds"))
        print(f"| {name} | {soc} | {batch} | {measured * 1e3:.1f} | {ratios} |")
