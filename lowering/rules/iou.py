"""torch_npu's overlap of upright boxes. The vendor's importer also takes its name in the default domain."""

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.ir.dtypes import F32
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import same_shape
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.iou import Iou
from onnx2cann.passes.traits import Traits

_EPS = 0.01  # not an attribute: torch_npu and the vendor's importer both fix it


@lowers("npu::NPUIou", "NPUIou", traits=Traits(coordinate_inputs=(0, 1)))
def npu_iou(b: Builder, boxes: Tensor, truths: Tensor, *, mode: int = 0) -> Tensor:
    """Returns a row for each of `truths`, which is the transpose of aclnnIou's result."""
    if mode not in (0, 1):
        raise Decline(f"the mode must be 0 for IoU or 1 for IoF, got {mode}")
    if not same_shape(boxes.shape[1:], (4,)) or not same_shape(truths.shape[1:], (4,)):
        raise Decline(f"it needs two lists of boxes with 4 coordinates, got {boxes.type} and {truths.type}")
    truths = b.cast(truths, boxes.dtype)
    over_union = mode == 0
    return b.first(
        lambda: b.call(Iou(boxes, truths, "iou" if over_union else "iof", _EPS, aligned=False)).permute((1, 0)),
        lambda: b.cast(_from_arithmetic(b, boxes, truths, over_union), boxes.dtype),
    )


def _from_arithmetic(b: Builder, boxes: Tensor, truths: Tensor, over_union: bool) -> Tensor:
    if boxes.dtype.itemsize < 4:  # the area of a box of 256 x 256 overflows float16
        boxes, truths = b.cast(boxes, F32), b.cast(truths, F32)
    boxes, truths = b.reshape(boxes, (1, *boxes.shape)), b.reshape(truths, (truths.shape[0], 1, 4))
    low, high = boxes.slice(2, 0, 2), boxes.slice(2, 2, 4)
    true_low, true_high = truths.slice(2, 0, 2), truths.slice(2, 2, 4)

    def sides(start: Tensor, end: Tensor) -> Tensor:
        return b.lower("Add", b.lower("Sub", end, start), _EPS)

    def area(lengths: Tensor) -> Tensor:
        return b.reshape(b.lower("Mul", lengths.slice(2, 0, 1), lengths.slice(2, 1, 2)), lengths.shape[:2])

    intersection = area(b.lower("Relu", sides(b.lower("Max", low, true_low), b.lower("Min", high, true_high))))
    divisor = area(sides(true_low, true_high))
    if over_union:
        divisor = b.lower("Sub", b.lower("Add", area(sides(low, high)), divisor), intersection)
    return b.lower("Div", intersection, divisor)
