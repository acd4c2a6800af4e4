"""What differs between two programs of one model, by ONNX node."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from onnx2cann.compiler.module import Module, Variant
from onnx2cann.compiler.store.read import read_module
from onnx2cann.compiler.view.nodes import node_label, own_nodes
from onnx2cann.compiler.view.text import shapes_text, size_text, time_text
from onnx2cann.errors import Error, printable
from onnx2cann.lowering.estimate.cost import estimate_calls
from onnx2cann.lowering.ir.dtypes import short_name
from onnx2cann.lowering.ir.tensor import Storage
from onnx2cann.lowering.routine import Call

Layer = tuple[str, ...]  # ONNX nodes that share a call in either program
_NO_NODE = "(copies to the outputs)"


@dataclass
class _Share:
    """What one program spends on one layer."""

    calls: Counter[str] = field(default_factory=Counter)  # by function and type
    seconds: float = 0
    result_bytes: int = 0
    weight_bytes: int = 0


@dataclass(frozen=True)
class _Side:
    module: Module
    variant: Variant

    def nodes_of(self, call: Call) -> Layer:
        return own_nodes(self.module, call) or (_NO_NODE,)


def diff_text(path_a: Path, path_b: Path) -> str:
    """Compares two .cann files, at each set of input shapes that both have, or else at the first of each."""
    a, b = read_module(path_a), read_module(path_b)
    shared = [name for name, op in a.node_types.items() if b.node_types.get(name) == op]
    if not shared and (a.node_types or b.node_types):
        raise Error(f"{path_a} and {path_b} have no ONNX node in common", "compile both from the same model")
    lines = [f"A: {path_a}, for {a.chip.name} ({a.precision})", f"B: {path_b}, for {b.chip.name} ({b.precision})"]
    if not len(shared) == len(a.node_types) == len(b.node_types):
        only_a, only_b = len(a.node_types) - len(shared), len(b.node_types) - len(shared)
        lines.append(f"The ONNX nodes differ: {only_a} only in A, and {only_b} only in B.")
    pairs = [(x, y) for x in a.variants for y in b.variants if _input_shapes(x) == _input_shapes(y)]
    if not pairs:
        pairs = [(a.variants[0], b.variants[0])]
        lines.append(f"The inputs differ: A takes {shapes_text(a.variants[0])}, and B {shapes_text(b.variants[0])}.")
    for label, module, compared in zip("AB", (a, b), zip(*pairs)):
        lines += [f"Only {label} takes {shapes_text(other)}." for other in module.variants if other not in compared]
    for x, y in pairs:
        if len(a.variants) > 1 or len(b.variants) > 1:
            lines += ["", f"For {shapes_text(x)}:"]
        sides = _Side(a, x), _Side(b, y)
        lines += ["", *_total_lines(*sides), "", *_layer_lines(*sides)]
    return "\n".join(map(printable, lines))


def _input_shapes(variant: Variant) -> list[str]:
    return [str(x.shape) for x in variant.routine.inputs.values()]


def _total_lines(a: _Side, b: _Side) -> Iterator[str]:
    yield f"{'':28}{'A':>12}{'B':>12}{'change':>10}"
    for (label, before, as_text), (_, after, _) in zip(_totals(a), _totals(b)):
        change = f"{after / before - 1:+.1%}" if before and after != before else ""
        yield f"{label:28}{as_text(before):>12}{as_text(after):>12}{change:>10}".rstrip()


def _totals(side: _Side) -> list[tuple[str, float, Callable[[float], str]]]:
    routine = side.variant.routine
    costs = estimate_calls(routine, side.module.chip)
    return [
        ("calls", len(costs), str),
        ("kernel launches", sum(cost.launches for cost in costs), str),
        ("host waits", sum(call.op.synchronises for call in routine.calls), str),
        ("estimated time, call by call", sum(cost.seconds for cost in costs), time_text),
        ("estimated time as a .om", side.module.om_seconds(side.variant), time_text),
        ("arena", side.variant.plan.arena_bytes, size_text),
        ("weights", sum(buffer.nbytes for buffer in routine.buffers(Storage.WEIGHT)), size_text),
    ]


def _layer_lines(a: _Side, b: _Side) -> Iterator[str]:
    layer_of = _layers([side.nodes_of(call) for side in (a, b) for call in side.variant.routine.calls])
    before, after = _shares(a, layer_of), _shares(b, layer_of)
    layers = list(dict.fromkeys(layer_of.values()))
    changed = [layer for layer in layers if before[layer] != after[layer]]
    if not changed:
        yield "No node differs in its calls, its estimated time or its memory."
        return
    changed.sort(key=lambda layer: -abs(after[layer].seconds - before[layer].seconds))
    yield f"{len(changed)} of {len(layers)} layers differ. A layer is the nodes that share a call, in A or in B."
    yield f"{'change':>11}{'time A':>11}{'time B':>11}{'results':>11}{'weights':>11}  nodes"
    for layer in changed:
        old, new = before[layer], after[layer]
        cells = [
            _signed(new.seconds - old.seconds, time_text),
            time_text(old.seconds),
            time_text(new.seconds),
            _signed(new.result_bytes - old.result_bytes, size_text),
            _signed(new.weight_bytes - old.weight_bytes, size_text),
        ]
        nodes = ", ".join(node_label(a.module, name) for name in layer)
        yield "".join(f"{cell:>11}" for cell in cells) + f"  {nodes}"
        for sign, calls in (("-", old.calls - new.calls), ("+", new.calls - old.calls)):
            if calls:
                counted = (name if count == 1 else f"{count} x {name}" for name, count in calls.items())
                yield f"{sign:>60} {', '.join(counted)}"


def _signed(change: float, as_text: Callable[[float], str]) -> str:
    if change == 0:
        return "0"
    return f"{'+' if change > 0 else '-'}{as_text(abs(change))}"


def _layers(nodes_of_calls: Sequence[Layer]) -> dict[str, Layer]:
    """Returns the layer of each node. Every call lies in just one layer, so the layers' times add up to the total."""
    from networkx.utils import UnionFind

    groups = UnionFind()
    for nodes in nodes_of_calls:
        groups.union(*nodes)
    members: dict[str, list[str]] = defaultdict(list)
    for name in dict.fromkeys(name for nodes in nodes_of_calls for name in nodes):
        members[groups[name]].append(name)
    return {name: layer for layer in map(tuple, members.values()) for name in layer}


def _shares(side: _Side, layer_of: dict[str, Layer]) -> dict[Layer, _Share]:
    """A result that overwrites its input takes no memory, and a weight counts for the first layer that reads it."""
    routine = side.variant.routine
    shares: dict[Layer, _Share] = defaultdict(_Share)
    unread = set(routine.buffers(Storage.WEIGHT))
    for call, cost in zip(routine.calls, estimate_calls(routine, side.module.chip)):
        share, op = shares[layer_of[side.nodes_of(call)[0]]], call.op
        share.calls[f"{call.name} {short_name(op.outputs[0].dtype)}" if op.outputs else call.name] += 1
        share.seconds += cost.seconds
        share.result_bytes += sum(y.type.largest_nbytes for y in op.outputs if y not in op.inputs)
        weights = unread.intersection(x.buffer for x in op.inputs)
        share.weight_bytes += sum(buffer.nbytes for buffer in weights)
        unread -= weights
    return shares
