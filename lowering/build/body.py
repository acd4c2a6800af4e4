"""What the rules for If and Loop are given for a subgraph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.passes.simplify.subgraph import Subgraph


@dataclass(frozen=True)
class Body:
    subgraph: Subgraph
    lower: Callable[[Sequence[Tensor]], list[Tensor]]  # adds its calls for these inputs, and returns its outputs
