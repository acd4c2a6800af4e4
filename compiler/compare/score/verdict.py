"""Turns the samples' measurements into a verdict."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Literal, NamedTuple

from onnx2cann.compiler.compare.decode import Decoding
from onnx2cann.compiler.compare.score.outcome import Outcome, RawDifference
from onnx2cann.compiler.compare.score.standard import GUESS_TOLERANCE, GUESS_TOLERANCE_OF_A_SAMPLE, Standard
from onnx2cann.compiler.tasks.task import AnyTask, Finding
from onnx2cann.compiler.tasks.words import counted, listed
from onnx2cann.lowering.ir.dtypes import F16_MAX

Status = Literal["pass", "fail", "inconclusive"]


class OutputVerdict(NamedTuple):
    name: str
    error: float  # the largest of any channel
    judged_by: str
    is_raw: bool  # whether `error` is what it is judged by
    passed: bool
    limit: float | None = None  # of `error`, if that counts
    overall_error: float | None = None  # of the output as a whole, by its norm; None if that does not count
    overall_limit: float | None = None


@dataclass
class Verdict:
    faults: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # what could not be judged
    notes: list[str] = field(default_factory=list)
    findings: list[Finding | None] = field(default_factory=list)  # for each task
    outputs: list[OutputVerdict] = field(default_factory=list)

    @property
    def status(self) -> Status:
        if self.faults:
            return "fail"
        return "inconclusive" if self.doubts else "pass"

    @property
    def summary(self) -> str:
        return "; ".join(finding.summary for finding in self.findings if finding)

    @property
    def badness(self) -> tuple[bool, float]:
        """Ranks samples, the worst highest."""
        return bool(self.faults), self._change_of_results + self._raw_error

    @property
    def damage(self) -> tuple[bool, float, float]:
        """Ranks samples by their boxes, masks or other results, whatever their raw values do."""
        results_fail = any(finding is None or finding.faults for finding in self.findings)
        return results_fail, self._change_of_results, self._raw_error

    @property
    def is_about_results(self) -> bool:
        """Whether no fault of raw values leads the verdict."""
        return not self.faults or any(finding and self.faults[0] in finding.faults for finding in self.findings)

    @property
    def _change_of_results(self) -> float:
        total = sum(finding.badness for finding in self.findings if finding)
        return math.inf if math.isnan(total) else total

    @property
    def _raw_error(self) -> float:
        return max((output.error for output in self.outputs if output.is_raw), default=0)


def judge_sample(outcome: Outcome, decoding: Decoding, standard: Standard, gated: int | None = None) -> Verdict:
    """Finds the faults that stand on one sample alone. `gated` is a task that the labels decide on."""
    pairs = zip(decoding.tasks, outcome.measurements)
    findings = [None if images is None else task.conclude_sample(images) for task, images in pairs]
    return _verdict([outcome], findings, decoding, standard, gated, is_whole_set=False)


def judge_samples(
    outcomes: Sequence[Outcome], decoding: Decoding, standard: Standard, gated: int | None = None
) -> Verdict:
    """Judges the samples together. One that fails alone fails them all."""
    findings: list[Finding | None] = []
    for position, task in enumerate(decoding.tasks):
        by_sample = [outcome.measurements[position] for outcome in outcomes]
        images = [image for sample in by_sample for image in sample or ()]
        findings.append(None if None in by_sample or not images else task.conclude(images))
    verdict = _verdict(outcomes, findings, decoding, standard, gated, is_whole_set=True)

    alone = ((outcome.name, judge_sample(outcome, decoding, standard, gated)) for outcome in outcomes)
    name, own = max(alone, key=lambda pair: pair[1].badness)
    if own.faults and not verdict.faults:
        verdict.faults.append(f"on {name}, {own.faults[0]}")
        failed = {output.name: output for output in own.outputs if not output.passed}
        verdict.outputs = [_failed_as(output, failed.pop(output.name, None)) for output in verdict.outputs]
        verdict.outputs += failed.values()
    verdict.notes += _notes(outcomes, verdict, decoding, standard)
    return verdict


def _failed_as(output: OutputVerdict, on_one_sample: OutputVerdict | None) -> OutputVerdict:
    """The row then shows the figure that the fault names, and not the mean over all samples."""
    return output if on_one_sample is None else on_one_sample._replace(error=output.error)


def _verdict(
    outcomes: Sequence[Outcome],
    findings: list[Finding | None],
    decoding: Decoding,
    standard: Standard,
    gated: int | None,
    *,
    is_whole_set: bool,
) -> Verdict:
    gated_task = None if gated is None else decoding.tasks[gated]
    if gated is not None and (finding := findings[gated]):
        findings[gated] = _left_to_the_labels(finding)
    verdict = Verdict(findings=findings)
    judges = {name: (task, finding) for task, finding in zip(decoding.tasks, findings) for name in task.decoder.outputs}
    tasks_pass = all(finding and not finding.faults for finding in findings)
    task_faults = [fault for finding in findings if finding for fault in finding.faults]
    unreadable = {name for task, own in zip(decoding.tasks, findings) if own is None for name in task.decoder.outputs}
    raw_faults, gross_faults = [], []

    for name in (*outcomes[0].own, *outcomes[0].finished):
        is_own = name in outcomes[0].own
        differences = [(outcome.own if is_own else outcome.finished)[name] for outcome in outcomes]
        task, finding = judges.get(name, (None, None))
        feeds_the_tail = is_own and name in decoding.cut
        holds_labels = task and differences[0].changed_indices is not None  # one tie would be a vast raw error
        is_raw = (standard.is_exact and is_own and not holds_labels) or not (task or feeds_the_tail)

        gross = _gross_faults(name, differences, is_raw, lacks_shape=name in unreadable)
        off = []
        limit = overall = overall_limit = None
        if is_raw and not gross:
            unexcused = [d for d, outcome in zip(differences, outcomes) if not (task and outcome.exact_when_borrowing)]
            off = _raw_faults(name, unexcused, standard)
            limit, overall = standard.tolerance, max(difference.overall_error for difference in differences)
            overall_limit = standard.overall if math.isfinite(standard.overall) else None
        elif task and task.decoder.is_guess and task is not gated_task and not gross:
            overall = fmean(difference.overall_error for difference in differences)
            overall_limit = _guess_limit(differences[0], is_whole_set)
            off = _guess_faults(name, overall, overall_limit, task)
        gross_faults += gross
        raw_faults += off

        is_served = tasks_pass if feeds_the_tail else not (finding and finding.faults)
        error = max(difference.channel_error for difference in differences)
        basis = _basis(task, feeds_the_tail, is_raw, decoding, standard)
        if is_own or is_raw or off or gross:
            passed = is_served and not gross and not off
            verdict.outputs.append(OutputVerdict(name, error, basis, is_raw, passed, limit, overall, overall_limit))

    verdict.faults = [*gross_faults, *task_faults, *raw_faults]
    verdict.doubts = [finding.doubt for finding in findings if finding and finding.doubt]
    if not verdict.doubts and all(outcome.is_constant for outcome in outcomes):
        verdict.doubts.append("onnxruntime's outputs are constant")
    if not verdict.doubts and all(outcome.is_blank for outcome in outcomes):
        verdict.doubts.append("the inputs are constant")
    if (coverage := min(outcome.coverage for outcome in outcomes)) < 1:
        verdict.doubts.append(
            f"only the central {coverage:.1%} of a sample was judged: "
            "it is larger than the input, and the outputs are no maps that a sliding window could blend"
        )
    return verdict


def _left_to_the_labels(finding: Finding) -> Finding:
    """The waived faults become a note: mAP, for one, is blind to scores that all sink below a threshold."""
    notes = finding.notes
    if waived := [fault for fault in finding.faults if fault not in finding.beyond_labels]:
        notes = [f"without --max-drop, the difference from onnxruntime would fail: {waived[0]}", *notes]
    return replace(finding, faults=finding.beyond_labels, doubt="", notes=notes)


def _basis(task: AnyTask | None, feeds_the_tail: bool, is_raw: bool, decoding: Decoding, standard: Standard) -> str:
    bases = []
    if task:
        bases.append(task.name)
    elif feeds_the_tail:
        bases.append(f"{decoding.tasks[0].name}, after the removed tail")
    if is_raw:
        bases.append(f"channels, within {standard.tolerance:g}")
    return " and ".join(bases)


def _gross_faults(name: str, differences: Sequence[RawDifference], is_raw: bool, *, lacks_shape: bool) -> list[str]:
    if count := sum(difference.not_finite for difference in differences):
        return [f"the output '{name}' holds {count} NaN or infinite values"]
    if is_raw and any(difference.saturated for difference in differences):
        return [_saturation(name, differences)]
    if lacks_shape or (is_raw and any(difference.channel_error == math.inf for difference in differences)):
        for ours, theirs in (difference.shapes for difference in differences):
            if ours != theirs:
                return [f"the output '{name}' has the shape {list(ours)}, where onnxruntime's has {list(theirs)}"]
        return [f"the output '{name}' is nothing like onnxruntime's"]
    return []


def _saturation(name: str, differences: Sequence[RawDifference]) -> str:
    count, largest = sum(d.saturated for d in differences), max(d.largest_saturated for d in differences)
    return (
        f"the output '{name}' saturates: {counted(count, 'value')} stopped at {F16_MAX:g}, the end of float16's range, "
        f"where onnxruntime has up to {largest:g}"
    )


def _raw_faults(name: str, differences: Sequence[RawDifference], standard: Standard) -> list[str]:
    if (count := sum(d.changed_indices or 0 for d in differences)) and not standard.is_asked:
        return [f"the output '{name}' holds whole numbers, and {count} of them differ"]
    if (error := max((d.channel_error for d in differences), default=0)) > standard.tolerance:
        return [
            f"the output '{name}' is off by {error:.2g} of its size in its worst channel, over {standard.tolerance:g}"
        ]
    if (error := max((d.overall_error for d in differences), default=0)) > standard.overall:
        return [f"the output '{name}' as a whole is off by {error:.2g} of its norm, over {standard.overall:g}"]
    return []


def _guess_limit(difference: RawDifference, is_whole_set: bool) -> float | None:
    """One sample's probabilities have no bound, since a nearly empty mask magnifies noise."""
    if is_whole_set:
        return GUESS_TOLERANCE
    return None if difference.are_probabilities else GUESS_TOLERANCE_OF_A_SAMPLE


def _guess_faults(name: str, error: float, bound: float | None, task: AnyTask) -> list[str]:
    if bound is None or error <= bound:
        return []
    return [
        f"the output '{name}' as a whole is off by {error:.2g} of its norm, over {bound}; "
        f"if only its {task.results} matter, say so with --task {task.name}"
    ]


def _notes(outcomes: Sequence[Outcome], verdict: Verdict, decoding: Decoding, standard: Standard) -> list[str]:
    notes = []
    if windows := [outcome.windows for outcome in outcomes if outcome.windows]:
        notes.append(f"{counted(sum(windows), 'window')} covered {counted(len(windows), 'sample')} of another size")
    for output in verdict.outputs:
        differences = [outcome.own[output.name] for outcome in outcomes if output.name in outcome.own]
        if not output.is_raw and any(difference.saturated for difference in differences):
            notes.append(_saturation(output.name, differences))
    if not standard.is_exact and (large := sorted({name for outcome in outcomes for name in outcome.large_inputs})):
        notes.append(f"the input '{large[0]}' holds values beyond {F16_MAX:g}, which saturate or overflow in float16")
    if ties := sum((Counter(outcome.exact_when_borrowing) for outcome in outcomes), Counter[str]()):
        notes.append(
            f"the raw values differ through {counted(ties.total(), 'near tie')} in {listed(list(ties))}: a second run "
            f"that borrowed onnxruntime's indices there is within {standard.tolerance:g}, so the lowering is exact. "
            "The figures are from the program's own run"
        )
    return [*notes, *(note for finding in verdict.findings if finding for note in finding.notes)]
