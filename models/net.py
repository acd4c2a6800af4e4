"""Builds an ONNX graph layer by layer, with names as PyTorch's exporter writes them."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import onnx
from onnx import helper, numpy_helper


class FeatureMap(NamedTuple):
    name: str
    channels: int


class Net:
    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.scope = ""
        self._nodes: list[onnx.NodeProto] = []
        self._weights: list[onnx.TensorProto] = []
        self._uses: Counter[str] = Counter()

    def nodes(self, op: str, outputs: int, *inputs: str | npt.ArrayLike, **attributes: Any) -> list[str]:
        """Adds a node and returns its outputs. An input that is not a name becomes a weight."""
        stem = f"/{self.scope}/{op}"
        name = f"{stem}_{self._uses[stem]}" if self._uses[stem] else stem
        self._uses[stem] += 1
        names = [x if isinstance(x, str) else self._weight(f"{name}.{i}", x) for i, x in enumerate(inputs)]
        results = [f"{name}_output_{index}" for index in range(outputs)]
        self._nodes.append(helper.make_node(op, names, results, name, **attributes))
        return results

    def node(self, op: str, *inputs: str | npt.ArrayLike, **attributes: Any) -> str:
        return self.nodes(op, 1, *inputs, **attributes)[0]

    def conv(
        self, x: FeatureMap, channels: int, kernel: int, stride: int = 1, gain: float = 1, bias: float = 0
    ) -> FeatureMap:
        """Adds a convolution. Each filter sums to zero, so it answers to its input's changes, not to its mean."""
        weight = self.rng.standard_normal((channels, x.channels, kernel, kernel), np.float32)
        weight -= weight.mean((1, 2, 3), keepdims=True)
        weight *= gain / np.sqrt(np.square(weight).sum((1, 2, 3), keepdims=True))
        window = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [kernel // 2] * 4}
        return FeatureMap(self.node("Conv", x.name, weight, self.rng.normal(bias, 0.1, channels), **window), channels)

    def conv_transpose(self, x: FeatureMap, channels: int) -> FeatureMap:
        weight = self.rng.standard_normal((x.channels, channels, 2, 2), np.float32) / math.sqrt(x.channels)
        bias = self.rng.normal(0, 0.1, channels)
        return FeatureMap(
            self.node("ConvTranspose", x.name, weight, bias, kernel_shape=[2, 2], strides=[2, 2]), channels
        )

    def concat(self, maps: Sequence[FeatureMap]) -> FeatureMap:
        return FeatureMap(self.node("Concat", *(x.name for x in maps), axis=1), sum(x.channels for x in maps))

    def model(self, inputs: dict[str, Sequence[int]], output: str, shape: Sequence[int]) -> onnx.ModelProto:
        """Returns the finished model, in which the last node's result is named `output`."""
        self._nodes[-1].output[0] = output
        graph = helper.make_graph(
            self._nodes,
            "main",
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, dims) for name, dims in inputs.items()],
            [helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, shape)],
            self._weights,
        )
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 17)])

    def _weight(self, name: str, data: npt.ArrayLike) -> str:
        array = np.asarray(data)
        name = name.strip("/").replace("/", ".")
        dtype = np.float32 if array.dtype.kind == "f" else np.int64
        self._weights.append(numpy_helper.from_array(array.astype(dtype), name))
        return name
