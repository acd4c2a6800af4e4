"""A builder whose weights take no room, so that a large model is quick to build and to compile."""

from collections.abc import Sequence
from typing import Any

import onnx
from onnx import helper

from onnx2cann.models.net import FeatureMap, Net


class ShapeNet(Net):
    def __init__(self, activation: str) -> None:
        super().__init__(seed=0)
        self.activation = activation
        self.image = FeatureMap("image", 3)

    def weight(self, *shape: int) -> str:
        """Adds a weight of one value. Each has its own, or equal sibling layers would be merged."""
        value = helper.make_tensor("value", onnx.TensorProto.FLOAT, [1], [self.rng.random()])
        return self.node("ConstantOfShape", shape, value=value)

    def apply(self, op: str, x: FeatureMap, *inputs: Any, **attributes: Any) -> FeatureMap:
        """Adds a node that keeps the number of channels."""
        return FeatureMap(self.node(op, x.name, *inputs, **attributes), x.channels)

    def linear(self, x: FeatureMap, channels: int, kernel: int = 1, stride: int = 1) -> FeatureMap:
        """Adds a convolution with no activation."""
        weight = self.weight(channels, x.channels, kernel, kernel)
        window = {"strides": [stride] * 2, "pads": [(kernel - 1) // 2] * 4}
        return FeatureMap(self.node("Conv", x.name, weight, self.weight(channels), **window), channels)

    def layer(self, x: FeatureMap, channels: int, kernel: int = 1, stride: int = 1) -> FeatureMap:
        """Adds a convolution and the activation."""
        y = self.linear(x, channels, kernel, stride)
        if self.activation == "Silu":
            return self.apply("Mul", y, self.node("Sigmoid", y.name))
        if self.activation == "Mish":
            return self.apply("Mul", y, self.node("Tanh", self.node("Softplus", y.name)))
        return self.apply(self.activation, y)

    def pool(self, x: FeatureMap, kernel: int, stride: int = 1) -> FeatureMap:
        return self.apply("MaxPool", x, kernel_shape=[kernel] * 2, strides=[stride] * 2, pads=[(kernel - 1) // 2] * 4)

    def enlarge(self, x: FeatureMap, mode: str = "nearest", coordinates: str = "asymmetric") -> FeatureMap:
        modes = {"mode": mode, "coordinate_transformation_mode": coordinates, "nearest_mode": "floor"}
        return self.apply("Resize", x, "", [1.0, 1, 2, 2], **modes)

    def finish(self, batch: int, side: int, outputs: Sequence[str]) -> onnx.ModelProto:
        model = self.model({"image": (batch, 3, side, side)}, outputs[-1], ())
        del model.graph.output[:]
        model.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in outputs)
        return onnx.shape_inference.infer_shapes(model, data_prop=True)
