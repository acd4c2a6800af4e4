"""Takes samples through all three stages, in this process or in another."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from onnx2cann.compiler.compare.decode import Decoding
from onnx2cann.compiler.compare.run.runner import MissingOutputs, Run, Runner
from onnx2cann.compiler.compare.score.distance import channel_error
from onnx2cann.compiler.compare.score.outcome import Outcome, Unjudged, measure
from onnx2cann.compiler.compare.score.standard import Standard
from onnx2cann.compiler.compare.settings import Settings
from onnx2cann.compiler.data.sample import Sample
from onnx2cann.compiler.data.sets import Sources
from onnx2cann.errors import Error
from onnx2cann.passes.read.load import ModelSource, load_model


def try_run(runner: Runner, sources: Sources | None) -> tuple[Sample, Run] | Unjudged:
    try:
        sample = runner.read(sources)
    except Error as error:
        return Unjudged(error.cause, error.help, is_fault=False, details=error.details)
    try:
        return sample, runner.run(sample)
    except MissingOutputs as error:
        return Unjudged(error.cause, error.help, is_fault=True)


@dataclass(frozen=True)
class Scorer:
    runner: Runner
    decoding: Decoding
    standard: Standard

    def score(self, sources: Sources | None) -> Outcome | Unjudged:
        result = try_run(self.runner, sources)
        return result if isinstance(result, Unjudged) else self.score_run(*result)

    def score_run(self, sample: Sample, run: Run) -> Outcome:
        finished = self.runner.finished(run) if self.decoding.cut else None
        outcome = replace(measure(sample.name, run, finished, self.decoding), coverage=sample.coverage)
        is_off = any(difference.channel_error > self.standard.tolerance for difference in outcome.own.values())
        if is_off and self.standard.is_exact and not self.standard.is_asked:
            return replace(outcome, exact_when_borrowing=self._ties_that_explain(run))
        return outcome

    def _ties_that_explain(self, run: Run) -> dict[str, int]:
        borrowed = self.runner.run_borrowing(run.inputs, self.standard.rounding)
        if borrowed is None:
            return {}
        error = max(channel_error(y, run.want[name]) for name, y in borrowed.outputs.items())
        return borrowed.counts if error <= self.standard.tolerance else {}


@dataclass(frozen=True)
class RemoteScorer:
    """Scores a batch of samples wherever it is sent. It keeps nothing, so each batch compiles the model again."""

    model: ModelSource
    settings: Settings
    decoding: Decoding
    standard: Standard

    def __call__(self, batch: Sequence[Sources | None]) -> list[Outcome | Unjudged]:
        scorer = Scorer(Runner(load_model(self.model), self.settings), self.decoding, self.standard)
        return [scorer.score(sources) for sources in batch]
