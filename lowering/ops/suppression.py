"""Non-maximum suppression on the host, for all that the vendor's operator does not take."""

import numpy as np

from onnx2cann.lowering.declare.checks import Checks
from onnx2cann.lowering.declare.measuring import Measuring
from onnx2cann.lowering.declare.parameters import c_name, result
from onnx2cann.lowering.ir.dtypes import F32, I64
from onnx2cann.lowering.ir.sizes import Size, minimum, static
from onnx2cann.lowering.ir.tensor import Array, Tensor, TensorType
from onnx2cann.lowering.ops.host import HostOp, host
from onnx2cann.lowering.reference.suppression import best_first, shared_areas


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
        rows = []
        for image, class_index in np.ndindex(scores.shape[:2]):
            area = areas[image]
            remaining = best_first(scores[image, class_index], score_threshold)
            for _ in range(static(self.most_per_class)):
                if not remaining.size:
                    break
                best, remaining = remaining[0], remaining[1:]
                rows.append((image, class_index, best))
                shared = shared_areas(lows[image], highs[image], best, remaining)
                ious = shared / (area[remaining] + area[best] - shared)
                suppressed = (shared > 0) & (ious > iou_threshold)
                remaining = remaining[~suppressed]
        return np.array(rows, I64).reshape(-1, 3)
