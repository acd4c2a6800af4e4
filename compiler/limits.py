"""Refuses what no chip could hold, and what this machine could not run, before any of it is allocated."""

import os
from typing import NoReturn

from onnx2cann.compiler.module import Variant
from onnx2cann.errors import Error, UnsupportedError
from onnx2cann.lowering.ir.sizes import high
from onnx2cann.lowering.ir.tensor import MAX_TENSOR_BYTES, Tensor
from onnx2cann.lowering.routine import Routine

_SMALLER = "use smaller input shapes, or cut the model with --out-nodes"
_LIMIT = f"over the limit of {MAX_TENSOR_BYTES >> 30} GiB"


def require_sane_tensors(label: str, routine: Routine) -> None:
    """Refuses a tensor over the limit. Views count too: a call that reads an expanded one first copies it in full."""

    def refuse(description: str, x: Tensor) -> NoReturn:
        raise UnsupportedError(f"{label}: {description} is {x.type.bound}, which is {_LIMIT}", _SMALLER)

    for name, x in routine.inputs.items():
        if _is_too_large(x):
            refuse(f"the input '{name}'", x)
    for call in routine.calls:
        for x in (*call.op.inputs, *call.op.outputs):
            if _is_too_large(x):
                refuse(f"a tensor of '{', '.join(call.nodes)}'", x)


def _is_too_large(x: Tensor) -> bool:
    # The strides and offset of a view with run-time sizes have loose bounds, so each run checks those.
    sizes = x.sizes if x.is_static else x.shape
    return any(high(size) > MAX_TENSOR_BYTES for size in (x.type.largest_nbytes, *sizes))


def require_sane_arena(label: str, variant: Variant) -> None:
    if variant.plan.arena_bytes > MAX_TENSOR_BYTES:
        raise UnsupportedError(f"{label} needs an arena of {variant.plan.arena_bytes >> 30} GiB, {_LIMIT}", _SMALLER)


def require_memory(variant: Variant) -> None:
    """Refuses a run that needs more memory than there is: Linux would grant it, and then kill the process."""
    interface = (*variant.routine.inputs.values(), *variant.routine.outputs.values())
    require_bytes(variant.plan.arena_bytes + sum(x.buffer.nbytes for x in interface))


def require_bytes(needed: int) -> None:
    if not hasattr(os, "sysconf"):
        return
    present = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > present:
        raise Error(f"a run needs {needed / 1e9:.1f} GB, and this machine has {present / 1e9:.1f} GB", _SMALLER)
