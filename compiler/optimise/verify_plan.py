"""Checks a memory plan by replaying the calls, with none of the planner's reasoning."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping

from onnx2cann.compiler.optimise.memory_plan import ALIGNMENT, MemoryPlan, padded
from onnx2cann.lowering.ir.sizes import Symbol, always_empty, always_equal, symbols_of
from onnx2cann.lowering.ir.tensor import Buffer, Storage, Tensor
from onnx2cann.lowering.ops.host import Set
from onnx2cann.lowering.routine import Call, Routine
from onnx2cann.lowering.target.chips import Chip
from onnx2cann.passes.simplify.subgraph import MAX_NESTING

_WRITABLE = (Storage.ARENA, Storage.OUTPUT)
_MAX_DEPTH = MAX_NESTING + 1  # a recurrent layer in the innermost subgraph has a While of its own


def verify_plan(routine: Routine, plan: MemoryPlan, chip: Chip) -> None:
    """Raises ValueError if a call could leave its memory, or read bytes that do not hold its input."""
    _verify_bounds(routine, plan, chip)
    replay = _Replay(plan, chip)
    for position in _replay_order(0, len(routine.calls), routine.loops()):
        call = routine.calls[position]
        replay.run(call, f"call {position} ({call.name})")
    for tensor in routine.outputs.values():
        replay.require_intact(tensor, "the caller")


def _verify_bounds(routine: Routine, plan: MemoryPlan, chip: Chip) -> None:
    if max(routine.depths(), default=0) > _MAX_DEPTH or not all(x.is_static for x in routine.inputs.values()):
        raise ValueError("its blocks nest too deep, or an input has a run-time size")
    for tensors, storage in ((routine.inputs, Storage.INPUT), (routine.outputs, Storage.OUTPUT)):
        whole = {tensor.buffer for tensor in tensors.values() if tensor.is_whole_buffer}
        if len(whole) != len(tensors) or whole != set(routine.buffers(storage)):
            raise ValueError(f"each {storage} must be the whole of a buffer of its own")
    for buffer in routine.buffers(Storage.ARENA):
        offset = plan.offsets[buffer]
        if offset % ALIGNMENT != 0 or not 0 <= offset <= plan.arena_bytes - padded(buffer.nbytes, chip):
            raise ValueError(f"'{buffer.name}' is misaligned or outside the arena")


def _replay_order(start: int, end: int, loops: Mapping[int, int]) -> Iterator[int]:
    """Yields the positions of the calls, through both branches of an If and twice through a loop."""
    position = start
    while position < end:
        yield position
        if position in loops:
            for _ in range(2):
                yield from _replay_order(position + 1, loops[position], loops)
            position = loops[position]
        position += 1


class _AddressSpace:
    """Records the buffer that each byte was last written for."""

    def __init__(self) -> None:
        self._starts = [0]  # of the runs of bytes that have one owner
        self._owners: list[Buffer | None] = [None]

    def write(self, start: int, end: int, owner: Buffer | None) -> None:
        if start < end:
            first, last = bisect_left(self._starts, start), bisect_right(self._starts, end)
            self._owners[first:last] = [owner, self._owners[last - 1]]
            self._starts[first:last] = [start, end]

    def owners(self, start: int, end: int) -> list[Buffer | None]:
        return self._owners[bisect_right(self._starts, start) - 1 : bisect_left(self._starts, end)]


class _Replay:
    """Follows what the calls read and write, in the arena and in each output."""

    def __init__(self, plan: MemoryPlan, chip: Chip) -> None:
        self._plan = plan
        self._chip = chip
        self._arena = _AddressSpace()
        self._outputs: dict[Buffer, _AddressSpace] = defaultdict(_AddressSpace)
        self._appended: dict[Buffer, set[Symbol]] = {}  # what a loop has appended to, and the sizes that say where

    def run(self, call: Call, label: str) -> None:
        op = call.op
        if isinstance(op, Set):
            self._restart_appending(op)
        for x in op.inputs:
            self.require_intact(x, label)
        for y in op.outputs:
            self._write(y, label)
            for x in op.inputs:
                if _overlap(x, y) and not (x == y and op.overwrites(x)):
                    raise ValueError(f"{label} writes '{x.buffer.name}' while it reads it")
        for tensor in (*op.inputs, *op.outputs, *call.values.values()):  # a result must not land on an operand either
            self.require_intact(tensor, label)

    def require_intact(self, tensor: Tensor, reader: str) -> None:
        if always_empty(tensor.shape) or tensor.buffer.storage not in _WRITABLE:
            return
        space, start, end = self._locate(tensor)
        if any(owner is not tensor.buffer for owner in space.owners(start, end)):
            raise ValueError(f"{reader} reads '{tensor.buffer.name}' where it is overwritten or not yet written")

    def _restart_appending(self, op: Set) -> None:
        """An inner loop starts from nothing each time that its counter is set to 0."""
        cleared = symbols_of(size for size, value in zip(op.variables, op.values) if always_equal(value, 0))
        self._appended = {buffer: sizes for buffer, sizes in self._appended.items() if sizes.isdisjoint(cleared)}

    def _write(self, y: Tensor, writer: str) -> None:
        if y.buffer.storage not in _WRITABLE or not y.is_contiguous:
            raise ValueError(f"{writer} may not write this view of '{y.buffer.name}'")
        if offset_symbols := symbols_of([y.offset]):
            if y.buffer in self._appended:  # what earlier iterations wrote must still be there
                self.require_intact(y, writer)
            self._appended[y.buffer] = set(offset_symbols)
        space, start, end = self._locate(y)
        space.write(start, end, y.buffer)
        _, end_element = y.span
        if start < end and end_element == y.buffer.size:  # the kernel may touch the padding
            space.write(end, padded(end, self._chip), None)

    def _locate(self, tensor: Tensor) -> tuple[_AddressSpace, int, int]:
        """Returns the tensor's address space, its first byte there, and one past its last."""
        if tensor.buffer.storage is Storage.ARENA:
            space, base = self._arena, self._plan.offsets[tensor.buffer]
        else:
            space, base = self._outputs[tensor.buffer], 0
        start, end = tensor.span
        width = tensor.dtype.itemsize
        return space, base + start * width, base + end * width


def _overlap(a: Tensor, b: Tensor) -> bool:
    """Whether two views of one buffer may share elements."""
    if a.buffer is not b.buffer:
        return False
    a_start, a_end = a.span
    b_start, b_end = b.span
    return max(a_start, b_start) < min(a_end, b_end)
