"""The host calls for rotated boxes, which no aclnn operator takes. A box is as in reference/rotated.py."""

import numpy as np

from onnx2cann.lowering.declare.checks import Checks
from onnx2cann.lowering.declare.measuring import Measuring
from onnx2cann.lowering.declare.parameters import Float32, c_name, result
from onnx2cann.lowering.ir.dtypes import F32, I64
from onnx2cann.lowering.ir.tensor import Array, Tensor, TensorType
from onnx2cann.lowering.ops.host import HostOp, host
from onnx2cann.lowering.reference.rotated import overlaps, suppress


@host("rotated.h")
class RotatedOverlaps(HostOp):
    """Gives the area that each of an image's `boxes` shares with each of its `others`, or their IoU."""

    boxes: Tensor = c_name(dense=True)
    others: Tensor = c_name(dense=True)
    degrees: bool
    over_union: bool
    out: Tensor = result()

    def check(self, c: Checks) -> None:
        c.dtype([self.boxes, self.others], F32)
        c.rank([self.boxes, self.others], 3, 3)
        images, _, numbers = self.boxes.static_shape
        other_images, _, other_numbers = self.others.static_shape
        fit = images == other_images and numbers == other_numbers == 5
        c.require(fit, f"needs boxes of 5 numbers for the same images, got {self.boxes.type} and {self.others.type}")

    def infer(self) -> TensorType:
        return TensorType(F32, (*self.boxes.shape[:2], self.others.shape[1]))

    def simulate(self, boxes: Array, others: Array) -> Array:
        units = np.array([1, 1, 1, 1, np.pi / 180 if self.degrees else 1])
        return np.stack([overlaps(one * units, other * units, self.over_union) for one, other in zip(boxes, others)])


@host("rotated.h")
class NMSRotated(HostOp, Measuring):
    """Gives rows of (image, class, box), each class by falling score and then by position."""

    boxes: Tensor = c_name(dense=True)
    scores: Tensor = c_name(dense=True)
    iou_threshold: Float32
    score_threshold: Float32
    out: Tensor = result()

    measured_axis = 0

    def check(self, c: Checks) -> None:
        c.dtype([self.boxes, self.scores], F32)
        c.rank([self.boxes, self.scores], 3, 3)
        images, _, count = self.scores.static_shape
        fit = self.boxes.static_shape == (images, count, 5)
        c.require(fit, f"has {self.boxes.type} boxes for {self.scores.type} scores")

    def infer(self) -> TensorType:
        return TensorType(I64, (self.scores.size, 3))

    def simulate(self, boxes: Array, scores: Array) -> Array:
        rows = []
        for image, class_index in np.ndindex(scores.shape[:2]):
            kept = suppress(boxes[image], scores[image, class_index], self.iou_threshold, self.score_threshold)
            rows += [(image, class_index, box) for box in kept]
        return np.array(rows, I64).reshape(-1, 3)
