"""The exporters' operators for rotated boxes. The vendor's importer also takes torch_npu's in the default domain."""

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.guards import conform
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.ir.dtypes import F32
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import same_shape
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.rotated import NMSRotated, RotatedOverlaps
from onnx2cann.passes.traits import Traits


@lowers("npu::NPURotatedIou", "NPURotatedIou", traits=Traits(coordinate_inputs=(0, 1)))
def rotated_iou(
    b: Builder,
    boxes: Tensor,
    others: Tensor,
    *,
    trans: int = 0,
    mode: int = 0,
    is_cross: int = 1,
    v_threshold: float = 0.0,
    e_threshold: float = 0.0,
) -> Tensor:
    if mode != 0:
        raise Decline(f"the vendor's kernel has only mode 0, so mode {mode} has no known meaning")
    if is_cross != 1:
        raise Decline("without is_cross, torch_npu and mmcv expect results of different shapes")
    if v_threshold or e_threshold:
        raise Decline("v_threshold and e_threshold must be 0: they bias the vendor's own search for corners")
    return _overlaps(b, boxes, others, trans, over_union=True)


@lowers("npu::NPURotatedOverlaps", "NPURotatedOverlaps", traits=Traits(coordinate_inputs=(0, 1)))
def rotated_overlaps(b: Builder, boxes: Tensor, others: Tensor, *, trans: int = 0) -> Tensor:
    return _overlaps(b, boxes, others, trans, over_union=False)


def _overlaps(b: Builder, boxes: Tensor, others: Tensor, trans: int, over_union: bool) -> Tensor:
    if trans not in (0, 1):
        raise Decline(f"trans must be 0 or 1, got {trans}")
    if not same_shape(boxes.shape[2:], (5,)) or not same_shape(others.shape[2:], (5,)):
        raise Decline(f"it needs two batches of boxes with 5 numbers, got {boxes.type} and {others.type}")

    def centred(x: Tensor) -> Tensor:
        """Returns the boxes as centre, size and angle. With `trans` they come as two corners and an angle."""
        x = b.cast(x, F32)
        if not trans:
            return x
        low, high = x.slice(2, 0, 2), x.slice(2, 2, 4)
        centres = b.lower("Mul", b.lower("Add", low, high), 0.5)
        return b.lower("Concat", centres, b.lower("Sub", high, low), x.slice(2, 4, 5), axis=2)

    others = conform(b, others, (boxes.shape[0], *others.shape[1:]))
    overlaps = b.call(RotatedOverlaps(centred(boxes), centred(others), degrees=True, over_union=over_union))
    return b.cast(overlaps, boxes.dtype)


@lowers("mmdeploy::NMSRotated", traits=Traits(coordinate_inputs=(0,)))
def nms_rotated(
    b: Builder, boxes: Tensor, scores: Tensor, *more: Tensor, iou_threshold: float, score_threshold: float | None = None
) -> Tensor:
    if more or score_threshold is None or boxes.rank != 3 or scores.rank != 3:
        raise Decline("only mmdeploy's form is taken: boxes and scores of rank 3, no labels, and a score_threshold")
    images, _, count = scores.shape
    boxes = conform(b, boxes, (images, count, 5))
    return b.call(NMSRotated(b.cast(boxes, F32), b.cast(scores, F32), iou_threshold, score_threshold))
