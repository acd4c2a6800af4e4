"""A node as ATC's parser meets it: in the user's file, or as `export` is about to write it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from onnx2cann.passes.graph import Array, Value


@dataclass(frozen=True)
class Use:
    op: str
    opset: int
    attributes: Mapping[str, Any]
    inputs: Sequence[Value | None]  # with their types and data, where those are known
    outputs: Sequence[Value]
    readers: Sequence[str] = ()  # the operators that read its last output

    def input(self, index: int) -> Value | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def constant(self, index: int) -> Array | None:
        value = self.input(index)
        return None if value is None else value.data

    @property
    def rank(self) -> int:
        """That of its first input, or 0 if it is not known."""
        x = self.input(0)
        return x.rank if x else 0

    @property
    def kind(self) -> str:
        """NumPy's letter for the type of its first input, or nothing if it is not known."""
        x = self.input(0)
        return x.dtype.kind if x and x.dtype is not None else ""

    def sets(self, name: str, default: object) -> bool:
        """Whether an attribute is not at its default. A list is, if all its elements are."""
        value = self.attributes.get(name, default)
        return any(item != default for item in value) if isinstance(value, tuple) else bool(value != default)
