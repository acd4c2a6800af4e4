"""Builds the standard nodes that stand for another."""

from collections.abc import Sequence

import numpy as np

from onnx2cann.passes.graph import Array, Node, Value

Operand = Value | Array | np.generic | Sequence[int] | None


class Nodes:
    """The nodes that stand for one node. They are in the newest opset's terms, and keep its origins."""

    def __init__(self, original: Node) -> None:
        self._original = original
        self._nodes: list[Node] = []

    def add(self, op: str, /, *inputs: Operand, **attributes: object) -> Value:
        """Appends a node with one output. An input that is no Value becomes a constant."""
        return self.add_with_outputs(1, op, *inputs, **attributes)[0]

    def add_with_outputs(self, count: int, op: str, /, *inputs: Operand, **attributes: object) -> list[Value]:
        stem = f"{self._original.outputs[0].name}/{op}{len(self._nodes)}"
        operands = [x if x is None or isinstance(x, Value) else Value.constant(f"{stem}.constant", x) for x in inputs]
        while operands[-1] is None:
            operands.pop()
        outputs = [Value(f"{stem}.{position}" if position else stem) for position in range(count)]
        self._nodes.append(Node(op, operands, list(outputs), attributes, self._original.origins))
        return outputs

    def giving(self, results: Sequence[Value]) -> list[Node]:
        """Returns the nodes, and an Identity that defines each of the original's outputs."""
        outputs = self._original.outputs
        if len(outputs) > len(results):
            raise ValueError(f"it cannot have {len(outputs)} outputs")
        copies = []
        for result, output in zip(results, outputs):
            if output.name:
                result.name = f"{output.name}/result"  # so that it inherits the name when the Identity goes
                copies.append(Node("Identity", [result], [output], {}, self._original.origins))
        return [*self._nodes, *copies]


def numbers_like(x: Value, numbers: float | Array) -> Array:
    """Returns the numbers in the type of `x`."""
    with np.errstate(over="ignore"):
        return np.asarray(numbers, x.dtype)
