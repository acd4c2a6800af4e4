"""Both sides' figures against the user's labels, the drop between them, and how sure that is."""

import math
import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from onnx2cann.compiler.compare.decode import Decoding
from onnx2cann.compiler.compare.score.outcome import Sides
from onnx2cann.compiler.data.labels.truth import Categories, Labels, Truth
from onnx2cann.compiler.tasks.metric import AnyMetric, Figures, possible_numberings
from onnx2cann.compiler.tasks.words import listed
from onnx2cann.errors import Error
from onnx2cann.lowering.ir.tensor import Array
from onnx2cann.passes.pictures.placement import Placement

RESAMPLINGS = 400
_WRONG_FEED = (
    "so the preprocessing or the numbering of the classes is wrong: check --preset, --bgr, --scale, --mean and --std, "
    "and that the labels number the classes as the model does"
)


class Grades(NamedTuple):
    compiled: Any
    reference: Any


@dataclass(frozen=True)
class Grader:
    """Holds one task's results against labels, in each way in which the model may number their classes."""

    task: int  # its position among the tasks
    metrics: tuple[AnyMetric, ...]
    categories: Categories
    classes: int | None  # how many the model has

    @classmethod
    def for_labels(cls, labels: Labels, decoding: Decoding, sides: Sequence[Sides], keeps_results: bool) -> "Grader":
        for position, task in enumerate(decoding.tasks):
            if task.metric and task.results == labels.results:
                classes = task.class_count(sides[position].want[0])
                numberings = possible_numberings(labels.categories, classes, task.class_names)
                metrics = tuple(task.metric(numbering, keeps_results) for numbering in numberings)
                return cls(position, metrics, labels.categories, classes)
        found = " and ".join(task.results for task in decoding.tasks) or "nothing that we recognise"
        cause = f"{labels.path} labels {labels.results}, but the model gives {found}"
        raise Error(cause, "say what its outputs hold with --task or --decoder, or give other labels")

    @np.errstate(all="ignore")
    def grade(self, sides: Sequence[Sides], truth: Truth, placement: Placement, stem: str) -> tuple[Grades, ...]:
        """A batch holds the same picture in each of its places, and the samples take turns in which one is graded."""
        got, want = sides[self.task]
        if got is None:
            return ()
        place = zlib.crc32(os.fsencode(stem)) % len(want)
        return tuple(Grades(*(m.grade(side[place], truth, placement) for side in (got, want))) for m in self.metrics)


@dataclass(frozen=True)
class Labelled:
    metric: AnyMetric
    grades: list[Any]  # the program's, by sample
    reference: Figures  # the first weighting is the set itself, and the others are its resamplings
    compiled: Figures
    class_names: dict[int, str]
    model_classes: int | None
    listed_classes: int  # 0 if the labels do not list theirs

    @property
    def name(self) -> str:
        return next(iter(self.reference.by_name))

    @property
    def drop(self) -> float:
        return float(self._drops[0])

    @property
    def interval(self) -> list[float]:
        """The central 95% of the drops, when the samples are drawn again, the same for both sides."""
        drops = self._drops[1:][~np.isnan(self._drops[1:])]
        return np.percentile(drops, (2.5, 97.5)).tolist() if len(drops) else [self.drop, self.drop]

    @property
    def _drops(self) -> Array:
        return np.asarray(self.reference.by_name[self.name] - self.compiled.by_name[self.name])

    @property
    def doubt(self) -> str:
        if np.isnan(self.drop):
            return "the labels hold nothing to find"
        if not self.metric.is_near_zero(self.reference):
            return self._doubt_of_the_order()
        figures = " and ".join(f"{name} {values[0]:.3f}" for name, values in self.reference.by_name.items())
        return f"onnxruntime itself scores only {figures} on these labels, {_WRONG_FEED}"

    @property
    def notes(self) -> list[str]:
        limit = self.model_classes or math.inf
        lacking = [self._name_of(label) for label in self.reference.by_class if not 0 <= label < limit]
        return (
            [f"the model has no class for the labels' {listed(lacking)}, so both sides score 0 there"]
            if lacking
            else []
        )

    def _doubt_of_the_order(self) -> str:
        """A missing folder, or a choice among the model's classes, shifts all the classes that follow."""
        if self.metric.numbering or not 0 < self.listed_classes < (self.model_classes or 0):
            return ""
        missed = [self._name_of(label) for label, values in self.reference.by_class.items() if values[0] == 0]
        if not missed:
            return ""
        return (
            f"the labels list {self.listed_classes} of the model's {self.model_classes} classes, and onnxruntime "
            f"scores 0 for {listed(missed)}, so their numbers may differ: list every class, or give each a folder, "
            "even an empty one"
        )

    def _name_of(self, label: int) -> str:
        return f"'{self.class_names[label]}'" if label in self.class_names else f"class {label}"

    @property
    def sentence(self) -> str:
        before, after = (side.by_name[self.name][0] for side in (self.reference, self.compiled))
        change = "a drop" if self.drop >= 0 else "a gain"
        return f"{self.name} goes from {before:.4f} to {after:.4f}, {change} of {abs(self.drop):.4f}"

    def to_dict(self) -> dict[str, Any]:
        def row(reference: Array, compiled: Array) -> dict[str, float]:
            before, after = float(reference[0]), float(compiled[0])
            return {"reference": before, "compiled": after, "drop": before - after}

        by_name = {name: row(values, self.compiled.by_name[name]) for name, values in self.reference.by_name.items()}
        classes = [
            {"class": label, "name": self.class_names.get(label, str(label))}
            | row(values, self.compiled.by_class[label])
            for label, values in self.reference.by_class.items()
            if not np.isnan(values[0])
        ]
        return {
            "metric": self.name,
            **by_name.pop(self.name),
            "interval": self.interval,
            "samples": len(self.grades),
            "other_metrics": by_name,
            "classes": sorted(classes, key=lambda row: -row["drop"]),
        }


def conclude_labelled(
    grader: Grader, samples: Sequence[Sequence[Grades]], class_names: Sequence[str], resamplings: int = RESAMPLINGS
) -> Labelled:
    """Of several ways of numbering the classes, the one by which the oracle scores best is the model's."""
    count = len(samples)
    weights = np.ones((1 + resamplings, count), np.float32)
    rng = np.random.default_rng(0)
    for row in weights[1:]:
        row[:] = np.bincount(rng.integers(0, count, count), minlength=count)

    def score_of_the_oracle(way: int) -> float:
        grades = [sample[way].reference for sample in samples]
        [first, *_] = grader.metrics[way].figures(grades, grades, weights[:1]).by_name.values()
        return float(np.nan_to_num(first[0]))

    way = max(range(len(grader.metrics)), key=score_of_the_oracle) if grader.metrics[1:] else 0
    metric, names = grader.metrics[way], grader.categories.names
    compiled, reference = [sample[way].compiled for sample in samples], [sample[way].reference for sample in samples]
    return Labelled(
        metric=metric,
        grades=compiled,
        reference=metric.figures(reference, reference, weights),
        compiled=metric.figures(compiled, reference, weights),
        class_names=dict(enumerate(class_names)) | dict(zip(metric.numbering or range(len(names)), names)),
        model_classes=grader.classes,
        listed_classes=len(names),
    )
