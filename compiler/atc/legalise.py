"""Turns a typed graph into one that holds only what ATC's parser reads exactly."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import onnx

from onnx2cann.compiler.atc import repairs
from onnx2cann.compiler.atc.builder import OnnxBuilder
from onnx2cann.compiler.atc.plugins import OPSET, has_plugin
from onnx2cann.compiler.atc.reading import PARSER, REFUSED, Flaw, flaws_of
from onnx2cann.compiler.atc.spelling import in_opset_17
from onnx2cann.compiler.atc.use import Use
from onnx2cann.errors import Blocker
from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.lower import with_place_to_cut
from onnx2cann.lowering.build.options import LoweringOptions
from onnx2cann.lowering.build.registry import rules_for
from onnx2cann.lowering.build.walk import Walk
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.target.chips import DEFAULT_CHIP
from onnx2cann.passes.graph import Graph, Node, Value
from onnx2cann.passes.schema import allowed_types, find_schema, type_variables
from onnx2cann.passes.simplify.subgraph import Subgraph

_MOST_NESTED_REPAIRS = 12
# The values that opset 17 knows, of the attributes that have gained others since.
_OLDER_VALUES = {
    ("Pad", "mode"): ("constant", "reflect", "edge"),
    ("ScatterElements", "reduction"): ("none", "add", "mul"),
    ("ScatterND", "reduction"): ("none", "add", "mul"),
}
_TOO_NEW = Flaw((), REFUSED, f"opset {OPSET} cannot say it", PARSER, bool, (repairs.decomposed,))


class Change(NamedTuple):
    node: str
    op: str
    flaw: Flaw
    repair: str  # empty if the node is left as it is


@dataclass
class Findings:
    changes: list[Change] = field(default_factory=list)
    blockers: list[Blocker] = field(default_factory=list)
    int8_notes: list[str] = field(default_factory=list)


def legalise(graph: Graph, max_dim: int, findings: Findings) -> Graph:
    """Returns the new graph, which is whole unless it adds blockers. It takes over the given graph's values."""
    legaliser = _Legaliser(graph, max_dim, findings)
    for node in graph.nodes:
        legaliser.add_users_node(node)
    outputs = {name: legaliser.same_as.get(value, value) for name, value in graph.outputs.items()}
    result = replace(graph, nodes=legaliser.nodes, outputs=outputs, opsets={"": OPSET}, functions={})
    result.remove_dead_nodes()
    return result


class _Legaliser:
    def __init__(self, graph: Graph, max_dim: int, findings: Findings) -> None:
        self._graph, self._max_dim, self._findings = graph, max_dim, findings
        self._depth = 0
        self.nodes: list[Node] = []
        self.same_as: dict[Value, Value] = {}

    def add_users_node(self, node: Node) -> None:
        name, start, operands = self._graph.main_origin(node), len(self.nodes), node.operands
        node.inputs = [value and self.same_as.get(value, value) for value in node.inputs]
        try:
            if not node.sound and not self._is_only_beyond_our_rules(node):
                return
            results = self._legal(node)
        except Decline as decline:
            reasons = tuple(dict.fromkeys(filter(None, map(str, decline.causes))))
            next_step = with_place_to_cut("cut the model before it with --out-nodes", operands)
            types = ", ".join(value.type_text for value in operands)
            self._findings.blockers.append(Blocker(name, self._graph.node_types[name], types, reasons, next_step))
            return
        fresh = {value for added in self.nodes[start:] for value in added.outputs}
        for old, new in zip(node.outputs, results):
            self.same_as[old] = new
            if new in fresh:
                new.name, new.shape = old.name, old.shape
                fresh.remove(new)

    def _is_only_beyond_our_rules(self, node: Node) -> bool:
        """Such a node is ATC's to compile. Raises the reason for any other, unless an earlier node is to blame."""
        is_typed = node.lifted and all(value.shape is not None for value in node.outputs if value.name)
        if is_typed and not node.problem and not rules_for(node.op) and has_plugin(node.op, OPSET):
            return True
        if Walk(Builder(DEFAULT_CHIP, LoweringOptions(checked=False, max_dim=self._max_dim))).lower(node):
            raise Decline("the types of its results cannot be inferred")
        return False

    def _legal(self, node: Node) -> Sequence[Value]:
        if node.op == "Loop":
            raise Decline("ATC has no plugin for a Loop, and this one depends on the data")
        if node.op == "If":
            node.attributes = {name: self._branch(node, subgraph) for name, subgraph in node.attributes.items()}
            self.nodes.append(node)
            return node.outputs
        spelt = in_opset_17(node)
        flaws = flaws_of(Use(spelt.op, OPSET, spelt.attributes, spelt.inputs, spelt.outputs, ["any operator"]))
        flaws = flaws or ([] if _is_in_opset_17(spelt) else [_TOO_NEW])
        if flaws and not flaws[0].is_left:
            return self._repaired(node, flaws[0])
        for flaw in flaws:
            self._note(node, flaw, "")
        self.nodes.append(spelt)
        return spelt.outputs

    def _branch(self, node: Node, subgraph: Subgraph) -> Graph:
        captured = [value for value in node.inputs[1:] if value]
        return legalise(subgraph.graph(captured), self._max_dim, self._findings)

    def _repaired(self, node: Node, flaw: Flaw) -> Sequence[Value]:
        if self._depth >= _MOST_NESTED_REPAIRS:
            raise Decline("")  # its rule has only led back to it
        use, reasons = Use(node.op, OPSET, node.attributes, node.inputs, node.outputs), []
        self._depth += 1
        try:
            for repair in flaw.repairs:
                b = OnnxBuilder(node, self.nodes, self._legal, self._max_dim)
                try:
                    results = repair.apply(b, use, [value and b.tensor(value) for value in node.inputs])
                    values = [b.value(y) for y in ([results] if isinstance(results, Tensor) else results)]
                except Decline as decline:
                    reasons = [str(cause) for cause in decline.causes if str(cause)]
                    continue
                if self._depth == 1:
                    self._note(node, flaw, repair.text)
                return values
        finally:
            self._depth -= 1
        raise Decline(f"{node.op}: {flaw.text} ({flaw.source}), and it has no other form: {'; '.join(reasons[-1:])}")

    def _note(self, node: Node, flaw: Flaw, repair: str) -> None:
        name = self._graph.main_origin(node)
        self._findings.changes.append(Change(name, self._graph.node_types[name], flaw, repair))


def _is_in_opset_17(node: Node) -> bool:
    schema = find_schema(node.op, OPSET)
    if schema is None or len(node.inputs) > schema.max_input or not node.attributes.keys() <= schema.attributes.keys():
        return False
    for name, value in node.attributes.items():
        if (node.op, name) in _OLDER_VALUES and value not in _OLDER_VALUES[node.op, name]:
            return False
    if node.op == "Gemm" and node.operands[0].rank != 2:
        return False
    variables = type_variables(schema)
    for position, x in enumerate(node.inputs):
        if x and x.dtype is not None and x.dtype.kind in "biu":  # the writer widens halves where it must
            name = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(x.dtype)).lower()
            variable = variables.of_input(position)
            if f"tensor({name})" not in allowed_types(schema).get(variable, [variable]):
                return False
    return True
