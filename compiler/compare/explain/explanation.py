"""Gathers what the worst sample shows about the cause of a difference."""

from dataclasses import dataclass, field

from onnx2cann.compiler.compare.comparison import Comparison
from onnx2cann.compiler.compare.explain.layers import Layer, compare_layers, first_to_go_wrong
from onnx2cann.compiler.compare.explain.preprocessing import suspect_preprocessing
from onnx2cann.compiler.compare.run.runner import Run
from onnx2cann.compiler.compare.score.distance import overall_error
from onnx2cann.compiler.tasks.words import counted, listed

_FAR_SMALLER = 4  # how many times borrowed indices must shrink an error, to explain it


@dataclass(frozen=True)
class Explanation:
    layers: list[Layer] = field(default_factory=list)
    culprit: Layer | None = None
    saturating: list[str] = field(default_factory=list)  # the nodes whose values leave float16's range
    notes: list[str] = field(default_factory=list)


def explain(comparison: Comparison, with_msprobe: bool) -> Explanation:
    if not comparison.worst_first:
        return Explanation()
    runner, rounding, worst = comparison.runner, comparison.standard.rounding, comparison.worst_first[0]
    whole = runner.read(comparison.worst_entries[0])
    sample = whole.window(worst.outcome.worst_window)
    layers = compare_layers(runner, sample.feeds, rounding, with_msprobe)
    saturating = list(dict.fromkeys(layer["node"] for layer in layers if layer["overflow"]))
    notes = []
    if saturating:
        effect = "saturate at" if runner.chip.saturates else "overflow"
        notes.append(f"values {effect} the end of float16's range in {listed(saturating)}")
    if not comparison.verdict.faults:
        return Explanation(layers, None, saturating, notes)

    run = runner.run(whole, worst.outcome.worst_window)
    if runner.board and not all(output.passed for output in comparison.verdict.outputs):
        notes += suspect_preprocessing(runner, run, layers, rounding)
    notes += _tie_notes(comparison, run)
    culprit = first_to_go_wrong(runner.model, layers, list(run.got), rounding)
    return Explanation(layers, culprit, saturating, notes)


def _tie_notes(comparison: Comparison, run: Run) -> list[str]:
    borrowed = comparison.runner.run_borrowing(run.inputs, comparison.standard.rounding)
    if borrowed is None:
        return []
    own, aided = (
        max(overall_error(y, run.want[name]) for name, y in got.items()) for got in (run.got, borrowed.outputs)
    )
    if not aided * _FAR_SMALLER < own:
        return []
    return [
        f"the loss comes from {counted(sum(borrowed.counts.values()), 'near tie')} in {listed(list(borrowed.counts))}, "
        "where rounding picks another index: a second run that borrowed onnxruntime's indices there has an error of "
        f"{aided:.1e} in place of {own:.1e}. A board cannot borrow them, so the figures are from the program's own run"
    ]
