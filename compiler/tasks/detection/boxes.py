"""Boxes, their geometry, and non-maximum suppression."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from onnx2cann.compiler.tasks.clues import NO_CUT_OFFS, CutOffs
from onnx2cann.lowering.ir.tensor import Array
from onnx2cann.lowering.reference import rotated

MOST_BOXES = 300  # of one image, after our own NMS
MOST_CANDIDATES = 30_000  # that go into it
_BLOCK = 128  # candidates whose overlaps are computed at once


@dataclass(frozen=True)
class Boxes:
    """Boxes of one image, in the pixels of the model's input."""

    corners: Array  # x1, y1, x2, y2; for a rotated box, before it is turned about its centre
    scores: Array
    labels: Array
    rows: Array  # where each lies in the model's output
    angles: Array | None = None

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, chosen: Array | slice | list[int]) -> "Boxes":
        angles = None if self.angles is None else self.angles[chosen]
        return Boxes(self.corners[chosen], self.scores[chosen], self.labels[chosen], self.rows[chosen], angles)

    def without(self, indices: Array) -> "Boxes":
        return self[np.delete(np.arange(len(self)), indices)]

    def by_score(self) -> "Boxes":
        return self[np.argsort(-self.scores, kind="stable")]

    @property
    def centres(self) -> Array:
        return np.asarray((self.corners[:, :2] + self.corners[:, 2:]) / 2)

    @property
    def sizes(self) -> Array:
        return np.asarray(self.corners[:, 2:] - self.corners[:, :2])

    def outlines(self) -> Array:
        """Returns boxes x four corners x (x, y)."""
        angles = np.zeros(len(self)) if self.angles is None else self.angles
        offsets = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * self.sizes[:, None] / 2
        cos, sin = np.cos(angles), np.sin(angles)
        turns = np.stack([cos, sin, -sin, cos], 1).reshape(-1, 2, 2)
        return np.asarray(self.centres[:, None] + offsets @ turns)


@dataclass(frozen=True)
class Proposals:
    """Everything that a detector gives for one image: a row for each anchor, query or finished detection."""

    image_size: tuple[int, int]  # height and width of the model's input
    corners: Array  # rows x 4
    scores: Array  # rows x classes; or only rows, where `labels` gives the class of each
    labels: Array | None = None
    angles: Array | None = None
    is_final: bool = False  # whether the rows need no NMS
    cut_offs: CutOffs = NO_CUT_OFFS  # what the model has applied to final rows
    keypoints: Array | None = None  # rows x points x (x, y), in pixels
    extras: Array | None = None  # rows x any other values, such as the confidences of keypoints
    masks: Callable[[Boxes], Array] | None = None  # gives a plane of truth values for each of some boxes

    @property
    def classes(self) -> int | None:
        return self.scores.shape[1] if self.labels is None else None

    @property
    def is_normalised(self) -> bool:
        """Whether the coordinates are shares of the image, and not pixels."""
        return bool(self.corners.size and 0 < abs(self.corners).max() <= 2)

    def scaled_to_pixels(self) -> "Proposals":
        height, width = self.image_size
        keypoints = None if self.keypoints is None else self.keypoints * (width, height)
        return replace(self, corners=self.corners * (width, height, width, height), keypoints=keypoints)

    def candidates(self, least_score: float) -> Boxes:
        """Returns a box for every row and class whose score is over `least_score`."""
        if self.labels is not None:
            return self._best(least_score)
        rows, labels = np.nonzero(self.scores > least_score)
        return self._boxes(rows, self.scores[rows, labels], labels).by_score()[:MOST_CANDIDATES]

    def detections(self, confidence: float, nms_iou: float) -> Boxes:
        """Returns what an application would show, best first: one class for each row, after NMS where that is due."""
        best = self._best(confidence)
        return best if self.is_final else suppress(best[:MOST_CANDIDATES], nms_iou)

    def _best(self, least_score: float) -> Boxes:
        scores = self.scores if self.labels is not None else self.scores.max(1)
        rows = np.flatnonzero(scores > least_score)
        labels = self.scores[rows].argmax(1) if self.labels is None else self.labels[rows]
        return self._boxes(rows, scores[rows], labels).by_score()

    def _boxes(self, rows: Array, scores: Array, labels: Array) -> Boxes:
        angles = None if self.angles is None else self.angles[rows].astype(float)
        whole = np.nan_to_num(labels).astype(np.int64)
        return Boxes(self.corners[rows].astype(float), scores.astype(float), whole, rows, angles)


def corners_of(centres_and_sizes: Array) -> Array:
    centres, sizes = centres_and_sizes[..., :2], centres_and_sizes[..., 2:4]
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], -1)


def intersections(these: Boxes, those: Boxes) -> Array:
    """Returns the area that each pair shares, as upright boxes."""
    a, b = these.corners.T[:, :, None], those.corners.T[:, None]
    width, height = (np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(0)
    return np.asarray(width * height)


def overlaps(these: Boxes, those: Boxes) -> Array:
    """Returns the IoU of each pair, whatever their classes. Two equal boxes without an area have 1."""
    common = intersections(these, those)
    union = these.sizes.prod(1)[:, None] + those.sizes.prod(1) - common
    if these.angles is None or those.angles is None:
        iou = common / np.maximum(union, 1e-12)
    else:
        first = np.column_stack([these.centres, these.sizes, these.angles])
        second = np.column_stack([those.centres, those.sizes, those.angles])
        iou = rotated.overlaps(first, second, True)
    iou = np.nan_to_num(iou)
    for flat in np.flatnonzero(these.sizes.min(1) <= 0):
        iou[flat, (those.corners == these.corners[flat]).all(1)] = 1
    return np.asarray(iou)


def same_class(these: Boxes, those: Boxes) -> Array:
    return np.asarray(these.labels[:, None] == those.labels)


def suppress(boxes: Boxes, threshold: float) -> Boxes:
    """Applies non-maximum suppression within each class, to boxes that are sorted by score."""
    kept = np.empty(0, np.int64)
    for start in range(0, len(boxes), _BLOCK):
        if len(kept) >= MOST_BOXES:
            break
        block, earlier = boxes[start : start + _BLOCK], boxes[kept]
        alive = ~np.asarray(((overlaps(block, earlier) > threshold) & same_class(block, earlier)).any(1))
        beats = np.triu((overlaps(block, block) > threshold) & same_class(block, block), 1)
        for index in np.flatnonzero(beats.any(1)):
            if alive[index]:
                alive &= ~beats[index]
        kept = np.append(kept, start + np.flatnonzero(alive))
    return boxes[kept[:MOST_BOXES]]
