"""Applies the named rewrites of `fusions/` until none matches."""

import importlib
import pkgutil
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from types import ModuleType
from typing import Any

from onnx2cann.passes import fusions
from onnx2cann.passes.graph import Graph, Node, Value, merged_origins


class Rewriter:
    """Lets a rewrite look back from the node that it was given, and restate that node."""

    def __init__(self, graph: Graph) -> None:
        self._readers = Counter(value for node in graph.nodes for value in node.operands)
        self._readers.update(graph.outputs.values())
        self.changed = False
        self.inserted: list[Node] = []

    def producer(self, value: Value | None, op: str, *, shared: bool = False) -> Node | None:
        """The `op` node that computes `value`. Unless `shared`, only if nothing else reads the value."""
        node = value.producer if value and value.data is None else None
        if value is None or node is None or node.op != op or not node.sound:
            return None
        return node if shared or self._readers[value] == 1 else None

    def replace(
        self,
        node: Node,
        op: str,
        inputs: Sequence[Value | None],
        absorbed: Sequence[Node],
        /,
        **attributes: Any,
    ) -> None:
        """Restates `node`, which keeps its outputs and from now on also stands for the `absorbed` nodes."""
        old = node.operands
        node.op, node.inputs, node.attributes = op, list(inputs), attributes
        node.origins = merged_origins([*absorbed, node])
        self._readers.update(node.operands)
        self._release(old)
        self.changed = True

    def insert(self, near: Node, op: str, inputs: Sequence[Value | None], result: Value, /, **attributes: Any) -> Value:
        """Adds a node ahead of the one being rewritten. `result` is a new value, with its type set."""
        node = Node(op, list(inputs), [result], attributes, near.origins)
        self._readers.update(node.operands)
        self.inserted.append(node)
        return result

    def _release(self, values: list[Value]) -> None:
        while values:
            value = values.pop()
            self._readers[value] -= 1
            node = value.producer
            if value.data is None and node and not any(self._readers[output] for output in node.outputs):
                values += node.operands


Rewrite = Callable[[Rewriter, Node], None]
_REWRITES: dict[str, list[Rewrite]] = defaultdict(list)


def rewrites(*ops: str) -> Callable[[Rewrite], Rewrite]:
    """Registers a rewrite for the operators at which its pattern ends."""

    def register(rewrite: Rewrite) -> Rewrite:
        for op in ops:
            _REWRITES[op].append(rewrite)
        return rewrite

    return register


@cache
def import_modules(package: ModuleType) -> None:
    """Imports every module of a package, for what they register."""
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")


def fuse(graph: Graph) -> Counter[str]:
    """Returns how often each rewrite applied."""
    applied = Counter[str]()
    import_modules(fusions)
    changed = True
    while changed:
        rewriter, changed = Rewriter(graph), False
        nodes = []
        for node in graph.nodes:
            for rewrite in _REWRITES.get(node.op, ()) if node.sound else ():
                rewrite(rewriter, node)
                if rewriter.changed:
                    rewriter.changed, changed = False, True
                    applied[rewrite.__name__] += 1
                    break
            nodes += [*rewriter.inserted, node]
            rewriter.inserted.clear()
        graph.nodes = nodes
        graph.remove_dead_nodes()
    return applied
