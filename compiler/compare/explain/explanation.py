"""Gathers what the worst sample shows about the cause of a difference."""

from dataclasses import dataclass, field

from onnx2cann.compiler.compare.comparison import Comparison, Progress, silently
from onnx2cann.compiler.compare.explain.layers import Layer, compare_layers, first_to_go_wrong, layer_bytes
from onnx2cann.compiler.compare.explain.om_layers import compare_om_layers, is_first_layer
from onnx2cann.compiler.compare.explain.preprocessing import (
    FROM_THE_FIRST_LAYER,
    from_its_frames,
    share_of_the_frames,
    suspect_preprocessing,
    suspect_the_frames,
)
from onnx2cann.compiler.compare.explain.quantisation import blame_a_tensor
from onnx2cann.compiler.compare.run.runner import Run, Runner
from onnx2cann.compiler.compare.score.distance import overall_error
from onnx2cann.compiler.tasks.words import counted, listed

LAYER_CHOICES = ("auto", "always", "never")
_MOST_BYTES_UNASKED = 2**33
_INT8_ROUNDING = 0.05  # every quantised layer adds a few hundredths, so that singles out none
_FAR_SMALLER = 4  # how many times borrowed indices must shrink an error, to explain it


@dataclass(frozen=True)
class Explanation:
    layers: list[Layer] = field(default_factory=list)
    culprit: Layer | None = None
    saturating: list[str] = field(default_factory=list)  # the nodes whose values leave float16's range
    notes: list[str] = field(default_factory=list)
    suspects_the_input: bool = False  # whether the two sides seem to have been fed differently
    blames_a_tensor: bool = False  # whether one quantised tensor is enough to fail
    blames_ties: bool = False  # whether the oracle's indices at near ties would take most of the error away


def explain(
    comparison: Comparison, with_msprobe: bool, layers_wanted: str = "always", progress: Progress = silently
) -> Explanation:
    """With "auto", a large model that does not fail is spared its layers."""
    is_large = layer_bytes(comparison.runner) > _MOST_BYTES_UNASKED
    is_spared = layers_wanted == "auto" and is_large and not comparison.verdict.faults
    if layers_wanted == "never" or is_spared:
        return Explanation(
            notes=[
                *_aipp_notes(comparison.runner),
                *(["the layers of so large a model are compared only with --layers always"] if is_spared else []),
            ]
        )
    if comparison.worst_entries and (board := comparison.runner.board) and board.om_steps:
        return _explain_om_dump(comparison, with_msprobe)
    if not comparison.worst_first:
        return Explanation()
    runner, rounding, worst = comparison.runner, comparison.standard.rounding, comparison.worst_first[0]
    whole = runner.read(comparison.worst_entries[0])
    sample = from_its_frames(runner, whole.window(worst.outcome.worst_window))
    layers = compare_layers(runner, sample, rounding, with_msprobe, progress)
    saturating, notes = _saturation(runner, layers)
    aipp_notes = _aipp_notes(runner)
    notes += aipp_notes
    if not comparison.verdict.faults:
        return Explanation(layers, None, saturating, notes)

    run = runner.run(whole, worst.outcome.worst_window)
    suspicions = []
    if runner.board and not all(output.passed for output in comparison.verdict.outputs):
        suspicions = suspect_preprocessing(runner, run, layers, rounding)
        notes += suspicions
    elif runner.pixel_inputs:
        frame_notes = [] if aipp_notes else suspect_the_frames(runner, sample, run)
        if aipp_notes or frame_notes:  # no layer is to blame for what it is fed
            return Explanation(layers, None, saturating, [*notes, *frame_notes], suspects_the_input=True)
        notes += share_of_the_frames(runner, sample, run)
    if runner.module and runner.module.is_quantised and (blame := blame_a_tensor(comparison, run)):
        return Explanation(layers, {"node": blame.node}, saturating, [blame.note, *notes], blames_a_tensor=True)
    tie_notes = _tie_notes(comparison, run)
    notes += tie_notes
    if runner.module and runner.module.is_quantised and not runner.board:
        rounding = max(rounding, _INT8_ROUNDING)
    culprit = first_to_go_wrong(runner.model, layers, list(run.got), rounding)
    return Explanation(
        layers, culprit, saturating, notes, suspects_the_input=bool(suspicions), blames_ties=bool(tie_notes)
    )


def _explain_om_dump(comparison: Comparison, with_msprobe: bool) -> Explanation:
    runner, rounding, verdict = comparison.runner, comparison.standard.rounding, comparison.verdict
    sample = runner.read(comparison.worst_entries[0])
    layers: list[Layer] = []
    dump_notes = ["the .om's dump is not read, since it holds one run: give only the input that it was made with"]
    is_one_run = len(comparison.worst_first) + len(comparison.unjudged) <= 1 and not sample.windows
    if is_one_run and runner.om_dump:
        layers, dump_notes = compare_om_layers(runner.om_dump, runner.reference, sample.feeds, with_msprobe)
    saturating, notes = _saturation(runner, layers)
    notes += dump_notes
    starts_wrong = bool(layers) and layers[0]["error"] > rounding
    if not verdict.faults:
        if starts_wrong:
            notes.append("the dump differs from its first layer on, so it may be of another input or run")
        return Explanation(layers, None, saturating, notes)

    starts_late = starts_wrong and not is_first_layer(runner.model, layers[0])
    if starts_late:
        notes.append(f"the dump has no layer before {layers[0]['node']}, so the fault may lie earlier")
    suspicions = []
    if not all(output.passed for output in verdict.outputs):
        run = runner.run(sample, comparison.worst_first[0].outcome.worst_window)
        suspicions = suspect_preprocessing(runner, run, [] if starts_late else layers, rounding)
    elif starts_wrong and not starts_late:
        suspicions = [FROM_THE_FIRST_LAYER]
    culprit = first_to_go_wrong(runner.model, layers, list(runner.reference.outputs), rounding)
    return Explanation(layers, culprit, saturating, [*notes, *suspicions], suspects_the_input=bool(suspicions))


def _aipp_notes(runner: Runner) -> list[str]:
    return [f"suspect the AIPP file: {cause}" for cause in runner.aipp_differences]


def _saturation(runner: Runner, layers: list[Layer]) -> tuple[list[str], list[str]]:
    """Returns the nodes whose values leave float16's range, and a note on them."""
    saturating = list(dict.fromkeys(layer["node"] for layer in layers if layer["overflow"]))
    effect = "saturate at" if runner.chip.saturates else "overflow"
    return saturating, [f"values {effect} the end of float16's range in {listed(saturating)}"] if saturating else []


def _tie_notes(comparison: Comparison, run: Run) -> list[str]:
    borrowed = comparison.runner.run_borrowing(run, comparison.standard.rounding)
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
        f"{aided:.2g} in place of {own:.2g}. A board cannot borrow them, so the figures are from the program's own run"
    ]
