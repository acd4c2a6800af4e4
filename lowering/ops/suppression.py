"""Non-maximum suppression on the host, for all that the vendor's operator does not take."""

from collections.abc import Callable
from functools import partial

import numpy as np

from onnx2cann.lowering.declare.checks import Checks
from onnx2cann.lowering.declare.measuring import Measuring
from onnx2cann.lowering.declare.parameters import c_name, result
from onnx2cann.lowering.ir.dtypes import F32, I64
from onnx2cann.lowering.ir.sizes import Size, minimum, static
from onnx2cann.lowering.ir.tensor import Array, Tensor, TensorType
from onnx2cann.lowering.ops.host import HostOp, host
from onnx2cann.lowering.reference.suppression import best_first

_BLOCK = 128  # boxes


@host()
class NonMaxSuppression(HostOp, Measuring):
    """ONNX's operator, in float32. It gives rows of (image, class, box), each class by score and then by position."""

    boxes: Tensor = c_name(dense=True)
    scores: Tensor = c_name(dense=True)
    iou_threshold: Tensor
    score_threshold: Tensor | None
    most_per_class: Size
    centred: bool
    out: Tensor = result()

    measured_axis = 0
    finds_positions = True

    def check(self, c: Checks) -> None:
        c.dtype([self.boxes, self.scores, self.iou_threshold, self.score_threshold], F32)
        c.rank([self.boxes, self.scores], 3, 3)
        c.rank([self.iou_threshold, self.score_threshold], 0, 0)
        images, _, count = self.scores.static_shape
        fit = self.boxes.static_shape == (images, count, 4)
        c.require(fit, f"has {self.boxes.type} boxes for {self.scores.type} scores")
        c.require(self.most_per_class >= 0, "cannot keep a negative number of boxes")

    def infer(self) -> TensorType:
        images, classes, count = self.scores.shape
        return TensorType(I64, (images * classes * minimum(count, self.most_per_class), 3))

    def simulate(self, boxes: Array, scores: Array, iou_threshold: Array, score_threshold: Array | None) -> Array:
        if self.centred:
            centres, sides = boxes[..., :2], boxes[..., 2:]
            lows, highs = centres - sides / 2, centres + sides / 2
        else:
            corners, opposite_corners = boxes[..., :2], boxes[..., 2:]
            lows, highs = np.minimum(corners, opposite_corners), np.maximum(corners, opposite_corners)
            sides = highs - lows
        areas = sides.prod(-1)
        rows: list[tuple[int, int, int]] = []
        for image, class_index in np.ndindex(scores.shape[:2]):
            candidates = best_first(scores[image, class_index], score_threshold)
            overlap = partial(_overlap, lows[image], highs[image], areas[image], iou_threshold)
            rows += ((image, class_index, box) for box in _survivors(candidates, overlap, static(self.most_per_class)))
        return np.array(rows, I64).reshape(-1, 3)


def _overlap(lows: Array, highs: Array, areas: Array, threshold: Array, first: Array, second: Array) -> Array:
    """Returns whether each of the first boxes overlaps each of the second by more than the threshold."""
    height, width = (
        np.minimum.outer(highs[first, axis], highs[second, axis])
        - np.maximum.outer(lows[first, axis], lows[second, axis])
        for axis in (0, 1)
    )
    shared = np.maximum(height, 0) * np.maximum(width, 0)
    return np.asarray((shared > 0) & (shared / (np.add.outer(areas[first], areas[second]) - shared) > threshold))


def _survivors(candidates: Array, overlap: Callable[[Array, Array], Array], most: int) -> list[int]:
    """Keeps each candidate that no better one has suppressed. A block at a time is held against those."""
    kept: list[int] = []
    for start in range(0, len(candidates), _BLOCK):
        if len(kept) >= most:
            break
        block = candidates[start : start + _BLOCK]
        block = block[~overlap(np.array(kept, np.intp), block).any(0)]
        suppressed = np.zeros(len(block), bool)
        for place, row in enumerate(overlap(block, block)):
            if not suppressed[place]:
                kept.append(int(block[place]))
                suppressed |= row
    return kept[:most]
