"""Spreads samples over an executor, in batches, without reading far ahead of its workers."""

import math
import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import replace

from onnx2cann.compiler.compare.score.outcome import Outcome, Unjudged
from onnx2cann.compiler.compare.score.scorer import Case, Ready, RemoteScorer, Scorer, make_ready
from onnx2cann.compiler.keep_list import read_keep_list
from onnx2cann.compiler.store.write import module_to_bytes

Result = Outcome | Unjudged
_LARGEST_BATCH = 128
_BATCH_BYTES, _BYTES_AHEAD = 2**26, 2**28  # of arrays that are given in place of files
_BATCHES_AHEAD = 256


def scored(
    scorer: Scorer, cases: Iterable[Case], count: int | None, executor: Executor | None
) -> Iterator[tuple[Case, Result]]:
    if executor is None:
        yield from _one_ahead(scorer, iter(cases))
        return
    remote = _remote(scorer)
    workers = os.cpu_count() or 1  # not the kernels' threads, which --jobs divides among its workers
    size = min(math.ceil(count / workers), _LARGEST_BATCH) if count else _LARGEST_BATCH
    pending: deque[tuple[list[Case], Future[list[Result]]]] = deque()

    def oldest() -> Iterator[tuple[Case, Result]]:
        batch, future = pending.popleft()
        return zip(batch, future.result())

    try:
        for batch in _batches(cases, size):
            pending.append((batch, executor.submit(remote, batch)))
            while len(pending) > _BATCHES_AHEAD or sum(_nbytes(waiting) for waiting, _ in pending) > _BYTES_AHEAD:
                yield from oldest()
        while pending:
            yield from oldest()
    finally:
        for _, future in pending:
            future.cancel()


def _one_ahead(scorer: Scorer, cases: Iterator[Case]) -> Iterator[tuple[Case, Result]]:
    """A thread reads the next sample and runs the oracle on it, which keeps the cores busy while Python scores."""
    with ThreadPoolExecutor(1) as helper:

        def start() -> tuple[Case, Future[Ready]] | None:
            case = next(cases, None)
            return case and (case, helper.submit(make_ready, scorer.runner, case.entry))

        ahead = start()
        while ahead:
            case, ready = ahead[0], ahead[1].result()
            is_large = not isinstance(ready, Unjudged) and ready[0].windows is not None  # two might not fit in memory
            ahead = None if is_large else start()
            result = scorer.score(case, ready)
            del ready
            yield case, result
            ahead = start() if is_large else ahead


def _remote(scorer: Scorer) -> RemoteScorer:
    """A worker may have another working folder."""
    runner, settings = scorer.runner, scorer.runner.settings
    if isinstance(settings.reference, str | os.PathLike):
        settings = replace(settings, reference=os.path.abspath(settings.reference))
    if settings.against:
        settings = replace(settings, against=settings.against.absolute())
    options = replace(
        settings.options,
        aipp=settings.options.aipp and os.path.abspath(settings.options.aipp),
        keep_dtype=read_keep_list(settings.options.keep_dtype),
        board=[path.absolute() for path in settings.options.probe_paths],
    )
    settings = replace(settings, options=options)
    model = runner.model.path.absolute() if runner.model.path else runner.model.proto
    compiled = module_to_bytes(runner.compiled) if runner.compiled else None
    return RemoteScorer(model, compiled, settings, scorer.decoding, scorer.standard, scorer.grader)


def _nbytes(batch: list[Case]) -> int:
    return sum(case.entry.nbytes for case in batch if case.entry)


def _batches(cases: Iterable[Case], size: int) -> Iterator[list[Case]]:
    batch: list[Case] = []
    for case in cases:
        batch.append(case)
        if len(batch) >= size or _nbytes(batch) >= _BATCH_BYTES:
            yield batch
            batch = []
    if batch:
        yield batch
