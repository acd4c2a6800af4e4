"""The vocabulary in which an operator states the vendor's parameter checks."""

from collections.abc import Mapping, Sequence
from typing import NoReturn

from onnx2cann.lowering.ir.dtypes import DType, short_name
from onnx2cann.lowering.ir.refusal import Refusal, Status
from onnx2cann.lowering.ir.sizes import same_shape
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.target.chips import Chip, Family

Checked = Tensor | Sequence[Tensor | None] | None


class Checks:
    """Each method raises a Refusal that names the call, the parameter, the rule and its source.

    A method takes one of the call's tensors, or several. An absent optional tensor passes.
    """

    def __init__(self, function: str, source: str, chip: Chip, parameter_names: Mapping[int, str]) -> None:
        """`parameter_names` has the C name for the `id` of each tensor of the call."""
        self.chip = chip
        self._function = function
        self._source = source
        self._parameter_names = parameter_names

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
        raise Refusal(f"{self._function} {rule}", status, source or self._source, dtype)

    def require(self, holds: object, rule: str, *, status: Status = Status.INVALID_PARAMETER, source: str = "") -> None:
        if not holds:
            self.refuse(rule, status=status, source=source)

    def dtype(self, tensors: Checked, *allowed: DType, also: Mapping[Family, Sequence[DType]] | None = None) -> None:
        """Requires one of the `allowed` types, or of those that `also` adds for this chip's family."""
        for families, extra in (also or {}).items():
            if self.on(families):
                allowed += tuple(extra)
        for tensor in _present(tensors):
            if tensor.dtype not in allowed:
                takes = ", ".join(map(short_name, allowed)) or "no type"
                rule = f"takes {takes} for '{self.name_of(tensor)}' on this chip, got {short_name(tensor.dtype)}"
                self.refuse(rule, dtype=tensor.dtype)

    def rank(self, tensors: Checked, lowest: int = 0, highest: int = 8) -> None:
        for tensor in _present(tensors):
            if not lowest <= tensor.rank <= highest:
                span = str(lowest) if lowest == highest else f"{lowest} to {highest}"
                self.refuse(f"takes rank {span} for '{self.name_of(tensor)}', got {tensor.rank}")

    def format(self, tensors: Checked, *allowed: str) -> None:
        for tensor in _present(tensors):
            if tensor.format not in allowed:
                self.refuse(f"takes format {' or '.join(allowed)} for '{self.name_of(tensor)}', got {tensor.format}")

    def contiguous(self, *tensors: Tensor | None) -> None:
        for tensor in _present(tensors):
            if not tensor.is_contiguous:
                self.refuse(f"needs '{self.name_of(tensor)}' to be contiguous")

    def same_dtype(self, *tensors: Tensor | None) -> None:
        present = _present(tensors)
        for tensor in present[1:]:
            if tensor.dtype != present[0].dtype:
                self._refuse_difference("dtype", present[0], tensor)

    def same_shape(self, *tensors: Tensor | None) -> None:
        present = _present(tensors)
        for tensor in present[1:]:
            if not same_shape(tensor.shape, present[0].shape):
                self._refuse_difference("shape", present[0], tensor)

    def name_of(self, tensor: Tensor) -> str:
        """Returns the C name of the parameter for which the tensor is passed."""
        return self._parameter_names[id(tensor)]

    def _refuse_difference(self, quality: str, first: Tensor, other: Tensor) -> NoReturn:
        names = f"'{self.name_of(first)}' and '{self.name_of(other)}'"
        self.refuse(f"needs one {quality} for {names}, got {first.type} and {other.type}")


def _present(tensors: Checked) -> list[Tensor]:
    if isinstance(tensors, Tensor):
        return [tensors]
    return [tensor for tensor in tensors or () if tensor is not None]
