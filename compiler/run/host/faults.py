"""The faults of a real board that the host device can be told to have. ONNX2CANN_HOST_LACK is in wire.cpp."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from onnx2cann.lowering.ir.dtypes import BOOL
from onnx2cann.lowering.ir.tensor import Array

CRASH = -1  # the status at which the library ends its process


@dataclass(frozen=True)
class Faults:
    """Each field is read from a variable that lists functions, with commas between them."""

    failing: tuple[str, ...] = ()  # `function` fails every time, and `function:N` the Nth time
    crashing: tuple[str, ...] = ()  # likewise
    wrong: tuple[str, ...] = ()
    failing_if_strided: tuple[str, ...] = ()

    @classmethod
    def of(cls, environment: Mapping[str, str]) -> "Faults":
        names = ("FAIL", "CRASH", "WRONG", "FAIL_STRIDED")
        return cls(*(tuple(environment.get(f"ONNX2CANN_HOST_{name}", "").split(",")) for name in names))


def is_listed(listed: tuple[str, ...], function: str, occurrence: int) -> bool:
    return function in listed or f"{function}:{occurrence}" in listed


def spoil(result: Array) -> None:
    """Makes a result wrong, in a way that looks harmless."""
    with np.errstate(all="ignore"):
        result[...] = ~result if result.dtype == BOOL else result + result + np.ones((), result.dtype)
