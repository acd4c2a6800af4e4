"""The overlap of upright boxes."""

import numpy as np

from onnx2cann.lowering.declare.checks import Checks
from onnx2cann.lowering.declare.l0 import Chain, Step
from onnx2cann.lowering.declare.op import Op, aclnn
from onnx2cann.lowering.declare.parameters import Float32, result
from onnx2cann.lowering.ir.dtypes import BF16, F16, F32
from onnx2cann.lowering.ir.tensor import Array, Tensor, TensorType
from onnx2cann.lowering.target.chips import F310B, F910, SINCE_A2


@aclnn("aclnnIou", "level2/aclnn_iou.h", "ops-cv/objdetect/iou_v2", unlisted=F310B | F910)
class Iou(Op):
    """The intersection over the union ("iou") or over the second box ("iof"), for all pairs or row by row.

    The kernel adds `eps` to every width and height, the intersection's too, and not to the divisor.
    """

    b_boxes: Tensor
    gt_boxes: Tensor
    mode: str
    eps: Float32
    aligned: bool
    overlap: Tensor = result()

    def check(self, c: Checks) -> None:
        c.same_dtype(self.b_boxes, self.gt_boxes, self.overlap)
        c.dtype(self.b_boxes, F32, F16, also={SINCE_A2: [BF16]})
        c.format([self.b_boxes, self.gt_boxes, self.overlap], "ND")
        c.require(self.mode in ("iou", "iof"), f"takes the mode iou or iof, got '{self.mode}'")
        c.require(self.eps >= 0, f"needs an eps of 0 or more, got {self.eps}")
        c.rank([self.b_boxes, self.gt_boxes, self.overlap], 2, 2)
        c.require(
            self.b_boxes.static_shape[1] == self.gt_boxes.static_shape[1] == 4, "needs 4 coordinates for each box"
        )
        if self.aligned:
            c.same_shape(self.b_boxes, self.gt_boxes)

    def infer(self) -> TensorType:
        return TensorType(self.b_boxes.dtype, (self.b_boxes.shape[0], 1 if self.aligned else self.gt_boxes.shape[0]))

    def expand(self, l0: Chain) -> None:
        def transposed(x: Step) -> Step:
            return l0.vector("Transpose", x, out=TensorType(x.type.dtype, x.type.shape[::-1]))

        boxes = [l0.contiguous(x) for x in self.inputs]
        if self.aligned:
            y = l0.vector("IouV2", *map(transposed, boxes), out=self.overlap.type, passes=22)
        else:
            by_columns = TensorType(self.overlap.dtype, self.overlap.shape[::-1])
            y = transposed(l0.vector("IouV2", *boxes, out=by_columns, passes=12))
        l0.view_copy(y, self.overlap)

    def simulate(self, b_boxes: Array, gt_boxes: Array) -> Array:
        # With the coordinates first, the other two axes broadcast to those of the result.
        one = b_boxes.T[:, :, None]
        other = gt_boxes.T[:, :, None] if self.aligned else gt_boxes.T[:, None]
        low, high = one[:2], one[2:]
        other_low, other_high = other[:2], other[2:]
        width, height = np.maximum(np.minimum(high, other_high) + self.eps - np.maximum(low, other_low), 0)
        shared = width * height
        area = (high - low + self.eps).prod(axis=0)
        other_area = (other_high - other_low + self.eps).prod(axis=0)
        divisor = area + other_area - shared if self.mode == "iou" else other_area
        return np.asarray(shared / divisor)
