"""The passes that move one buffer into another."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from math import prod

from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.declare.run_time import run_time_sizes
from onnx2cann.lowering.declare.standing import is_usable
from onnx2cann.lowering.ir.sizes import always_empty, static
from onnx2cann.lowering.ir.tensor import Buffer, Storage, Tensor
from onnx2cann.lowering.ops.assembly import Cat
from onnx2cann.lowering.ops.copies import Copy
from onnx2cann.lowering.routine import Call, Routine
from onnx2cann.lowering.target.chips import Chip

Homes = dict[Buffer, Tensor]  # for each buffer that moves, the contiguous view of another buffer that it becomes


def write_into_concats(routine: Routine, chip: Chip) -> None:
    """a = f(); b = g(); y = aclnnCat([a, b]) -> y[:n] = f(); y[n:] = g().

    A piece that cannot move needs a copy, and two copies cost more calls than the one aclnnCat.
    """
    if not chip.writes_directly(ends_its_storage=False):
        return
    immovable = _written_repeatedly(routine) | _sized_at_run_time(routine)
    homes: Homes = {}
    calls = []
    for call in routine.calls:
        op = call.op
        if isinstance(op, Cat) and _has_contiguous_slots(op) and op.out.buffer not in immovable:
            new_homes, copies = _place_pieces(op, immovable, homes)
            if len(copies) <= 1 and all(is_usable(copy, chip) for copy in copies):
                homes.update(new_homes)
                calls += [Call(copy, call.nodes) for copy in copies]
                continue
        calls.append(call)
    routine.calls = calls
    move_buffers(routine, homes)


def _has_contiguous_slots(op: Cat) -> bool:
    """Whether each input fills one run of the result's elements, which is known at compile time."""
    if run_time_sizes(op):
        return False
    shape = op.out.static_shape
    return prod(shape[: op.dim]) == 1 and prod(shape) > 0


def _place_pieces(op: Cat, immovable: set[Buffer], moved: Homes) -> tuple[Homes, list[Copy]]:
    """Returns the slots of the result that input buffers can move into, and a copy for each other input."""
    slots = (slot for _, slot in op.slots(op.out))
    homes: Homes = {}
    copies = []
    for buffer, neighbours in groupby(op.tensors, lambda piece: piece.buffer):
        pieces = list(neighbours)
        own_slots = [next(slots) for _ in pieces]
        is_free = buffer not in moved and buffer not in homes and buffer not in immovable
        if buffer.storage is Storage.ARENA and is_free and _fill_their_buffer(pieces):
            homes[buffer] = own_slots[0]
        else:
            copies += [Copy(piece).replace(out=slot) for piece, slot in zip(pieces, own_slots)]
    return homes, copies


def _fill_their_buffer(pieces: Sequence[Tensor]) -> bool:
    """Whether the views are their whole buffer, in order, as the parts of a Split are."""
    end = 0
    for piece in pieces:
        if not piece.is_contiguous or static(piece.offset) != end:
            return False
        end += static(piece.size)
    return end == pieces[0].buffer.size


def use_in_place_calls(routine: Routine, chip: Chip) -> None:
    """y = aclnnRelu(x) -> aclnnInplaceRelu(x) where x dies. A copy of a buffer that dies goes altogether."""
    last_read = routine.last_reads()
    written_repeatedly = _written_repeatedly(routine)
    sized_at_run_time = _sized_at_run_time(routine)

    def input_can_become_result(call: Call) -> bool:
        x, *others = call.op.inputs
        y = call.op.outputs[0]
        dies_here = x.buffer.storage is Storage.ARENA and last_read[x.buffer] is call
        return (
            dies_here
            and x.is_whole_buffer
            and x.type == y.type
            and x.format == y.format
            and y.buffer not in written_repeatedly
            and (y.is_whole_buffer or x.buffer not in sized_at_run_time)
            and all(other.buffer is not x.buffer for other in (*others, y))
        )

    homes: Homes = {}
    calls = []
    for call in routine.calls:
        op = call.op
        if isinstance(op, Copy):
            if input_can_become_result(call):
                homes[op.inputs[0].buffer] = op.outputs[0]
                continue
        elif _has_in_place_twin(op, chip) and input_can_become_result(call) and is_usable(_in_place(op), chip):
            homes[op.inputs[0].buffer] = op.outputs[0]
        calls.append(call)
    routine.calls = calls
    move_buffers(routine, homes)


def _has_in_place_twin(op: Op, chip: Chip) -> bool:
    """Whether the operator has a twin, and using it would not replace a listed function with an unlisted one."""
    twin = op.in_place_api
    return twin is not None and (twin.is_listed(chip) or not op.plain_api.is_listed(chip))


def _in_place(op: Op) -> Op:
    """Returns the call with its result as its first input."""
    return op.replace(**{op.input_parameters[0].field: op.outputs[0]})


def _written_repeatedly(routine: Routine) -> set[Buffer]:
    """Returns the buffers that several branches or iterations write."""
    writes = Counter(y.buffer for call in routine.calls for y in call.op.outputs)
    calls_in_blocks = (call for call, depth in zip(routine.calls, routine.depths()) if depth > 0)
    return {y.buffer for call in calls_in_blocks for y in call.op.outputs if writes[y.buffer] > 1}


def _sized_at_run_time(routine: Routine) -> set[Buffer]:
    """Returns the buffers that the plan cannot cut into pieces, since only a run knows which part is used."""
    return {x.buffer for x in routine.tensors() if x.buffer.bounded or not x.is_static}


def move_buffers(routine: Routine, homes: Homes) -> None:
    """Turns every view of a buffer that moves into a view of its final home. A home may itself move."""
    final: Homes = {}
    for buffer in homes:
        chain = []
        while buffer in homes and buffer not in final:
            chain.append(buffer)
            buffer = homes[buffer].buffer
        for link in reversed(chain):
            final[link] = _moved(homes[link], final)
    routine.map_tensors(lambda x: _moved(x, final))


def _moved(x: Tensor, homes: Homes) -> Tensor:
    if x.buffer not in homes:
        return x
    home = homes[x.buffer]
    offset = 0 if always_empty(x.shape) else home.offset + x.offset
    return Tensor(home.buffer, x.shape, x.strides, offset, x.format)
