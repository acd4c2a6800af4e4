"""Takes samples through all three stages, in this process or in another."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from onnx2cann.compiler.compare.decode import Decoding
from onnx2cann.compiler.compare.run.board import MissingOutputs
from onnx2cann.compiler.compare.run.runner import Arrays, Run, Runner
from onnx2cann.compiler.compare.score.distance import channel_error
from onnx2cann.compiler.compare.score.labelled import Grader
from onnx2cann.compiler.compare.score.outcome import Outcome, Sides, Unjudged, decode_sides, measure
from onnx2cann.compiler.compare.score.standard import Standard
from onnx2cann.compiler.compare.score.whole import can_blend, measure_whole
from onnx2cann.compiler.compare.settings import Settings
from onnx2cann.compiler.data.labels.truth import Truth
from onnx2cann.compiler.data.sample import Sample
from onnx2cann.compiler.data.sets import Entry
from onnx2cann.compiler.store.read import module_from_bytes
from onnx2cann.compiler.tasks.clues import Clues
from onnx2cann.errors import Error
from onnx2cann.passes.pictures.placement import Placement
from onnx2cann.passes.read.load import ModelSource, load_model


class Case(NamedTuple):
    entry: Entry | None  # None for random data
    truth: Truth | None = None


Ready = tuple[Sample, Arrays] | Unjudged  # a sample, with the oracle's outputs


def make_ready(runner: Runner, entry: Entry | None) -> Ready:
    try:
        sample = runner.read(entry)
    except Error as error:
        return Unjudged(error.cause, error.help, is_fault=False, details=error.details)
    return sample, runner.wanted(sample.window())


def try_run(runner: Runner, ready: Ready) -> tuple[Sample, Run] | Unjudged:
    if isinstance(ready, Unjudged):
        return ready
    sample, want = ready
    try:
        return sample, runner.run(sample, None, want)
    except MissingOutputs as error:
        return Unjudged(error.cause, error.help, is_fault=True)


@dataclass(frozen=True)
class Scorer:
    runner: Runner
    decoding: Decoding
    standard: Standard
    grader: Grader | None = None

    def score(self, case: Case, ready: Ready | None = None) -> Outcome | Unjudged:
        result = try_run(self.runner, ready or make_ready(self.runner, case.entry))
        return result if isinstance(result, Unjudged) else self.score_run(*result, case.truth)

    def score_run(self, sample: Sample, run: Run, truth: Truth | None) -> Outcome | Unjudged:
        finished = self.runner.finished(run) if self.decoding.cut else None
        if sample.windows and can_blend(sample.windows, finished or run):
            try:
                outcome, sides = measure_whole(self.runner, sample, finished or run, self.decoding)
            except MissingOutputs as error:
                return Unjudged(error.cause, error.help, is_fault=True)
        else:
            sides = [decode_sides(task, finished or run) for task in self.decoding.tasks]
            outcome = measure(sample.name, run, finished, self.decoding, sides, self.standard.is_asked)
            outcome = replace(outcome, coverage=sample.windows.coverage if sample.windows else 1)
        if sample.picture is not None and sample.is_blank:  # its channels may differ once they are normalised
            outcome = replace(outcome, is_blank=True)
        is_off = any(difference.channel_error > self.standard.tolerance for difference in outcome.own.values())
        if is_off and self.standard.is_exact and not self.standard.is_asked and not outcome.windows:
            outcome = replace(outcome, exact_when_borrowing=self._ties_that_explain(run))
        return self._graded(outcome, sides, sample, truth) if truth and outcome.coverage == 1 else outcome

    def _graded(self, outcome: Outcome, sides: Sequence[Sides], sample: Sample, truth: Truth) -> Outcome:
        assert self.grader is not None
        placement = sample.placement
        if placement is None:
            clues = Clues(sample.feeds, {})
            if clues.batch > 1:
                raise Error(f"{sample.name} holds {clues.batch} images, but has labels for one", "use a batch of 1")
            placement = Placement.unchanged(clues.extent)
        return replace(outcome, grades=self.grader.grade(sides, truth, placement, sample.stem))

    def _ties_that_explain(self, run: Run) -> dict[str, int]:
        borrowed = self.runner.run_borrowing(run, self.standard.rounding)
        if borrowed is None:
            return {}
        error = max(channel_error(y, run.want[name]) for name, y in borrowed.outputs.items())
        return borrowed.counts if error <= self.standard.tolerance else {}


@dataclass(frozen=True)
class RemoteScorer:
    """Scores a batch of samples wherever it is sent. It keeps nothing, so each batch compiles the model again."""

    model: ModelSource
    compiled: bytes | None  # as a .cann file
    settings: Settings
    decoding: Decoding
    standard: Standard
    grader: Grader | None

    def __call__(self, batch: Sequence[Case]) -> list[Outcome | Unjudged]:
        module = module_from_bytes(self.compiled) if self.compiled else None
        runner = Runner(load_model(self.model), self.settings, module)
        return list(map(Scorer(runner, self.decoding, self.standard, self.grader).score, batch))
