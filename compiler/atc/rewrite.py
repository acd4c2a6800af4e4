"""From the user's model to the one that ATC is given."""

from collections.abc import Sequence
from dataclasses import dataclass

import onnx

from onnx2cann.compiler.atc.gears import join_gears
from onnx2cann.compiler.atc.int8 import Int8Layers, dynamic_quantisers
from onnx2cann.compiler.atc.legalise import Change, Findings, legalise
from onnx2cann.compiler.atc.plugins import OPSET
from onnx2cann.compiler.module import InputTypes
from onnx2cann.compiler.options import Options
from onnx2cann.compiler.pipeline import import_graphs
from onnx2cann.errors import LoweringError, UnsupportedError
from onnx2cann.lowering.ir.tensor import TensorType
from onnx2cann.passes.fusions import unpooling
from onnx2cann.passes.graph import Graph, stored_elements
from onnx2cann.passes.pictures.pixel_input import PixelInput
from onnx2cann.passes.pipeline import Observer, unobserved
from onnx2cann.passes.quantised.operators import ASCEND_OPERATORS
from onnx2cann.passes.read.load import ModelFile
from onnx2cann.passes.write.external import ExternalWeights
from onnx2cann.passes.write.model import ModelWriter

WEIGHTS_FILE = "model.onnx.data"
MOST_BYTES_INSIDE = 2_000_000_000
# ATC makes its own fusions. These only take out index arithmetic that would need further pools with indices.
_REWRITES = (unpooling.fold_plane_starts, unpooling.cancel_offsets, unpooling.fuse_max_unpool)


@dataclass(frozen=True)
class Rewritten:
    proto: onnx.ModelProto
    external: ExternalWeights | None
    input_types: InputTypes
    origins: dict[str, tuple[str, ...]]  # the user's nodes behind each of its nodes
    changes: Sequence[Change]
    notes: list[str]
    pixels: list[tuple[PixelInput, ...]]  # for each set of shapes, the inputs whose frames it prepares

    @property
    def is_deploy_model(self) -> bool:
        """Whether it has the vendor's INT8 nodes, which onnxruntime lacks."""
        return any(node.op_type in ASCEND_OPERATORS for node in self.proto.graph.node)


def legal_graphs(model: ModelFile, options: Options, findings: Findings, observe: Observer = unobserved) -> list[Graph]:
    """Returns a graph for each set of input shapes. The findings are those of the first that has any."""
    graphs = []
    for graph in import_graphs(model, options, None, observe, _REWRITES):
        own = Findings()
        if blockers := dynamic_quantisers(graph):
            findings.blockers = blockers
            return [graph]
        int8 = Int8Layers(graph)
        legal = legalise(graph, options.bound_for(graph.inputs), own)
        graphs.append(legal if own.blockers else int8.put_into(legal))
        findings.int8_notes = int8.notes
        findings.changes = findings.changes or own.changes
        findings.blockers = findings.blockers or own.blockers
    return graphs


def rewrite_model(model: ModelFile, options: Options) -> Rewritten:
    findings = Findings()
    graphs = legal_graphs(model, options, findings)
    if findings.blockers:
        raise LoweringError(model.label, "ATC", findings.blockers)
    constants = {value for node in graphs[0].nodes for value in node.operands}
    size = sum(stored_elements(value.data).nbytes for value in constants if value.data is not None)
    external = ExternalWeights(WEIGHTS_FILE) if size > MOST_BYTES_INSIDE else None
    if external and graphs[1:]:
        raise UnsupportedError(f"{model.label} is too large for several shapes", "export each by itself")
    writers = [ModelWriter(graph, model, OPSET, external) for graph in graphs]
    protos, notes = [writer.model() for writer in writers], [*graphs[0].notes, *findings.int8_notes]
    if protos[1:] and (chosen := join_gears(model.label, protos)):
        notes.append(f"{chosen} constants are chosen by the input's shape, which ATC must fold within each gear")
    input_types = [
        {name: TensorType(x.dtype, x.static_shape or ()) for name, x in graph.inputs.items() if x.dtype is not None}
        for graph in graphs
    ]
    return Rewritten(
        protos[0],
        external,
        input_types,
        writers[0].origins,
        findings.changes,
        notes,
        [graph.pixels for graph in graphs],
    )
