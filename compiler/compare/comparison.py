"""A whole comparison: every sample through the three stages, and the verdict on them all."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from onnx2cann.compiler.compare.decode import Decoding, choose_decoding
from onnx2cann.compiler.compare.run.oracle import OracleLacksOperator
from onnx2cann.compiler.compare.run.runner import Runner
from onnx2cann.compiler.compare.score.outcome import Outcome, Unjudged
from onnx2cann.compiler.compare.score.scorer import RemoteScorer, Scorer, try_run
from onnx2cann.compiler.compare.score.standard import Standard, standard_for
from onnx2cann.compiler.compare.score.verdict import Verdict, judge_sample, judge_samples
from onnx2cann.compiler.data.sets import Inputs, Sources, list_samples
from onnx2cann.compiler.tasks.words import counted, listed
from onnx2cann.errors import Error

Progress = Callable[[Iterable[Any], int], Iterable[Any]]  # wraps the results of that many samples
_LARGEST_BATCH = 128


class JudgedSample(NamedTuple):
    sources: Sources | None
    outcome: Outcome
    verdict: Verdict


@dataclass(frozen=True)
class Comparison:
    runner: Runner
    decoding: Decoding
    standard: Standard
    verdict: Verdict
    worst_first: list[JudgedSample]
    unjudged: list[Unjudged]


def silently(results: Iterable[Any], count: int) -> Iterable[Any]:
    return results


def run_comparison(
    runner: Runner,
    inputs: Inputs | None,
    executor: Executor | None = None,
    progress: Progress = silently,
    standard: Standard | None = None,
) -> Comparison:
    standard = standard or standard_for(runner)
    samples: Sequence[Sources | None] = [None] if inputs is None else list_samples(inputs, list(runner.input_types[0]))
    if len(samples) > 1 and runner.board and runner.board.has_dump:
        raise Error("a dump holds one sample, but several are given", "give the input that it was made with")
    try:
        decoding, first_results = _until_the_first_outcome(runner, samples, standard)
    except OracleLacksOperator as lack:
        verdict = Verdict(doubts=[lack.cause], notes=[*lack.details, lack.help])
        return Comparison(runner, Decoding(), standard, verdict, [], [])

    def all_results() -> Iterator[Outcome | Unjudged]:
        yield from first_results
        yield from _scored(Scorer(runner, decoding, standard), samples[len(first_results) :], executor)

    judged, unjudged = [], []
    for sources, result in zip(samples, progress(all_results(), len(samples)), strict=True):
        if isinstance(result, Unjudged):
            unjudged.append(result)
        else:
            judged.append(JudgedSample(sources, result, judge_sample(result, decoding, standard)))
    verdict = judge_samples([sample.outcome for sample in judged], decoding, standard)
    _add_what_was_left_out(verdict, runner, unjudged, len(samples))
    _add_advice(verdict, runner, decoding, is_random=inputs is None and not runner.board)
    judged.sort(key=lambda sample: sample.verdict.badness, reverse=True)
    return Comparison(runner, decoding, standard, verdict, judged, unjudged)


def _until_the_first_outcome(
    runner: Runner, samples: Sequence[Sources | None], standard: Standard
) -> tuple[Decoding, list[Outcome | Unjudged]]:
    """The first sample that can be run tells how the outputs are to be read."""
    failures: list[Unjudged] = []
    for sources in samples:
        result = try_run(runner, sources)
        if isinstance(result, Unjudged):
            failures.append(result)
            continue
        sample, run = result
        decoding = choose_decoding(runner, run)
        return decoding, [*failures, Scorer(runner, decoding, standard).score_run(sample, run)]
    if not failures:
        raise Error("no samples are given", "give at least one")
    raise Error(failures[0].cause, failures[0].help, failures[0].details)


def _scored(
    scorer: Scorer, samples: Sequence[Sources | None], executor: Executor | None
) -> Iterator[Outcome | Unjudged]:
    if executor is None or not samples:
        yield from map(scorer.score, samples)
        return
    model, settings = scorer.runner.model, scorer.runner.settings
    if isinstance(settings.reference, str | os.PathLike):
        settings = replace(settings, reference=os.path.abspath(settings.reference))
    if settings.against:
        settings = replace(settings, against=settings.against.absolute())
    remote = RemoteScorer(
        model.path.absolute() if model.path else model.proto, settings, scorer.decoding, scorer.standard
    )
    size = min(-(-len(samples) // (os.cpu_count() or 1)), _LARGEST_BATCH)
    for results in executor.map(remote, [samples[start : start + size] for start in range(0, len(samples), size)]):
        yield from results


def _add_what_was_left_out(verdict: Verdict, runner: Runner, unjudged: Sequence[Unjudged], total: int) -> None:
    missing = [sample for sample in unjudged if sample.is_fault]
    if missing:
        verdict.faults.insert(0, f"the board has no valid outputs for {len(missing)} of {counted(total, 'sample')}")
    if unreadable := len(unjudged) - len(missing):
        verdict.doubts.append(f"{unreadable} of {counted(total, 'sample')} could not be read")
    finished = [output.name for output in runner.tail.model.proto.graph.output] if runner.tail else []
    lost = [name for name in runner.reference.unpaired if name not in finished]
    if lost and runner.settings.reference is not None and not runner.settings.options.out_nodes:
        verdict.doubts.append(f"the model lacks the reference's output '{lost[0]}'")
    if runner.lacking:
        verdict.doubts.insert(0, f"onnxruntime has no {listed(runner.lacking)}, so only what comes before is compared")
        verdict.notes.append("to judge the whole model, give the one that it was made from with --reference")


def _add_advice(verdict: Verdict, runner: Runner, decoding: Decoding, *, is_random: bool) -> None:
    decoded = {name for task in decoding.tasks for name in task.decoder.outputs} | set(decoding.cut)
    unknown = [f"'{output.name}'" for output in verdict.outputs if output.name not in decoded]
    if unknown and runner.settings.task != "generic" and not runner.lacking:
        verdict.notes.append(
            f"what {listed(unknown)} holds is not known, so it is judged on raw values; to judge its boxes, masks, "
            "classes or text, give --task or --decoder"
        )
    if is_random:
        verdict.notes.append("the input is random; give real data with --input")
