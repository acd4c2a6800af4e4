"""The import passes, in order. What they leave does not depend on the chip or the precision."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from onnx2cann.passes.fusions.fuse import fuse
from onnx2cann.passes.fusions.rewrite import Rewrite
from onnx2cann.passes.graph import Graph, Value
from onnx2cann.passes.pictures.camera import Camera
from onnx2cann.passes.pixels.prepend import take_pixels
from onnx2cann.passes.quantised.deploy import restate_deploy_nodes
from onnx2cann.passes.read.interface import declared_inputs, select_outputs
from onnx2cann.passes.read.limits import require_few_nodes
from onnx2cann.passes.read.load import ModelFile
from onnx2cann.passes.read.parse import parse_model
from onnx2cann.passes.read.weights import WeightReader
from onnx2cann.passes.simplify.guess import TypeGuesser
from onnx2cann.passes.simplify.resolve import Evaluate, resolve
from onnx2cann.passes.simplify.survivors import record_survivors
from onnx2cann.passes.traits import Traits

# Sees the graph after each named pass, with what that pass counted.
Observer = Callable[[str, Any, Mapping[str, int]], None]


def unobserved(name: str, graph: object, counts: Mapping[str, int]) -> None:
    pass


def import_model(
    model: ModelFile,
    inputs: Mapping[str, Value],
    out_nodes: Sequence[str],
    evaluate: Evaluate,
    traits_of: Callable[[str], Traits],
    observe: Observer,
    rewrites: Sequence[Rewrite],
    camera: Camera | None = None,
) -> Graph:
    require_few_nodes(model.label, model.proto)
    weights = model.weight_reader()
    graph = parse_model(model, weights, inputs, select_outputs(model, out_nodes), traits_of)
    observe("parse", graph, {})
    restate_deploy_nodes(graph)
    if camera:
        take_pixels(graph, camera, list(declared_inputs(model)))
        observe("pixels", graph, {})
    simplifier = _Simplifier(evaluate, TypeGuesser(model.proto.graph), weights, rewrites)
    return simplifier.simplify(graph, observe)


@dataclass(frozen=True)
class _Simplifier:
    """Runs the passes that the main graph and every subgraph go through.

    A closure that named itself would be a reference cycle, and keep the model's message in memory after importing.
    """

    evaluate: Evaluate
    guesser: TypeGuesser
    weights: WeightReader
    rewrites: Sequence[Rewrite]

    def simplify(self, graph: Graph, observe: Observer = unobserved) -> Graph:
        resolve(graph, self.evaluate, self.guesser.guess, self.weights, subgraph_passes=self.simplify)
        observe("resolve", graph, {})
        observe("fuse", graph, fuse(graph, self.rewrites))
        record_survivors(graph)
        return graph
