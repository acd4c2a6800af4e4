"""Geometry and scoring of detections.

A box is a row of x1, y1, x2, y2, score and class; then perhaps its row in the output, and its angle.
"""

from collections.abc import Sequence

import numpy as np

from onnx2cann.lowering.ir.tensor import Array
from onnx2cann.lowering.reference import rotated

SCORE, CLASS, ROW, ANGLE = 4, 5, 6, 7
IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)


def as_boxes(place: Array, score: Array, label: Array, row: Array, angle: Array | None, centred: bool) -> Array:
    corners = np.hstack([place[:, :2] - place[:, 2:] / 2, place[:, :2] + place[:, 2:] / 2]) if centred else place
    return np.column_stack([corners, score, label, row, *([] if angle is None else [angle])])


def _turned(boxes: Array) -> Array:
    return np.column_stack([(boxes[:, :2] + boxes[:, 2:4]) / 2, boxes[:, 2:4] - boxes[:, :2], boxes[:, ANGLE]])


def outline(box: Array) -> Array:
    """Its four corners."""
    angle = box[ANGLE] if len(box) > ANGLE else 0
    offsets = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * (box[2:4] - box[:2]) / 2
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    return np.asarray((box[:2] + box[2:4]) / 2 + offsets @ turn)


def overlaps(these: Array, those: Array) -> Array:
    """The IoU of each pair; 0 for boxes of different classes, and 1 for the same empty box."""
    (left, top, right, bottom, _, label), (x1, y1, x2, y2, _, other_label) = these.T[:ROW, :, None], those.T[:ROW]
    width, height = np.minimum(right, x2) - np.maximum(left, x1), np.minimum(bottom, y2) - np.maximum(top, y1)
    common = np.maximum(width, 0) * np.maximum(height, 0)
    union = (right - left) * (bottom - top) + (x2 - x1) * (y2 - y1) - common
    same = (left == x1) & (top == y1) & (right == x2) & (bottom == y2)
    iou = common / np.maximum(union, 1e-12)
    if these.shape[1] > ANGLE:
        iou, same = rotated.overlaps(_turned(these), _turned(those), True), same & (union == 0)
    return np.where(label == other_label, np.where(same, 1, iou), 0)


def by_score(boxes: Array) -> Array:
    return boxes[np.argsort(-boxes[:, SCORE], kind="stable")]


def suppress(boxes: Array, threshold: float, most: int) -> Array:
    """Non-maximum suppression within each class."""
    boxes, kept = by_score(boxes), list[int]()
    alive = np.ones(len(boxes), bool)
    while len(kept) < most and alive.any():
        kept.append(best := int(alive.argmax()))
        rivals = np.flatnonzero(alive & (boxes[:, CLASS] == boxes[best, CLASS]))
        alive[rivals] = overlaps(boxes[best][None], boxes[rivals])[0] <= threshold
        alive[best] = False
    return boxes[kept]


def match(iou: Array, threshold: float) -> Array:
    """For each found box in turn, the free true box that it overlaps most, or -1."""
    free, partners = np.ones(iou.shape[1], bool), np.full(len(iou), -1)
    for index in np.flatnonzero((iou >= threshold).any(1)):
        best = np.argmax(iou[index] * free)
        if free[best] and iou[index, best] >= threshold:
            partners[index], free[best] = best, False
    return partners


def average_precisions(images: Sequence[tuple[Array, Array]]) -> Array:
    """COCO's mean average precision at each of IOU_THRESHOLDS, from (found by score, true) boxes of each image."""
    found, true = (np.concatenate(side) for side in zip(*images))
    ious = [overlaps(*image) for image in images]
    hits = np.concatenate([np.stack([match(iou, t) >= 0 for t in IOU_THRESHOLDS], 1) for iou in ious])
    order = np.argsort(-found[:, SCORE], kind="stable")
    results = []
    for label, count in zip(*np.unique(true[:, CLASS], return_counts=True)):
        right = hits[order][found[order, CLASS] == label].cumsum(0).T
        precision = np.maximum.accumulate((right / np.arange(1, right.shape[1] + 1))[:, ::-1], 1)[:, ::-1]
        reached = (np.searchsorted(row / count, np.linspace(0, 1, 101)) for row in right)
        results.append([np.append(row, 0)[places].mean() for row, places in zip(precision, reached)])
    return np.asarray(np.mean(results, 0))
