"""Loads the compiled kernels. The build generates `_jobs`, which holds the declarations of c/jobs.h."""

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import util
from typing import Any

from onnx2cann.compiler.run.native._jobs import ffi as ffi
from onnx2cann.errors import Error
from onnx2cann.lowering.ir.sizes import ceil_div

_LOG = logging.getLogger("onnx2cann")

CData = Any  # a C value or pointer, as cffi holds it


class _Constants:
    """The enum members of c/jobs.h as attributes, which exist even where the library does not."""

    def __getattr__(self, name: str) -> int:
        return int(ffi.integer_const(name))


C = _Constants()


@dataclass(frozen=True)
class KernelSet:
    """The kernels for one instruction set."""

    name: str
    lanes: int  # the floats in a vector
    block: int  # the filters that Winograd's products hold in registers
    tile_rows: int  # and the rows and the columns that the other products do
    tile_columns: int
    tasks: list[CData]  # the C function for each member of `enum Kernel`
    run_launches: Callable[..., int]  # releases the GIL

    def whole_vectors(self, floats: int) -> int:
        """Returns the number, rounded up to a multiple of the lanes."""
        return ceil_div(floats, self.lanes) * self.lanes


@cache
def _library() -> Any:
    """Returns the C library, or None if the package was installed without a C compiler."""
    spec = util.find_spec(f"{__package__}._kernels")
    # Its threads live as long as the process, so it must not be unloaded when Python shuts down.
    return None if spec is None else ffi.dlopen(spec.origin, ffi.RTLD_NOW | ffi.RTLD_NODELETE)


@cache
def usable_kernels() -> list[KernelSet]:
    """Returns the kernel sets that this processor can run, best first."""
    library = _library()
    if library is None:
        _LOG.warning("onnx2cann was installed without a C compiler, so it simulates in NumPy, which is much slower")
        return []
    sets: list[KernelSet] = []
    while found := library.usable_kernels(len(sets)):
        name = ffi.string(found.name).decode()
        sets.append(
            KernelSet(
                name,
                found.lanes,
                found.block,
                found.tile_rows,
                found.tile_columns,
                list(found.tasks),
                library.run_launches,
            )
        )
    return sets


def chosen_kernels() -> KernelSet | None:
    """Returns the set that ONNX2CANN_KERNELS names, or else the best. None stands for plain NumPy."""
    choices: dict[str, KernelSet | None] = {kernels.name: kernels for kernels in usable_kernels()}
    choices["numpy"] = None
    best = next(iter(choices))
    wanted = os.environ.get("ONNX2CANN_KERNELS") or best
    if wanted not in choices:
        raise Error(f"ONNX2CANN_KERNELS is '{wanted}', which cannot run here", f"choose from {', '.join(choices)}")
    return choices[wanted]


def thread_count() -> int:
    """Returns the number of cores that the process may use, or OMP_NUM_THREADS if that is fewer."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdecimal() and int(limit) > 0:
        return min(int(limit), cores)
    return cores
