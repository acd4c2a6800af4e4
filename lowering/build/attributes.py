"""Reads a node's axes, sizes and named choices for a rule, which declines if they make no sense."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

from onnx2cann.lowering.build.signature import Sizes
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import Size, as_size, if_positive
from onnx2cann.lowering.ir.tensor import Array

Choice = TypeVar("Choice")


def choose(attribute: str, name: str, choices: Mapping[str, Choice]) -> Choice:
    """Returns the choice that an attribute names."""
    if name not in choices:
        raise Decline(f"{attribute} is '{name}', but must be one of {', '.join(choices)}")
    return choices[name]


def integers(array: Array) -> list[int]:
    """Returns the elements of a constant input."""
    return [int(element) for element in array.flat]


def size_list(sizes: Sizes) -> list[Size]:
    """Returns the elements of an input that may hold run-time sizes."""
    return [as_size(element) for element in sizes.flat]


def counted_from_front(index: Size, length: Size) -> Size:
    """Returns an index into an axis of this length. ONNX counts a negative one from the end."""
    return if_positive(-index, index + length, index)


def checked_axes(axes: Iterable[int], rank: int) -> list[int]:
    """Returns the axes counted from the front. They must be in range and distinct."""
    given = list(axes)
    if not all(-rank <= axis < rank for axis in given):
        raise Decline(f"the axes {given} are out of range for rank {rank}")
    from_front = [axis % rank for axis in given]
    if len(set(from_front)) < len(given):
        raise Decline(f"the axes {given} name an axis twice")
    return from_front


def checked_axis(axis: int, rank: int) -> int:
    """Returns the axis counted from the front. It must be in range."""
    if not -rank <= axis < rank:
        raise Decline(f"the axis {axis} is out of range for rank {rank}")
    return axis % rank
