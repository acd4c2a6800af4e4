"""The passes that move one buffer into another."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from math import prod

from onnx2cann.lowering.declare.run_time import is_legal, run_time_sizes
from onnx2cann.lowering.ir.tensor import Buffer, Storage, Tensor
from onnx2cann.lowering.ops.assembly import Cat
from onnx2cann.lowering.ops.copies import Copy
from onnx2cann.lowering.routine import Call, Routine
from onnx2cann.lowering.target.chips import Chip


class _Moves(dict[Buffer, Tensor]):
    """For each buffer that has moved, the contiguous view of another buffer that it has become."""

    def apply(self, x: Tensor) -> Tensor:
        path = [x.buffer]
        while path[-1] in self:
            path.append(self[path[-1]].buffer)
        for buffer in reversed(path[:-2]):  # shortens the path, which keeps long chains linear
            self[buffer] = self._step(self[buffer])
        return self._step(x) if path[1:] else x

    def _step(self, x: Tensor) -> Tensor:
        home = self[x.buffer]
        return Tensor(home.buffer, x.shape, x.strides, x.offset + home.offset if x.size else 0, x.format)


def _shared(routine: Routine) -> set[Buffer]:
    """The buffers that several branches or iterations write."""
    writes = Counter(y.buffer for call in routine.calls for y in call.op.outputs)
    inside = (call for call, depth in zip(routine.calls, routine.depths()) if depth)
    return {y.buffer for call in inside for y in call.op.outputs if writes[y.buffer] > 1}


def _varying(routine: Routine) -> set[Buffer]:
    """The buffers that the plan cannot cut into pieces, since only a run knows which part is used."""
    return {x.buffer for x in routine.tensors() if x.buffer.bounded or not x.is_static}


def write_into_concats(routine: Routine, chip: Chip) -> None:
    """a = f(); b = g(); y = aclnnCat([a, b]) -> y[:n] = f(); y[n:] = g().

    A piece that cannot move needs a copy, and two copies cost more calls than the one aclnnCat.
    """
    if not chip.writes_directly(ends_its_storage=False):
        return
    moves, calls, fixed = _Moves(), [], _shared(routine) | _varying(routine)
    for call in routine.calls:
        op = call.op
        if (
            not isinstance(op, Cat)
            or run_time_sizes(op)
            or op.out.buffer in fixed
            or prod(op.out.shape[: op.dim]) != 1
            or not op.out.size
        ):
            calls.append(call)
            continue
        homes: dict[Buffer, Tensor] = {}
        copies = []
        for buffer, run in groupby(op.slots(op.out), lambda pair: pair[0].buffer):
            pieces, slots = zip(*run)
            is_free = buffer not in moves and buffer not in homes and buffer not in fixed
            if buffer.storage is Storage.ARENA and is_free and _fill_their_buffer(pieces):
                homes[buffer] = slots[0]
            else:
                copies += [Call(Copy(piece).replace(out=slot), call.nodes) for piece, slot in zip(pieces, slots)]
        if len(copies) <= 1 and all(is_legal(copy.op, chip) for copy in copies):
            moves.update(homes)
            calls += copies
        else:
            calls.append(call)
    routine.calls = calls
    routine.map_tensors(moves.apply)


def _fill_their_buffer(pieces: Sequence[Tensor]) -> bool:
    """Whether the views are their whole buffer, in order, as the parts of a Split are."""
    end = 0
    for piece in pieces:
        if not piece.is_contiguous or piece.offset != end:
            return False
        end += piece.size
    return end == pieces[0].buffer.size


def use_in_place_calls(routine: Routine, chip: Chip) -> None:
    """y = aclnnRelu(x) -> aclnnInplaceRelu(x) where x dies. A copy of a buffer that dies goes altogether."""
    last_read, shared, varying = routine.last_reads(), _shared(routine), _varying(routine)
    moves, calls = _Moves(), []
    for call in routine.calls:
        op, twin = call.op, call.op.in_place_api
        if not (twin or isinstance(op, Copy)):
            calls.append(call)
            continue
        (x, *others), y = op.inputs, op.outputs[0]
        as_listed = twin and (twin.is_listed(chip) or not op.plain_api.is_listed(chip))
        if (
            (as_listed or isinstance(op, Copy))
            and x.buffer.storage is Storage.ARENA
            and last_read[x.buffer] is call
            and x.is_whole_buffer
            and (x.type, x.format) == (y.type, y.format)
            and y.buffer not in shared
            and (y.is_whole_buffer or x.buffer not in varying)
            and all(other.buffer is not x.buffer for other in (*others, y))
            and (isinstance(op, Copy) or is_legal(op.replace(**{op.input_parameters[0].field: y}), chip))
        ):
            moves[x.buffer] = y
            if isinstance(op, Copy):
                continue
        calls.append(call)
    routine.calls = calls
    routine.map_tensors(moves.apply)
