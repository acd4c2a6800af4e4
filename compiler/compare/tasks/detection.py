"""Judges a detector by its boxes, with the oracle's as the truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from onnx2cann.compiler.compare.tasks.base import Finding, Outputs, Task
from onnx2cann.compiler.compare.tasks.boxes import SCORE, average_precisions, by_score, match, overlaps, suppress
from onnx2cann.compiler.compare.tasks.decoder import Decoder
from onnx2cann.compiler.compare.tasks.drawing import draw_detections
from onnx2cann.lowering.ir.tensor import Array

CONFIDENCE, NMS_IOU, MOST_BOXES, MATCH_IOU = 0.25, 0.45, 300, 0.5
TIE_SCORE, TIE_IOU = 0.03, 0.85  # a box is a near tie if the other side had a candidate this close to it
MOST_LOST, LEAST_IOU, MOST_DRIFT = 0.02, 0.9, 0.02
MOST_KEYPOINT_SHIFT, LEAST_DIAGONAL = 0.02, 50  # a share of the diagonal, which counts as at least so many pixels


class ImageResult(NamedTuple):
    found: Array
    true: Array
    measures: dict[str, Array]  # each has a number for every matched pair
    missed: int
    extra: int
    tied: int


@dataclass(frozen=True)
class Detection(Task):
    head: Decoder

    name = "detection"

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.head.names

    def select(self, outputs: Outputs) -> Outputs:
        return outputs

    def fits(self, got: Outputs, want: Outputs) -> bool:
        return self.head.fits(got, want)

    def align(self, got: Outputs, want: Outputs) -> Outputs:
        return self.head.align(got, want)

    def rest_error(self, got: Outputs, want: Outputs) -> float:
        return self.head.rest_error(got, want)

    def detect(self, outputs: Outputs) -> list[tuple[Array, Array]]:
        """For each image, its detections, and every candidate that came near to being one."""
        results = []
        for best, candidates in self.head.decode(outputs, CONFIDENCE - TIE_SCORE):
            sure = best[best[:, SCORE] > CONFIDENCE]
            results.append((by_score(sure) if self.head.is_final else suppress(sure, NMS_IOU, MOST_BOXES), candidates))
        return results

    @np.errstate(all="ignore")
    def measure(self, got: Outputs, want: Outputs) -> list[ImageResult]:
        results = []
        for image, ((found, ours), (true, theirs)) in enumerate(zip(self.detect(got), self.detect(want))):
            iou = overlaps(found, true)
            partners = match(iou, MATCH_IOU)
            paired = np.flatnonzero(partners >= 0)
            lone = [np.delete(true, partners[paired], 0), np.delete(found, paired, 0)]
            room = MOST_BOXES
            if self.head.is_final:  # no NMS could have dropped a twin, so a box that is matched cannot be one
                room = max(self.head.room(got), self.head.room(want))
                ours, theirs = np.delete(by_score(ours), paired, 0), np.delete(by_score(theirs), partners[paired], 0)
                if not len(ours) and not len(theirs):  # the model may itself cut at our confidence
                    lone = [boxes[boxes[:, SCORE] > CONFIDENCE + TIE_SCORE / 3] for boxes in lone]
            missed, extra = _unexplained(lone[0], ours, found, room), _unexplained(lone[1], theirs, true, room)
            tied = len(found) + len(true) - 2 * len(paired) - missed - extra
            measures = self._measure_pairs(got, want, image, found[paired], true[partners[paired]])
            measures["iou"] = iou[paired, partners[paired]]
            results.append(ImageResult(found, true, measures, missed, extra, tied))
        return results

    def _measure_pairs(self, got: Outputs, want: Outputs, image: int, found: Array, true: Array) -> dict[str, Array]:
        """How the scores, masks and keypoints of matched boxes differ."""
        head, measures = self.head, {"drift": abs(found[:, SCORE] - true[:, SCORE])}
        if (masks := head.masks(got, image, found)) is not None:
            true_masks = head.masks(want, image, true)
            either = (masks | true_masks).sum((1, 2))
            measures["mask"] = np.where(either, (masks & true_masks).sum((1, 2)) / either, 1)
        if (points := head.keypoints(got, image, found)) is not None:
            distances = np.linalg.norm(points - head.keypoints(want, image, true), axis=-1).mean(1)
            measures["keypoint"] = distances / np.hypot(*(true[:, 2:4] - true[:, :2]).T).clip(LEAST_DIAGONAL)
        return measures

    @np.errstate(all="ignore")
    def conclude(self, measurements: Sequence[list[ImageResult]]) -> Finding:
        images = [image for sample in measurements for image in sample]
        boxes = sum(len(image.true) for image in images)
        missed, extra, tied = (sum(getattr(image, name) for image in images) for name in ("missed", "extra", "tied"))
        measures = {name: np.concatenate([i.measures[name] for i in images]) for name in images[0].measures}
        ious, drifts = measures["iou"], measures["drift"]
        figures: dict[str, object] = {"head": self.head.kind, "boxes": boxes, "matched": len(ious)}
        figures.update(missed=missed, extra=extra, near_ties=tied)
        summary = f"{len(ious)} of {boxes} boxes matched, {missed} missed, {extra} extra"
        faults, badness = [], (missed + extra) / max(boxes, 1)
        if badness > MOST_LOST:
            faults.append(f"{missed} of {boxes} boxes are missed and {extra} are extra")
        if len(ious):
            iou, drift = float(ious.mean()), float(drifts.mean())
            figures.update(
                mean_iou=iou, min_iou=float(ious.min()), score_drift=drift, max_score_drift=float(drifts.max())
            )
            summary += f"; IoU {iou:.3f}, score drift {drift:.4f}"
            if not iou >= LEAST_IOU:  # written so that NaN fails, as below
                faults.append(f"the boxes have moved: their mean IoU is {iou:.3f}, under {LEAST_IOU}")
            if not drift <= MOST_DRIFT:
                faults.append(f"the scores drift by {drift:.3f} on average, over {MOST_DRIFT}")
            badness += 1 - iou + drift
        if len(masks := measures.get("mask", ())):
            figures["mask_iou"] = iou = float(np.mean(masks))
            summary += f"; mask IoU {iou:.3f}"
            if not iou >= LEAST_IOU:
                faults.append(f"the masks have changed: their mean IoU is {iou:.3f}, under {LEAST_IOU}")
            badness += 1 - iou
        if len(shifts := measures.get("keypoint", ())):
            figures["keypoint_shift"] = shift = float(np.mean(shifts))
            summary += f"; keypoints moved {shift:.2%} of a diagonal"
            if not shift <= MOST_KEYPOINT_SHIFT:
                faults.append(
                    f"the keypoints have moved by {shift:.1%} of their box's diagonal, over {MOST_KEYPOINT_SHIFT:.0%}"
                )
            badness += shift
        if boxes:
            precisions = average_precisions([(image.found, image.true) for image in images])
            figures.update(map50=float(precisions[0]), map50_95=float(precisions.mean()))
            summary += f"; mAP50 {precisions[0]:.3f}, mAP50-95 {precisions.mean():.3f}"
        note = (
            f"{tied} boxes are on one side only through a near tie, at the confidence of {CONFIDENCE}, "
            "in NMS or at the last row: they are not counted as faults"
        )
        nothing = "" if boxes else f"onnxruntime detects nothing above a confidence of {CONFIDENCE}"
        return Finding(figures, summary, badness, faults, [note] * bool(tied), nothing)

    @np.errstate(all="ignore")
    def draw(self, picture: Image.Image, output: Outputs, other: Outputs) -> Image.Image:
        boxes, others = self.detect(output)[0][0], self.detect(other)[0][0]
        is_matched = match(overlaps(boxes, others), MATCH_IOU) >= 0
        masks, points = self.head.masks(output, 0, boxes), self.head.keypoints(output, 0, boxes)
        return draw_detections(picture, self.head.image_size, boxes, is_matched, masks, points)


def _unexplained(boxes: Array, candidates: Array, kept: Array, room: int) -> int:
    """How many of one side's lone boxes have no twin among the other's candidates, and do not tie at its cut."""

    def is_tied(box: Array) -> bool:
        close = candidates[abs(candidates[:, SCORE] - box[SCORE]) <= TIE_SCORE]
        at_the_cut = len(kept) == room and box[SCORE] <= kept[-1, SCORE] + TIE_SCORE
        return bool(at_the_cut or (overlaps(box[None], close) >= TIE_IOU).any())

    return sum(not is_tied(box) for box in boxes)
