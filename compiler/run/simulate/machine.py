"""The simulator: runs the calls in the plan's own arena, at its offsets and with its strides."""

from collections.abc import Iterator, Mapping
from functools import cached_property, partial

import numpy as np

from onnx2cann.compiler.module import Module, Variant
from onnx2cann.compiler.optimise.memory_plan import ALIGNMENT
from onnx2cann.compiler.run.memory import POISON, Memory
from onnx2cann.compiler.run.native.job import Step
from onnx2cann.compiler.run.simulate.fusion import can_fuse
from onnx2cann.compiler.run.simulate.kernels import compiled, prepare
from onnx2cann.compiler.run.simulate.ties import needs_exact_sums
from onnx2cann.errors import Error
from onnx2cann.lowering.declare.measuring import Measuring
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.declare.run_time import defined_sizes, run_time_sizes, with_sizes
from onnx2cann.lowering.ir.refusal import KernelFault, Refusal
from onnx2cann.lowering.ir.sizes import Values, high, is_variable, low
from onnx2cann.lowering.ir.tensor import Array, Shape, Storage, Tensor
from onnx2cann.lowering.ops.host import Block, Bookkeeping, End, If
from onnx2cann.lowering.routine import Call
from onnx2cann.lowering.target.chips import Chip


class Machine:
    """The memory and the prepared kernels of one run at a time."""

    def __init__(self, variant: Variant, chip: Chip) -> None:
        self._routine, self._offsets, self._chip = variant.routine, variant.plan.offsets, chip
        self._exact_sums = any(needs_exact_sums(call.op) for call in self._routine.calls)
        self._memory, self._prepared = Memory(), dict[Call, Step]()
        self._ends, self.values = self._routine.blocks(), Values()
        self._loop_starts = {end: start for start, end in self._routine.loops().items()}
        block = np.full(variant.plan.arena_bytes + ALIGNMENT, POISON, np.uint8)
        arena = block[-block.ctypes.data % ALIGNMENT :]
        for buffer in self._routine.buffers():
            if buffer.data is not None:
                self._memory.bind(buffer, buffer.data)
            elif buffer.storage is Storage.ARENA:
                self._memory.bind(buffer, arena[self._offsets[buffer] :][: buffer.nbytes].view(buffer.dtype))

    def load(self, feeds: Mapping[str, Array]) -> None:
        """Starts a run, which reads the caller's arrays where they are and writes into new ones."""
        for name, x in self._routine.inputs.items():
            self._memory.bind(x.buffer, np.require(feeds[name], x.dtype, ["C", "A"]).reshape(-1))
        for y in self._routine.outputs.values():
            self._memory.bind(y.buffer, np.empty(y.buffer.size, y.dtype))

    def view(self, tensor: Tensor) -> Array:
        """With the sizes that it has now."""
        return self._memory.view(tensor if tensor.is_static else _require_inside(tensor.with_sizes(self.values)))

    def order(self) -> Iterator[int]:
        """The positions of the calls to run. Each must have been executed before the next is asked for."""
        calls, number = self._routine.calls, 0
        while number < len(calls):
            yield number
            op = calls[number].op
            if isinstance(op, Block) and self.values(op.condition) <= 0:
                end = self._ends[number]
                number = end if isinstance(op, If) else end + 1  # an If's End may complete values
            else:
                number = self._loop_starts.get(number, number + 1)

    def outer_calls(self) -> Iterator[tuple[int, Call]]:
        """Runs the blocks, and leaves each call outside them, with its position, to the caller."""
        depths = self._routine.depths()
        for number in self.order():
            call = self._routine.calls[number]
            if depths[number] or number in self._ends or number in self._loop_starts:
                self.execute(call)
            else:
                yield number, call

    def impose(self, call: Call, tensor: Tensor, array: Array) -> bool:
        """Replaces a result of the call, and the lengths that the call decided. Returns whether the array fits."""
        if isinstance(call.op, Measuring | End) and array.ndim == tensor.rank:
            for size, length in zip(tensor.shape, array.shape):
                if is_variable(size) and low(size) <= length <= high(size):
                    self.values.set([size], [length])
        if fits := self.view(tensor).shape == array.shape:
            with np.errstate(over="ignore"):
                self.view(tensor)[...] = array
        return fits

    def execute(self, call: Call) -> None:
        _run(call, self._step_for(call))

    def outputs(self) -> dict[str, Array]:
        """One with run-time sizes is copied, so that it does not hold on to the memory for its bound."""
        outputs = self._routine.outputs.items()
        return {name: self.view(y) if y.is_static else self.view(y).copy() for name, y in outputs}

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        self.load(feeds)
        calls, schedule = self._routine.calls, self._schedule
        for number in self.order():
            if step := schedule[number]:
                _run(calls[number], step)
        return self.outputs()

    def _step_for(self, call: Call) -> Step:
        op = call.op
        if call not in self._prepared:
            if isinstance(op, Bookkeeping):
                self._prepared[call] = partial(op.act, self.values, self.view)
            elif run_time_sizes(op):
                self._prepared[call] = partial(self._run_with_sizes, op, run_time_sizes(op), {})
            else:
                self._prepared[call] = prepare(op, self._chip, self._memory, self._exact_sums)
        return self._prepared[call]

    def _run_with_sizes(self, op: Op, dims: list[int], last: dict[Shape, Step]) -> None:
        """Checks and prepares the call anew whenever its sizes change, as the C++ builds a new executor."""
        if (sizes := tuple(map(self.values, dims))) not in last or defined_sizes(op):
            now = with_sizes(op, self.values)
            for tensor in (*now.inputs, *now.outputs):
                _require_inside(tensor)
            if any(y.size for y in now.outputs) and not (defined_sizes(op) and not now.inputs[0].size):
                now.validate(self._chip)
            if isinstance(now, Measuring):
                return self.values.set(defined_sizes(op), [now.measure(self._chip, self._memory.view)])
            last.clear()
            last[sizes] = prepare(now, self._chip, self._memory, self._exact_sums)
        last[sizes]()

    @cached_property
    def _schedule(self) -> list[Step | None]:
        """For each call; an activation is done in the step before it wherever that changes nothing else."""
        calls, last_read = self._routine.calls, self._routine.last_reads()
        schedule: list[Step | None] = []
        while len(schedule) < len(calls):
            call, *following = calls[len(schedule) : len(schedule) + 2]
            fused = None
            if following and not self._exact_sums and can_fuse(call, following[0], last_read, self._offsets):
                fused = compiled(call.op, self._chip, self._memory, following[0].op)
            schedule += [fused, None] if fused else [self._step_for(call)]
        return schedule


def _require_inside(x: Tensor) -> Tensor:
    if min(x.sizes) < 0 or x.end > x.buffer.size:
        raise Error(
            f"{x.type} does not fit the memory that was planned for '{x.buffer.name}'", "compile the model again"
        )
    return x


def _run(call: Call, step: Step) -> None:
    try:
        step()
    except MemoryError:
        raise Error(f"{call.name} for node '{', '.join(call.nodes)}' ran out of memory", "use smaller shapes") from None
    except (KernelFault, Refusal, OverflowError) as fault:
        cause = f"{call.name} for node '{', '.join(call.nodes)}' failed: {fault}"
        raise Error(cause, "check the data that reaches this node") from None


class Simulator:
    """Keeps machines between runs, and gives each concurrent run its own."""

    def __init__(self, module: Module) -> None:
        self._chip = module.chip
        self._idle: dict[Variant, list[Machine]] = {variant: [] for variant in module.variants}

    def run(self, variant: Variant, feeds: Mapping[str, Array]) -> dict[str, Array]:
        try:
            machine = self._idle[variant].pop()
        except IndexError:
            machine = Machine(variant, self._chip)
        try:
            return machine.run(feeds)
        finally:
            self._idle[variant].append(machine)
