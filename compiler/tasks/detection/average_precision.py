"""COCO's mean average precision, for upright and rotated boxes alike."""

from collections.abc import Sequence

import numpy as np

from onnx2cann.compiler.tasks.detection.boxes import Boxes, overlaps, same_class
from onnx2cann.lowering.ir.tensor import Array

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)


def hits(found: Boxes, true: Boxes) -> Array:
    """Returns found boxes x IOU_THRESHOLDS: whether each, in the order of their scores, claims a true box."""
    iou = overlaps(found, true) * same_class(found, true)
    claimed = np.zeros((len(found), len(IOU_THRESHOLDS)), bool)
    free = np.ones((len(IOU_THRESHOLDS), len(true)), bool)
    for index in np.flatnonzero((iou >= IOU_THRESHOLDS[0]).any(1)):
        available = iou[index] * free
        claimed[index] = available.max(1) >= IOU_THRESHOLDS
        free[claimed[index], available.argmax(1)[claimed[index]]] = False
    return claimed


def average_precisions(found: Sequence[Boxes], claimed: Sequence[Array], true: Sequence[Boxes]) -> Array:
    """Returns the mean over the true classes at each of IOU_THRESHOLDS. Each list has an item for each image."""
    order = np.argsort(-np.concatenate([boxes.scores for boxes in found]), kind="stable")
    labels, is_right = np.concatenate([boxes.labels for boxes in found])[order], np.concatenate(claimed)[order]
    results = []
    for label, count in zip(*np.unique(np.concatenate([boxes.labels for boxes in true]), return_counts=True)):
        right = is_right[labels == label].cumsum(0).T
        precision = right / np.arange(1, right.shape[1] + 1)
        envelope = np.maximum.accumulate(precision[:, ::-1], 1)[:, ::-1]
        reached = (np.searchsorted(row / count, _RECALLS) for row in right)
        results.append([np.append(row, 0)[places].mean() for row, places in zip(envelope, reached)])
    return np.asarray(np.mean(results, 0))
