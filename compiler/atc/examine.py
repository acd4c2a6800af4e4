"""Finds what ATC would refuse or silently change in the user's own file, and whether `export` repairs it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

import onnx

from onnx2cann.compiler.atc.legalise import Findings
from onnx2cann.compiler.atc.reading import PARSER, REFUSED, Effect, Flaw, flaws_of
from onnx2cann.compiler.atc.rewrite import legal_graphs
from onnx2cann.compiler.atc.use import Use
from onnx2cann.compiler.options import Options
from onnx2cann.passes.graph import Graph, Node, Value
from onnx2cann.passes.read.load import ModelFile
from onnx2cann.passes.read.parse import NodeParser, node_names, operator_key, opset_versions

_FUNCTION = Flaw((), REFUSED, "the model's own functions are not read", PARSER, bool)
_NO_PLUGIN = Flaw((), REFUSED, "the open sources have no plugin for this domain", PARSER, bool)
_SPARSE = Flaw((), REFUSED, "sparse initializers are not read", PARSER, bool)
_NAME = Flaw((), REFUSED, "another node or an input has the same name", "ge/parser/parser/common/pre_checker.cc", bool)
_REWRITTEN = "opset 17, with constants folded and defaults written out"


def examine(model: ModelFile, options: Options) -> dict[str, Any]:
    """Returns the answer in JSON's types."""
    parsed: list[tuple[Node, list[Value]]] = []

    def keep_the_parsed(name: str, graph: Graph, counts: Mapping[str, int]) -> None:
        if name == "parse" and not parsed:
            parsed.extend((node, [*node.operands, *node.outputs]) for node in graph.nodes)

    findings = Findings()
    legal_graphs(model, options, findings, keep_the_parsed)
    values = {value.name: value for _, own in parsed for value in own}
    for node, own in parsed:  # a tensor that was merged with another has its type only there
        values.update((old.name, new) for old, new in zip(own, node.operands) if old.shape is None)

    blocked = {blocker.node for blocker in findings.blockers}
    changes = {change.node: change.repair for change in findings.changes}
    rows = []
    for name, proto, flaw in _flaws(model, model.proto.graph, values, ""):
        repair = None if name in blocked or flaw.is_left else changes.get(name) or _REWRITTEN
        found = {"node": name, "op": proto.op_type, "effect": flaw.effect.value, "reason": flaw.text}
        rows.append(found | {"source": flaw.source, "repair": repair})
    return {
        "exact": all(row["effect"] == Effect.UNCONFIRMED for row in rows),
        "exports": not findings.blockers,
        "nodes": rows,
        "blockers": [asdict(blocker) for blocker in findings.blockers],
    }


def _flaws(
    model: ModelFile, graph: onnx.GraphProto, values: Mapping[str, Value], prefix: str
) -> Iterator[tuple[str, onnx.NodeProto, Flaw]]:
    opsets = opset_versions(model.proto.opset_import)
    parser = NodeParser(model.label, model.weight_reader(), opsets)
    functions = {operator_key(f.domain, f.name, f.overload) for f in model.proto.functions}
    sparse = {tensor.values.name for tensor in graph.sparse_initializer}
    taken = {info.name for info in graph.input} - {tensor.name for tensor in graph.initializer}
    readers = defaultdict(list)
    for proto in graph.node:
        for name in proto.input:
            readers[name].append(proto.op_type)
    for output in graph.output:
        readers[output.name].append("the caller")

    for own_name, proto in zip(node_names(graph.node), graph.node):
        name = prefix + own_name.lstrip("/") if prefix else own_name
        op = operator_key(proto.domain, proto.op_type, proto.overload)
        if "::" in op:
            flaws = [_FUNCTION if op in functions else _NO_PLUGIN]
        else:
            inputs = [values.get(x, Value(x)) if x else None for x in proto.input]
            outputs = [values.get(y, Value(y)) for y in proto.output if y] or [Value("")]
            attributes = parser.attributes(proto.attribute)
            flaws = flaws_of(Use(op, opsets.get("", 0), attributes, inputs, outputs, readers[outputs[-1].name]))
        if proto.name in taken:
            flaws.append(_NAME)
        if not sparse.isdisjoint(proto.input):
            flaws.append(_SPARSE)
        taken.update(filter(None, [proto.name]))
        certain = [flaw for flaw in flaws if flaw.effect != Effect.UNCONFIRMED]
        yield from ((name, proto, flaw) for flaw in certain or flaws)
        for attribute in proto.attribute:
            if attribute.HasField("g"):
                yield from _flaws(model, attribute.g, values, f"{name}/")
