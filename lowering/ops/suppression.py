"""Non-maximum suppression as a host step, for all that the vendor's operator does not take."""

import numpy as np

from onnx2cann.lowering.declare.checks import Checks
from onnx2cann.lowering.declare.measuring import Measuring
from onnx2cann.lowering.declare.parameters import c_name, result
from onnx2cann.lowering.ir.dtypes import F32, I64
from onnx2cann.lowering.ir.sizes import Size, minimum
from onnx2cann.lowering.ir.tensor import Array, Tensor, TensorType
from onnx2cann.lowering.ops.host import HostOp, host


@host()
class NonMaxSuppression(HostOp, Measuring):
    """ONNX's, in float32: rows of (image, class, box), each class by falling score and then by position."""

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
        images, _, count = self.scores.shape
        c.require(self.boxes.shape == (images, count, 4), f"has {self.boxes.type} boxes for {self.scores.type} scores")
        c.require(self.most_per_class >= 0, "cannot keep a negative number of boxes")

    def infer(self) -> TensorType:
        images, classes, count = self.scores.shape
        return TensorType(I64, (images * classes * minimum(count, self.most_per_class), 3))

    def simulate(self, boxes: Array, scores: Array, iou_threshold: Array, score_threshold: Array | None) -> Array:
        first, second = boxes[..., :2], boxes[..., 2:]
        if self.centred:
            lows, highs = first - second / 2, first + second / 2
        else:
            lows, highs = np.minimum(first, second), np.maximum(first, second)
        areas = (second if self.centred else highs - lows).prod(-1)
        rows = []
        for image, kind in np.ndindex(scores.shape[:2]):
            own = scores[image, kind]
            left = np.flatnonzero(own == own if score_threshold is None else own > score_threshold)
            left = left[np.argsort(-own[left], kind="stable")]
            for _ in range(self.most_per_class):
                if not left.size:
                    break
                best, left = left[0], left[1:]
                rows.append((image, kind, best))
                low, high, area = lows[image], highs[image], areas[image]
                shared = (np.minimum(high[left], high[best]) - np.maximum(low[left], low[best])).clip(0).prod(-1)
                left = left[~((shared > 0) & (shared / (area[left] + area[best] - shared) > iou_threshold))]
        return np.array(rows, I64).reshape(-1, 3)
