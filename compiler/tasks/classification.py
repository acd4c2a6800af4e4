"""Judges a classifier by its top class."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from onnx2cann.compiler.data.labels.truth import TrueClass, Truth
from onnx2cann.compiler.tasks import scores
from onnx2cann.compiler.tasks.clues import Arrays, Clues
from onnx2cann.compiler.tasks.metric import Figures, Metric
from onnx2cann.compiler.tasks.task import Decoder, Finding, Task
from onnx2cann.compiler.tasks.words import counted, unseen_note
from onnx2cann.lowering.ir.tensor import Array
from onnx2cann.passes.pictures.placement import Placement

MOST_DRIFT = 0.1  # of any class's probability
_TIE_SHARE = 0.05  # of the lead that the top class has over a typical one; it bounds a tie among faint logits
_IMAGENET_CLASSES = (1000, 1001, 21841, 21843)
_TELLING_NAME = re.compile(r"logit|prob|class|softmax", re.IGNORECASE)


class Prediction(NamedTuple):
    logits: Array
    probabilities: Array  # they need not sum to 1, since an image may have several labels

    @classmethod
    def of(cls, row: Array, are_probabilities: bool) -> "Prediction":
        return cls(scores.logarithm(row), row) if are_probabilities else cls(row, scores.softmax(row))


@dataclass(frozen=True)
class ClassScores(Decoder[Prediction]):
    """One output with a row of scores for each image."""

    outputs: tuple[str, ...]
    are_probabilities: bool
    is_guess: bool

    kind = "class scores"

    def decode(self, outputs: Arrays, inputs: Arrays) -> list[Prediction]:
        y = outputs[self.outputs[0]]
        rows = y.reshape(len(y), -1).astype(float)
        return [Prediction.of(row, self.are_probabilities) for row in rows]


class Answer(NamedTuple):
    label: int  # the oracle's
    classes: int
    is_same: bool
    is_tie: bool  # whether it changed only between near-equal classes
    is_decided: bool  # whether the oracle prefers any class
    top5_in_common: float
    drift: float


class Guess(NamedTuple):
    label: int  # the true one
    rank: int  # how many classes the model prefers to it


class Accuracy(Metric[Prediction, Guess]):
    def grade(self, result: Prediction, truth: Truth, placement: Placement) -> Guess:
        assert isinstance(truth, TrueClass)
        label = int(self.classes_of(np.array(truth.category)))
        order = np.argsort(-result.logits, kind="stable").tolist()
        return Guess(label, order.index(label) if 0 <= label < len(order) else len(order))

    def figures(self, grades: Sequence[Guess], reference: Sequence[Guess], weights: Array) -> Figures:
        labels, ranks = np.array(grades).T

        def share(is_right: Array, chosen: Array | slice = slice(None)) -> Array:
            return np.asarray(weights[:, chosen] @ is_right[chosen] / weights[:, chosen].sum(1).clip(1))

        by_class = {label: share(ranks == 0, labels == label) for label in np.unique(labels).tolist()}
        return Figures({"top-1": share(ranks == 0), "top-5": share(ranks < 5)}, by_class)

    def is_near_zero(self, figures: Figures) -> bool:
        """Or no better than guessing."""
        classes = len(figures.by_class)
        return super().is_near_zero(figures) or (classes > 1 and figures.by_name["top-1"][0] <= 1.1 / classes)


class Classification(Task[Prediction, Answer]):
    name = "classification"
    results = "classes"
    order = 60
    in_metadata = ("classify",)
    metric = Accuracy

    @classmethod
    def recognise(cls, clues: Clues) -> ClassScores | None:
        for name, y in clues.outputs.items():
            if y.dtype.kind != "f" or y.ndim < 2 or len(y) != clues.batch or not y.size:
                continue
            rows = y.reshape(len(y), -1)
            if rows.shape[1] < 2 or rows.shape[1] not in y.shape[1:]:
                continue
            is_sure = clues.is_stated or scores.sum_to_one(rows, 1) or scores.are_log_probabilities(rows, 1)
            # Bare logits look just like an embedding or a regression.
            looks_so = clues.image.ndim > 3 and (rows.shape[1] in _IMAGENET_CLASSES or _TELLING_NAME.search(name))
            if is_sure or looks_so:
                return ClassScores((name,), scores.are_probabilities(rows), is_guess=not is_sure)
        return None

    @classmethod
    def from_user(cls, fields: Mapping[str, Any], clues: Clues) -> Prediction:
        row = np.asarray(fields["classes"], float).squeeze()
        if row.ndim != 1:
            raise ValueError(f"'classes' must hold one score for each class, but has the shape {list(row.shape)}")
        return Prediction.of(row, scores.are_probabilities(row))

    def are_comparable(self, got: Prediction, want: Prediction) -> bool:
        return got.logits.shape == want.logits.shape

    def class_count(self, result: Prediction) -> int:
        return len(result.logits)

    def measure(self, got: Prediction, want: Prediction) -> Answer:
        ours, theirs = (np.argsort(-side.logits, kind="stable")[:5] for side in (got, want))
        label, is_same = int(theirs[0]), bool(ours[0] == theirs[0])
        others, margin = np.delete(want.logits, theirs[:2]), scores.TIE
        if len(others):
            margin = min(margin, _TIE_SHARE * float(want.logits[label] - np.median(others)))
        return Answer(
            label=label,
            classes=len(want.logits),
            is_same=is_same,
            is_tie=not is_same and bool(scores.swing(got.logits, want.logits) <= margin),
            is_decided=bool(np.ptp(want.logits) > 0),
            top5_in_common=float(np.isin(ours, theirs).mean()),
            drift=float(abs(got.probabilities - want.probabilities).max()),
        )

    def conclude(self, measurements: Sequence[Answer]) -> Finding:
        images, classes = len(measurements), measurements[0].classes
        same, tied = sum(answer.is_same for answer in measurements), sum(answer.is_tie for answer in measurements)
        changed = images - same - tied
        drift = float(np.max([answer.drift for answer in measurements]))
        top5 = fmean(answer.top5_in_common for answer in measurements)
        unseen = sorted(set(range(classes)) - {answer.label for answer in measurements})

        summary = f"the top class is the same on {same} of {counted(images, 'image')}"
        faults, notes, doubt = [], unseen_note(unseen, classes, self.class_names), ""
        if tied:
            summary += f", and tied on {tied}"
            notes.insert(0, f"on {counted(tied, 'image')}, two near-equal top classes change places, which is no fault")
        if changed:
            faults.append(f"the top class has changed on {changed} of {counted(images, 'image')}")
        if not drift <= MOST_DRIFT:  # written so that NaN fails
            faults.append(f"a class's probability changes by up to {drift:.2f}, over {MOST_DRIFT}")
        if not any(answer.is_decided for answer in measurements):
            doubt = "onnxruntime gives every class the same score"
        figures = {"images": images, "top1": same / images, "top5": top5, "near_ties": tied}
        figures |= {"max_score_drift": drift}
        return Finding(figures | {"unseen_classes": unseen}, summary, changed / images + drift, faults, notes, doubt)
