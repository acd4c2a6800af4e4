"""What a figure against the user's labels is made of."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from onnx2cann.compiler.data.labels.truth import Categories, Truth
from onnx2cann.lowering.ir.tensor import Array
from onnx2cann.passes.pictures.placement import Placement

Result = TypeVar("Result")  # what a task decodes for one image
Grade = TypeVar("Grade")  # how one side's result compares with the labels; small, and able to cross to another process
Numbering = tuple[int, ...]  # the model's class for each category; negative for one that the model lacks

_COCO_IDS = tuple(number for number in range(1, 91) if number not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83))


class Figures(NamedTuple):
    """One side's figures, for each of several weightings of the images."""

    by_name: dict[str, Array]  # the first is the one that a release is gated on
    by_class: dict[int, Array]  # the first figure, for each class in the labels


@dataclass(frozen=True)
class Metric(ABC, Generic[Result, Grade]):
    """`numbering` gives the model's class for each category of the labels. Without it, they have the same numbers."""

    numbering: Numbering = ()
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


def possible_numberings(categories: Categories, classes: int | None, names: Sequence[str]) -> list[Numbering]:
    """Returns the ways in which a model with so many classes, and perhaps their names, may number the categories."""
    own = [name.strip().lower() for name in names]
    theirs = [name.strip().lower() for name in categories.names]
    by_name = _positions(theirs, own) if len(set(own)) == len(own) else ()
    if by_name and min(by_name) >= 0:
        return [by_name]
    ids = categories.ids
    if not ids and theirs and all(name.isdecimal() and len(name) < 7 for name in theirs):
        ids = tuple(map(int, theirs))
    ways = _by_ids(ids, classes) if ids else _by_order(len(theirs), classes)
    if by_name and max(by_name) >= 0:
        ways.append(by_name)
    return list(dict.fromkeys(ways))


def _by_ids(ids: tuple[int, ...], classes: int | None) -> list[Numbering]:
    """Roboflow lists a category 0 that holds nothing, so counting from 1 may leave one without a class."""
    shifted = [tuple(number - shift for number in ids) for shift in (0, 1)]
    ways = [tuple(range(len(ids))), *(way for way in shifted if classes is None or max(way) < classes)]
    if classes in (None, len(_COCO_IDS)) and max(ids) <= _COCO_IDS[-1] + 1:
        ways.append(_positions(ids, _COCO_IDS))
    return ways


def _by_order(count: int, classes: int | None) -> list[Numbering]:
    ways: list[Numbering] = [()]
    if (count and classes is None) or (count, classes) == (1000, 1001):  # the first class may be the background
        ways.append(tuple(range(1, count + 1)))
    if count == len(_COCO_IDS) and (classes is None or classes >= _COCO_IDS[-1]):
        ways += [_COCO_IDS, tuple(number - 1 for number in _COCO_IDS)]
    return ways


def _positions(items: Sequence[object], among: Sequence[object]) -> Numbering:
    places = {item: index for index, item in enumerate(among)}
    return tuple(places.get(item, -1 - index) for index, item in enumerate(items))


def mean_of_those_present(values: Array, axis: int) -> Array:
    """Returns the mean without the NaNs, or NaN where there is nothing else."""
    is_present = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(is_present, values, 0).sum(axis) / is_present.sum(axis))
