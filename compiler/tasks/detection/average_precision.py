"""COCO's average precision, for upright and rotated boxes alike, and for any weighting of the images."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from onnx2cann.compiler.tasks.detection.boxes import Boxes, intersections, overlaps, same_class
from onnx2cann.lowering.ir.tensor import Array

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_BITS = 1 << np.arange(len(IOU_THRESHOLDS), dtype=np.uint16)
_RECALLS = np.linspace(0, 1, 101)
_MOST_AT_ONCE = 1 << 20  # numbers in one temporary array
_CLAIM = np.dtype([("score", np.float32), ("label", np.int32), ("hits", np.uint16), ("ignored", np.uint16)])


class Claims(NamedTuple):
    """One image's found boxes, each with a bit for each IoU threshold, and the classes of its true boxes."""

    found: Array
    true_labels: Array


def claims(found: Boxes, true: Boxes, crowds: Boxes | None = None) -> Claims:
    """Lets each found box, in the order of their scores, claim a true one. One that lies in a crowd is ignored."""
    iou = overlaps(found, true) * same_class(found, true)
    hits = np.zeros((len(found), len(IOU_THRESHOLDS)), bool)
    free = np.ones((len(IOU_THRESHOLDS), len(true)), bool)
    for index in np.flatnonzero((iou >= IOU_THRESHOLDS[0]).any(1)):
        available = iou[index] * free
        hits[index] = available.max(1) >= IOU_THRESHOLDS
        free[hits[index], available.argmax(1)[hits[index]]] = False
    rows = np.zeros(len(found), _CLAIM)
    rows["score"], rows["label"], rows["hits"] = found.scores, found.labels, hits @ _BITS
    if crowds:
        common = intersections(found, crowds) * same_class(found, crowds)
        inside = common.max(1) / found.sizes.prod(1).clip(1e-12)
        rows["ignored"] = ((inside[:, None] >= IOU_THRESHOLDS) & ~hits) @ _BITS
    return Claims(rows, true.labels.astype(np.int32))


def average_precisions(images: Sequence[Claims], weights: Array) -> dict[int, Array]:
    """Returns weightings x IOU_THRESHOLDS for each true class; NaN where a weighting leaves none of its boxes."""
    found = np.concatenate([image.found for image in images])
    true = np.concatenate([image.true_labels for image in images])
    numbers = np.arange(len(images), dtype=np.int32)
    found_in = numbers.repeat([len(image.found) for image in images])
    true_in = numbers.repeat([len(image.true_labels) for image in images])
    precisions = {}
    for label in np.unique(true).tolist():
        own = np.flatnonzero(found["label"] == label)
        own = own[np.argsort(-found["score"][own], kind="stable")]
        parts = np.array_split(weights, min(len(weights) * len(own) // _MOST_AT_ONCE + 1, len(weights)))
        results = [_of_one_class(found[own], w[:, found_in[own]], w[:, true_in[true == label]].sum(1)) for w in parts]
        precisions[label] = np.concatenate(results)
    return precisions


def _of_one_class(found: Array, weights: Array, true_counts: Array) -> Array:
    """`weights` has a column for each found box. Precision peaks at hits, so the other boxes are only counted."""
    counted = weights.cumsum(1)
    telling = np.flatnonzero(found["hits"] | found["ignored"])
    found, weights, counted = found[telling], weights[:, telling], counted[:, telling]
    results = []
    for bit in _BITS:
        right = (weights * (found["hits"] & bit != 0)).cumsum(1)
        ignored = (weights * (found["ignored"] & bit != 0)).cumsum(1)
        precision = right / np.maximum(counted - ignored, 1)
        envelope = np.maximum.accumulate(precision[:, ::-1], 1)[:, ::-1]
        reached = np.searchsorted(_RECALLS, right / np.maximum(true_counts, 1)[:, None], "right")
        results.append((envelope * np.diff(reached, prepend=0)).sum(1) / len(_RECALLS))
    return np.where(true_counts[:, None] > 0, np.column_stack(results), np.nan)
