"""Hands a series of launches to C at once, so that short calls do not each pay for Python."""

from collections.abc import Callable, Iterable
from itertools import groupby
from typing import NamedTuple

from onnx2cann.compiler.run.native.library import CData, KernelSet, ffi

PreparedKernel = Callable[[], None]  # a kernel that is bound to its arguments and its memory


class Launch(NamedTuple):
    """The tasks of one job, as the Launch of c/jobs.h."""

    kernels: KernelSet
    kernel: int  # a member of `enum Kernel`
    description: CData
    tasks: int
    scratch: int  # in floats
    threads: int
    kept_alive: list[CData]  # what the description points at
    otherwise: PreparedKernel | None = None  # does the work if the job sets its `is_void`


def in_series(steps: Iterable[Launch | PreparedKernel]) -> list[PreparedKernel]:
    """Returns what runs the steps in order. Launches that follow each other become one call of the library."""
    kernels: list[PreparedKernel] = []
    for _, group in groupby(steps, key=lambda step: isinstance(step, Launch)):
        own = list(group)
        launches = [step for step in own if isinstance(step, Launch)]
        kernels += [_Series(launches)] if launches else [step for step in own if not isinstance(step, Launch)]
    return kernels


class _Series:
    def __init__(self, launches: list[Launch]) -> None:
        self._launches, self._run = launches, launches[0].kernels.run_launches
        self._array = ffi.new("Launch[]", list(map(_fields, launches)))

    def __call__(self) -> None:
        start, count = 0, len(self._launches)
        while start < count:
            done = self._run(self._array + start, count - start)
            if done < 0:
                raise MemoryError
            start += done + 1
            if start <= count and (otherwise := self._launches[start - 1].otherwise):
                otherwise()


def _fields(launch: Launch) -> list[object]:
    is_void = ffi.addressof(launch.description, "is_void") if launch.otherwise else ffi.NULL
    return [
        launch.kernels.tasks[launch.kernel],
        launch.description,
        launch.tasks,
        launch.scratch,
        launch.threads,
        is_void,
    ]
