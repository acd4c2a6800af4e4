"""Removes dead calls, names buffers and sizes, and shares equal weights."""

import hashlib
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.declare.run_time import defined_sizes, run_time_sizes
from onnx2cann.lowering.ir.sizes import Symbol, symbols_of
from onnx2cann.lowering.ir.tensor import Buffer, Storage
from onnx2cann.lowering.ops.host import Bookkeeping
from onnx2cann.lowering.routine import Call, Routine


def remove_dead_calls(routine: Routine) -> None:
    """Removes the calls that no output depends on, through either its data or its sizes."""
    buffers = {y.buffer for y in routine.outputs.values()}
    symbols = set(symbols_of(size for y in routine.outputs.values() for size in y.shape))
    kept: set[Call] = set()
    has_loops = bool(routine.loops())
    while True:
        kept_before = len(kept)
        for call in reversed(routine.calls):
            if call not in kept and _is_needed(call.op, buffers, symbols):
                buffers.update(x.buffer for x in call.op.inputs)
                symbols.update(symbols_of(run_time_sizes(call.op)))
                kept.add(call)
        if not has_loops or len(kept) == kept_before:  # a loop's calls may need what later ones write
            break
    routine.calls = [call for call in routine.calls if call in kept]

    # A value may lie in a buffer, or depend on a size, that no remaining call computes.
    buffers.update(y.buffer for call in kept for y in call.op.outputs)
    for call in kept:
        call.values = {
            name: x
            for name, x in call.values.items()
            if x.buffer in buffers and symbols.issuperset(symbols_of(x.sizes))
        }


def _is_needed(op: Op, needed_buffers: set[Buffer], needed_symbols: set[Symbol]) -> bool:
    if isinstance(op, Bookkeeping) and op.has_effect:
        return True
    if any(y.buffer in needed_buffers for y in op.outputs):
        return True
    return any(symbol in needed_symbols for symbol in symbols_of(defined_sizes(op)))


def name_sizes(routine: Routine) -> None:
    for number, symbol in enumerate(routine.symbols()):
        symbol.name = f"n{number}"


def name_buffers(routine: Routine) -> None:
    """Numbers the buffers that share a name. Inputs and outputs keep theirs."""
    taken = {*routine.inputs, *routine.outputs}
    repeats: Counter[str] = Counter()
    for buffer in routine.buffers():
        if buffer.storage in (Storage.ARENA, Storage.WEIGHT):
            stem = buffer.name or "constant"
            buffer.name = stem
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
            content = buffer.dtype, hashlib.sha256(buffer.data.view(np.uint8).data).digest()
            shared[buffer] = by_content.setdefault(content, buffer)
        routine.map_tensors(lambda x: replace(x, buffer=shared.get(x.buffer, x.buffer)))
