"""Refuses what no chip could hold, and what this machine could not run, before any of it is allocated."""

import os

from onnx2cann.compiler.module import Variant
from onnx2cann.errors import Error, UnsupportedError
from onnx2cann.lowering.ir.sizes import high
from onnx2cann.lowering.ir.tensor import MAX_TENSOR_BYTES
from onnx2cann.lowering.routine import Routine

_SMALLER = "use smaller input shapes, or cut the model with --out-nodes"
_LIMIT = f"over the limit of {MAX_TENSOR_BYTES >> 30} GiB"


def require_sane_tensors(label: str, routine: Routine) -> None:
    """Views count too: a call that reads an expanded one first copies it out in full."""
    users = [(f"the input '{name}'", [x]) for name, x in routine.inputs.items()]
    users += [(f"a tensor of '{', '.join(c.nodes)}'", [*c.op.inputs, *c.op.outputs]) for c in routine.calls]
    for user, tensors in users:
        for x in tensors:
            if max(x.type.bound.nbytes, *map(high, x.sizes if x.is_static else (0, *x.shape))) > MAX_TENSOR_BYTES:
                raise UnsupportedError(f"{label}: {user} is {x.type.bound}, which is {_LIMIT}", _SMALLER)


def require_sane_arena(label: str, variant: Variant) -> None:
    if variant.plan.arena_bytes > MAX_TENSOR_BYTES:
        raise UnsupportedError(f"{label} needs an arena of {variant.plan.arena_bytes >> 30} GiB, {_LIMIT}", _SMALLER)


def require_memory(variant: Variant) -> None:
    """Linux would grant the memory, and then kill the process for using it."""
    ports = (*variant.routine.inputs.values(), *variant.routine.outputs.values())
    needed = variant.plan.arena_bytes + sum(x.buffer.nbytes for x in ports)
    present = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else needed
    if needed > present:
        raise Error(f"a run needs {needed / 1e9:.1f} GB, and this machine has {present / 1e9:.1f} GB", _SMALLER)
