"""Finishes a model that was cut short: onnxruntime runs the removed tail, on each side's outputs alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import onnx

from onnx2cann.compiler.compare.run.oracle import Oracle, OracleFailure
from onnx2cann.compiler.compare.run.reach import unknown_nodes
from onnx2cann.compiler.compare.run.submodel import submodel
from onnx2cann.lowering.ir.tensor import Array
from onnx2cann.passes.read.interface import declared_inputs
from onnx2cann.passes.read.load import ModelFile
from onnx2cann.passes.read.parse import names_read


@dataclass(frozen=True)
class Tail:
    model: ModelFile
    cut: tuple[str, ...]  # the tensors that it starts from
    oracle: Oracle

    def finish(self, outputs: Mapping[str, Array], feeds: Mapping[str, Array]) -> dict[str, Array]:
        """Returns the model's own outputs, and those of the cut that lead to none of them."""
        others = {name: y for name, y in outputs.items() if name not in self.cut}
        return self.oracle.run({**feeds, **{name: outputs[name] for name in self.cut}}) | others


def tail_after(model: ModelFile, cut: Mapping[str, Array]) -> Tail | None:
    """Returns the tail from these tensors to the outputs that they alone decide, if there is one that can be run.

    An output that also depends on the picture by another way would be partly the oracle's own, and is left out.
    """
    graph, inputs = model.proto.graph, set(declared_inputs(model))
    pictures = _data_behind(graph, list(cut), ()) & inputs
    outputs, used = [], set[str]()
    for output in graph.output:
        behind = _data_behind(graph, [output.name], list(cut))
        if output.name not in cut and behind.isdisjoint(pictures) and not behind.isdisjoint(cut):
            outputs.append(output.name)
            used |= behind
    starts = tuple(name for name in cut if name in used)
    types = {name: _type_without_shape(cut[name]) for name in starts}
    if not outputs or unknown_nodes(part := submodel(model, outputs, types)):
        return None
    try:
        return Tail(part, starts, Oracle(part, outputs))
    except OracleFailure:
        return None


def _type_without_shape(array: Array) -> onnx.TypeProto:
    return onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(array.dtype), None)


def _data_behind(graph: onnx.GraphProto, names: Sequence[str], stops: Sequence[str]) -> set[str]:
    """Returns these tensors and all whose elements, not just whose shapes, they depend on, as far back as `stops`."""
    producers = {name: node for node in graph.node for name in node.output if name}
    reached, pending = set[str](), list(names)
    while pending:
        name = pending.pop()
        if name in reached:
            continue
        reached.add(name)
        if name in producers and name not in stops and producers[name].op_type not in ("Shape", "Size"):
            pending += names_read(producers[name])
    return reached
