"""Assigns arena offsets, so that data that is never live together shares memory."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from onnx2cann.lowering.ir.tensor import Buffer, Storage
from onnx2cann.lowering.routine import Routine
from onnx2cann.lowering.target.chips import Chip

ALIGNMENT = 64
_BLOCK_BYTES = 32


@dataclass(frozen=True)
class MemoryPlan:
    offsets: dict[Buffer, int]
    arena_bytes: int


@dataclass
class Piece:
    """The bytes of a buffer from `start` up to `end`, which live from the call `first` through the call `last`."""

    start: int
    end: int
    first: int
    last: int

    @property
    def nbytes(self) -> int:
        return self.end - self.start

    @property
    def lifetime(self) -> range:
        return range(self.first, self.last + 1)


def padded(nbytes: int, chip: Chip) -> int:
    """Returns the bytes to reserve: kernels work in blocks and may touch one more (runtime/docs, on aclrtMalloc)."""
    return _round_up(nbytes, _BLOCK_BYTES) + chip.allocation_padding


def _round_up(number: int, multiple: int) -> int:
    return (number + multiple - 1) // multiple * multiple


def live_pieces(routine: Routine) -> dict[Buffer, list[Piece]]:
    """Cuts each arena buffer wherever a result starts or ends in it, and finds when each piece is live."""
    boundaries = _boundaries(routine)
    by_index: dict[Buffer, dict[int, Piece]] = {buffer: {} for buffer in boundaries}
    for position, call in enumerate(routine.calls):
        for x in (*call.op.inputs, *call.op.outputs):
            if x.buffer not in boundaries:
                continue
            start, end = x.span
            if start >= end:
                continue
            edges, width = boundaries[x.buffer], x.dtype.itemsize
            for index in range(bisect_right(edges, start) - 1, bisect_left(edges, end)):
                new = Piece(edges[index] * width, edges[index + 1] * width, first=position, last=position)
                by_index[x.buffer].setdefault(index, new).last = position
    pieces = {buffer: list(found.values()) for buffer, found in by_index.items()}
    _extend_over_loops([piece for own in pieces.values() for piece in own], routine.loops())
    return pieces


def _boundaries(routine: Routine) -> dict[Buffer, list[int]]:
    """Returns the elements at which each arena buffer, or a result in it, starts or ends."""
    edges = {buffer: {0, buffer.size} for buffer in routine.buffers(Storage.ARENA)}
    for call in routine.calls:
        for y in call.op.outputs:
            if y.buffer in edges:
                edges[y.buffer].update(y.span)
    return {buffer: sorted(own) for buffer, own in edges.items()}


def _extend_over_loops(pieces: Sequence[Piece], loops: Mapping[int, int]) -> None:
    """Makes a piece that is live both inside and outside a loop outlast every iteration."""
    for start, end in loops.items():
        for piece in pieces:
            starts_inside = start < piece.first < end
            ends_inside = start < piece.last < end
            if starts_inside != ends_inside:
                piece.first = min(piece.first, start)
                piece.last = max(piece.last, end)


def live_bytes(routine: Routine) -> list[int]:
    """Returns the bytes in use during each call. No arena can be smaller than the largest of them."""
    changes = [0] * (len(routine.calls) + 1)
    for pieces in live_pieces(routine).values():
        for piece in pieces:
            changes[piece.first] += piece.nbytes
            changes[piece.last + 1] -= piece.nbytes
    return list(accumulate(changes[:-1]))


def plan_memory(routine: Routine, chip: Chip) -> MemoryPlan:
    """Returns the smallest plan of a few greedy orders, none of which wins on every model."""
    pieces = live_pieces(routine)

    def size(buffer: Buffer) -> int:
        return buffer.nbytes

    def size_times_lifetime(buffer: Buffer) -> int:
        return sum(piece.nbytes * len(piece.lifetime) for piece in pieces[buffer])

    def last_use(buffer: Buffer) -> int:
        return max((piece.last for piece in pieces[buffer]), default=0)

    orders = [sorted(pieces, key=priority, reverse=True) for priority in (size, size_times_lifetime, last_use)]
    plans = [_first_fit(order, pieces, chip) for order in orders]
    return min(plans, key=lambda plan: plan.arena_bytes)


def _first_fit(order: Sequence[Buffer], pieces: Mapping[Buffer, list[Piece]], chip: Chip) -> MemoryPlan:
    """Puts each buffer in turn at the lowest offset at which each of its pieces is free for its whole lifetime."""
    occupied: dict[int, list[tuple[int, int]]] = defaultdict(list)  # spans of the arena, by the position of a call
    offsets = {}
    arena_bytes = 0
    for buffer in order:
        forbidden: set[tuple[int, int]] = set()
        for piece in pieces[buffer]:
            start, end = piece.start, padded(piece.end, chip)
            neighbours = {span for position in piece.lifetime for span in occupied[position]}
            forbidden.update((low - end, high - start) for low, high in neighbours)
        offset = offsets[buffer] = _lowest_offset(forbidden)
        for piece in pieces[buffer]:
            span = offset + piece.start, offset + padded(piece.end, chip)
            for position in piece.lifetime:
                occupied[position].append(span)
        arena_bytes = max(arena_bytes, offset + padded(buffer.nbytes, chip))
    return MemoryPlan(offsets, arena_bytes)


def _lowest_offset(forbidden: set[tuple[int, int]]) -> int:
    """Returns the lowest aligned offset that lies in none of the open intervals."""
    offset = 0
    for low, high in sorted(forbidden):
        if offset <= low:
            break
        if offset < high:
            offset = _round_up(high, ALIGNMENT)
    return offset
