"""What the rules for If and Loop are given for a subgraph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.passes.simplify.subgraph import Subgraph


@dataclass(frozen=True)
class Body:
    """A branch of an If or the body of a Loop, which its rule may lower any number of times."""

    subgraph: Subgraph
    lower: Callable[[Sequence[Tensor]], list[Tensor]]  # adds its calls for these inputs, and returns its outputs
