"""A segmenter's mIoU and Dice against labelled masks, at the resolution of the photo or the volume itself."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from onnx2cann.compiler.data.labels.folders import UNLABELLED, read_mask
from onnx2cann.compiler.data.labels.truth import TURNED_PHOTO, TrueMask, Truth
from onnx2cann.compiler.tasks.masks.changes import count_labels
from onnx2cann.compiler.tasks.masks.layouts import Masks
from onnx2cann.compiler.tasks.metric import Figures, Metric, mean_of_those_present
from onnx2cann.errors import Error
from onnx2cann.lowering.ir.tensor import Array
from onnx2cann.passes.pictures.placement import Placement


class MaskGrade(NamedTuple):
    counts: Array  # a row for each class that occurs: the class, and its true, found and shared pixels
    is_volume: bool


class Overlap(Metric[Masks, MaskGrade]):
    def grade(self, result: Masks, truth: Truth, placement: Placement) -> MaskGrade:
        assert isinstance(truth, TrueMask)
        if len(result) > 1:
            cause = "the model's channels are separate masks, which one map of classes cannot label"
            raise Error(cause, "merge them into one map with --decoder")
        found = placement.labels_in_source(result[0].labels)
        true = read_mask(truth.path, result[0].classes) if truth.path else np.zeros(found.shape, np.uint8)
        if true.shape != found.shape:
            cause = f"{truth.path} has the size {list(true.shape)}, but its sample has {list(found.shape)}"
            is_turned = found.ndim == 2 and true.shape == found.shape[::-1]
            raise Error(cause, TURNED_PHOTO if is_turned else "give each sample a mask of its own size")
        is_labelled = true != UNLABELLED
        sides = [count_labels(labels) for labels in (true[is_labelled], found[is_labelled])]
        sides.append(count_labels(true[is_labelled & (true == found)]))
        rows = [[label, *(side[label] for side in sides)] for label in sides[0] | sides[1]]
        return MaskGrade(np.array(rows, np.int64).reshape(-1, 4), is_volume=found.ndim > 2)

    def figures(self, grades: Sequence[MaskGrade], reference: Sequence[MaskGrade], weights: Array) -> Figures:
        """Both sides count the same classes, or one stray pixel of another would add a class of 0 to one mean."""
        classes = np.unique(np.concatenate([grade.counts[:, 0] for grade in reference]))
        true, found, shared = _table(grades, classes)
        is_counted = weights @ _table(reference, classes)[:2].sum(0) > 0
        ious = np.where(is_counted, weights @ shared / np.maximum(weights @ (true + found - shared), 1), np.nan)

        # Dice is taken case by case, over the foreground classes that each case holds.
        dices = np.where((true > 0) & (classes != 0), 2 * shared / np.maximum(true + found, 1), np.nan)
        figures = {"mIoU": mean_of_those_present(ious, 1), "Dice": _weighted(mean_of_those_present(dices, 1), weights)}
        by_class = ious
        if grades[0].is_volume:
            figures, by_class = dict(reversed(figures.items())), _weighted(dices, weights)
        labelled = [(int(label), by_class[:, index]) for index, label in enumerate(classes) if true[:, index].any()]
        return Figures(figures, dict(labelled))

    def is_near_zero(self, figures: Figures) -> bool:
        """The background alone would keep the mIoU well above zero."""
        return not figures.by_name["Dice"][0] >= self.near_zero


def _table(grades: Sequence[MaskGrade], classes: Array) -> Array:
    """Returns the true, found and shared pixels, each as images x classes."""
    table = np.zeros((3, len(grades), len(classes)))
    for image, grade in enumerate(grades):
        counts = grade.counts[np.isin(grade.counts[:, 0], classes)]
        table[:, image, np.searchsorted(classes, counts[:, 0])] = counts[:, 1:].T
    return table


def _weighted(values: Array, weights: Array) -> Array:
    """Returns the weighted means over the images that have a value."""
    with np.errstate(invalid="ignore"):
        return np.asarray(weights @ np.nan_to_num(values) / (weights @ ~np.isnan(values)))
