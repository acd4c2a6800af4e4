"""Damage to a detector's outputs, and a measure of it that rests on OpenCV's NMS and pycocotools' IoU."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np
from pycocotools import mask as coco

from benchmarks.verdict.damage import Damage, Outputs
from onnx2cann.caching import cached_property

CONFIDENCE, NMS_IOU = 0.25, 0.45


@dataclass(frozen=True)
class Rows:
    """One image's anchors or queries, in pixels."""

    centres: np.ndarray
    sizes: np.ndarray
    scores: np.ndarray  # rows x classes

    @cached_property
    def rectangles(self):
        """In C order, which pycocotools assumes without checking."""
        return np.ascontiguousarray(np.hstack([self.centres - self.sizes / 2, self.sizes]), float)

    def near(self, row):
        """The rows that see the same object as this one."""
        return coco.iou(self.rectangles, self.rectangles[[row]], [0])[:, 0] > 0.3


@dataclass(frozen=True)
class Detector:
    read: Callable[[Outputs], Rows]
    write: Callable[[Rows, Outputs], Outputs]
    needs_nms: bool = True
    has_classes: bool = True

    def shown(self, rows: Rows):
        """The rows that an application shows, the best first."""
        best = rows.scores.max(1)
        over = np.flatnonzero(best > CONFIDENCE)
        if self.needs_nms and len(over):
            labels = rows.scores[over].argmax(1)
            over = over[cv2.dnn.NMSBoxesBatched(rows.rectangles[over], best[over], labels, CONFIDENCE, NMS_IOU)]
        return over[np.argsort(-best[over])]

    def harm(self, got: list[Outputs], want: list[Outputs]) -> str:
        pairs = [(self.read(ours), self.read(theirs)) for ours, theirs in zip(got, want)]
        sides = [*pairs, *(pair[::-1] for pair in pairs)]
        if not all(self._has_partners(own, other, score=0.35, iou=0.7, pixels=3, drift=0.15) for own, other in sides):
            return "broken"
        if all(self._has_partners(own, other, score=0, iou=0.95, pixels=1, drift=0.015) for own, other in sides):
            return "sound"
        return "grey"

    def _has_partners(self, own: Rows, other: Rows, *, score, iou, pixels, drift) -> bool:
        """Whether each box that is shown with at least that score has a row of its class so near on the other side."""
        for row in self.shown(own):
            label, rectangle = own.scores[row].argmax(), own.rectangles[[row]]
            if own.scores[row, label] < score:
                continue
            candidates = other.rectangles[abs(other.scores[:, label] - own.scores[row, label]) <= drift]
            if not len(candidates):
                return False
            if coco.iou(candidates, rectangle, [0]).max() < iou and abs(candidates - rectangle).max(1).min() > pixels:
                return False
        return True

    def damages(self) -> list[Damage]:
        def everywhere(change):
            return lambda samples, strength: [self.write(change(self.read(y), strength), y) for y in samples]

        def on_one_object(change, score_of=lambda strength: 0.6):
            def plant(samples, strength):
                images = [self.read(outputs) for outputs in samples]
                boxes = [(index, row) for index, rows in enumerate(images) for row in self.shown(rows)]
                index, row = min(boxes, key=lambda box: abs(images[box[0]].scores[box[1]].max() - score_of(strength)))
                changed = self.write(change(images[index], row, strength), samples[index])
                return [*samples[:index], changed, *samples[index + 1 :]]

            return plant

        return [
            Damage("all boxes moved, in pixels", (0.1, 0.5, 1, 2, 4, 8, 28), everywhere(_shifted)),
            Damage("all boxes grown, as a share", (0.005, 0.02, 0.05, 0.1, 0.25), everywhere(_grown)),
            Damage("all scores faded, as a share", (0.005, 0.02, 0.05, 0.1, 0.25, 0.5), everywhere(_faded)),
            Damage("x and y swapped", (1,), everywhere(_transposed)),
            Damage("one box moved, as a share of its width", (0.01, 0.05, 0.1, 0.2, 0.5), on_one_object(_one_moved)),
            Damage("one box lost, by its score", (0.26, 0.3, 0.4, 0.6, 0.9), on_one_object(_lost, lambda s: s)),
            Damage("one box added, by its score", (0.2, 0.27, 0.4, 0.9), on_one_object(_ghost)),
            *([Damage("one box in another class", (1,), on_one_object(_relabelled))] if self.has_classes else []),
        ]


def _shifted(rows, pixels):
    return replace(rows, centres=rows.centres + np.array([pixels, 0]))


def _grown(rows, share):
    return replace(rows, sizes=rows.sizes * (1 + share))


def _faded(rows, share):
    return replace(rows, scores=rows.scores * (1 - share))


def _transposed(rows, _):
    return replace(rows, centres=rows.centres[:, ::-1], sizes=rows.sizes[:, ::-1])


def _one_moved(rows, row, share):
    return replace(rows, centres=rows.centres + np.outer(rows.near(row), [share * rows.sizes[row, 0], 0]))


def _lost(rows, row, _):
    return replace(rows, scores=rows.scores * np.where(rows.near(row), 0.01, 1)[:, None])


def _ghost(rows, _, score):
    scores = rows.scores.copy()
    scores[scores.max(1).argmin(), 0] = score
    return replace(rows, scores=scores)


def _relabelled(rows, row, _):
    return replace(rows, scores=np.where(rows.near(row)[:, None], np.roll(rows.scores, 1, 1), rows.scores))
