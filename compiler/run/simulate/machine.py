"""The simulator: runs the calls in the plan's own arena, at its offsets and with its strides."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from onnx2cann.compiler.module import Module, Variant
from onnx2cann.compiler.optimise.memory_plan import ALIGNMENT
from onnx2cann.compiler.run.memory import POISON, Memory
from onnx2cann.compiler.run.simulate.schedule import Schedule, run_call
from onnx2cann.errors import Error
from onnx2cann.lowering.declare.measuring import Measuring
from onnx2cann.lowering.ir.sizes import Values, high, is_variable, low
from onnx2cann.lowering.ir.tensor import Array, Storage, Tensor
from onnx2cann.lowering.ops.host import End
from onnx2cann.lowering.routine import Call
from onnx2cann.lowering.target.chips import Chip


class Machine:
    """The memory and the prepared kernels of one run at a time."""

    def __init__(self, variant: Variant, chip: Chip, arena: Array | None = None) -> None:
        self.values = Values()
        self._routine = variant.routine
        self._memory = _planned_memory(variant, _new_arena(variant.plan.arena_bytes) if arena is None else arena)
        self._schedule = Schedule(variant, chip, self._memory, self.values)

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        self.load(feeds)
        try:
            self._schedule.run_whole()
        except MemoryError:
            raise Error("a kernel of the simulator ran out of memory", "use smaller shapes") from None
        return self.outputs()

    def load(self, feeds: Mapping[str, Array]) -> None:
        """Starts a run, which reads the caller's arrays where they are and writes into new ones."""
        for name, x in self._routine.inputs.items():
            self._memory.bind(x.buffer, np.require(feeds[name], x.dtype, ["C_CONTIGUOUS", "ALIGNED"]).reshape(-1))
        for y in self._routine.outputs.values():
            self._memory.bind(y.buffer, np.empty(y.buffer.size, y.dtype))

    def unload(self) -> None:
        """Lets go of the last run's inputs and outputs."""
        for x in (*self._routine.inputs.values(), *self._routine.outputs.values()):
            self._memory.bind(x.buffer, np.empty(0, x.dtype))

    def outer_calls(self) -> Iterator[tuple[int, Call]]:
        """Runs the blocks, and leaves each call outside them, with its position, to the caller."""
        depths = self._routine.depths()
        for position in self._schedule.order():
            call = self._routine.calls[position]
            if depths[position] > 0 or self._schedule.jumps(position):
                self.execute(call)
            else:
                yield position, call

    def execute(self, call: Call) -> None:
        run_call(call, self._schedule.kernel(call))

    def view(self, tensor: Tensor) -> Array:
        """Returns the tensor's elements, with the sizes that it has now."""
        return self._schedule.view(tensor)

    def impose(self, call: Call, tensor: Tensor, array: Array) -> bool:
        """Replaces a result of the call, and the lengths that the call decided. Returns whether the array fits."""
        if isinstance(call.op, Measuring | End) and array.ndim == tensor.rank:
            for size, length in zip(tensor.shape, array.shape):
                if is_variable(size) and low(size) <= length <= high(size):
                    self.values.set([size], [length])
        target = self.view(tensor)
        if target.shape != array.shape:
            return False
        with np.errstate(over="ignore"):
            target[...] = array
        return True

    def outputs(self) -> dict[str, Array]:
        """Returns the outputs. One with run-time sizes is a copy, which does not hold the memory for its bound."""
        outputs = self._routine.outputs.items()
        return {name: self.view(y) if y.is_static else self.view(y).copy() for name, y in outputs}


def _new_arena(size: int) -> Array:
    """Returns aligned bytes, which take memory only once they are written."""
    allocation = np.empty(size + ALIGNMENT, np.uint8)
    return allocation[-allocation.ctypes.data % ALIGNMENT :]


def _planned_memory(variant: Variant, arena: Array) -> Memory:
    """Returns a memory that holds the weights, and every arena buffer at its offset in the arena, which it poisons."""
    arena[: variant.plan.arena_bytes] = POISON
    memory = Memory()
    for buffer in variant.routine.buffers():
        if buffer.data is not None:
            memory.bind(buffer, buffer.data)
        elif buffer.storage is Storage.ARENA:
            start = variant.plan.offsets[buffer]
            memory.bind(buffer, arena[start : start + buffer.nbytes].view(buffer.dtype))
    return memory


class _Workplace(NamedTuple):
    """One arena, and a machine in it for each set of shapes that has run."""

    arena: Array
    machines: dict[Variant, Machine]


class Simulator:
    """Keeps machines between runs, and gives each concurrent run its own arena."""

    def __init__(self, module: Module) -> None:
        self._chip, self._arena_bytes = module.chip, module.arena_bytes
        self._idle: list[_Workplace] = []

    def run(self, variant: Variant, feeds: Mapping[str, Array]) -> dict[str, Array]:
        try:
            workplace = self._idle.pop()
        except IndexError:
            workplace = _Workplace(_new_arena(self._arena_bytes), {})
        try:
            if variant not in workplace.machines:
                workplace.machines[variant] = Machine(variant, self._chip, workplace.arena)
            machine = workplace.machines[variant]
            outputs = machine.run(feeds)
            machine.unload()
            return outputs
        finally:
            self._idle.append(workplace)
