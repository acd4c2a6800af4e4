"""The import passes, in order. What they leave does not depend on the chip or the precision."""

from collections.abc import Callable, Mapping, Sequence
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
    guess_types = TypeGuesser(model.proto.graph).guess

    def simplify(graph: Graph, observe: Observer = unobserved) -> Graph:
        """Runs the passes that the main graph and every subgraph go through."""
        resolve(graph, evaluate, guess_types, weights, subgraph_passes=simplify)
        observe("resolve", graph, {})
        observe("fuse", graph, fuse(graph, rewrites))
        record_survivors(graph)
        return graph

    graph = parse_model(model, weights, inputs, select_outputs(model, out_nodes), traits_of)
    observe("parse", graph, {})
    restate_deploy_nodes(graph)
    if camera:
        take_pixels(graph, camera, list(declared_inputs(model)))
        observe("pixels", graph, {})
    return simplify(graph, observe)
