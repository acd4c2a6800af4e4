"""Runs the aclnn back end's own rules, but collects ONNX nodes where they would make calls.

A rule first tries an aclnn function, which declines here, and then its decomposition into other operators.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from onnx2cann.compiler.atc.equivalents import equivalent_of
from onnx2cann.compiler.atc.spelling import in_opset_17
from onnx2cann.compiler.atc.views import steps_to
from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.folding import is_foldable
from onnx2cann.lowering.build.options import LoweringOptions
from onnx2cann.lowering.build.walk import tensor_for
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import always_empty
from onnx2cann.lowering.ir.tensor import Buffer, Tensor
from onnx2cann.lowering.target.chips import DEFAULT_CHIP
from onnx2cann.passes.graph import Node, Value

Legalise = Callable[[Node], Sequence[Value]]  # adds what stands for a node, and returns its results


class OnnxBuilder(Builder):
    """Serves one node. What it adds for an alternative that then declines is left as dead nodes."""

    def __init__(self, node: Node, nodes: list[Node], legalise: Legalise, max_dim: int) -> None:
        super().__init__(DEFAULT_CHIP, LoweringOptions(checked=False, max_dim=max_dim, resize_strategy="gather"))
        self.begin(node.origins)
        self._nodes, self._legalise, self._stem = nodes, legalise, node.outputs[0].name.partition("/part")[0]
        self._wholes: dict[Buffer, Value] = {}
        self._views: dict[Tensor, Value] = {}

    def tensor(self, value: Value) -> Tensor:
        x = tensor_for(value)
        self._wholes[x.buffer] = self._views[x] = value
        return x

    def value(self, x: Tensor) -> Value:
        x = x.with_format("ND")
        if x not in self._views:
            self._views[x] = self._new_value(x)
        return self._views[x]

    def lower_all(
        self, op: str, inputs: Sequence[Tensor | None], attributes: Mapping[str, object], outputs: int
    ) -> tuple[Tensor, ...]:
        return self._through(self._legalise, op, inputs, attributes, outputs)

    def as_it_is(
        self, op: str, inputs: Sequence[Tensor | None], attributes: Mapping[str, Any], outputs: int
    ) -> tuple[Tensor, ...]:
        """Adds a node that a repair vouches for."""
        return self._through(self._add, op, inputs, attributes, outputs)

    def by_its_rule(
        self, op: str, inputs: Sequence[Tensor | None], attributes: Mapping[str, Any], outputs: int
    ) -> tuple[Tensor, ...]:
        """Adds the nodes into which the operator's rule decomposes it."""
        return super().lower_all(op, inputs, attributes, outputs)

    def call_all(self, op: Op) -> tuple[Tensor, ...]:
        if is_foldable(op):
            return super().call_all(op)
        return (self.first(partial(equivalent_of, self, op)),)

    def append(self, op: Op) -> None:
        raise Decline("it needs a step on the host, which a .om cannot have")

    def _through(
        self, add: Legalise, op: str, inputs: Sequence[Tensor | None], attributes: Mapping[str, object], outputs: int
    ) -> tuple[Tensor, ...]:
        typed = Builder(self.chip, self.options).lower_all(op, inputs, attributes, outputs)[:outputs]
        if all(y.is_constant for y in typed):
            return typed
        results = [Value(f"{self._stem}/part", y.dtype, y.shape) for y in typed]
        values = [self.value(x) if x else None for x in inputs]
        node = Node(op, values, results, dict(attributes), self.nodes, lifted=True)
        return tuple(map(self.tensor, add(node)))

    def _add(self, node: Node) -> Sequence[Value]:
        self._nodes.append(in_opset_17(node))
        return node.outputs

    def _new_value(self, x: Tensor) -> Value:
        if x.value is not None:
            return Value.constant(x.buffer.name or f"{self._stem}/constant", x.value)
        if x.is_static and always_empty(x.shape):
            return Value.constant(f"{self._stem}/constant", np.empty(x.static_shape, x.dtype))
        value = self._wholes.get(x.buffer)
        if value is None or value.static_shape is None or not x.is_static:
            raise Decline("its decomposition needs lengths that only a run knows")
        for step in steps_to(x, value.static_shape):
            constants = [Value.constant(f"{self._stem}/constant", data) for data in step.constants]
            result = Value(f"{self._stem}/part", x.dtype, step.shape)
            [value] = self._add(Node(step.op, [value, *constants], [result], step.attributes, self.nodes, lifted=True))
        return value
