"""The graph that the import passes work on: ONNX nodes with plain Python attributes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn, Protocol

import numpy as np
import numpy.typing as npt
import onnx

from onnx2cann.passes.arrays import Array as Array
from onnx2cann.passes.arrays import StaticShape as StaticShape
from onnx2cann.passes.fates import Fate, Reason
from onnx2cann.passes.pictures.pixel_input import PixelInput
from onnx2cann.passes.traits import Traits


class RunTimeSize(Protocol):
    """A length that depends on the data. The lowering rules make these, and the passes only carry them."""

    def always_equals(self, other: object) -> bool: ...

    def __index__(self) -> NoReturn: ...


Shape = tuple[int | RunTimeSize, ...]


@dataclass(eq=False, slots=True)
class Value:
    """A tensor of the graph. Its type is None until inferred; `data` is set if it is a constant.

    `sizes` holds the elements of a small tensor that is computed from run-time sizes.
    """

    name: str
    dtype: np.dtype[Any] | None = None
    shape: Shape | None = None
    data: Array | None = field(default=None, repr=False)
    producer: Node | None = field(default=None, repr=False)
    sizes: Array | None = field(default=None, repr=False)
    original: Value | None = field(default=None, repr=False)  # what it was before the precision pass

    @classmethod
    def constant(cls, name: str, data: npt.ArrayLike) -> Value:
        array = np.asarray(data)
        return cls(name, array.dtype, array.shape, array)

    @property
    def rank(self) -> int:
        """The number of axes, or 0 if the type is unknown."""
        return len(self.shape or ())

    @property
    def static_shape(self) -> StaticShape | None:
        """The shape, if every length is known at compile time."""
        if self.shape is None:
            return None
        lengths = tuple(length for length in self.shape if isinstance(length, int))
        return lengths if len(lengths) == len(self.shape) else None

    def has_shape_of(self, other: Value) -> bool:
        """Whether the two shapes are known to be equal in every run."""
        if self.shape is None or other.shape is None or len(self.shape) != len(other.shape):
            return False
        return all(map(_always_equal, self.shape, other.shape))

    @property
    def type_text(self) -> str:
        return "?" if self.shape is None else f"{self.dtype}[{','.join(map(str, self.shape))}]"


def _always_equal(a: int | RunTimeSize, b: int | RunTimeSize) -> bool:
    if isinstance(a, int):
        return isinstance(b, int) and a == b
    return a.always_equals(b)


@dataclass(eq=False, slots=True)
class Node:
    """One operation. Outside the default domain `op` is `domain::Name`; an omitted operand is None."""

    op: str
    inputs: list[Value | None]
    outputs: list[Value]
    attributes: dict[str, Any]
    origins: tuple[str, ...]  # the nodes of the user's file that this one stands for
    opset: int | None = None  # None for a node that a pass made, which is in the newest opset's terms
    lifted: bool = False  # whether it has been restated in the newest opset's terms
    captures: tuple[str, ...] = ()  # the names by which its subgraphs read its last inputs
    arguments: dict[str, Any] = field(default_factory=dict)  # of the function around it, for its subgraphs
    problem: str | None = None  # why the node is malformed, kept so that all faults share one report
    repair: str = ""  # what the user can do about that, if more is known than to export again
    sound: bool = True  # False if the node could not be evaluated: its outputs' types are guesses, or unknown
    hf32: bool = False  # whether its float32 matrix products may round their factors to HF32
    stretch: float = 1  # by how much the arithmetic that was folded into a convolution scales it, up or down

    def __post_init__(self) -> None:
        for value in self.outputs:
            value.producer = self

    @property
    def operands(self) -> list[Value]:
        """The inputs that are present."""
        return [value for value in self.inputs if value is not None]

    def input(self, index: int) -> Value | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def constant(self, index: int) -> Array | None:
        """The data of an input, if it is present and constant."""
        value = self.input(index)
        return None if value is None else value.data


@dataclass(eq=False)
class Graph:
    """Nodes in an order in which they can run."""

    label: str  # how messages name the model
    inputs: dict[str, Value]
    outputs: dict[str, Value]
    nodes: list[Node]
    opsets: dict[str, int]
    functions: dict[str, onnx.FunctionProto]
    node_types: dict[str, str]  # the operator of each node in the user's file
    metadata: dict[str, str]
    traits_of: Callable[[str], Traits]
    depth: int = 0  # how many If and Loop nodes it lies in
    owners: tuple[str, ...] = ()  # those nodes, by their origins
    notes: list[str] = field(default_factory=list)  # what was assumed of the model, for the user to know
    pixels: tuple[PixelInput, ...] = ()  # the inputs that take a camera's bytes
    module_paths: dict[str, tuple[str, ...]] = field(default_factory=dict)  # the PyTorch modules around a node
    fates: dict[str, Fate] = field(default_factory=dict)  # by node; like `node_types`, shared with copies and subgraphs

    def copy(self) -> Graph:
        """Returns a graph whose nodes can be rewritten without changing this one. Constants are shared."""
        copies = {value: replace(value) for node in self.nodes for value in node.outputs}
        nodes = []
        for node in self.nodes:
            inputs = [value and copies.get(value, value) for value in node.inputs]
            results = [copies[value] for value in node.outputs]
            nodes.append(replace(node, inputs=inputs, outputs=results, attributes=dict(node.attributes)))
        outputs = {name: copies.get(value, value) for name, value in self.outputs.items()}
        return replace(self, nodes=nodes, outputs=outputs)

    def inputs_behind(self, values: Sequence[Value]) -> tuple[str, ...]:
        """The inputs of the graph whose data reaches any of the values."""
        reached, pending = set(values), list(values)
        while pending:
            value = pending.pop()
            if value.data is None and value.producer:
                pending += set(value.producer.operands) - reached
                reached.update(value.producer.operands)
        return tuple(name for name, value in self.inputs.items() if value in reached)

    def main_origin(self, node: Node) -> str:
        return main_origin(node.origins, self.node_types, self.traits_of)

    def distinct_origins(self, node: Node) -> list[str]:
        """Returns the node's origins, without those that duplicate another and the If and Loop nodes around it."""

        def is_distinct(name: str) -> bool:
            fate = self.fates.get(name)
            is_duplicate = fate is not None and fate.reason is Reason.DUPLICATE and fate.other in node.origins
            return not is_duplicate and name not in self.owners

        return list(filter(is_distinct, node.origins))

    def record_fate(self, node: Node, reason: Reason, other: str = "") -> None:
        self.fates.update(dict.fromkeys(self.distinct_origins(node), Fate(reason, other)))

    def remove_dead_nodes(self) -> None:
        """Drops the nodes, and the trailing optional outputs, that no graph output depends on."""
        needed = set(self.outputs.values())
        kept = []
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.outputs):
                while node.outputs[-1] not in needed and self.traits_of(node.op).optional_outputs:
                    node.outputs.pop()
                needed.update(node.operands)
                kept.append(node)
        self.nodes = kept[::-1]


def stored_elements(data: Array) -> Array:
    """Returns the array with length 1 along each axis that only repeats its elements."""
    if 0 not in data.strides or not data.size:
        return data
    return data[tuple(slice(None) if stride else slice(1) for stride in data.strides)]


def main_origin(origins: Sequence[str], node_types: dict[str, str], traits_of: Callable[[str], Traits]) -> str:
    """Returns the node by which fused nodes are best known: the convolution that the others joined, or the last."""
    for name in origins:
        if traits_of(node_types.get(name, "")).multiplies_matrices:
            return name
    return origins[-1] if origins else ""


def merged_origins(nodes: Sequence[Node]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(origin for node in nodes for origin in node.origins))
