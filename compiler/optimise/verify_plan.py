"""Checks a memory plan by replaying the calls, with none of the planner's reasoning."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping

from onnx2cann.compiler.optimise.memory_plan import ALIGNMENT, MemoryPlan, padded
from onnx2cann.lowering.ir.sizes import Symbol, symbols_of
from onnx2cann.lowering.ir.tensor import Buffer, Storage, Tensor
from onnx2cann.lowering.ops.host import Set
from onnx2cann.lowering.routine import Routine
from onnx2cann.lowering.target.chips import Chip
from onnx2cann.passes.simplify.subgraph import MAX_NESTING


class _Memory:
    """Which buffer each byte of an address space was last written for."""

    def __init__(self) -> None:
        self._starts = [0]
        self._owners: list[Buffer | None] = [None]

    def write(self, start: int, end: int, owner: Buffer | None) -> None:
        if start < end:
            first, last = bisect_left(self._starts, start), bisect_right(self._starts, end)
            self._owners[first:last] = [owner, self._owners[last - 1]]
            self._starts[first:last] = [start, end]

    def owners(self, start: int, end: int) -> list[Buffer | None]:
        return self._owners[bisect_right(self._starts, start) - 1 : bisect_left(self._starts, end)]


def verify_plan(routine: Routine, plan: MemoryPlan, chip: Chip) -> None:
    """Raises ValueError if a call could leave its memory, or read bytes that do not hold its input."""
    _verify_bounds(routine, plan, chip)
    spaces: dict[Buffer | None, _Memory] = defaultdict(_Memory)  # the arena is None; each output is its own

    def locate(tensor: Tensor) -> tuple[_Memory, int, int]:
        buffer, width = tensor.buffer, tensor.dtype.itemsize
        space, base = (None, plan.offsets[buffer]) if buffer.storage is Storage.ARENA else (buffer, 0)
        start, end = tensor.span
        return spaces[space], base + start * width, base + end * width

    def require_intact(tensor: Tensor, reader: str) -> None:
        if tensor.size and tensor.buffer.storage in (Storage.ARENA, Storage.OUTPUT):
            memory, start, end = locate(tensor)
            if any(owner is not tensor.buffer for owner in memory.owners(start, end)):
                raise ValueError(f"{reader} reads '{tensor.buffer.name}' where it is overwritten or not yet written")

    growing: dict[Buffer, set[Symbol]] = {}  # the buffers that a loop has added to, and the sizes that say where
    for number in _replay(0, len(routine.calls), routine.loops()):
        call = routine.calls[number]
        reader, inputs, outputs = f"call {number} ({call.name})", call.op.inputs, call.op.outputs
        if isinstance(call.op, Set):  # an inner loop starts from nothing each time
            cleared = symbols_of(size for size, value in zip(call.op.variables, call.op.values) if value == 0)
            growing = {buffer: places for buffer, places in growing.items() if places.isdisjoint(cleared)}
        for tensor in inputs:
            require_intact(tensor, reader)
        for tensor in outputs:
            if tensor.buffer.storage not in (Storage.ARENA, Storage.OUTPUT) or not tensor.is_contiguous:
                raise ValueError(f"{reader} may not write this view of '{tensor.buffer.name}'")
            if places := symbols_of([tensor.offset]):
                if tensor.buffer in growing:  # it adds to what is there
                    require_intact(tensor, reader)
                growing[tensor.buffer] = set(places)
            memory, start, end = locate(tensor)
            memory.write(start, end, tensor.buffer)
            if start < end and tensor.span[1] == tensor.buffer.size:  # the kernel may touch the padding
                memory.write(end, padded(end, chip), None)
            for x in inputs:
                shares = x.buffer is tensor.buffer and max(x.span[0], tensor.span[0]) < min(x.span[1], tensor.span[1])
                if shares and not (x == tensor and call.op.overwrites(x)):
                    raise ValueError(f"{reader} writes '{x.buffer.name}' while it reads it")
        for tensor in (*inputs, *outputs, *call.values.values()):  # a result must not land on an operand either
            require_intact(tensor, reader)
    for tensor in routine.outputs.values():
        require_intact(tensor, "the caller")


def _replay(start: int, end: int, loops: Mapping[int, int]) -> Iterator[int]:
    """The calls in order, through both branches of an If and twice through a loop."""
    while start < end:
        yield start
        for _ in range(2 * (start in loops)):
            yield from _replay(start + 1, loops[start], loops)
        start = loops.get(start, start) + 1


def _verify_bounds(routine: Routine, plan: MemoryPlan, chip: Chip) -> None:
    if max(routine.depths(), default=0) > MAX_NESTING or not all(x.is_static for x in routine.inputs.values()):
        raise ValueError("its blocks nest too deep, or an input has a run-time size")
    for tensors, storage in ((routine.inputs, Storage.INPUT), (routine.outputs, Storage.OUTPUT)):
        whole = [tensor.buffer for tensor in tensors.values() if tensor.is_whole_buffer]
        if len(set(whole)) != len(tensors) or set(whole) != set(routine.buffers(storage)):
            raise ValueError(f"each {storage} must be the whole of a buffer of its own")
    for buffer in routine.buffers(Storage.ARENA):
        offset = plan.offsets[buffer]
        if offset % ALIGNMENT or not 0 <= offset <= plan.arena_bytes - padded(buffer.nbytes, chip):
            raise ValueError(f"'{buffer.name}' is misaligned or outside the arena")
