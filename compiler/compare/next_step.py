"""The command that a user most likely wants after a comparison, with their own model and flags."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from onnx2cann.compiler.command_words import flag, path_word, without_settings
from onnx2cann.compiler.compare.comparison import Comparison
from onnx2cann.compiler.compare.explain.explanation import Explanation
from onnx2cann.compiler.compare.run.runner import Runner
from onnx2cann.compiler.own_flags import compile_flags, picture_flags, sample_flags
from onnx2cann.compiler.tasks.task import Thresholds

_USUAL_MAX_DROP = 0.01
_ROUNDED, _NOT_IN_ATC = ("fp16", "bf16", "mixed"), ("bf16", "hf32")
# What stands in a command for a file that only the user can name.
_PLACEHOLDERS = {
    "MODEL.onnx": "the model's file",
    "PROGRAM.cann": "the saved program",
    "ORIGINAL.onnx": "the model that this one was made from",
    "KEEP.txt": "a file with your keep list",
    "DECODER.py:NAME": "your decoder",
    "DATA": "a folder of real samples",
    "LABELS": "your labels",
    "DUMP": "the dump's folder",
}


class NextStep(NamedTuple):
    reason: str
    command: str | None  # None if nothing is left to do


def next_step(comparison: Comparison, explanation: Explanation) -> NextStep:
    reason, words = _choose(comparison, explanation, _Commands(comparison))
    if not words:
        return NextStep(reason, None)
    if blanks := [f"{word} with {_PLACEHOLDERS[word]}" for word in words if word in _PLACEHOLDERS]:
        reason += f" Replace {' and '.join(blanks)}."
    return NextStep(reason, shlex.join(["onnx2cann", *words, *without_settings()]))


_Advice = tuple[str, list[str]]  # the reason, and the words of the command


def _choose(comparison: Comparison, explanation: Explanation, commands: "_Commands") -> _Advice:
    runner, verdict = comparison.runner, comparison.verdict
    if runner.lacking or not (comparison.worst_first or verdict.faults):
        reason = "Compare with a model that onnxruntime can run to its end."
        return reason, commands.compare(reference="ORIGINAL.onnx")
    if comparison.cases.samples is None and not runner.board:
        return "Random input says little about accuracy, so compare on real data.", commands.compare(data="DATA")
    if runner.aipp_differences and verdict.status != "pass":
        return "Mend the AIPP file as the notes say, and compare again.", commands.compare()
    if comparison.labelled and comparison.labelled.doubt:
        return "Mend the picture flags or the labels, and compare again.", commands.compare()
    if verdict.status == "pass":
        return _after_a_pass(runner, commands)
    if verdict.status == "inconclusive":
        if comparison.unjudged:
            return "Mend or remove the samples that could not be read, and compare again.", commands.compare()
        reason = "Check the picture flags, and compare on data that lets the whole model be judged."
        return reason, commands.compare(data="DATA")
    if runner.board:
        return _after_a_board_fails(comparison, explanation, commands)
    return _after_a_failure(comparison, explanation, commands)


def _after_a_pass(runner: Runner, commands: "_Commands") -> _Advice:
    if runner.board:
        return "The board's results are right on these samples, so no step is left.", []
    if runner.compiled or runner.precision in _NOT_IN_ATC:
        return "Write the C++ project that runs this program.", ["emit", *commands.program(), "-o", "project"]
    words = ["export", commands.model, *commands.target(), *picture_flags(runner.preprocessing), "-o", "atc"]
    return "Export the model for ATC, the vendor's converter.", words


def _after_a_board_fails(comparison: Comparison, explanation: Explanation, commands: "_Commands") -> _Advice:
    if not comparison.worst_first or any(sample.is_fault for sample in comparison.unjudged):
        return "Run the board again, so that it leaves every output, and compare again.", commands.compare()
    if explanation.suspects_the_input:
        reason = "Save the inputs as the model wants them, and feed those files to the board."
        return reason, ["run", *commands.feeding(), "--save-inputs", "board_inputs"]
    if explanation.layers:
        reason = "See whether the simulator fails too. If it does not, the cause lies on the board."
        return reason, commands.compare(against="")
    worst, entry = comparison.worst_first[0].outcome.name, comparison.worst_entries[0]
    reason = f"Have the board dump its layers for {worst}, with --dump, to find the first that goes wrong."
    if entry is None:
        return reason, commands.compare(against="DUMP")
    return reason, commands.compare(data=entry.sources, against="DUMP", with_labels=False)


def _after_a_failure(comparison: Comparison, explanation: Explanation, commands: "_Commands") -> _Advice:
    runner, settings = comparison.runner, comparison.runner.settings
    is_quantised = bool(runner.module and runner.module.is_quantised)
    has_lossy_frames = not all(pixels.is_lossless for pixels in runner.pixel_inputs)
    can_gate = settings.max_drop is None and _takes_labels(comparison)
    is_gross = bool(explanation.saturating) or explanation.blames_a_tensor

    if can_gate and (is_quantised or has_lossy_frames) and not is_gross:
        cause = "INT8" if is_quantised else "A camera's format"
        return f"{cause} seldom keeps every result, so let your labels say what it costs.", commands.gated()
    if explanation.suspects_the_input:
        return "Mend the picture or camera flags as the notes say, and compare again.", commands.compare()
    if is_quantised and not explanation.saturating:
        reason = "Quantise the float model again, so that the layers that lose most stay in float."
        if settings.max_drop is None and not explanation.blames_a_tensor:
            reason += " To choose them yourself, add --keep-dtype."
        return reason, commands.quantize()
    if runner.precision in _ROUNDED and (settings.reference is None or explanation.saturating):
        reason = "Look for layers to keep in float32."
        if runner.precision == "fp16":
            reason += " Or compare again with --precision mixed, which needs no search."
        return reason, commands.tune()
    if runner.precision != "origin" and not runner.compiled:
        return "See whether the difference remains in the model's own precision.", commands.compare(precision="origin")
    if can_gate and not comparison.standard.is_exact and not is_gross:
        return "No precision is higher on this chip, so let your labels say what is lost.", commands.gated()
    if not explanation.layers:
        return "Find the layer where the difference starts.", [*commands.compare(), "--layers", "always"]
    layer = explanation.culprit or max(explanation.layers, key=lambda layer: layer["own_error"])
    words = ["inspect", *commands.program(), *flag("--node", layer["node"])]
    return "Look at the calls of the layer that adds most error.", words


def _takes_labels(comparison: Comparison) -> bool:
    """No labels are read for text, restored pictures, separate masks or rotated boxes."""
    return any(
        task.metric
        and finding
        and not (finding.figures.get("multi_label") or getattr(task.decoder, "is_rotated", False))
        for task, finding in zip(comparison.decoding.tasks, comparison.verdict.findings)
    )


class _Commands:
    """Spells the user's comparison again, for one command or another."""

    def __init__(self, comparison: Comparison) -> None:
        self._runner, self._settings = comparison.runner, comparison.runner.settings
        self._inputs = comparison.cases.inputs
        self.model = _file(self._runner.model.path, "MODEL.onnx")
        self.judged = _file(self._settings.program_file, "PROGRAM.cann") if self._runner.compiled else self.model
        self._reference = ""
        if self._settings.reference is not None:
            self._reference = _file(self._settings.reference, "ORIGINAL.onnx")

    def compare(
        self,
        *,
        data: object = None,
        reference: str = "",
        against: str | None = None,
        precision: str | None = None,
        with_labels: bool = True,
    ) -> list[str]:
        """The keywords replace what the user gave."""
        reference = reference or self._reference or (self.model if self._runner.compiled else "")
        if against is None:
            against = _file(self._settings.against, "")
        words = ["compare", *self.feeding(data, precision), *self._judging(), *(self._labels() if with_labels else [])]
        return [*words, *flag("--reference", reference), *flag("--against", against)]

    def gated(self) -> list[str]:
        labels = [] if self._settings.labels else ["--labels", "LABELS"]
        return [*self.compare(), *labels, *flag("--max-drop", _USUAL_MAX_DROP)]

    def tune(self) -> list[str]:
        words = ["tune", self.model, *self.target(), *self._data(), *self._judging(), *self._labels()]
        return [*words, *flag("--reference", "" if self._runner.compiled else self._reference)]

    def quantize(self) -> list[str]:
        words = ["quantize", self._reference or "ORIGINAL.onnx", *self.target(), *self._data()]
        return [*words, *self._judging(), *self._labels(), "-o", "int8_again.onnx"]

    def program(self) -> list[str]:
        """The judged file and how it is compiled, for a command that reads no samples."""
        if self._runner.compiled:
            return [self.judged]
        pictures = picture_flags(self._runner.preprocessing) if self._runner.pixel_inputs else []
        return [self.model, *self.target(), *pictures]

    def feeding(self, data: object = None, precision: str | None = None) -> list[str]:
        """The judged file, how it is compiled, and what it is fed."""
        return [self.judged, *([] if self._runner.compiled else self.target(precision)), *self._data(data)]

    def target(self, precision: str | None = None) -> list[str]:
        given = self._settings.options
        options = replace(given, soc=self._runner.chip.name, precision=precision or self._runner.precision)
        keep_file = _file(self._settings.keep_file or given.keep_dtype, "KEEP.txt") if given.keep_dtype else ""
        return [*compile_flags(options), *flag("--keep-dtype", keep_file)]

    def _data(self, inputs: object = None) -> list[str]:
        inputs = self._inputs if inputs is None else inputs
        if inputs is None:
            values = []
        elif not isinstance(inputs, Mapping):
            values = [_file(inputs, "DATA")]
        elif not all(isinstance(source, str | os.PathLike) for source in inputs.values()):
            values = ["DATA"]
        elif list(inputs) == list(self._runner.input_types[0])[:1] and "=" not in str(*inputs.values()):
            values = [_file(source, "DATA") for source in inputs.values()]
        else:
            values = [f"{name}={source}" for name, source in inputs.items()]
        words = [word for value in values for word in flag("--input", value)]
        return [*words, *sample_flags(self._runner.preprocessing)]

    def _judging(self) -> list[str]:
        settings, usual = self._settings, Thresholds()
        words = flag("--task", "" if settings.task == "auto" else settings.task)
        if settings.decoder:
            words += flag("--decoder", settings.decoder.label if ":" in settings.decoder.label else "DECODER.py:NAME")
        for name, value in vars(settings.thresholds).items():
            if value != getattr(usual, name):
                words += flag(f"--{name.replace('_', '-')}", value)
        return [*words, *flag("--tolerance", settings.tolerance)]

    def _labels(self) -> list[str]:
        return [*flag("--labels", _file(self._settings.labels, "")), *flag("--max-drop", self._settings.max_drop)]


def _file(source: object, otherwise: str) -> str:
    return path_word(source) if isinstance(source, str | os.PathLike) else otherwise
