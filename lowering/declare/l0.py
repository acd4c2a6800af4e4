"""The L0 steps, the kernels and layout changes, that an aclnn call runs behind its interface."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from onnx2cann.lowering.declare.ai_core import casts_on_ai_core, packing_kernels
from onnx2cann.lowering.ir.dtypes import DType
from onnx2cann.lowering.ir.sizes import ceil_div, static
from onnx2cann.lowering.ir.tensor import Array, Tensor, TensorType
from onnx2cann.lowering.target.chips import Chip

CHANNEL_BLOCK = 16  # the channels that the vendor's private layout NC1HWC0 keeps together


class Unit(StrEnum):
    NONE = "none"  # the step launches no kernel
    SCALAR = "scalar"  # the AI CPU, or a core's scalar unit
    VECTOR = "vector"
    CUBE = "cube"


def unit_if(on_ai_core: bool) -> Unit:
    """Returns the unit of a vector kernel that otherwise falls back to the AI CPU."""
    return Unit.VECTOR if on_ai_core else Unit.SCALAR


class Products(NamedTuple):
    """`times` matrix products of m x k by k x n."""

    times: int
    m: int
    k: int
    n: int


@dataclass(frozen=True, eq=False)
class Step:
    """One L0 function: a kernel, or a change of layout that needs none."""

    name: str
    inputs: tuple[Step | Tensor, ...]
    results: tuple[TensorType, ...]
    unit: Unit
    passes: float = 0  # operations for each element of the first result
    products: Products | None = None
    compute: Callable[..., Array] | None = None  # its meaning, for the calls that are simulated step by step
    row: int = 0  # elements that must share a tile, if any
    run: int = 0  # elements that it can move at a time, if fewer than a vector
    launched_as: str = ""  # the kernel's name in a profile, if not `name`

    @property
    def type(self) -> TensorType:
        return self.results[0]

    @property
    def kernel(self) -> str:
        return self.launched_as or self.name


Operand = Step | Tensor


def in_channel_blocks(type: TensorType, block: int = CHANNEL_BLOCK) -> TensorType:
    """Returns the type of a channels-first tensor in the layout NC1HWC0, which pads the channels to whole blocks."""
    batch, channels, *spatial = type.static_shape
    return TensorType(type.dtype, (batch, ceil_div(channels, block), *spatial, block))


class Chain:
    """Records the steps of one call, in order. Absent optional inputs may be passed as None."""

    def __init__(self, chip: Chip) -> None:
        self.chip = chip
        self.steps: list[Step] = []

    def vector(
        self,
        name: str,
        *inputs: Operand | None,
        out: TensorType | Sequence[TensorType] | None = None,
        passes: float = 1,
        unit: Unit = Unit.VECTOR,
        compute: Callable[..., Array] | None = None,
        row: int = 0,
        run: int = 0,
        kernel: str = "",
    ) -> Step:
        """Adds a kernel of `passes` operations an output element. `out` defaults to the first input's type."""
        present = tuple(x for x in inputs if x is not None)
        out = out or present[0].type
        results = (out,) if isinstance(out, TensorType) else tuple(out)
        return self._add(
            Step(name, present, results, unit, passes, compute=compute, row=row, run=run, launched_as=kernel)
        )

    def cube(self, name: str, *inputs: Operand | None, out: TensorType, products: Products) -> Step:
        present = tuple(x for x in inputs if x is not None)
        return self._add(Step(name, present, (out,), Unit.CUBE, products=products))

    def contiguous(self, x: Tensor) -> Step:
        if x.is_contiguous:
            return self.vector("Contiguous", x, unit=Unit.NONE, compute=np.ascontiguousarray)
        first, *others = packing_kernels(x)
        step = self.vector("Contiguous", x, compute=np.ascontiguousarray, kernel=first)
        for kernel in others:
            step = self.vector("Contiguous", step, compute=np.ascontiguousarray, kernel=kernel)
        return step

    def reshape(self, x: Operand, shape: Sequence[int]) -> Step:
        out = TensorType(x.type.dtype, tuple(shape))
        return self.vector("Reshape", x, out=out, unit=Unit.NONE, compute=lambda array: array.reshape(shape))

    def cast(self, x: Step, dtype: DType) -> Step:
        """Adds a Cast step, unless `x` has that type already."""
        if x.type.dtype == dtype:
            return x
        out, unit = TensorType(dtype, x.type.shape), unit_if(casts_on_ai_core(self.chip, x.type.dtype, dtype))
        return self.vector("Cast", x, out=out, unit=unit, compute=lambda array: array.astype(dtype))

    def to_channel_blocks(self, x: Step, block: int = CHANNEL_BLOCK) -> Step:
        return self.vector("TransData", x, out=in_channel_blocks(x.type, block))

    def view_copy(self, x: Operand, out: Tensor) -> Step:
        """Adds the copy of a result into `out`. It is free if the chip can point the kernel at `out` itself."""
        ends_its_storage = static(out.end) == out.buffer.size
        free = out.is_contiguous and isinstance(x, Step) and self.chip.writes_directly(ends_its_storage)
        unit = Unit.NONE if free else Unit.VECTOR
        kernel = "TensorMove" if out.is_contiguous and not free else ""
        return self.vector("ViewCopy", x, out=out.type, unit=unit, compute=lambda array: array, kernel=kernel)

    def run(self, arrays: Mapping[Tensor, Array]) -> Array:
        """Executes the steps, each of which must have its `compute`. An output that is read starts as zeros."""
        values: dict[Operand, Array] = dict(arrays.items())
        for step in self.steps:
            assert step.compute is not None
            inputs = [values[x] if x in values else np.zeros(x.type.static_shape, x.type.dtype) for x in step.inputs]
            values[step] = step.compute(*inputs)
        return values[self.steps[-1]]

    def _add(self, step: Step) -> Step:
        self.steps.append(step)
        return step
