"""Tidying that every routine gets."""

import hashlib
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace

from onnx2cann.lowering.declare.run_time import defined_sizes, run_time_sizes
from onnx2cann.lowering.ir.sizes import symbols_of
from onnx2cann.lowering.ir.tensor import Buffer, Storage
from onnx2cann.lowering.ops.host import Bookkeeping
from onnx2cann.lowering.routine import Call, Routine


def remove_dead_calls(routine: Routine) -> None:
    buffers = {y.buffer for y in routine.outputs.values()}
    symbols = set(symbols_of(size for y in routine.outputs.values() for size in y.shape))
    kept: set[Call] = set()
    has_loops = bool(routine.loops())
    while True:
        before = len(kept)
        for call in reversed(routine.calls):
            op = call.op
            is_needed = any(y.buffer in buffers for y in op.outputs) or not symbols.isdisjoint(
                symbols_of(defined_sizes(op))
            )
            if call not in kept and (is_needed or (isinstance(op, Bookkeeping) and op.has_effect)):
                buffers.update(x.buffer for x in op.inputs)
                symbols.update(symbols_of(run_time_sizes(op)))
                kept.add(call)
        if not has_loops or len(kept) == before:  # a loop's calls may need what later ones write
            break
    routine.calls = [call for call in routine.calls if call in kept]
    buffers.update(y.buffer for call in kept for y in call.op.outputs)
    for call in kept:  # a value may lie in a buffer, or hang on a size, that is no longer computed
        values = call.values.items()
        call.values = {n: x for n, x in values if x.buffer in buffers and symbols.issuperset(symbols_of(x.sizes))}


def name_sizes(routine: Routine) -> None:
    for number, symbol in enumerate(routine.symbols()):
        symbol.name = f"n{number}"


def name_buffers(routine: Routine) -> None:
    """Numbers the buffers that share a name. Inputs and outputs keep theirs."""
    taken = {*routine.inputs, *routine.outputs}
    repeats: Counter[str] = Counter()
    for buffer in routine.buffers():
        if buffer.storage in (Storage.ARENA, Storage.WEIGHT):
            stem = buffer.name = buffer.name or "constant"
            while buffer.name in taken:
                repeats[stem] += 1
                buffer.name = f"{stem}.{repeats[stem]}"
            taken.add(buffer.name)


def share_weights(routines: Sequence[Routine]) -> None:
    """Makes equal weights one buffer, across the routines of a model's several shapes."""
    by_content: dict[Hashable, Buffer] = {}
    shared: dict[Buffer, Buffer] = {}
    for routine in routines:
        for buffer in routine.buffers(Storage.WEIGHT):
            assert buffer.data is not None
            content = buffer.dtype, hashlib.sha256(buffer.data.view("u1").data).digest()
            shared[buffer] = by_content.setdefault(content, buffer)
        routine.map_tensors(lambda x: replace(x, buffer=shared.get(x.buffer, x.buffer)))
