"""A detector's mAP against labels, by COCO's rules."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from onnx2cann.compiler.data.labels.truth import TURNED_PHOTO, TrueBoxes, Truth
from onnx2cann.compiler.tasks.detection.average_precision import Claims, average_precisions, claims
from onnx2cann.compiler.tasks.detection.boxes import MOST_BOXES, Boxes, Proposals
from onnx2cann.compiler.tasks.metric import Figures, Metric, mean_of_those_present
from onnx2cann.errors import Error
from onnx2cann.lowering.ir.tensor import Array
from onnx2cann.passes.pictures.placement import Placement

# As detectors are validated, whatever thresholds an application uses.
LEAST_SCORE, NMS_IOU = 0.001, 0.7
_MOST_OF_A_CLASS = 100  # in one image


class BoxGrade(NamedTuple):
    claims: Claims
    image_id: int | str
    rectangles: Array | None  # x, y, width and height of each found box


class MeanAveragePrecision(Metric[Proposals, BoxGrade]):
    def grade(self, result: Proposals, truth: Truth, placement: Placement) -> BoxGrade:
        assert isinstance(truth, TrueBoxes)
        if result.angles is not None:
            raise Error("rotated boxes cannot be held against labels", "leave out --labels")
        if truth.size == placement.source[::-1] != placement.source:
            height, width = placement.source
            cause = f"image {truth.image_id} is {width} x {height} pixels, but is labelled as {height} x {width}"
            raise Error(cause, TURNED_PHOTO)
        result = result.scaled_to_pixels() if result.is_normalised else result
        found = _first_of_each_class(result.detections(LEAST_SCORE, NMS_IOU)[:MOST_BOXES])
        found = replace(found, corners=placement.corners_in_source(np.nan_to_num(found.corners)))
        corners = truth.corners * np.tile(placement.source[::-1], 2) if truth.are_shares else truth.corners
        count = len(corners)
        true = Boxes(corners, np.ones(count), self.classes_of(truth.categories), np.arange(count))
        rectangles = np.hstack([found.corners[:, :2], found.sizes]).astype(np.float32) if self.keeps_results else None
        return BoxGrade(claims(found, true[~truth.is_crowd], true[truth.is_crowd]), truth.image_id, rectangles)

    def figures(self, grades: Sequence[BoxGrade], reference: Sequence[BoxGrade], weights: Array) -> Figures:
        precisions = average_precisions([grade.claims for grade in grades], weights)
        table = np.array(list(precisions.values())) if precisions else np.full((1, len(weights), 1), np.nan)
        means = mean_of_those_present(table, 0)
        by_class = {label: values.mean(1) for label, values in precisions.items()}
        return Figures({"mAP50-95": means.mean(1), "mAP50": means[:, 0]}, by_class)

    def coco_results(self, grades: Sequence[BoxGrade], category_ids: Sequence[int]) -> Iterator[dict[str, Any]]:
        """Without COCO's own numbers, a category is the model's class. A class that the labels lack is left out."""
        ids = dict(zip(self.numbering, category_ids))
        for grade in grades:
            assert grade.rectangles is not None
            for row, rectangle in zip(grade.claims.found, grade.rectangles.tolist()):
                label = int(row["label"])
                if label in ids or not ids:
                    box, score = [round(number, 3) for number in rectangle], round(float(row["score"]), 6)
                    yield {
                        "image_id": grade.image_id,
                        "category_id": ids.get(label, label),
                        "bbox": box,
                        "score": score,
                    }


def _first_of_each_class(boxes: Boxes) -> Boxes:
    ranks = np.tril(boxes.labels[:, None] == boxes.labels).sum(1)
    return boxes[ranks <= _MOST_OF_A_CLASS]
