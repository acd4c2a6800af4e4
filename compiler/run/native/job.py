"""A job: the work of one call, described for the compiled kernels."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from onnx2cann.caching import cached_property
from onnx2cann.compiler.run.memory import Memory
from onnx2cann.compiler.run.native.launches import Launch, PreparedKernel, in_series
from onnx2cann.compiler.run.native.library import C, CData, KernelSet, ffi, thread_count
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.ir.dtypes import BF16, BOOL, F16, F32, I8, I32, I64, U8, DType, widened
from onnx2cann.lowering.ir.sizes import static
from onnx2cann.lowering.ir.tensor import Array, Buffer, Tensor
from onnx2cann.lowering.ops import activations, maths
from onnx2cann.lowering.ops.cube import CubeOp
from onnx2cann.lowering.target.chips import Chip

Fields = dict[str, Any]  # a struct of c/jobs.h, by field name; cffi refuses a name that the struct lacks

FLOAT_TYPES = {F32: C.FLOAT32, F16: C.FLOAT16, BF16: C.BFLOAT16}
CAST_TYPES = FLOAT_TYPES | {I32: C.INT32, U8: C.UINT8, I8: C.INT8}
TYPES = CAST_TYPES | {BOOL: C.UINT8, I64: C.INT64}  # those two are only moved
_HF32_ROUNDINGS = {10: C.TO_HF32_10, 11: C.TO_HF32_11}  # by the bits of the mantissa
_WORTH_THREADS = 20_000  # elements; waking a second core costs about as much as that many
_SCRATCH_MARGIN = 256  # floats, for the vectors that run over the end of each part of the scratch memory


class Activation(NamedTuple):
    kind: int  # a member of `enum Activation`
    low: float = 0  # a clamp's lower bound, or a leak's slope
    high: float = 0


def activation_of(op: Op) -> Activation | None:
    """Returns the call as an activation that the kernels can apply, or None if it is not one."""
    match op:
        case activations.Relu():
            return Activation(C.CLAMP, 0, math.inf)
        case activations.Clamp():
            low = -math.inf if op.low is None else op.low
            high = math.inf if op.high is None else op.high
            return Activation(C.CLAMP, low, high)
        case activations.LeakyRelu():
            return Activation(C.LEAKY_RELU, op.negative_slope)
        case activations.Sigmoid():
            return Activation(C.SIGMOID)
        case activations.Silu():
            return Activation(C.SILU)
        case activations.Hardswish():
            return Activation(C.HARD_SWISH)
        case activations.Hardsigmoid():
            return Activation(C.HARD_SIGMOID)
        case activations.GeluV2(approximate=0):
            return Activation(C.GELU)
        case maths.Tanh():
            return Activation(C.TANH)
        case maths.Round():
            return Activation(C.ROUND)
    return None


class Job:
    """Collects the launches of one call, and keeps alive whatever they point at. Calling it runs them.

    With `activation`, the job applies that call to its own result, and writes only the activation's.
    """

    def __init__(self, kernels: KernelSet, chip: Chip, memory: Memory, op: Op, activation: Op | None = None) -> None:
        self.kernels = kernels
        self.chip = chip
        self.threads = thread_count()
        self.steps: list[Launch | PreparedKernel] = []
        self.copied_bytes = 0  # that it holds for copies of tensors
        self._memory = memory
        self.is_fused = activation is not None
        self._ops = [op] if activation is None else [op, activation]
        self._last_op = activation or op
        self._kept_alive: list[CData] = []
        self._own_slots: dict[Buffer, CData] = {}

    def __call__(self) -> None:
        for kernel in self._series:
            kernel()

    @cached_property
    def _series(self) -> list[PreparedKernel]:
        return in_series(self.steps)

    def again(self) -> "Job":
        """Returns an empty job for the same calls."""
        return Job(self.kernels, self.chip, self._memory, *self._ops)

    def in_numpy(self) -> None:
        for op in self._ops:
            op.run(self.chip, self._memory.view)

    def only_if(self, x: Tensor, holds: Callable[[Array], bool]) -> None:
        """Leaves the call to NumPy if the elements of `x` fail a test: made once for a weight, or else on every run."""
        if (weight := x.value) is not None:
            self.steps = self.steps if holds(weight) else [self.in_numpy]
            return
        series = in_series(self.steps)

        def run() -> None:
            for kernel in series if holds(self._memory.view(x)) else [self.in_numpy]:
                kernel()

        self.steps = [run]

    @property
    def result(self) -> Tensor:
        return self._last_op.outputs[0]

    def new(self, c_type: str, content: Any) -> CData:
        """Returns C memory that holds `content` and lives as long as the job."""
        data = ffi.new(c_type, content)
        self._kept_alive.append(data)
        return data

    def pointer(self, array: Array) -> CData:
        """Returns a pointer to a contiguous array, which then lives as long as the job."""
        self._kept_alive.append(array)
        return ffi.cast("void*", array.ctypes.data)

    def own_tensor(self, array: Array) -> Tensor:
        """Returns a tensor in a contiguous array, which then lives as long as the job."""
        self.copied_bytes += array.nbytes
        x = Tensor.empty(array.dtype, array.shape)
        self._own_slots[x.buffer] = self.new("char**", self.pointer(array))
        return x

    def operand(self, x: Tensor) -> Fields:
        slot = self._own_slots.get(x.buffer) or ffi.cast("char**", self._memory.slot(x.buffer))
        return {"slot": slot, "offset": static(x.offset), "type": TYPES[x.dtype]}

    def operand_at(self, pointer: CData, dtype: DType) -> Fields:
        return {"slot": self.new("char**", pointer), "offset": 0, "type": TYPES[dtype]}

    def floats(self, x: Tensor, convert: Callable[[Array], Array] = widened) -> CData:
        """Returns a pointer to the elements as float32, with room for a whole vector more."""
        size = x.static_size
        target = np.zeros(size + self.kernels.lanes, F32)
        return self.derived(x, target, lambda target, data: np.copyto(target[:size], convert(data).ravel()))

    def derived(self, x: Tensor, target: Array, fill: Callable[[Array, Array], None]) -> CData:
        """Returns a pointer to `target`, which is filled from `x`: once for a weight, and otherwise on every run."""
        self.copied_bytes += target.nbytes
        if (weight := x.value) is not None:
            fill(target, weight)
        else:
            self.steps.append(lambda: fill(target, self._memory.view(x)))
        return self.pointer(target)

    def rounding(self, dtype: DType) -> int:
        """Returns the member of `enum Rounding` that rounds a float32 to `dtype` as the chip does."""
        if dtype == F16:
            return C.TO_SATURATED_FLOAT16 if self.chip.saturates else C.TO_FLOAT16
        return C.TO_BFLOAT16 if dtype == BF16 else C.EXACT

    def operand_rounding(self, op: CubeOp) -> int:
        """Returns how the cube rounds the factors."""
        if op.inputs[0].dtype != F32 or not op.rounds_operands(self.chip):
            return C.EXACT
        dtype = op.operand_dtype(self.chip)
        return _HF32_ROUNDINGS[self.chip.hf32_mantissa_bits] if dtype == F32 else self.rounding(dtype)

    def epilogue(self, computed_in: DType | None = None) -> Fields:
        """Returns the Epilogue of the call. `computed_in` is the type that the chip computes in, if not the result's.

        Writing a result rounds it, so the epilogue rounds only where that would be too late or too little.
        """
        dtype = self.result.dtype
        if computed_in is None:
            computed_in = dtype
        rounds_first = computed_in != dtype or self.is_fused
        saturates = self.chip.saturates and dtype == F16 and not self._last_op.moves_only
        activation = activation_of(self._last_op) or Activation(C.NONE)
        return {
            "rounding": self.rounding(computed_in) if rounds_first else C.EXACT,
            "activation": activation.kind,
            "low": activation.low,
            "high": activation.high,
            "final_rounding": C.TO_SATURATED_FLOAT16 if saturates else C.EXACT,
        }

    def launch(self, kernel: int, description: CData, *, tasks: int, scratch: int, work: int) -> Launch:
        """`scratch` counts floats, and `work` the elements that the tasks touch."""
        threads = self.threads if work >= _WORTH_THREADS else 1
        return Launch(self.kernels, kernel, description, tasks, scratch + _SCRATCH_MARGIN, threads, self._kept_alive)

    def add_launch(self, kernel: int, description: CData, *, tasks: int, scratch: int, work: int) -> None:
        self.steps.append(self.launch(kernel, description, tasks=tasks, scratch=scratch, work=work))
