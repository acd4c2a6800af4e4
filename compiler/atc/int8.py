"""Finds the INT8 layers of a quantised graph, for the deploy model that ATC takes."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from onnx2cann.compiler.tasks.words import counted, listed
from onnx2cann.errors import Blocker, UnsupportedError
from onnx2cann.passes.graph import Array, Graph, Node, Value
from onnx2cann.passes.quantised.layers import (
    LAYER_OPERATORS,
    Grid,
    Int8Layer,
    along,
    bias_codes,
    holds_bias,
    quantised_layer,
    rounded_tensor,
    steps_axis,
    why_not_int8,
)
from onnx2cann.passes.quantised.spell import with_ascend_nodes


class Int8Layers:
    """Takes the quantisers off the layers' inputs, so that the graph can be legalised as a float one."""

    def __init__(self, graph: Graph) -> None:
        self._layers: dict[tuple[tuple[str, ...], Value], Int8Layer] = {}  # by origins and float weight
        self._remarks: dict[str, list[str]] = defaultdict(list)
        for node in graph.nodes:
            source = node.operands[0].producer if node.op in LAYER_OPERATORS else None
            if source and source.op == "DequantizeLinear" and node.sound:
                self._take(graph, node, source)
        graph.remove_dead_nodes()
        for node in graph.nodes:
            if node.op == "QuantizeLinear":
                remark = "rounded in float arithmetic, which costs time, since no INT8 layer reads it"
                self._remarks[remark].append(rounded_tensor(node))

    def __bool__(self) -> bool:
        return bool(self._layers or self._remarks)

    @property
    def notes(self) -> list[str]:
        remarks = [f"{remark}: {listed(names)}" for remark, names in self._remarks.items()]
        return (
            [f"{counted(len(self._layers), 'layer')} in INT8, between AscendQuant and AscendDequant", *remarks]
            if self
            else []
        )

    def put_into(self, legal: Graph) -> Graph:
        """A layer that was repaired is found again by its weight."""
        layers, pending = {}, dict(self._layers)
        for node in legal.nodes:
            if node.op in LAYER_OPERATORS and (layer := pending.pop((node.origins, node.operands[1]), None)):
                layers[node] = layer
        if pending:
            origins, _ = next(iter(pending))
            cause = f"{legal.label}: the INT8 layer '{origins[0]}' has a form that ATC cannot take"
            raise UnsupportedError(cause, "leave it in float when quantising")
        return with_ascend_nodes(legal, layers) if layers else legal

    def _take(self, graph: Graph, node: Node, dequantiser: Node) -> None:
        name, grid = graph.main_origin(node), _grid_of(dequantiser)
        reason = why_not_int8(node) if grid else "its input is not quantised to 8 bits with one scale"
        if grid is None or reason or not _was_quantised(node.operands[1]):
            self._remarks[f"left in float, since {reason or 'its weights are not quantised'}"].append(name)
            return
        weight, bias = np.asarray(node.constant(1)), node.constant(2)
        if (layer := _as_it_is(node, grid, weight, bias)) is None:
            layer = quantised_layer(node, grid, weight, bias)
            remark = "requantised, since Ascend takes symmetric int8 weights, by channel only in convolutions"
            self._remarks[remark].append(name)
        quantiser = dequantiser.operands[0].producer
        if (
            quantiser
            and quantiser.op == "QuantizeLinear"
            and _grid_of(quantiser) == grid
            and quantiser.operands[0].dtype == np.float32
        ):
            node.inputs[0] = quantiser.operands[0]
        self._layers[node.origins, node.operands[1]] = layer


def dynamic_quantisers(graph: Graph) -> list[Blocker]:
    """Returns the nodes whose scales only a run knows."""
    reasons, next_step = ("ATC's INT8 layers need constant scales",), "give the float model to `onnx2cann quantize`"
    names = (
        graph.main_origin(node)
        for node in graph.nodes
        if node.op in ("ConvInteger", "MatMulInteger")
        or (node.op == "QuantizeLinear" and any(value.data is None for value in node.operands[1:]))
    )
    return [Blocker(name, graph.node_types[name], "", reasons, next_step) for name in dict.fromkeys(names)]


def _grid_of(node: Node) -> Grid | None:
    """Returns the grid of a QuantizeLinear or a DequantizeLinear, in codes of int8."""
    dtype = (node.outputs[0] if node.op == "QuantizeLinear" else node.operands[0]).dtype
    step, zero = node.constant(1), np.zeros(()) if node.input(2) is None else node.constant(2)
    if (
        dtype not in (np.int8, np.uint8)
        or step is None
        or zero is None
        or step.size != 1
        or not 0 < step.item() < np.inf
    ):
        return None
    return Grid(float(step.item()), int(zero.item()) - (128 if dtype == np.uint8 else 0))


def _was_quantised(weight: Value) -> bool:
    """A folded constant still knows the node that computed it."""
    while weight.producer and weight.producer.op in ("Transpose", "Reshape", "Cast"):
        weight = weight.producer.operands[0]
    return weight.producer is not None and weight.producer.op == "DequantizeLinear"


def _as_it_is(node: Node, grid: Grid, weight: Array, bias: Array | None) -> Int8Layer | None:
    """Returns the layer with the model's own codes and steps, if Ascend can take those."""
    source, axis = node.operands[1].producer, steps_axis(node)
    if source is None or source.op != "DequantizeLinear" or (steps := source.constant(1)) is None:
        return None
    is_by_channel = steps.ndim == 1 and axis == source.attributes.get("axis", 1) % weight.ndim
    if not (steps.size == 1 or is_by_channel) or not (steps > 0).all():
        return None
    steps = steps.astype(np.float32).ravel()
    codes = np.rint(weight / along(steps, axis or 0, weight.ndim))
    layer = Int8Layer(grid, codes.astype(np.int8), steps, axis or 0, None)
    if (layer.weight != codes).any() or not holds_bias(bias, layer.sum_steps):
        return None
    return layer if bias is None else replace(layer, bias=bias_codes(bias, layer.sum_steps))
