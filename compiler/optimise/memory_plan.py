"""Assigns arena offsets, so that data that is never live together shares memory."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

from onnx2cann.lowering.ir.tensor import Buffer, Storage
from onnx2cann.lowering.routine import Routine
from onnx2cann.lowering.target.chips import Chip

ALIGNMENT = 64


@dataclass(frozen=True)
class MemoryPlan:
    offsets: dict[Buffer, int]
    arena_bytes: int


@dataclass
class Piece:
    """Bytes of a buffer that live as one, from the call that first writes them to the last that uses them."""

    start: int
    end: int
    first: int
    last: int


def padded(nbytes: int, chip: Chip) -> int:
    """Kernels work in blocks of 32 bytes and may touch one more (runtime/docs, on aclrtMalloc)."""
    return -(-nbytes // 32) * 32 + chip.allocation_padding


def live_pieces(routine: Routine) -> dict[Buffer, list[Piece]]:
    """Each arena buffer, cut wherever a result starts or ends in it."""
    cuts: dict[Buffer, set[int]] = {buffer: {0, buffer.size} for buffer in routine.buffers(Storage.ARENA)}
    for y in (y for call in routine.calls for y in call.op.outputs if y.buffer in cuts):
        cuts[y.buffer].update(y.span)
    edges = {buffer: sorted(places) for buffer, places in cuts.items()}
    pieces: dict[Buffer, dict[int, Piece]] = {buffer: {} for buffer in cuts}
    for time, call in enumerate(routine.calls):
        for x in (x for x in (*call.op.inputs, *call.op.outputs) if x.buffer in edges):
            places, width, (start, end) = edges[x.buffer], x.dtype.itemsize, x.span
            for i in range(bisect_left(places, start + 1) - 1, bisect_left(places, end)) if start < end else ():
                pieces[x.buffer].setdefault(i, Piece(places[i] * width, places[i + 1] * width, time, time)).last = time
    for start, end in routine.loops().items():  # what crosses the edge of a loop must outlast every iteration
        for piece in (piece for parts in pieces.values() for piece in parts.values()):
            if (start < piece.first < end) != (start < piece.last < end):
                piece.first, piece.last = min(piece.first, start), max(piece.last, end)
    return {buffer: list(parts.values()) for buffer, parts in pieces.items()}


def live_bytes(routine: Routine) -> list[int]:
    """The bytes in use during each call. No arena can be smaller than the largest of them."""
    return _live_bytes(live_pieces(routine), len(routine.calls))


def _live_bytes(pieces: dict[Buffer, list[Piece]], calls: int) -> list[int]:
    changes = [0] * (calls + 1)
    for piece in (piece for parts in pieces.values() for piece in parts):
        changes[piece.first] += piece.end - piece.start
        changes[piece.last + 1] -= piece.end - piece.start
    return list(accumulate(changes[:-1]))


def plan_memory(routine: Routine, chip: Chip) -> MemoryPlan:
    """The best of a few greedy orders, none of which wins on every model."""
    pieces = live_pieces(routine)
    priorities: list[Callable[[Buffer], float]] = [
        lambda buffer: buffer.nbytes,
        lambda buffer: sum((p.end - p.start) * (p.last - p.first + 1) for p in pieces[buffer]),
        lambda buffer: max((p.last for p in pieces[buffer]), default=0),
    ]
    orders = [sorted(pieces, key=priority, reverse=True) for priority in priorities]
    lives = _outlasting(routine, pieces), pieces
    plans = (_first_fit({buffer: life[buffer] for buffer in order}, chip) for life in lives for order in orders)
    return min(plans, key=lambda plan: plan.arena_bytes)


def _outlasting(routine: Routine, pieces: dict[Buffer, list[Piece]]) -> dict[Buffer, list[Piece]]:
    """Keeps a call's inputs through the activation after it. Where that is free, it lets the simulator fuse the two."""
    live = _live_bytes(pieces, len(routine.calls))
    room = 0.8 * max(live, default=0)  # first fit never packs quite tight
    held = {
        time
        for time, (op, then) in enumerate(pairwise(call.op for call in routine.calls))
        if op.outputs and then.outputs and [x.buffer for x in then.inputs] == [op.outputs[0].buffer]
        if live[time] + then.outputs[0].type.bound.nbytes <= room
    }
    return {b: [replace(p, last=p.last + (p.last in held)) for p in parts] for b, parts in pieces.items()}


def _first_fit(pieces: dict[Buffer, list[Piece]], chip: Chip) -> MemoryPlan:
    """Puts each buffer at the lowest offset at which each of its pieces finds room for its whole life."""
    taken: dict[int, list[tuple[int, int]]] = defaultdict(list)  # spans of the arena, by call
    offsets, arena_bytes = {}, 0
    for buffer, parts in pieces.items():
        reaches = [(part.start, padded(part.end, chip), range(part.first, part.last + 1)) for part in parts]
        barred = {(low - end, high - start) for start, end, life in reaches for t in life for low, high in taken[t]}
        offset = 0
        for low, high in sorted(barred):
            if offset <= low:
                break
            offset = max(offset, high + -high % ALIGNMENT)
        for start, end, life in reaches:
            for time in life:
                taken[time].append((offset + start, offset + end))
        offsets[buffer], arena_bytes = offset, max(arena_bytes, offset + padded(buffer.nbytes, chip))
    return MemoryPlan(offsets, arena_bytes)
