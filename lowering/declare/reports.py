"""What is said to go wrong with a call on a real board, although the vendor's checks accept it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from onnx2cann.lowering.ir.dtypes import DType
from onnx2cann.lowering.target.chips import Family

CANDLE = "candle-org/candle, docs/known-kernel-issues.md"  # one project's failures on its own boards

Condition = Callable[[Any], bool]  # of a call at its bounds


@dataclass(frozen=True)
class Report:
    """A call is reported broken, so the builder works around it."""

    families: Family
    symptom: str  # continues a sentence that starts with the function's name
    source: str
    when: Condition | None = None


class Doubt(Report):
    """A report that is too weak to give up the call for. The user is warned instead."""


def takes(dtype: DType) -> Condition:
    return lambda op: bool(op.inputs[0].dtype == dtype)


def is_strided(op: Any) -> bool:
    return not all(x.is_contiguous for x in op.inputs)
