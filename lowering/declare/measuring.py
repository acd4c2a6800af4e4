"""Calls that find out for themselves how long their result is."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from onnx2cann.lowering.declare.run_time import DefinesSizes
from onnx2cann.lowering.ir.sizes import Shape, Size, high, variable
from onnx2cann.lowering.ir.tensor import Array, Tensor, TensorType
from onnx2cann.lowering.target.chips import Chip


class Measuring(DefinesSizes):
    """A call with one result, whose length depends on the data.

    `infer` gives the largest result, which is what is allocated. What the call finds lies densely at its start.
    The result's length along `measured_axis` is a variable that the call sets. It is 0 if the first input is empty.
    """

    measured_axis: ClassVar[int]

    @property
    def defined(self) -> Shape:
        return (self.outputs[0].shape[self.measured_axis],)

    @property
    def synchronises(self) -> bool:
        return True

    def with_length(self, type: TensorType, length: Size) -> TensorType:
        axis = self.measured_axis
        return TensorType(type.dtype, (*type.shape[:axis], length, *type.shape[axis + 1 :]))

    def with_variable(self, largest: TensorType) -> TensorType:
        """Returns the type with a new variable for its measured length."""
        return self.with_length(largest, variable(0, high(largest.shape[self.measured_axis])))

    def holds(self, given: TensorType, needed: TensorType | None) -> bool:
        assert needed is not None
        axis = self.measured_axis
        return self.with_length(given, needed.shape[axis]) == needed and given.shape[axis] >= needed.shape[axis]

    def measure(self, chip: Chip, view: Callable[[Tensor], Array]) -> int:
        """Runs the call, and returns the length."""
        if self.inputs[0].static_size == 0 or self.writes_nothing:
            return 0
        with np.errstate(all="ignore"):
            found = self.execute(chip, self.arrays(view))
        view(self.outputs[0]).reshape(-1)[: found.size] = found.ravel()
        return int(found.shape[self.measured_axis])
