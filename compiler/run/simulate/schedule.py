"""Decides in what order the simulator runs the calls, with which kernels, and which of them it fuses.

The schedule adapts to the memory plan, which is the chip's and knows nothing of it.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import pairwise
from typing import NamedTuple, TypeVar

from onnx2cann.caching import cached_property
from onnx2cann.compiler.module import Variant
from onnx2cann.compiler.run.memory import Memory
from onnx2cann.compiler.run.native.job import Job, activation_of
from onnx2cann.compiler.run.native.launches import Launch, PreparedKernel, in_series
from onnx2cann.compiler.run.simulate.kernels import compiled, prepare
from onnx2cann.compiler.run.simulate.resizing import ResizingKernel, require_inside_buffer
from onnx2cann.compiler.run.simulate.ties import needs_exact_sums
from onnx2cann.errors import Error
from onnx2cann.lowering.declare.measuring import Measuring
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.declare.run_time import run_time_sizes
from onnx2cann.lowering.ir.refusal import KernelFault, Refusal
from onnx2cann.lowering.ir.sizes import Values, static
from onnx2cann.lowering.ir.tensor import Array, Buffer, Storage, Tensor
from onnx2cann.lowering.ops.host import Block, Bookkeeping, End, If, Read
from onnx2cann.lowering.routine import Call
from onnx2cann.lowering.target.chips import Chip

_MOST_UNROLLED = 20_000  # calls
_MOST_COPIED = 2**26  # bytes; each unrolled step has a job of its own, which may copy a weight

Result = TypeVar("Result")


class Stretch(NamedTuple):
    """Calls that always run one after another."""

    kernels: list[PreparedKernel]
    last: int  # the position of the last


def run_call(call: Call, kernel: Callable[[], Result]) -> Result:
    try:
        return kernel()
    except MemoryError:
        raise Error(f"{call.name} for node '{', '.join(call.nodes)}' ran out of memory", "use smaller shapes") from None
    except (KernelFault, Refusal, OverflowError) as fault:
        cause = f"{call.name} for node '{', '.join(call.nodes)}' failed: {fault}"
        raise Error(cause, "check the data that reaches this node") from None


def _steps(call: Call, kernel: PreparedKernel | None) -> Iterator[Launch | PreparedKernel]:
    """Yields the steps of the call's kernel, each of which names the call if it fails."""
    for step in kernel.steps if isinstance(kernel, Job) else [kernel]:
        if isinstance(step, Launch):
            yield step._replace(otherwise=partial(run_call, call, step.otherwise)) if step.otherwise else step
        elif step:
            yield partial(run_call, call, step)


class Schedule:
    """The kernels of one variant, prepared for one memory and its run-time sizes."""

    def __init__(self, variant: Variant, chip: Chip, memory: Memory, values: Values) -> None:
        self._routine = variant.routine
        self._offsets = variant.plan.offsets
        self._chip = chip
        self._memory = memory
        self._values = values
        self._exact_sums = any(needs_exact_sums(call.op) for call in self._routine.calls)
        self._block_ends = self._routine.blocks()
        self._loop_starts = {end: start for start, end in self._routine.loops().items()}
        self._kernels: dict[Call, PreparedKernel] = {}

    def order(self) -> Iterator[int]:
        """Yields the positions of the calls to run. Each must have run before the next is asked for."""
        position = 0
        while position < len(self._routine.calls):
            yield position
            position = self._after(position)

    def _after(self, position: int) -> int:
        op = self._routine.calls[position].op
        if isinstance(op, Block) and self._values(op.condition) <= 0:
            end = self._block_ends[position]
            return end if isinstance(op, If) else end + 1  # an If's End may complete values
        return self._loop_starts.get(position, position + 1)

    def jumps(self, position: int) -> bool:
        """Whether the call is an If, a While or the End of a loop."""
        return position in self._block_ends or position in self._loop_starts

    def kernel(self, call: Call) -> PreparedKernel:
        """Returns the kernel that runs the call alone, and writes all its results."""
        if call not in self._kernels:
            self._kernels[call] = self._prepare(call.op)
        return self._kernels[call]

    def _prepare(self, op: Op) -> PreparedKernel:
        if isinstance(op, Bookkeeping):
            return partial(op.act, self._values, self.view)
        if run_time_sizes(op):
            return ResizingKernel(op, self._chip, self._memory, self._values, self._exact_sums)
        return prepare(op, self._chip, self._memory, self._exact_sums)

    def view(self, tensor: Tensor) -> Array:
        """Returns the tensor's elements, with the sizes that it has now."""
        if not tensor.is_static:
            tensor = tensor.with_sizes(self._values)
            require_inside_buffer(tensor)
        return self._memory.view(tensor)

    @cached_property
    def fused_kernels(self) -> dict[Call, PreparedKernel]:
        """The kernels of a whole run. An activation that is fused into the call before it has none."""
        calls, last_read = self._routine.calls, self._routine.last_reads()
        kernels: dict[Call, PreparedKernel] = {}
        absorbed = set()
        for call, following in pairwise(calls):
            if self._can_fuse(call, following, last_read):
                fused = compiled(call.op, self._chip, self._memory, following.op, self._exact_sums)
                if fused is not None:
                    kernels[call] = fused
                    absorbed.add(following)
        for call in calls:
            if call not in kernels and call not in absorbed:
                kernels[call] = self.kernel(call)
        return kernels

    @cached_property
    def stretches(self) -> dict[int, Stretch]:
        """By its first position, each stretch of a whole run. No jump leads into one, or out of it before its end."""
        calls, kernels = self._routine.calls, self.fused_kernels
        stretches, steps, start = {}, list[Launch | PreparedKernel](), 0
        for position, call in enumerate(calls):
            steps += _steps(call, kernels.get(call))
            is_last = position == len(calls) - 1
            if is_last or any(isinstance(near.op, Block | End) for near in calls[position : position + 2]):
                stretches[start], steps, start = Stretch(in_series(steps), position), [], position + 1
        return stretches

    @cached_property
    def unrolled(self) -> list[PreparedKernel] | None:
        """A whole run with every step of its loops, as of a recurrent layer.

        None if data decides a size or a jump, or if the steps would take too much memory.
        """
        calls, kernels = self._routine.calls, self.fused_kernels
        if not self._loop_starts or any(isinstance(call.op, Measuring | Read) for call in calls):
            return None
        steps: list[Launch | PreparedKernel] = []
        copied_bytes = 0
        for count, position in enumerate(self.order()):
            call = calls[position]
            kernel = kernels.get(call)
            if count == _MOST_UNROLLED or (isinstance(kernel, ResizingKernel) and not kernel.is_always_small):
                return None
            if isinstance(call.op, Bookkeeping):
                run_call(call, kernels[call])
            elif isinstance(kernel, ResizingKernel):
                sized = run_call(call, kernel.for_many_runs)
                copied_bytes += sized.copied_bytes if isinstance(sized, Job) else 0
                if copied_bytes > _MOST_COPIED:
                    return None
                steps += _steps(call, sized)
            else:
                steps += _steps(call, kernel)
        return in_series(steps)

    def run_whole(self) -> None:
        if self.unrolled is not None:
            for kernel in self.unrolled:
                kernel()
            return
        position, stretches = 0, self.stretches
        while stretch := stretches.get(position):
            for kernel in stretch.kernels:
                kernel()
            position = self._after(stretch.last)

    def _can_fuse(self, call: Call, following: Call, last_read: Mapping[Buffer, Call]) -> bool:
        """Whether one kernel can run a call and the activation after it, with the same results.

        That kernel never writes the call's own result, and writes the activation's while it still reads its inputs.
        """
        op, activation = call.op, following.op
        if run_time_sizes(op) or run_time_sizes(activation):
            return False
        if not op.outputs or op.moves_only or activation_of(op) is not None or activation_of(activation) is None:
            return False
        intermediate, *other_results = op.outputs
        intermediate = intermediate.with_format("ND")
        result = activation.outputs[0]
        if activation.inputs != [intermediate]:
            return False
        if result == intermediate:  # the activation is in place
            return True
        dies = intermediate.buffer.storage is Storage.ARENA and last_read[intermediate.buffer] is following
        return dies and not any(self._share_memory(result, x) for x in (*op.inputs, *other_results))

    def _share_memory(self, a: Tensor, b: Tensor) -> bool:
        both_in_arena = a.buffer in self._offsets and b.buffer in self._offsets
        if a.buffer is not b.buffer and not both_in_arena:
            return False
        a_bytes, b_bytes = self._byte_range(a), self._byte_range(b)
        return max(a_bytes.start, b_bytes.start) < min(a_bytes.stop, b_bytes.stop)

    def _byte_range(self, x: Tensor) -> range:
        base, width = self._offsets.get(x.buffer, 0), x.dtype.itemsize
        return range(base + static(x.offset) * width, base + static(x.end) * width)
