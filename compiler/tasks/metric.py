"""What a figure against the user's labels is made of."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from onnx2cann.compiler.data.labels.truth import Categories, Truth
from onnx2cann.compiler.placement import Placement
from onnx2cann.lowering.ir.tensor import Array

Result = TypeVar("Result")  # what a task decodes for one image
Grade = TypeVar("Grade")  # how one side's result compares with the labels; small, and able to cross to another process


class Figures(NamedTuple):
    """One side's figures, for each of several weightings of the images."""

    by_name: dict[str, Array]  # the first is the one that a release is gated on
    by_class: dict[int, Array]  # the first figure, for each class in the labels


@dataclass(frozen=True)
class Metric(ABC, Generic[Result, Grade]):
    """`numbering` gives the model's class for each category of the labels. Without it, they have the same numbers."""

    numbering: tuple[int, ...] = ()
    keeps_results: bool = False  # whether a grade also holds what `--save-boxes` writes

    near_zero: ClassVar[float] = 0.05

    @abstractmethod
    def grade(self, result: Result, truth: Truth, placement: Placement) -> Grade: ...

    @abstractmethod
    def figures(self, grades: Sequence[Grade], reference: Sequence[Grade], weights: Array) -> Figures:
        """`weights` says, for each resampling, how often each image counts. `reference` has the oracle's grades."""

    def is_near_zero(self, figures: Figures) -> bool:
        return not next(iter(figures.by_name.values()))[0] >= self.near_zero

    def classes_of(self, categories: Array) -> Array:
        return np.array(self.numbering)[categories] if self.numbering else categories


AnyMetric = Metric[Any, Any]


def possible_numberings(categories: Categories, classes: int | None, names: Sequence[str]) -> list[tuple[int, ...]]:
    """Returns the ways in which a model with so many classes, and perhaps their names, may number the categories."""
    own = [name.strip().lower() for name in names]
    theirs = [name.strip().lower() for name in categories.names]
    if theirs and set(theirs) <= set(own) and len(set(own)) == len(own):
        return [tuple(map(own.index, theirs))]
    in_order = tuple(range(len(theirs)))
    ids = categories.ids
    if not ids and theirs and all(name.isdecimal() and len(name) < 7 for name in theirs):
        ids = tuple(map(int, theirs))
    if not ids:
        return [()]
    shifted = [tuple(number - shift for number in ids) for shift in (0, 1)]
    fitting = [numbers for numbers in shifted if min(numbers) >= 0 and (classes is None or max(numbers) < classes)]
    return list(dict.fromkeys([in_order, *fitting]))


def mean_of_those_present(values: Array, axis: int) -> Array:
    """Returns the mean without the NaNs, or NaN where there is nothing else."""
    is_present = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(is_present, values, 0).sum(axis) / is_present.sum(axis))
