"""A whole comparison: every sample, then the layers of the worst one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from onnx2cann.compiler.compare.judge import Judge, Outcome, RemoteJudge, measure, try_sample
from onnx2cann.compiler.compare.layers import Layer, compare_layers
from onnx2cann.compiler.compare.tasks.base import Task
from onnx2cann.compiler.compare.tasks.recognise import recognise_task
from onnx2cann.compiler.compare.verdict import Verdict, reach_verdict
from onnx2cann.compiler.data.images import Preprocessing
from onnx2cann.compiler.data.sample import Sample, random_sample
from onnx2cann.compiler.data.sets import Inputs, Sources, list_samples
from onnx2cann.compiler.emit.runner_files import NO_INPUT_STEM
from onnx2cann.compiler.options import Options
from onnx2cann.compiler.run.feeds import match_feeds
from onnx2cann.errors import Error

_RUINED = 0.5  # a sample that has lost this share of its boxes, or of a Dice, fails the whole set
Progress = Callable[[Iterable[Any], int], Iterable[Any]]  # wraps the results of that many samples


@dataclass
class Comparison:
    judge: Judge
    options: Options
    inputs: Inputs | None = None
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    asked_task: str = "auto"
    tolerance: float | None = None
    executor: Executor | None = None
    progress: Progress = lambda results, count: results

    def __post_init__(self) -> None:
        """Judges the samples."""
        self.task: Task | None = None
        self.standard = self.judge.standard
        if self.tolerance is not None:
            if not (isinstance(self.tolerance, Real) and self.tolerance >= 0):
                raise Error(f"the tolerance {self.tolerance} is not 0 or more", "give a share, such as 0.01")
            self.standard = replace(self.standard, tolerance=self.tolerance, exact=True)
        names = list(self.judge.module.routine.inputs)
        samples: Sequence[Sources | None] = [None] if self.inputs is None else list_samples(self.inputs, names)
        if len(samples) > 1 and self.judge.board and self.judge.board.has_dump:
            raise Error("a dump holds one sample, but several are given", "give the input that it was made with")
        results = list(zip(samples, self.progress(self._results(samples), len(samples)), strict=True))
        self.skipped = [result for _, result in results if isinstance(result, Error)]
        judged = [(sources, result) for sources, result in results if isinstance(result, Outcome)]
        if not judged:
            raise self.skipped[0] if self.skipped else Error("no samples are given", "give at least one")
        self.verdict = self._verdict([outcome for _, outcome in judged])
        if stops := self.judge.model.stops_before:
            self.verdict.notes.append(f"onnxruntime has no {', '.join(stops)}: only what comes before is compared")
        ranked = [(sources, outcome, self._verdict([outcome])) for sources, outcome in judged]
        self.worst_first = sorted(ranked, key=lambda item: item[2].badness, reverse=True)
        failed = [(outcome.name, own) for _, outcome, own in self.worst_first if not own.passed]
        if failed and self.verdict.passed:
            self.verdict.notes.append(f"{len(failed)} of the samples would fail alone, the worst being {failed[0][0]}")
            ruined = [(name, own) for name, own in failed if own.finding and own.finding.badness > _RUINED]
            self.verdict.faults.extend(f"on {name}, {own.faults[0]}" for name, own in ruined[:3])

    def _verdict(self, outcomes: Sequence[Outcome]) -> Verdict:
        return reach_verdict(outcomes, self.task, self.standard)

    def _results(self, samples: Sequence[Sources | None]) -> Iterator[Outcome | Error]:
        """The first readable sample runs here, to tell the task."""
        judge, recognised = self.judge, False
        for position, sources in enumerate(samples):
            if recognised and self.executor:
                model = judge.model.path.absolute() if judge.model.path else judge.model.proto
                against = judge.board.folder if judge.board else None
                remote = RemoteJudge(model, self.options, against, self.preprocessing, self.task)
                yield from self.executor.map(remote, [sources or {} for sources in samples[position:]])
                return
            if isinstance(sample := self._read(sources), Error):
                yield sample
                continue
            run = judge.run(sample)
            if not recognised:
                metadata = {entry.key: entry.value for entry in judge.model.proto.metadata_props}
                image = max((x.shape for x in sample.feeds.values()), key=len, default=())
                self.task, recognised = recognise_task(self.asked_task, metadata, image, run.want), True
            yield measure(sample.name, run, self.task)

    def _read(self, sources: Sources | None) -> Sample | Error:
        if sources is not None:
            return try_sample(self.judge, sources, self.preprocessing)
        sample = random_sample(self.judge.module)
        zeros = {name: np.zeros_like(x) for name, x in sample.feeds.items()}
        return Sample(NO_INPUT_STEM, zeros) if self.judge.board else sample

    def sample(self, rank: int) -> Sample:
        """Reads a judged sample again; 0 is the worst."""
        if isinstance(sample := self._read(self.worst_first[rank][0]), Error):
            raise sample
        return sample

    def layers(self, with_msprobe: bool = False) -> list[Layer]:
        """Of the worst sample. A board's output files alone say nothing about layers."""
        judge = self.judge
        if judge.board and not judge.board.has_dump:
            return []
        variant, feeds = match_feeds(judge.module, self.sample(0).feeds)
        margin = self.standard.rounding
        return compare_layers(
            judge.model, judge.module, variant, feeds, judge.choices, margin, judge.board, with_msprobe
        )
