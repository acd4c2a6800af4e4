"""A whole comparison: every sample through the three stages, and the verdict on them all."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

from onnx2cann.compiler.compare.cases import Cases
from onnx2cann.compiler.compare.decode import Decoding, choose_decoding
from onnx2cann.compiler.compare.run.om_dump import OutputNotDumped
from onnx2cann.compiler.compare.run.oracle import OracleLacksOperator
from onnx2cann.compiler.compare.run.runner import Runner
from onnx2cann.compiler.compare.score.labelled import Grader, Labelled, conclude_labelled
from onnx2cann.compiler.compare.score.outcome import Outcome, Unjudged, decode_sides
from onnx2cann.compiler.compare.score.scorer import Case, Scorer, make_ready, try_run
from onnx2cann.compiler.compare.score.spread import Result, scored
from onnx2cann.compiler.compare.score.standard import Standard, standard_for
from onnx2cann.compiler.compare.score.verdict import Verdict, judge_sample, judge_samples
from onnx2cann.compiler.data.sets import Entry
from onnx2cann.compiler.tasks.words import counted, listed
from onnx2cann.errors import Error

Progress = Callable[[Iterable[Any], int | None], Iterable[Any]]  # wraps the results of that many samples
SAMPLES_KEPT = 4  # the worst, which a report reads again
_BY_DAMAGE, _BY_BADNESS = attrgetter("damage"), attrgetter("badness")


class JudgedSample(NamedTuple):
    outcome: Outcome
    status: str
    faults: list[str]
    summary: str
    badness: tuple[bool, float]
    damage: tuple[bool, float, float]


@dataclass(frozen=True)
class Comparison:
    runner: Runner
    cases: Cases
    decoding: Decoding
    standard: Standard
    verdict: Verdict
    worst_first: list[JudgedSample] = field(default_factory=list)
    worst_entries: list[Entry | None] = field(default_factory=list)  # of the first few
    unjudged: list[Unjudged] = field(default_factory=list)
    grader: Grader | None = None
    labelled: Labelled | None = None


def silently(results: Iterable[Any], count: int | None) -> Iterable[Any]:
    return results


def run_comparison(
    runner: Runner,
    cases: Cases,
    executor: Executor | None = None,
    progress: Progress = silently,
    standard: Standard | None = None,
) -> Comparison:
    standard = standard or standard_for(runner)
    board = runner.board
    if board and (board.has_dump or (board.om_steps and not board.has_output_files)) and cases.count != 1:
        raise Error("a dump holds one sample, but several are given", "give the input that it was made with")
    remaining = iter(cases.items)
    try:
        scorer, first = _until_the_first_outcome(runner, remaining, cases, standard)
    except OracleLacksOperator as lack:
        verdict = Verdict(doubts=[lack.cause], notes=[*lack.details, lack.help])
        return Comparison(runner, cases, Decoding(), standard, verdict)
    except OutputNotDumped as lack:  # its layers can still be compared
        verdict = Verdict(faults=[lack.cause], notes=[lack.help])
        entries = [case.entry for case in cases.items]
        return Comparison(runner, cases, Decoding(), standard, verdict, worst_entries=entries)

    judged, unjudged, worst = [], [], list[tuple[JudgedSample, Entry | None]]()
    others = scored(scorer, remaining, cases.count and cases.count - len(first), executor)
    for case, result in progress(chain(first, others), cases.count):
        if isinstance(result, Unjudged):
            unjudged.append(result)
        else:
            judged.append(_judged(result, scorer))
            worst = _worst_by_either_order([*worst, (judged[-1], case.entry)])
    if not judged:
        raise Error(unjudged[0].cause, unjudged[0].help, unjudged[0].details)
    verdict, labelled = _conclusion([sample.outcome for sample in judged], scorer)
    _add_what_was_left_out(verdict, runner, unjudged, len(judged) + len(unjudged))
    _add_unused_shapes(verdict, runner, [sample.outcome for sample in judged])
    _add_advice(verdict, runner, scorer.decoding, is_random=cases.samples is None and not runner.board)
    verdict.notes += [*runner.reference.notes, *cases.notes]
    # The first sample must show what the verdict says, since it supplies the layers and the first picture.
    order = _BY_DAMAGE if verdict.is_about_results else _BY_BADNESS
    judged.sort(key=order, reverse=True)
    entry_of = {sample.outcome.name: entry for sample, entry in worst}
    entries = [entry_of[sample.outcome.name] for sample in judged[:SAMPLES_KEPT]]
    return Comparison(
        runner, cases, scorer.decoding, standard, verdict, judged, entries, unjudged, scorer.grader, labelled
    )


def _worst_by_either_order(kept: list[tuple[JudgedSample, Entry | None]]) -> list[tuple[JudgedSample, Entry | None]]:
    samples = [sample for sample, _ in kept]
    worst = (sorted(samples, key=order, reverse=True)[:SAMPLES_KEPT] for order in (_BY_DAMAGE, _BY_BADNESS))
    names = {sample.outcome.name for sample in chain(*worst)}
    return [(sample, entry) for sample, entry in kept if sample.outcome.name in names]


def _until_the_first_outcome(
    runner: Runner, remaining: Iterator[Case], cases: Cases, standard: Standard
) -> tuple[Scorer, list[tuple[Case, Result]]]:
    """The first sample that can be run tells how the outputs are to be read."""
    failures: list[tuple[Case, Unjudged]] = []
    for case in remaining:
        result = try_run(runner, make_ready(runner, case.entry))
        if isinstance(result, Unjudged):
            failures.append((case, result))
            continue
        sample, run = result
        scorer = Scorer(runner, choose_decoding(runner, run), standard)
        if cases.labels:
            decoded = runner.finished(run) if scorer.decoding.cut else run
            sides = [decode_sides(task, decoded) for task in scorer.decoding.tasks]
            grader = Grader.for_labels(cases.labels, scorer.decoding, sides, runner.settings.keeps_boxes)
            scorer = replace(scorer, grader=grader)
        return scorer, [*failures, (case, scorer.score_run(sample, run, case.truth))]
    if not failures:
        raise Error("no samples are given", "give at least one")
    _, first = failures[0]
    raise Error(first.cause, first.help, first.details)


def _judged(outcome: Outcome, scorer: Scorer) -> JudgedSample:
    verdict = judge_sample(outcome, scorer.decoding, scorer.standard, _gated_task(scorer))
    return JudgedSample(outcome, verdict.status, verdict.faults, verdict.summary, verdict.badness, verdict.damage)


def _gated_task(scorer: Scorer) -> int | None:
    """With --max-drop, the labels decide on that task, and its agreement with the oracle does not."""
    return scorer.grader.task if scorer.grader and scorer.runner.settings.max_drop is not None else None


def _conclusion(outcomes: Sequence[Outcome], scorer: Scorer) -> tuple[Verdict, Labelled | None]:
    verdict = judge_samples(outcomes, scorer.decoding, scorer.standard, _gated_task(scorer))
    if scorer.grader is None:
        return verdict, None
    grades = [outcome.grades for outcome in outcomes if outcome.grades]
    if not grades:
        verdict.doubts.append("no sample could be held against its labels")
        return verdict, None
    labelled = conclude_labelled(scorer.grader, grades, scorer.decoding.tasks[scorer.grader.task].class_names)
    max_drop = scorer.runner.settings.max_drop
    verdict.notes += labelled.notes
    if max_drop is not None and (ungraded := [outcome for outcome in outcomes if not outcome.grades]):
        faults = judge_samples(ungraded, scorer.decoding, scorer.standard).faults
        verdict.doubts += [f"on the samples without labels, {fault}" for fault in faults[:1]]
    if labelled.doubt:
        verdict.doubts.insert(0, labelled.doubt)
    if max_drop is not None and labelled.drop > max_drop:
        verdict.faults.append(f"{labelled.sentence}, over {max_drop:g}")
    elif max_drop is not None and labelled.interval[1] > max_drop:
        verdict.notes.insert(0, f"the drop's interval reaches past {max_drop:g}; more samples would narrow it")
    return verdict, labelled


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
    if runner.aipp_differences and runner.settings.max_drop is None and not verdict.faults:
        verdict.doubts.append("the AIPP file does not do what the model wants, though these samples hardly show it")
    if runner.lacking:
        verdict.doubts.insert(0, f"onnxruntime has no {listed(runner.lacking)}, so only what comes before is compared")
        verdict.notes.append("to judge the whole model, give the one that it was made from with --reference")


def _add_unused_shapes(verdict: Verdict, runner: Runner, outcomes: Sequence[Outcome]) -> None:
    used, offered = len({outcome.input_shapes for outcome in outcomes}), len(runner.input_types)
    if used < offered:
        verdict.notes.append(
            f"only {used} of the {offered} sets of shapes ran; judge each other one with --input-shape"
        )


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
