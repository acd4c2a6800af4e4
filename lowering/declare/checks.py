"""The vocabulary in which an operator states the vendor's parameter checks."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NoReturn

from onnx2cann.lowering.ir.dtypes import DType, short_name
from onnx2cann.lowering.ir.refusal import Refusal, Status
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.target.chips import Chip, Family

if TYPE_CHECKING:
    from onnx2cann.lowering.declare.op import Op


class Checks:
    """Each method raises a Refusal that names the call, the parameter, the rule and its source.

    `fields` is one field name or several, separated by spaces. An absent optional tensor passes, and a
    tensor list is checked item by item.
    """

    def __init__(self, op: Op, chip: Chip) -> None:
        self._op, self.chip = op, chip

    def on(self, families: Family) -> bool:
        return self.chip.family in families

    def refuse(
        self,
        rule: str,
        *,
        status: Status = Status.INVALID_PARAMETER,
        source: str = "",
        dtype: DType | None = None,
    ) -> NoReturn:
        """`rule` continues a sentence that starts with the operator's name: "needs a stride above 0"."""
        raise Refusal(f"{self._op.api.name} {rule}", status, source or self._op.source, dtype)

    def require(self, holds: object, rule: str, *, status: Status = Status.INVALID_PARAMETER, source: str = "") -> None:
        if not holds:
            self.refuse(rule, status=status, source=source)

    def dtype(self, fields: str, *allowed: DType, also: Mapping[Family, Sequence[DType]] | None = None) -> None:
        for families, extra in (also or {}).items():
            allowed += tuple(extra) if self.on(families) else ()
        for name, tensor in self._tensors(fields):
            if tensor.dtype not in allowed:
                takes = ", ".join(map(short_name, allowed)) or "no type"
                rule = f"takes {takes} for '{name}' on this chip, got {short_name(tensor.dtype)}"
                self.refuse(rule, dtype=tensor.dtype)

    def rank(self, fields: str, lowest: int = 0, highest: int = 8) -> None:
        for name, tensor in self._tensors(fields):
            if not lowest <= tensor.rank <= highest:
                span = str(lowest) if lowest == highest else f"{lowest} to {highest}"
                self.refuse(f"takes rank {span} for '{name}', got {tensor.rank}")

    def format(self, fields: str, *allowed: str) -> None:
        for name, tensor in self._tensors(fields):
            if tensor.format not in allowed:
                self.refuse(f"takes format {' or '.join(allowed)} for '{name}', got {tensor.format}")

    def contiguous(self, fields: str) -> None:
        for name, tensor in self._tensors(fields):
            if not tensor.is_contiguous:
                self.refuse(f"needs '{name}' to be contiguous")

    def same_dtype(self, fields: str) -> None:
        self._same(fields, "dtype")

    def same_shape(self, fields: str) -> None:
        self._same(fields, "shape")

    def _same(self, fields: str, quality: str) -> None:
        tensors = list(self._tensors(fields))
        for name, tensor in tensors[1:]:
            first_name, first = tensors[0]
            if getattr(tensor, quality) != getattr(first, quality):
                self.refuse(f"needs one {quality} for '{first_name}' and '{name}', got {first.type} and {tensor.type}")

    def _tensors(self, fields: str) -> Iterator[tuple[str, Tensor]]:
        for field in fields.split():
            parameter = self._op.parameters[field]
            for tensor in parameter.tensors(self._op):
                yield parameter.name, tensor
