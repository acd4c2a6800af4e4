"""Loads the compiled kernels, and mirrors c/jobs.h in ctypes."""

import ctypes
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import resources, util
from itertools import count, takewhile
from types import SimpleNamespace
from typing import Any

from onnx2cann.errors import Error


def _declarations() -> Any:
    """Every enum member and struct of jobs.h, by name."""
    header = re.sub(r"/\*.*?\*/", "", (resources.files(__package__) / "c/jobs.h").read_text(), flags=re.DOTALL)
    known: dict[str, Any] = {"int64_t": ctypes.c_int64, "double": ctypes.c_double, "Task": ctypes.c_void_p}
    for members in re.findall(r"enum \w+ \{(.*?)\}", header):
        known.update(zip(members.replace(",", " ").split(), count()))
    for body, name in re.findall(r"typedef struct \{(.*?)\} (\w+);", header, re.DOTALL):
        fields = []
        for kind, pointer, field, length in re.findall(r"(\w+)(\**) (\w+)(?:\[(\d+)\])?;", body):
            c_type = ctypes.c_void_p if pointer else known[kind]
            fields.append((field, c_type * int(length) if length else c_type))
        known[name] = type(name, (ctypes.Structure,), {"_fields_": fields})
    return SimpleNamespace(**known)


C = _declarations()


@dataclass(frozen=True)
class Kernels:
    """The kernels for one instruction set."""

    name: str
    lanes: int
    block: int  # the filters that a convolution holds in registers
    tasks: list[int]
    run_tasks: Callable[..., int]


@cache
def usable_kernels() -> list[Kernels]:
    """Best first. Empty if the package was installed without a C compiler."""
    spec = util.find_spec(f"{__package__}._kernels")
    if spec is None or spec.origin is None:
        return []
    library = ctypes.CDLL(spec.origin)
    library.usable_kernels.argtypes, library.usable_kernels.restype = [ctypes.c_int64], ctypes.POINTER(C.Kernels)
    library.run_tasks.argtypes, library.run_tasks.restype = [ctypes.c_void_p] * 2 + [ctypes.c_int64] * 3, ctypes.c_int64
    tables = (pointer.contents for pointer in takewhile(bool, map(library.usable_kernels, count())))
    return [
        Kernels(ctypes.string_at(t.name).decode(), t.lanes, t.block, list(t.tasks), library.run_tasks) for t in tables
    ]


def chosen_kernels() -> Kernels | None:
    """The set that ONNX2CANN_KERNELS names, or else the best. None stands for plain NumPy."""
    choices: dict[str, Kernels | None] = {kernels.name: kernels for kernels in usable_kernels()}
    choices["numpy"] = None
    wanted = os.environ.get("ONNX2CANN_KERNELS") or next(iter(choices))
    if wanted not in choices:
        raise Error(f"ONNX2CANN_KERNELS is '{wanted}', which cannot run here", f"choose from {', '.join(choices)}")
    return choices[wanted]


def thread_count() -> int:
    limit = os.environ.get("OMP_NUM_THREADS", "")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(int(limit), cores) if limit.isdecimal() and int(limit) else cores
