"""How far onnxruntime can follow a model that holds operators from outside ONNX."""

from dataclasses import replace

import onnx

from onnx2cann.errors import Error
from onnx2cann.passes.read.load import ModelFile
from onnx2cann.passes.read.parse import names_read, node_names, operator_key
from onnx2cann.passes.schema import find_schema


def within_reach(model: ModelFile) -> ModelFile:
    """The model up to the nodes that onnxruntime lacks, whose inputs become outputs."""
    graph = model.proto.graph
    functions = {operator_key(f.domain, f.name, f.overload) for f in model.proto.functions}

    def is_known(node: onnx.NodeProto) -> bool:
        key = operator_key(node.domain, node.op_type, node.overload)
        inner = (child for attribute in node.attribute for child in attribute.g.node)
        has_kernel = key in functions or node.domain.startswith("com.microsoft") or find_schema(key, None)
        return bool(has_kernel) and all(map(is_known, inner))

    unknown = {name: node for name, node in zip(node_names(graph.node), graph.node) if not is_known(node)}
    if not unknown:
        return model
    beyond, before = {name for node in unknown.values() for name in node.output}, -1
    while len(beyond) > before:  # the nodes need not be sorted
        before = len(beyond)
        for node in graph.node:
            if not beyond.isdisjoint(filter(None, names_read(node))):
                beyond.update(node.output)
    kept = [node for node in graph.node if beyond.isdisjoint(filter(None, node.output))]
    computed = {name for node in kept if node.op_type != "Constant" for name in node.output if name}
    wanted = [*(y.name for y in graph.output), *(name for node in unknown.values() for name in names_read(node))]
    stops = tuple(f"{node.op_type} '{name}'" for name, node in unknown.items())
    if not (outputs := [name for name in dict.fromkeys(wanted) if name in computed]):
        cause = f"onnxruntime has no {stops[0]}, and {model.label} computes nothing before it"
        raise Error(cause, "check it with `onnx2cann run` against the framework that it came from")
    proto = onnx.ModelProto()
    proto.CopyFrom(model.proto)
    del proto.graph.node[:], proto.graph.output[:]
    proto.graph.node.extend(kept)
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
    return replace(model, proto=proto, stops_before=stops)
