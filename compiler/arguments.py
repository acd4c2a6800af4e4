"""Checks the kinds of the public functions' arguments, so that a slip gets a message instead of a traceback."""

import os
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from onnx2cann.errors import refuse


def as_path(name: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike) or "\0" in os.fsdecode(value):
        refuse(name, value, "a path")
    return Path(os.fsdecode(value))


def as_items(name: str, value: object, kind: Any, wanted: str) -> tuple[Any, ...]:
    """Returns a list argument as a tuple. One item stands for a list of it, and None for an empty list."""
    if value is None:
        return ()
    if isinstance(value, kind):
        return (value,)
    is_scalar_array = getattr(value, "shape", None) == ()
    if not isinstance(value, Iterable) or isinstance(value, str | Mapping) or is_scalar_array:
        refuse(name, value, wanted)
    items = tuple(value)
    if not all(isinstance(item, kind) for item in items):
        refuse(name, value, wanted)
    return items


def as_names(name: str, value: object) -> tuple[str, ...]:
    return as_items(name, value, str, "a list of names")


def as_whole_numbers(name: str, value: object) -> tuple[int, ...]:
    return tuple(map(int, as_items(name, value, Integral, "whole numbers, as in (1, 2, 4)")))


def as_numbers(name: str, value: object) -> tuple[float, ...]:
    return tuple(map(float, as_items(name, value, Real, "numbers")))


def as_number(name: str, value: object) -> float:
    if not isinstance(value, Real):
        refuse(name, value, "a number")
    return float(value)
