"""Judges a text recogniser by the strings that greedy CTC decoding gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any, NamedTuple

import numpy as np

from onnx2cann.compiler.tasks import scores
from onnx2cann.compiler.tasks.clues import Arrays, Clues
from onnx2cann.compiler.tasks.drawing import Bounds, Difference, Drawing, Side
from onnx2cann.compiler.tasks.task import Decoder, Finding, Task
from onnx2cann.compiler.tasks.words import counted
from onnx2cann.lowering.ir.tensor import Array

MOST_DRIFT = 0.1  # of a line's confidence
_LEAST_BLANK_SHARE = 0.25  # of the steps, for the blank to show itself
_PIXELS_A_STEP = (2, 16)  # the least and the most that one step covers of a line's width
_MOST_SHOWN = 5
_HALF_A_SYMBOL = 0.02  # as a share of the line's width


@dataclass(frozen=True)
class Line:
    symbols: tuple[str, ...]
    separator: str = ""
    logits: Array | None = None  # steps x classes
    blank: int = 0
    places: tuple[float, ...] = ()  # of the symbols, as shares of the line's width

    @property
    def text(self) -> str:
        return self.separator.join(self.symbols)


@dataclass(frozen=True)
class CtcSteps(Decoder[Line]):
    """One output with the scores of every character, and of the blank, at each step along a line."""

    outputs: tuple[str, ...]
    batch_axis: int
    class_axis: int
    blank: int
    are_probabilities: bool
    alphabet: tuple[str, ...]  # by class; empty if the model does not hold it
    is_guess: bool

    kind = "CTC"

    def decode(self, outputs: Arrays, inputs: Arrays) -> list[Line]:
        lines = []
        for steps in np.moveaxis(outputs[self.outputs[0]], (self.batch_axis, self.class_axis), (0, 2)):
            best = steps.argmax(1)
            emitting = np.flatnonzero((best != self.blank) & (np.diff(best, prepend=-1) != 0))
            labels, places = best[emitting].tolist(), tuple(((emitting + 0.5) / len(steps)).tolist())
            logits = scores.logarithm(steps) if self.are_probabilities else steps
            if self.alphabet:
                lines.append(Line(tuple(self.alphabet[label] for label in labels), "", logits, self.blank, places))
            else:
                lines.append(Line(tuple(map(str, labels)), " ", logits, self.blank, places))
        return lines


class Reading(NamedTuple):
    got: str
    want: str
    characters: int
    errors: int
    is_tie: bool  # whether the strings differ only through steps with two near-equal characters
    drift: float


def edit_distance(got: Sequence[str], want: Sequence[str]) -> int:
    """Returns the fewest insertions, deletions and substitutions that turn one into the other."""
    row = list(range(len(want) + 1))
    for done, symbol in enumerate(got, start=1):
        previous, row = row, [done]
        for position, other in enumerate(want):
            row.append(min(previous[position] + (symbol != other), previous[position + 1] + 1, row[-1] + 1))
    return row[-1]


class Text(Task[Line, Reading]):
    name = "text"
    results = "text"
    order = 30
    has_pictures = True

    @classmethod
    def recognise(cls, clues: Clues) -> CtcSteps | None:
        for name, y in clues.outputs.items():
            if y.ndim != 3 or y.dtype.kind != "f" or not y.size or clues.batch not in y.shape[:2]:
                continue
            batch_axis = y.shape.index(clues.batch)
            layouts = [(batch_axis, 2)] if batch_axis else [(0, 2), (0, 1)]
            for batch_axis, class_axis in layouts:
                if decoder := _ctc_steps(name, y, batch_axis, class_axis, clues):
                    return decoder
            if clues.is_stated:
                return _decoder(name, y, batch_axis, 2, clues, is_guess=False)
        return None

    @classmethod
    def from_user(cls, fields: Mapping[str, Any], clues: Clues) -> Line:
        text = fields["text"]
        if not isinstance(text, str):
            raise ValueError(f"'text' must be a string, not {type(text).__name__}")
        return Line(tuple(text))

    def measure(self, got: Line, want: Line) -> Reading:
        errors, is_tie, drift = edit_distance(got.symbols, want.symbols), False, 0.0
        if got.logits is not None and want.logits is not None:
            is_tie = errors > 0 and bool((scores.swing(got.logits, want.logits) <= scores.TIE).all())
            emits = want.logits.argmax(1) != want.blank
            ours, theirs = (scores.softmax(logits[emits]).max(1) for logits in (got.logits, want.logits))
            drift = float(abs(ours - theirs).mean()) if emits.any() else 0
        return Reading(got.text, want.text, len(want.symbols), errors, is_tie, drift)

    def conclude(self, measurements: Sequence[Reading]) -> Finding:
        lines, characters = len(measurements), sum(reading.characters for reading in measurements)
        tied = sum(reading.is_tie for reading in measurements)
        wrong = [reading for reading in measurements if reading.errors and not reading.is_tie]
        errors, same = sum(reading.errors for reading in measurements), lines - tied - len(wrong)
        drift = float(np.max([reading.drift for reading in measurements]))

        summary = f"{same} of {counted(lines, 'string')} the same"
        faults, notes = [], []
        if isinstance(self.decoder, CtcSteps) and not self.decoder.alphabet:
            notes.append("the model's file holds no alphabet, so each character is shown as the number of its class")
        if tied:
            summary += f", {tied} tied"
            notes.append(f"{counted(tied, 'string')} changed only between near-equal characters, which is no fault")
        summary += f"; {errors} of {counted(characters, 'character')} changed"
        if wrong:
            example = f"'{wrong[0].want}' is read as '{wrong[0].got}'"
            faults.append(f"the text has changed in {len(wrong)} of {counted(lines, 'string')}: {example}")
        if not drift <= MOST_DRIFT:  # written so that NaN fails
            faults.append(f"a string's confidence changes by {drift:.2f}, over {MOST_DRIFT}")
        figures: dict[str, Any] = {"strings": lines, "same": same, "near_ties": tied, "characters": characters}
        figures |= {"character_errors": errors, "character_error_rate": errors / max(characters, 1)}
        figures["changed"] = [{"reference": r.want, "compiled": r.got} for r in wrong[:_MOST_SHOWN]]
        doubt = "" if characters else "onnxruntime reads no text"
        return Finding(figures, summary, errors / max(characters, 1) + drift, faults, notes, doubt)

    def draw(self, got: Line, want: Line) -> Drawing:
        is_grave = not self.measure(got, want).is_tie
        theirs, ours, differences = [], [], []
        edits = SequenceMatcher(None, want.symbols, got.symbols, autojunk=False).get_opcodes()
        for edit, true_start, true_end, start, end in edits:
            true, found = (
                want.separator.join(want.symbols[true_start:true_end]),
                got.separator.join(got.symbols[start:end]),
            )
            theirs += [(true, edit != "equal"), (want.separator, False)]
            ours += [(found, edit != "equal"), (got.separator, False)]
            if edit != "equal":
                places = [*want.places[true_start:true_end], *got.places[start:end]] or [0, 1]
                bounds = Bounds(max(min(places) - _HALF_A_SYMBOL, 0), 0, min(max(places) + _HALF_A_SYMBOL, 1), 1)
                texts = {"delete": f"'{true}' is lost", "insert": f"'{found}' is added"}
                text = texts.get(edit, f"'{true}' is read as '{found}'")
                differences.append(Difference(bounds, text, is_grave))
        return Drawing(Side(words=theirs), Side(words=ours), differences)


def _ctc_steps(name: str, y: Array, batch_axis: int, class_axis: int, clues: Clues) -> CtcSteps | None:
    """The signs are a wide picture, a step for every few of its columns, and a blank that wins many steps."""
    if len(clues.extent) != 2:
        return None
    height, width = clues.extent
    _, steps, classes = np.moveaxis(y, (batch_axis, class_axis), (0, 2)).shape
    least, most = _PIXELS_A_STEP
    if width < 2 * height or classes < 3 or not least <= width / steps <= most:
        return None
    if max(np.mean(y.argmax(class_axis) == blank) for blank in (0, classes - 1)) < _LEAST_BLANK_SHARE:
        return None
    is_normalised = scores.sum_to_one(y, class_axis) or scores.are_log_probabilities(y, class_axis)
    return _decoder(name, y, batch_axis, class_axis, clues, is_guess=not is_normalised and not clues.is_stated)


def _decoder(name: str, y: Array, batch_axis: int, class_axis: int, clues: Clues, *, is_guess: bool) -> CtcSteps:
    best, classes = y.argmax(class_axis), y.shape[class_axis]
    blank = 0 if np.sum(best == 0) >= np.sum(best == classes - 1) else classes - 1
    # RapidOCR's files hold PaddleOCR's alphabet, which lies between the blank and an optional space.
    alphabet = ("", *clues.metadata.get("character", "").splitlines(), " ")
    is_whole = blank == 0 and len(alphabet) - classes in (0, 1)
    known = alphabet if is_whole else ()
    return CtcSteps((name,), batch_axis, class_axis, blank, scores.are_probabilities(y), known, is_guess)
