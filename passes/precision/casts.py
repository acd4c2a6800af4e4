"""The precision pass: narrows the nodes that the policy allows, and inserts a cast wherever two types meet."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import onnx

from onnx2cann.passes.graph import Graph, Node, Value, stored_elements
from onnx2cann.passes.precision.modes import BFLOAT16, FLOAT16, FLOAT32, MODES
from onnx2cann.passes.precision.policy import float32_nodes
from onnx2cann.passes.schema import find_schema, type_variables
from onnx2cann.passes.simplify.subgraph import Subgraph

DType = np.dtype[Any]

_SUFFIXES = {FLOAT16: "f16", BFLOAT16: "bf16", FLOAT32: "f32"}
_FLOAT16_MAX = float(np.finfo(np.float16).max)


def reduce_precision(graph: Graph, mode: str, kept: frozenset[str]) -> Graph:
    """Returns the graph as it computes in `mode`. The given graph is unchanged, so it can serve other modes too.

    Inputs and outputs keep their types, and so does whatever crosses into or out of a subgraph.
    """
    if mode == "origin":
        return graph
    full = float32_nodes(graph, mode, kept)
    inserter = _CastInserter(graph, MODES[mode])
    for node in graph.nodes:
        has_subgraphs = any(isinstance(content, Subgraph) for content in node.attributes.values())
        copy = inserter.copy(node, reduced=node.sound and node not in full and not has_subgraphs)
        copy.hf32 = mode == "hf32" and node not in full
        if has_subgraphs:
            same_pass = partial(reduce_precision, mode=mode, kept=kept)
            copy.attributes = {name: subgraph.followed_by(same_pass) for name, subgraph in node.attributes.items()}
    outputs = {}
    for name, value in graph.outputs.items():
        outputs[name] = inserter.value(value, FLOAT32, value.producer.origins) if value.producer else value
    return replace(graph, nodes=inserter.nodes, outputs=outputs)


def is_inserted_cast(node: Node) -> bool:
    """Whether the pass added the node, which then gives its input's own value in another type."""
    original = node.outputs[0].original
    return node.op == "Cast" and original is not None and original in (node.operands[0], node.operands[0].original)


class _CastInserter:
    """Copies a graph's nodes in order, each after the casts that it needs."""

    def __init__(self, graph: Graph, narrow: DType) -> None:
        self._graph, self._narrow = graph, narrow
        self._copies: dict[Value, Value] = {}
        self._casts: dict[tuple[Value, DType], Value] = {}
        self.nodes: list[Node] = []

    def copy(self, node: Node, *, reduced: bool) -> Node:
        inputs: list[Value | None] = []
        narrowed = []
        for position, value in enumerate(node.inputs):
            dtype = self._input_type(node, position, reduced)
            inputs.append(value and self.value(value, dtype, node.origins))
            if value and _is_float32(value) and dtype is not None and dtype != FLOAT32:
                narrowed.append(position)
        outputs = []
        for position, value in enumerate(node.outputs):
            copy = self._copies[value] = replace(value, original=value)
            if _is_float32(value) and _takes_type_from(node, position, narrowed):
                copy.dtype = self._narrow
            outputs.append(copy)
        self.nodes.append(replace(node, inputs=inputs, outputs=outputs))
        if reduced and node.op == "Cast" and node.operands[0].dtype == np.uint8 and _is_float32(node.outputs[0]):
            outputs[0].dtype = self._narrow  # which holds every byte, so one cast does the work of two
            self.nodes[-1].attributes = {"to": onnx.helper.np_dtype_to_tensor_dtype(self._narrow)}
        return self.nodes[-1]

    def value(self, value: Value, dtype: DType | None, reader: tuple[str, ...]) -> Value:
        """Returns what stands for a value. One that was float32 comes in `dtype`, unless that is None."""
        copy = self._copies.get(value, value)
        if dtype is None or not _is_float32(value) or copy.dtype == dtype:
            return copy
        if (value, dtype) not in self._casts:
            source = _clipped(copy) if dtype == FLOAT16 else copy
            result = Value(f"{value.name}.{_SUFFIXES[dtype]}", dtype, value.shape, original=value)
            attributes = {"to": onnx.helper.np_dtype_to_tensor_dtype(dtype)}
            self.nodes.append(Node("Cast", [source], [result], attributes, reader))
            self._casts[value, dtype] = result
        return self._casts[value, dtype]

    def _input_type(self, node: Node, position: int, reduced: bool) -> DType | None:
        """Returns the type in which the node takes a float32 input, or None for whichever it has."""
        traits = self._graph.traits_of(node.op)
        if position in traits.constant_inputs or (traits.converts_type and position == 0):
            return None
        return self._narrow if reduced and position not in traits.coordinate_inputs else FLOAT32


def _is_float32(value: Value) -> bool:
    return value.dtype is not None and value.dtype == FLOAT32


def _takes_type_from(node: Node, output: int, inputs: list[int]) -> bool:
    """Whether that output has the type of one of those inputs. An operator from outside ONNX is taken to keep it."""
    if not inputs:
        return False
    if (schema := find_schema(node.op, None)) is None:
        return True
    variables = type_variables(schema)
    return variables.of_output(output) in map(variables.of_input, inputs)


def _clipped(value: Value) -> Value:
    """Returns a weight with its finite elements clipped to float16's range, as ATC does before it narrows them."""
    if value.data is None or not value.data.size:
        return value
    stored = stored_elements(value.data)
    if -_FLOAT16_MAX <= stored.min() <= stored.max() <= _FLOAT16_MAX:
        return value
    clipped = np.where(np.isfinite(stored), stored.clip(-_FLOAT16_MAX, _FLOAT16_MAX), stored)
    return replace(value, data=np.broadcast_to(clipped, value.data.shape), original=value)
