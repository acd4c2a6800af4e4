"""Reads the vendor's deploy models, whose layers compute on integers between AscendQuant and AscendDequant.

The pass runs before types are known, since a Conv of integers is no valid ONNX.
"""

from math import isfinite
from typing import Any

import numpy as np
import onnx

from onnx2cann.passes.graph import Array, Graph, Node, Value
from onnx2cann.passes.quantised.layers import LAYER_OPERATORS
from onnx2cann.passes.quantised.operators import ASCEND_OPERATORS

_CODE_TYPES: dict[str, Any] = {"INT8": np.int8, "INT16": np.int16}
_RESULT_TYPES = {0: onnx.TensorProto.FLOAT, 1: onnx.TensorProto.FLOAT16}
_REPAIR = "give the float model to `onnx2cann quantize`, or the fake-quant twin that AMCT wrote"


def restate_deploy_nodes(graph: Graph) -> None:
    """Each integer tensor becomes the float that it stands for."""
    ascend = [node for node in graph.nodes if node.op in ASCEND_OPERATORS]
    if not ascend:
        return
    reader, strays = _Reader(graph), _stray_integers(graph)
    restate = {"AscendQuant": reader.quant, "AscendDequant": reader.dequant, "AscendAntiQuant": reader.anti_quant}
    for node in ascend:
        try:
            restate[node.op](node)
        except (ValueError, TypeError, IndexError, OverflowError) as problem:  # no schema has checked the node
            node.problem, node.repair = str(problem), _REPAIR
    for node, reason in strays.items():
        node.problem, node.repair = reason, _REPAIR
    graph.nodes = [new for node in graph.nodes for new in (*reader.ahead.get(node, ()), node)]


def _stray_integers(graph: Graph) -> dict[Node, str]:
    """Returns each AscendQuant whose integers are used as numbers, for which the floats cannot stand."""
    sources, strays = dict[Value, Node](), dict[Node, str]()
    for node in graph.nodes:
        source = next((sources[x] for x in node.operands if x in sources), None)
        if node.op == "AscendQuant" and source is None:
            sources.update(dict.fromkeys(node.outputs, node))
        elif source is None or node.op in ("AscendDequant", "AscendAntiQuant", "Shape", "Size"):
            continue
        elif node.op in (*LAYER_OPERATORS, "Add") or _keeps_codes(graph, node):
            sources.update(dict.fromkeys(node.outputs, source))
        else:
            strays[source] = f"{node.op} reads its integers, which is supported only in {', '.join(LAYER_OPERATORS)}"
    for name, y in graph.outputs.items():
        if y in sources:
            strays[sources[y]] = f"its integers reach the output '{name}' with no AscendDequant or AscendAntiQuant"
    return strays


def _keeps_codes(graph: Graph, node: Node) -> bool:
    return node.op not in ("Pad", "Concat", "Cast") and (graph.traits_of(node.op).moves_data or node.op == "MaxPool")


class _Reader:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._grids: dict[Value, tuple[float, float]] = {}  # the step and the zero point of each AscendQuant's result
        self.ahead: dict[Node, list[Node]] = {}  # the nodes to insert before each

    def quant(self, node: Node) -> None:
        given = node.attributes
        dtype = _CODE_TYPES.get(str(given.get("dst_type", "INT8")).strip())
        if dtype is None or given.get("round_mode", "Round") != "Round":
            raise ValueError("only rounding to the nearest INT8 or INT16 is supported")
        step, zero = 1 / _scale_of(node), _float_attribute(node, "offset")
        if zero % 1 or not np.iinfo(dtype).min <= zero <= np.iinfo(dtype).max:
            raise ValueError(f"its offset, {zero:g}, is no code")
        parameters = np.float32(step), dtype(zero)
        codes = self._add(node, "QuantizeLinear", node.operands[0], *parameters)
        _become(node, "DequantizeLinear", [codes, *(Value.constant("grid", data) for data in parameters)])
        self._grids[node.outputs[0]] = step, zero

    def anti_quant(self, node: Node) -> None:
        step, zero = self._grid_behind(node.operands[0])
        scale, offset = _scale_of(node), _float_attribute(node, "offset")
        y = node.operands[0]
        if abs(scale / step - 1) > 1e-6 or offset != zero:
            y = self._add(
                node, "Add", self._add(node, "Mul", y, np.float32(scale / step)), np.float32((zero - offset) * scale)
            )
        self._finish(node, y)

    def dequant(self, node: Node) -> None:
        y, words = node.operands[0], _constant(node.input(1))
        if words is None or words.dtype != np.uint64 or (words >> 32).any():
            raise ValueError("its deq_scale must be constant UINT64, with no shift and no weight offset")
        sum_steps = words.ravel().astype(np.uint32).view(np.float32) ** (2 if node.attributes.get("sqrt_mode") else 1)
        layer, adding = y.producer, None
        if layer and layer.op == "Add":
            adding, layer = layer, next((x.producer for x in layer.operands if _constant(x) is None), None)
        if layer is None or layer.op not in LAYER_OPERATORS or len(layer.operands) < 2:
            raise ValueError(f"it must follow one of {', '.join(LAYER_OPERATORS)}")
        step, _ = self._grid_behind(layer.operands[0])
        if (weight := _constant(layer.operands[1])) is None:
            factor = sum_steps / np.float32(step * self._grid_behind(layer.operands[1])[0])
            self._finish(node, self._add(node, "Mul", y, factor))
            return
        if weight.dtype != np.int8:
            raise ValueError(f"the weight before it is {weight.dtype}, not int8")
        layer.inputs[1] = self._decoded_weight(layer, weight, sum_steps / np.float32(step))
        for reader in filter(None, (layer, adding)):
            for position, x in enumerate(reader.inputs):
                if (bias := _constant(x)) is not None and bias.dtype == np.int32:
                    reader.inputs[position] = self._decoded(reader, bias, sum_steps, int(np.argmax(bias.shape or 1)))
        self._finish(node, self._add(node, "Relu", y) if node.attributes.get("relu_flag") else y)

    def _finish(self, node: Node, y: Value) -> None:
        if (to := _RESULT_TYPES.get(node.attributes.get("dtype", 0))) is None:
            raise ValueError("its dtype must be 0 for float32, or 1 for float16")
        if to == onnx.TensorProto.FLOAT:
            y.name = f"{node.outputs[0].name}/result"  # so that it inherits the name when the Identity goes
            _become(node, "Identity", [y])
        else:
            _become(node, "Cast", [y], to=to)

    def _grid_behind(self, x: Value) -> tuple[float, float]:
        while x not in self._grids:
            node = x.producer
            if node is None or not _keeps_codes(self._graph, node):
                raise ValueError("its integers do not come from one AscendQuant")
            x = node.operands[0]
        return self._grids[x]

    def _decoded_weight(self, layer: Node, codes: Array, steps: Array) -> Value:
        """There is one step, or one for each channel of the result."""
        groups = layer.attributes.get("group", 1)
        if layer.op == "ConvTranspose" and groups > 1 and steps.size > 1:
            blocks = steps.repeat(codes[0, 0].size).reshape(groups, *codes.shape[1:])
            return self._decoded(layer, codes, blocks, 0, block_size=len(codes) // groups)
        return self._decoded(layer, codes, steps, 0 if layer.op == "Conv" or layer.attributes.get("transB") else 1)

    def _decoded(self, reader: Node, codes: Array, steps: Array, axis: int, **blocks: int) -> Value:
        return self._add(reader, "DequantizeLinear", Value.constant("codes", codes), steps, axis=axis, **blocks)

    def _add(self, reader: Node, op: str, x: Value, *constants: Array | np.generic, **attributes: Any) -> Value:
        added = self.ahead.setdefault(reader, [])
        result = Value(f"{reader.outputs[0].name}/{op}{len(added)}")
        inputs = [Value.constant(f"{result.name}.constant", data) for data in constants]
        added.append(Node(op, [x, *inputs], [result], attributes, reader.origins))
        return result


def _become(node: Node, op: str, inputs: list[Value | None], **attributes: Any) -> None:
    node.op, node.inputs, node.attributes, node.opset, node.problem = op, inputs, attributes, None, None


def _constant(x: Value | None) -> Array | None:
    if x and x.producer and x.producer.op == "Constant":
        return x.producer.attributes.get("value")
    return x.data if x else None


def _float_attribute(node: Node, name: str) -> float:
    """ATC reads an attribute of any other type as 0."""
    value = node.attributes.get(name, 0.0)
    if not isinstance(value, float) or not isfinite(value):
        raise ValueError(f"its {name} must be a finite float")
    return value


def _scale_of(node: Node) -> float:
    if (scale := _float_attribute(node, "scale")) <= 0:
        raise ValueError("its scale must be above 0")
    return scale**2 if node.attributes.get("sqrt_mode") else scale
