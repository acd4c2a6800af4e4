"""Reads a node's axes, sizes and named choices for a rule, which declines if they make no sense."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import as_size
from onnx2cann.lowering.ir.tensor import Array

Choice = TypeVar("Choice")


def choose(attribute: str, name: str, choices: Mapping[str, Choice]) -> Choice:
    if name not in choices:
        raise Decline(f"{attribute} is '{name}', but must be one of {', '.join(choices)}")
    return choices[name]


def integers(array: Array) -> list[int]:
    return list(map(as_size, array.flat))


def checked_axes(axes: Iterable[int], rank: int) -> list[int]:
    """The axes counted from the front."""
    given = list(axes)
    if not all(-rank <= axis < rank for axis in given):
        raise Decline(f"the axes {given} are out of range for rank {rank}")
    if len(set(counted := [axis % rank for axis in given])) < len(given):
        raise Decline(f"the axes {given} name an axis twice")
    return counted


def checked_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise Decline(f"the axis {axis} is out of range for rank {rank}")
    return axis % rank
