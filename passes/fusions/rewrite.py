"""What a rewrite of the graph is written with."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from onnx2cann.passes.graph import Graph, Node, Value, merged_origins

# Gives the type in which the chip computes a node, or None while the chip and the precision are open.
ComputeType = Callable[[Node], np.dtype[Any] | None]


class Rewriter:
    """Lets a rewrite look back from the node that it was given, and restate that node."""

    def __init__(self, graph: Graph, compute_type: ComputeType) -> None:
        self.compute_type = compute_type
        self._readers = Counter(value for node in graph.nodes for value in node.operands)
        self._readers.update(graph.outputs.values())
        self.changed = False
        self.inserted: list[Node] = []

    def producer(self, value: Value | None, op: str, *, shared: bool = False) -> Node | None:
        """Returns the `op` node that computes `value`. Unless `shared`, only if nothing else reads the value."""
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


@dataclass(frozen=True)
class Rewrite:
    ops: tuple[str, ...]  # the operators at which its pattern ends
    apply: Callable[[Rewriter, Node], None]

    @property
    def name(self) -> str:
        return self.apply.__name__


def rewrites(*ops: str) -> Callable[[Callable[[Rewriter, Node], None]], Rewrite]:
    """Makes a function a rewrite of these operators. It takes effect once fuse.py lists it."""
    return partial(Rewrite, ops)


def in_both_orders(node: Node) -> list[tuple[Value, Value]]:
    """Returns the operands of a commutative node, as they are and swapped."""
    left, right = node.operands
    return [(left, right), (right, left)]
