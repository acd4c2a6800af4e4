"""The import passes, in order."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from onnx2cann.passes.fusions.rewrite import fuse
from onnx2cann.passes.graph import Graph, Value
from onnx2cann.passes.read.interface import select_outputs
from onnx2cann.passes.read.limits import require_few_nodes
from onnx2cann.passes.read.load import ModelFile
from onnx2cann.passes.read.parse import parse_model
from onnx2cann.passes.read.weights import WeightReader
from onnx2cann.passes.simplify.guess import TypeGuesser
from onnx2cann.passes.simplify.resolve import Evaluate, resolve

# Sees the graph after each named pass, with what that pass counted.
Observer = Callable[[str, Any, Mapping[str, int]], None]


def unobserved(name: str, graph: object, counts: Mapping[str, int]) -> None:
    pass


def import_model(
    model: ModelFile, inputs: Mapping[str, Value], out_nodes: Sequence[str], evaluate: Evaluate, observe: Observer
) -> Graph:
    require_few_nodes(model.label, model.proto)
    weights = WeightReader(model.label, model.path.parent if model.path else None)
    graph = parse_model(model, weights, inputs, select_outputs(model, out_nodes))
    observe("parse", graph, {})
    resolve(graph, evaluate, TypeGuesser(model.proto.graph).guess, weights)
    observe("resolve", graph, {})
    observe("fuse", graph, fuse(graph))
    return graph
