"""What the jobs for the compiled kernels are built from."""

import ctypes
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from onnx2cann.compiler.run.memory import Memory
from onnx2cann.compiler.run.native.library import C, Kernels, thread_count
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.ir.dtypes import BF16, F16, F32, DType
from onnx2cann.lowering.ir.tensor import Array, Tensor
from onnx2cann.lowering.ops import activations
from onnx2cann.lowering.target.chips import Chip

Step = Callable[[], None]
TYPES = {F32: C.FLOAT32, F16: C.FLOAT16, BF16: C.BFLOAT16}
_WORTH_THREADS = 20_000  # elements; waking a second core costs about as much as that many


def activation_of(op: Op) -> tuple[int, float, float] | None:
    """The kernels' name for an activation, and its parameters."""
    match op:
        case activations.Relu():
            return C.CLAMP, 0, math.inf
        case activations.Clamp(low=low, high=high):
            return C.CLAMP, -math.inf if low is None else low, math.inf if high is None else high
        case activations.LeakyRelu():
            return C.LEAKY_RELU, op.negative_slope, 0
    plain = {activations.Sigmoid: C.SIGMOID, activations.Silu: C.SILU, activations.Hardswish: C.HARD_SWISH}
    return next(((code, 0, 0) for kind, code in plain.items() if isinstance(op, kind)), None)


class Job:
    """Collects the steps of one call, and keeps alive whatever they point at.

    `then` is an activation that is applied to the call's result before that is written.
    """

    def __init__(self, kernels: Kernels, chip: Chip, memory: Memory, op: Op, then: Op | None = None) -> None:
        self.kernels, self.chip, self.memory, self.threads = kernels, chip, memory, thread_count()
        self._op, self._then = op, then
        self.result = (then or op).outputs[0]
        self.steps: list[Step] = []
        self._kept: list[object] = []

    def __call__(self) -> None:
        for step in self.steps:
            step()

    def address(self, data: Any) -> int:
        self._kept.append(data)
        return int(data.ctypes.data) if isinstance(data, np.ndarray) else ctypes.addressof(data)

    def operand(self, x: Tensor) -> Any:
        return C.Operand(self.memory.slot(x.buffer), x.offset, TYPES[x.dtype])

    def dense_operand(self, x: Tensor) -> Any:
        if x.is_contiguous:
            return self.operand(x)
        copy = self.derived(x, np.empty(x.shape, x.dtype), np.copyto)
        return C.Operand(self.address(ctypes.c_void_p(self.address(copy))), 0, TYPES[x.dtype])

    def derived(self, x: Tensor, target: Array, fill: Callable[[Array, Array], None]) -> Array:
        """`target`, filled from `x`: once if that is a weight, and otherwise on every run."""
        if (weight := x.value) is not None:
            fill(target, weight)
        else:
            self.steps.append(lambda: fill(target, self.memory.view(x)))
        return target

    def rounding(self, dtype: DType) -> int:
        to_half = C.TO_SATURATED_FLOAT16 if self.chip.saturates else C.TO_FLOAT16
        return int({F32: C.EXACT, F16: to_half, BF16: C.TO_BFLOAT16}[dtype])

    def epilogue(self, computed_in: DType | None = None) -> Any:
        """Writing a result rounds it, so only what comes before an activation, or saturates, is rounded here."""
        op, dtype = self._op, self.result.dtype
        computed_in = dtype if computed_in is None else computed_in
        saturates = self.chip.saturates and dtype == F16 and not (self._then or op).moves_only
        first = self.rounding(computed_in) if computed_in != dtype or (self._then and not op.moves_only) else C.EXACT
        activation = activation_of(self._then or op) or (C.NONE, 0, 0)
        return C.Epilogue(first, *activation, C.TO_SATURATED_FLOAT16 if saturates else C.EXACT)

    def launcher(self, kernel: int, description: Any, tasks: int, scratch: int, work: int) -> Step:
        """A step that runs the tasks. `scratch` counts floats, and `work` the elements that they touch."""
        threads = self.threads if work >= _WORTH_THREADS else 1
        arguments = self.kernels.tasks[kernel], self.address(description), tasks, scratch + 256, threads
        run_tasks = self.kernels.run_tasks

        def launch() -> None:
            if run_tasks(*arguments):
                raise MemoryError

        return launch
