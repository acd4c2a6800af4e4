"""The vendor's non-maximum suppression, which only the 310P has. docs/detection-operators.md has the sources."""

import numpy as np

from onnx2cann.lowering.declare.checks import Checks
from onnx2cann.lowering.declare.l0 import Chain
from onnx2cann.lowering.declare.op import Op, aclnn
from onnx2cann.lowering.declare.parameters import Floats, Int32, Ints, result
from onnx2cann.lowering.ir.dtypes import F16, F32, I32
from onnx2cann.lowering.ir.refusal import KernelFault, Status
from onnx2cann.lowering.ir.tensor import Array, Tensor, TensorType
from onnx2cann.lowering.reference.suppression import best_first, shared_areas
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
    """Gives a block of (image, class, box) rows for each class of each image: by falling score, then rows of -1."""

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
        most = self.max_output_boxes_per_class[0]
        overlap, score = self.iou_threshold[0], self.score_threshold[0]
        c.require(0 <= most <= _MOST_KEPT, f"keeps at most {_MOST_KEPT} boxes a class, got {most}")
        c.dtype(self.boxes, F16, F32)
        c.same_dtype(self.boxes, self.scores)
        c.require(0 <= overlap <= 1 and 0 <= score <= 1, f"takes thresholds from 0 to 1, got {overlap} and {score}")
        c.format([self.boxes, self.scores, self.selected_indices], "ND")
        c.rank([self.boxes, self.scores], 3, 3)
        images, classes, count = self.scores.static_shape
        fit = self.boxes.static_shape == (images, count, 4)
        c.require(fit, f"has {self.boxes.type} boxes for {self.scores.type} scores")
        c.require(self.center_point_box in (0, 1), f"takes a centerPointBox of 0 or 1, got {self.center_point_box}")
        c.require(c.on(F310P), "runs only on the 310P", status=Status.RUNTIME_ERROR)
        c.require(count <= _MOST_BOXES, f"takes at most {_MOST_BOXES} boxes, got {count}", source=_KERNEL)
        enough = most >= _LEAST_ROWS or images * classes == 1
        c.require(enough, f"needs {_LEAST_ROWS} rows or more for each of several classes, got {most}", source=_KERNEL)

    def infer(self) -> TensorType:
        images, classes = self.scores.shape[:2]
        return TensorType(I32, (images * classes * self.max_output_boxes_per_class[0], 3))

    def caveat(self, chip: Chip) -> str:
        return "may differ from ONNX where scores tie or an IoU equals its threshold, and must fill unused rows with -1"

    def expand(self, l0: Chain) -> None:
        boxes, scores, out = l0.contiguous(self.boxes), l0.contiguous(self.scores), self.selected_indices
        passes = _PASSES_A_PAIR * self.scores.static_shape[2] / 3  # each row that is kept meets every box
        l0.view_copy(l0.vector("NonMaxSuppressionV6", boxes, scores, out=out.type, passes=passes), out)

    def simulate(self, boxes: Array, scores: Array) -> Array:
        if self.center_point_box:
            centres, sides = boxes[..., :2], boxes[..., 2:]
            lows, highs = centres - sides / 2, centres + sides / 2
        else:
            lows, highs = boxes[..., :2], boxes[..., 2:]
        if (lows > highs).any():
            raise KernelFault("a box's corners are out of order, for which the result is not defined")
        areas = (highs - lows).prod(-1)
        # The vendor's page tests the IoU without a division: the shared area against this share of the two areas.
        share = self.iou_threshold[0] / (1 + self.iou_threshold[0])
        blocks = np.full((*scores.shape[:2], self.max_output_boxes_per_class[0], 3), -1, I32)
        for image, class_index in np.ndindex(scores.shape[:2]):
            area = areas[image]
            remaining = best_first(scores[image, class_index], self.score_threshold[0])
            for row in blocks[image, class_index]:
                if not remaining.size:
                    break
                best, remaining = remaining[0], remaining[1:]
                row[:] = image, class_index, best
                shared = shared_areas(lows[image], highs[image], best, remaining)
                suppressed = shared > (area[remaining] + area[best]) * share
                remaining = remaining[~suppressed]
        return blocks.reshape(-1, 3)
