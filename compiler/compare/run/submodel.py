"""Cuts a part out of a model, for onnxruntime to run."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import onnx

from onnx2cann.passes.read.load import ModelFile
from onnx2cann.passes.read.parse import names_behind, node_names


def submodel(model: ModelFile, outputs: Sequence[str], given: Mapping[str, onnx.TypeProto] | None = None) -> ModelFile:
    """Returns the nodes that compute `outputs`, under their names. The tensors in `given` become inputs."""
    source, given = model.proto, given or {}
    needed = names_behind(source.graph, outputs, barred=given) - {""}
    proto = onnx.ModelProto(
        ir_version=source.ir_version,
        opset_import=source.opset_import,
        functions=source.functions,
        metadata_props=source.metadata_props,
    )
    graph = proto.graph
    graph.name = source.graph.name
    for name, node in zip(node_names(source.graph.node), source.graph.node):
        if not needed.isdisjoint(node.output):
            graph.node.append(node)
            graph.node[-1].name = name
            graph.node[-1].output[:] = [f"{y}.unused" if y in given else y for y in node.output]
    weights = {tensor.name for tensor in source.graph.initializer}
    graph.initializer.extend(tensor for tensor in source.graph.initializer if tensor.name in needed)
    graph.sparse_initializer.extend(source.graph.sparse_initializer)
    graph.input.extend(info for info in source.graph.input if info.name in needed or info.name not in weights)
    graph.input.extend(onnx.ValueInfoProto(name=name, type=type) for name, type in given.items())
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
    return replace(model, proto=proto)
