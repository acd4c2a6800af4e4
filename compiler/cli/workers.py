"""The processes of --jobs. They never outlive the command, and only the command answers Ctrl-C."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from onnx2cann.compiler.run.native.library import thread_count
from onnx2cann.errors import Error

Result = TypeVar("Result")


class _Pool(ProcessPoolExecutor):
    def submit(self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        """Workers start here, and Ctrl-C must not stop one halfway up.

        They inherit the blocked signal. Another thread of ours may still receive it, so its handling is put off too.
        """
        received = []
        handler = signal.signal(signal.SIGINT, lambda number, _: received.append(number))
        blocked_before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            return super().submit(fn, *args, **kwargs)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked_before)
            signal.signal(signal.SIGINT, handler)
            if received:
                signal.raise_signal(signal.SIGINT)


@contextmanager
def worker_processes(count: int) -> Iterator[Executor | None]:
    if count == 1:
        yield None
        return
    threads = str(max(thread_count() // count, 1))
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(variable, threads)
    spawn = multiprocessing.get_context("spawn")  # forking would copy onnxruntime's threads
    pool = _Pool(count, spawn, _follow_the_parent)
    try:
        yield pool
    except BrokenExecutor:
        raise Error("a worker process died, perhaps for lack of memory", "use fewer --jobs") from None
    finally:
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)  # a second Ctrl-C must not interrupt the clearing up
        for worker in multiprocessing.active_children():
            worker.kill()
        pool.shutdown(cancel_futures=True)
        signal.signal(signal.SIGINT, handler)


def _follow_the_parent() -> None:
    def exit_with_it() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=exit_with_it, daemon=True).start()
