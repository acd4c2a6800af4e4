"""Tries keep lists until one passes, and then shortens it."""

import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from onnx2cann.compiler.compare.cases import Cases
from onnx2cann.compiler.compare.comparison import Comparison, run_comparison
from onnx2cann.compiler.compare.explain.explanation import explain
from onnx2cann.compiler.compare.run.runner import Runner
from onnx2cann.compiler.compare.score.scorer import Case
from onnx2cann.compiler.compare.tune.candidates import Candidate, Layer, candidates, deciding_pool_indices
from onnx2cann.compiler.data.sets import Entry
from onnx2cann.compiler.keep_list import read_keep_list
from onnx2cann.compiler.tasks.words import counted
from onnx2cann.errors import Error, UnsupportedError

DEFAULT_SECONDS = 150
_MOST_COMBINATIONS, _MOST_REMOVALS = 12, 60


class Trial(NamedTuple):
    candidate: Candidate
    comparison: Comparison
    is_whole: bool = True  # False if it failed on the hardest samples, and went no further

    @property
    def passes(self) -> bool:
        return not self.comparison.verdict.faults

    @property
    def figure(self) -> str:
        verdict, labelled = self.comparison.verdict, self.comparison.labelled
        raw = max((output.error for output in verdict.outputs if output.is_raw), default=None)
        parts = [labelled and labelled.sentence, verdict.summary, raw is not None and f"raw error {raw:.2g}"]
        text = "; ".join(part for part in parts if part)
        return (
            text if self.is_whole else f"on the hardest {counted(len(self.comparison.worst_first), 'sample')}, {text}"
        )


@dataclass(frozen=True)
class Tuning:
    """What `onnx2cann.tune` returns."""

    keep: list[str]  # for `keep_dtype`: the shortest list that passed, or else the best
    passed: bool
    summary: str
    notes: list[str]


class _OutOfTime(Exception):
    pass


def tune(
    runner: Runner, cases: Cases, executor: Executor | None, seconds: float, on_trial: Callable[[Trial], None]
) -> Tuning:
    deadline = time.monotonic() + seconds
    cases.items = list(cases.items)
    with tempfile.TemporaryDirectory(prefix="onnx2cann-") as cache:
        runner.settings = replace(runner.settings, oracle_cache=Path(cache))
        search = _Search(runner, cases, executor, deadline, on_trial)
        ending = ""
        try:
            search.run()
        except _OutOfTime:
            ending = f"the search stopped at its limit of {seconds:g} seconds, which --time-limit raises"
        except KeyboardInterrupt:
            ending = "the search was interrupted"
    return search.result(ending)


def _failing_entries(comparison: Comparison) -> list[Entry]:
    if comparison.runner.settings.max_drop is not None:  # the labels decide, over the whole set
        return []
    pairs = zip(comparison.worst_first, comparison.worst_entries)
    return [entry for sample, entry in pairs if entry and sample.faults]


class _Search:
    def __init__(
        self,
        runner: Runner,
        cases: Cases,
        executor: Executor | None,
        deadline: float,
        on_trial: Callable[[Trial], None],
    ) -> None:
        self._runner, self._cases, self._executor = runner, cases, executor
        self._deadline, self._on_trial = deadline, on_trial
        self._graph, self._given = runner.graphs[0], read_keep_list(runner.settings.options.keep_dtype)
        self._layers = list(dict.fromkeys(node.origins for node in self._graph.nodes))
        self._start = self._best = Trial(Candidate("as given", frozenset()), run_comparison(runner, cases, executor))
        self._losses: dict[Candidate, float] = {}  # of the lists that failed
        self._tried = {self._start.candidate.layers}
        self._hardest = _failing_entries(self._start.comparison)
        self._yardstick = {entry.name for entry in self._hardest}
        on_trial(self._start)

    def run(self) -> None:
        labelled = self._start.comparison.labelled
        if labelled and labelled.doubt and self._runner.settings.max_drop is not None:
            raise Error(f"there is no drop to lower: {labelled.doubt}", "mend that first, or leave out --max-drop")
        if self._start.passes:
            return
        layers = explain(self._start.comparison, with_msprobe=False).layers
        own_errors = {tuple(layer["nodes"]): layer["own_error"] for layer in layers}
        if any(map(self._passes, candidates(self._graph, own_errors))) or any(map(self._passes, self._combinations())):
            self._shorten(sorted(self._in_order(self._best.candidate), key=lambda layer: -own_errors.get(layer, 0)))

    def result(self, ending: str) -> Tuning:
        best, precision = self._best, self._runner.precision
        kept = f"{len(best.candidate.layers)} of {len(self._layers)} layers in float32"
        notes = [best.figure, *(f"that is inconclusive: {doubt}" for doubt in best.comparison.verdict.doubts)]
        if best.passes:
            verb = "does not fail" if best.comparison.verdict.doubts else "passes"
            summary = f"{precision} {verb} with {kept if best.candidate.layers else 'nothing more kept'}"
        else:
            summary = f"None of the {counted(len(self._tried), 'list')} that were tried passes"
            which = f"the best keeps {kept}" if best.candidate.layers else "none does better than keeping nothing more"
            notes.insert(0, f"{which}, and with it {best.comparison.verdict.faults[0]}")
            notes += self._limits_of_the_chip()
        return Tuning(self._lines(best.candidate), best.passes, summary, [*notes, ending] if ending else notes)

    def _passes(self, candidate: Candidate) -> bool:
        if candidate.layers in self._tried:
            return False
        options = replace(self._runner.settings.options, keep_dtype=self._lines(candidate))
        with suppress(UnsupportedError):  # the chip may lack a call in float32
            trial = self._trial(candidate, self._runner.with_options(options))
            self._on_trial(trial)
            self._losses[candidate] = self._loss(trial)
            if trial.passes or (not self._best.passes and self._loss(trial) < self._loss(self._best)):
                self._best = trial
        self._tried.add(candidate.layers)
        return self._best.passes and self._best.candidate is candidate

    def _trial(self, candidate: Candidate, runner: Runner) -> Trial:
        """A sample that fails alone fails the set, so those that have done so are tried first."""
        standard = self._start.comparison.standard
        if 0 < len(self._hardest) < (self._cases.count or 0):
            hardest = Cases(list(map(Case, self._hardest)), self._cases.samples)
            comparison = run_comparison(runner, hardest, None, self._until_due, standard)
            if any(sample.faults for sample in comparison.worst_first):
                return Trial(candidate, comparison, is_whole=False)
        comparison = run_comparison(runner, self._cases, self._executor, self._until_due, standard)
        names = {entry.name for entry in self._hardest}
        self._hardest += [entry for entry in _failing_entries(comparison)[:1] if entry.name not in names]
        return Trial(candidate, comparison)

    def _loss(self, trial: Trial) -> float:
        """The labelled drop where that is the gate. Otherwise the difference on the samples that failed at first."""
        comparison = trial.comparison
        if comparison.labelled and comparison.runner.settings.max_drop is not None:
            return comparison.labelled.drop
        own = [sample.badness for sample in comparison.worst_first if sample.outcome.name in self._yardstick]
        return sum(fails + difference for fails, difference in own or [comparison.verdict.badness])

    def _until_due(self, results: Iterable[Any], count: int | None) -> Iterator[Any]:
        for result in results:
            if time.monotonic() > self._deadline:
                raise _OutOfTime
            yield result

    def _combinations(self) -> Iterator[Candidate]:
        """Adds to the best list, one after another, the others that helped."""
        helpful = [candidate for candidate, loss in self._losses.items() if loss < self._loss(self._start)]
        for other in sorted(helpful, key=self._losses.__getitem__)[:_MOST_COMBINATIONS]:
            yield Candidate(f"the best so far, and {other.description}", self._best.candidate.layers | other.layers)

    def _shorten(self, kept: list[Layer]) -> None:
        """Drops runs of layers, the least suspect first, in ever shorter runs."""
        size, last_trial = len(kept) // 2, len(self._tried) + _MOST_REMOVALS
        while size:
            for end in range(len(kept), 0, -size):
                fewer = kept[: max(end - size, 0)] + kept[end:]
                if len(self._tried) < last_trial and self._passes(Candidate("fewer of them", frozenset(fewer))):
                    kept = fewer
            size //= 2

    def _in_order(self, candidate: Candidate) -> list[Layer]:
        return [layer for layer in self._layers if layer in candidate.layers]

    def _lines(self, candidate: Candidate) -> list[str]:
        return list(dict.fromkeys([*self._given, *(node for layer in self._in_order(candidate) for node in layer)]))

    def _limits_of_the_chip(self) -> list[str]:
        chip = self._runner.chip
        if chip.has_fp32_cube:
            return []
        rounds = f"the {chip.name} rounds the factors of every convolution and matrix product to float16"
        if any(self._graph.traits_of(node.op).multiplies_matrices for node in deciding_pool_indices(self._graph)):
            return [f"{rounds}, so it cannot keep the layers that decide the pool indices"]
        return [f"{rounds}, even of one that is kept"]
