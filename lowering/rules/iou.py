"""torch_npu's overlap of upright boxes. The vendor's importer also takes its name in the default domain."""

import numpy as np

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.iou import Iou
from onnx2cann.passes.traits import Traits

_EPS = 0.01  # not an attribute: torch_npu and the vendor's importer both fix it


@lowers("npu::NPUIou", "NPUIou", traits=Traits(coordinate_inputs=(0, 1)))
def npu_iou(b: Builder, boxes: Tensor, truths: Tensor, *, mode: int = 0) -> Tensor:
    """A row for each of `truths`, which is the transpose of aclnnIou's result."""
    if mode not in (0, 1):
        raise Decline(f"the mode must be 0 for IoU or 1 for IoF, got {mode}")
    if boxes.shape[1:] != (4,) or truths.shape[1:] != (4,):
        raise Decline(f"it needs two lists of boxes with 4 coordinates, got {boxes.type} and {truths.type}")
    truths = b.cast(truths, boxes.dtype)
    return b.first(
        lambda: b.call(Iou(boxes, truths, "iof" if mode else "iou", _EPS, False)).permute((1, 0)),
        lambda: b.cast(_from_arithmetic(b, boxes, truths, over_union=not mode), boxes.dtype),
    )


def _from_arithmetic(b: Builder, boxes: Tensor, truths: Tensor, over_union: bool) -> Tensor:
    if boxes.dtype.itemsize < 4:  # the area of a box of 256 x 256 overflows float16
        boxes, truths = (b.cast(x, np.dtype(np.float32)) for x in (boxes, truths))
    boxes, truths = b.reshape(boxes, (1, *boxes.shape)), b.reshape(truths, (truths.shape[0], 1, 4))
    (low, high), (true_low, true_high) = ((x.slice(2, 0, 2), x.slice(2, 2, 4)) for x in (boxes, truths))

    def sides(start: Tensor, end: Tensor) -> Tensor:
        return b.lower("Add", b.lower("Sub", end, start), _EPS)

    def area(lengths: Tensor) -> Tensor:
        return b.reshape(b.lower("Mul", lengths.slice(2, 0, 1), lengths.slice(2, 1, 2)), lengths.shape[:2])

    shared = area(b.lower("Relu", sides(b.lower("Max", low, true_low), b.lower("Min", high, true_high))))
    whole = area(sides(true_low, true_high))
    if over_union:
        whole = b.lower("Sub", b.lower("Add", area(sides(low, high)), whole), shared)
    return b.lower("Div", shared, whole)
