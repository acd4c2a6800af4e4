"""Removes from a copy of a model the harmless redundancies that we accept and onnxruntime does not."""

from collections.abc import Iterator

import onnx

from onnx2cann.passes.read.parse import node_names

_OLDEST_FULL_IR_VERSION = 10  # every onnxruntime that we support reads it, and it has functions with overloads


def repairs(model: onnx.ModelProto) -> Iterator[str]:
    """Changes the model, one kind of redundancy at a time, and says what each step has done."""
    graph = model.graph
    padded_twice = [node for node in _all_nodes(graph) if _has_redundant_pads(node)]
    for node in padded_twice:
        node.attribute.remove(next(attribute for attribute in node.attribute if attribute.name == "pads"))
    if padded_twice:
        yield "without the pads that stand beside an auto_pad"

    names = [node.name for node in graph.node if node.name]
    if len(set(names)) < len(names):
        for node, name in zip(graph.node, node_names(graph.node)):
            node.name = name
        yield "with a name of its own for each node"

    if not 3 <= model.ir_version <= _OLDEST_FULL_IR_VERSION:
        model.ir_version = _OLDEST_FULL_IR_VERSION
        yield f"marked as IR version {_OLDEST_FULL_IR_VERSION}"

    used = {"", "ai.onnx", *(node.domain for node in _all_nodes(graph))}
    unused = [entry for entry in model.opset_import if entry.domain not in used]
    if unused and not model.functions:
        for entry in unused:
            model.opset_import.remove(entry)
        yield "without the opsets that it does not use"

    del graph.value_info[:]
    for output in graph.output:
        output.ClearField("type")
    yield "without the types that it states for computed tensors"


def _all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _all_nodes(attribute.g)


def _has_redundant_pads(node: onnx.NodeProto) -> bool:
    attributes = {attribute.name: attribute for attribute in node.attribute}
    if "pads" not in attributes or "auto_pad" not in attributes or attributes["auto_pad"].s in (b"", b"NOTSET"):
        return False
    return node.op_type.endswith("Pool") or not any(attributes["pads"].ints)
