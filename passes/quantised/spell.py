"""Writes a graph's INT8 layers in either spelling: standard QDQ, or the vendor's deploy model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from onnx2cann.passes.graph import Array, Graph, Node, Value
from onnx2cann.passes.quantised.layers import Grid, Int8Layer, nearest_dequant_scale

Layers = Mapping[Node, Int8Layer]


def with_qdq(graph: Graph, layers: Layers) -> Graph:
    """Returns a copy in which only the inputs of those layers are quantised."""
    return _Qdq(graph, layers).result


def with_ascend_nodes(graph: Graph, layers: Layers) -> Graph:
    """Returns a copy in which those layers take and give integers, between AscendQuant and AscendDequant."""
    return _Ascend(graph, layers).result


class _Speller(ABC):
    def __init__(self, graph: Graph, layers: Layers) -> None:
        self.result = graph.copy()
        self.result.node_types = dict(graph.node_types)
        self._nodes: list[Node] = []
        self._shared: dict[tuple[Value, Grid, bytes], Value] = {}  # layers that read one tensor quantise it once
        for original, node in zip(graph.nodes, self.result.nodes):
            if (layer := layers.get(original)) is None:
                self._nodes.append(node)
                continue
            self._name, x = graph.main_origin(node), node.operands[0]
            key = x, layer.grid, b"" if layer.input_factors is None else layer.input_factors.tobytes()
            if key not in self._shared:
                if layer.input_factors is not None:
                    x = self._add("Mul", "equalised", x, np.float32, layer.input_factors)
                self._shared[key] = self._activation(x, layer.grid)
            self._layer(node, self._shared[key], layer)
        self.result.nodes = self._nodes

    @abstractmethod
    def _activation(self, x: Value, grid: Grid) -> Value:
        """Returns what a layer reads in place of `x`."""

    @abstractmethod
    def _layer(self, node: Node, x: Value, layer: Int8Layer) -> None:
        """Adds the node, with its quantised weights."""

    def _add(
        self, op: str, role: str, x: Value, dtype: type, *constants: Array | np.generic, **attributes: Any
    ) -> Value:
        """Adds a node whose result has the shape of `x`. Both are named after the layer and their role in it."""
        name = f"{self._name}/{role}"
        inputs = [Value.constant(f"{name}.{part}", data) for part, data in zip(("scale", "zero"), constants)]
        result = Value(name, np.dtype(dtype), x.shape)
        self._nodes.append(Node(op, [x, *inputs], [result], attributes, (name,), lifted=True))
        self.result.node_types[name] = op
        return result


class _Qdq(_Speller):
    def _activation(self, x: Value, grid: Grid) -> Value:
        parameters = np.float32(grid.step), np.int8(grid.zero)
        codes = self._add("QuantizeLinear", "quantised", x, np.int8, *parameters)
        return self._add("DequantizeLinear", "input", codes, np.float32, *parameters)

    def _layer(self, node: Node, x: Value, layer: Int8Layer) -> None:
        node.inputs = [x, self._constant("weight", layer.weight, layer.weight_steps, layer.axis)]
        if layer.bias is not None:
            node.inputs.append(self._constant("bias", layer.bias, layer.sum_steps, 0))
        self._nodes.append(node)

    def _constant(self, role: str, codes: Array, steps: Array, axis: int) -> Value:
        steps = steps if steps.size > 1 else steps.reshape(())
        x = Value.constant(f"{self._name}/{role}.codes", codes)
        return self._add("DequantizeLinear", role, x, np.float32, steps, np.zeros_like(steps, codes.dtype), axis=axis)


class _Ascend(_Speller):
    def _activation(self, x: Value, grid: Grid) -> Value:
        # The kernel holds the scale in float16. Beyond that range it multiplies by the root twice.
        scale = 1 / grid.step
        takes_root = not np.finfo(np.float16).smallest_normal <= scale <= float(np.finfo(np.float16).max)
        scaling = {"scale": scale**0.5, "sqrt_mode": 1} if takes_root else {"scale": scale}
        return self._add("AscendQuant", "quant", x, np.int8, **scaling, offset=float(grid.zero), dst_type="INT8")

    def _layer(self, node: Node, x: Value, layer: Int8Layer) -> None:
        y, constants = node.outputs[0], {"weight": layer.weight, "bias": layer.bias}
        if node.attributes.pop("transB", 0):  # as AMCT does for every quantised Gemm, so ATC may rely on it
            constants["weight"] = np.ascontiguousarray(layer.weight.T)
        sums = Value(f"{self._name}/sums", np.dtype(np.int32), y.shape, producer=node)
        weights = [Value.constant(f"{self._name}/{role}", data) for role, data in constants.items() if data is not None]
        node.inputs, node.outputs = [x, *weights], [sums]
        self._nodes.append(node)
        words = nearest_dequant_scale(layer.sum_steps).view(np.uint32).astype(np.uint64)
        self._add("AscendDequant", "dequant", sums, np.float32, words)
        y.producer = self._nodes[-1]
        y.producer.outputs = [y]
