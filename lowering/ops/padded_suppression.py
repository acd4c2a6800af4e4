"""The vendor's non-maximum suppression, which only the 310P has. docs/detection-operators.md has the sources."""

import numpy as np

from onnx2cann.lowering.declare.checks import Checks
from onnx2cann.lowering.declare.l0 import Chain
from onnx2cann.lowering.declare.op import Op, aclnn
from onnx2cann.lowering.declare.parameters import Floats, Int32, Ints, result
from onnx2cann.lowering.ir.dtypes import F16, F32, I32
from onnx2cann.lowering.ir.refusal import KernelFault, Status
from onnx2cann.lowering.ir.tensor import Array, Tensor, TensorType
from onnx2cann.lowering.target.chips import F310P, Chip

_KERNEL = "CANN 8.1, tbe/impl/dynamic/non_max_suppression_v6.py"
_MOST_KEPT = 700
_MOST_BOXES = 50_000  # the length of the kernel's table of box numbers
_LEAST_ROWS = 3  # a core may not write its last class if that is shorter than one block of 32 bytes
_PASSES_A_PAIR = 4


@aclnn(
    "aclnnNonMaxSuppression", "aclnn_non_max_suppression.h", "ops-cv/objdetect/non_max_suppression_v6", unlisted=~F310P
)
class PaddedSuppression(Op):
    """A block of (image, class, box) rows for each class of each image, by falling score, and filled up with -1."""

    boxes: Tensor
    scores: Tensor
    max_output_boxes_per_class: Ints
    iou_threshold: Floats
    score_threshold: Floats
    center_point_box: Int32
    selected_indices: Tensor = result()

    def check(self, c: Checks) -> None:
        limits = self.max_output_boxes_per_class, self.iou_threshold, self.score_threshold
        c.require(all(limits), "needs a value for each of its three limits", status=Status.NULL_POINTER)
        most, overlap, score = (limit[0] for limit in limits)
        c.require(0 <= most <= _MOST_KEPT, f"keeps at most {_MOST_KEPT} boxes a class, got {most}")
        c.dtype(self.boxes, F16, F32)
        c.same_dtype(self.boxes, self.scores)
        c.require(0 <= overlap <= 1 and 0 <= score <= 1, f"takes thresholds from 0 to 1, got {overlap} and {score}")
        c.format([self.boxes, self.scores, self.selected_indices], "ND")
        c.rank([self.boxes, self.scores], 3, 3)
        images, classes, count = self.scores.shape
        c.require(self.boxes.shape == (images, count, 4), f"has {self.boxes.type} boxes for {self.scores.type} scores")
        c.require(self.center_point_box in (0, 1), f"takes a centerPointBox of 0 or 1, got {self.center_point_box}")
        c.require(c.on(F310P), "runs only on the 310P", status=Status.RUNTIME_ERROR)
        c.require(count <= _MOST_BOXES, f"takes at most {_MOST_BOXES} boxes, got {count}", source=_KERNEL)
        enough = most >= _LEAST_ROWS or images * classes == 1
        c.require(enough, f"needs {_LEAST_ROWS} rows or more for each of several classes, got {most}", source=_KERNEL)

    def infer(self) -> TensorType:
        return TensorType(I32, (self.scores.shape[0] * self.scores.shape[1] * self.max_output_boxes_per_class[0], 3))

    def caveat(self, chip: Chip) -> str:
        return "may differ from ONNX where scores tie or an IoU equals its threshold, and must fill unused rows with -1"

    def expand(self, l0: Chain) -> None:
        boxes, scores, out = l0.contiguous(self.boxes), l0.contiguous(self.scores), self.selected_indices
        passes = _PASSES_A_PAIR * self.scores.shape[2] / 3  # each row that is kept meets every box
        l0.view_copy(l0.vector("NonMaxSuppressionV6", boxes, scores, out=out.type, passes=passes), out)

    def simulate(self, boxes: Array, scores: Array) -> Array:
        lows, highs = boxes[..., :2], boxes[..., 2:]
        if self.center_point_box:
            lows, highs = lows - highs / 2, lows + highs / 2
        if (lows > highs).any():
            raise KernelFault("a box's corners are out of order, for which the result is not defined")
        areas, share = (highs - lows).prod(-1), self.iou_threshold[0] / (1 + self.iou_threshold[0])
        blocks = np.full((*scores.shape[:2], self.max_output_boxes_per_class[0], 3), -1, I32)
        for image, kind in np.ndindex(scores.shape[:2]):
            own, low, high, area = scores[image, kind], lows[image], highs[image], areas[image]
            left = np.flatnonzero(own > self.score_threshold[0])
            left = left[np.argsort(-own[left], kind="stable")]
            for row in blocks[image, kind]:
                if not left.size:
                    break
                best, left = left[0], left[1:]
                row[:] = image, kind, best
                shared = (np.minimum(high[left], high[best]) - np.maximum(low[left], low[best])).clip(0).prod(-1)
                left = left[~(shared > (area[left] + area[best]) * share)]  # the page's form of the IoU test
        return blocks.reshape(-1, 3)
