"""NonMaxSuppression."""

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.guards import conform
from onnx2cann.lowering.build.registry import FALLBACK, lowers
from onnx2cann.lowering.build.rule import Sizes
from onnx2cann.lowering.ir.dtypes import F32, I64
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import are_static, high, low, maximum, minimum
from onnx2cann.lowering.ir.tensor import Array, Tensor
from onnx2cann.lowering.ops.padded_suppression import PaddedSuppression
from onnx2cann.lowering.ops.suppression import NonMaxSuppression
from onnx2cann.passes.traits import Traits


@lowers("NonMaxSuppression", traits=Traits(coordinate_inputs=(0,)))
def on_the_device(
    b: Builder,
    boxes: Tensor,
    scores: Tensor,
    most_per_class: Sizes | None = None,
    iou_threshold: Array | None = None,
    score_threshold: Array | None = None,
    *,
    center_point_box: int = 0,
) -> Tensor:
    """Suppresses in float32: in float16 the kernel shrinks and shifts the boxes, which leaves few of their digits."""
    boxes = _boxes_for_scores(b, boxes, scores)
    if most_per_class is None or not are_static(most_per_class.flat) or score_threshold is None:
        raise Decline("aclnnNonMaxSuppression needs a constant number of boxes to keep, and a score threshold")
    most = min(most_per_class.item(), high(scores.shape[2]))
    if most < 1 or low(scores.size) < 1 or (boxes.is_constant and scores.is_constant):
        raise Decline("aclnnNonMaxSuppression is not defined for empty tensors, nor needed for constants")

    op = PaddedSuppression(
        _as_ordered_corners(b, b.cast(boxes, F32), centred=center_point_box == 1),
        b.cast(scores, F32),
        max_output_boxes_per_class=[most],
        iou_threshold=[0.0 if iou_threshold is None else iou_threshold.item()],
        score_threshold=[score_threshold.item()],
        center_point_box=0,
    )
    rows = b.call(op)

    # This assumes neither where the unused rows lie, nor which of their entries are negative.
    used = b.lower("GreaterOrEqual", b.lower("ReduceMin", b.cast(rows, F32), [1], keepdims=0), 0.0)
    return b.lower("Compress", b.cast(rows, I64), used, axis=0)


@lowers("NonMaxSuppression", priority=FALLBACK)
def on_the_host(
    b: Builder,
    boxes: Tensor,
    scores: Tensor,
    most_per_class: Sizes | None = None,
    iou_threshold: Tensor | None = None,
    score_threshold: Tensor | None = None,
    *,
    center_point_box: int = 0,
) -> Tensor:
    boxes = _boxes_for_scores(b, boxes, scores)
    asked = 0 if most_per_class is None else most_per_class.item()
    most = minimum(maximum(asked, 0), scores.shape[2])
    if iou_threshold is None:
        iou_threshold = b.constant(0)
    iou_threshold = b.reshape(b.cast(iou_threshold, F32), ())
    if score_threshold is not None:
        score_threshold = b.reshape(b.cast(score_threshold, F32), ())
    boxes, scores = b.cast(boxes, F32), b.cast(scores, F32)
    return b.call(NonMaxSuppression(boxes, scores, iou_threshold, score_threshold, most, centred=center_point_box == 1))


def _boxes_for_scores(b: Builder, boxes: Tensor, scores: Tensor) -> Tensor:
    """Returns the boxes as [image, box, 4], with the lengths of the scores, which are [image, class, box]."""
    if boxes.rank != 3 or scores.rank != 3:
        raise Decline(f"it needs boxes and scores of rank 3, got {boxes.type} and {scores.type}")
    images, _, count = scores.shape
    return conform(b, boxes, (images, count, 4))


def _as_ordered_corners(b: Builder, boxes: Tensor, centred: bool) -> Tensor:
    """Returns each box as its lower corner and then its upper corner."""
    if centred:
        centres, sizes = boxes.slice(2, 0, 2), boxes.slice(2, 2, 4)
        half = b.lower("Mul", b.lower("Relu", sizes), 0.5)  # a box of negative size overlaps nothing, like an empty one
        return b.lower("Concat", b.lower("Sub", centres, half), b.lower("Add", centres, half), axis=2)
    corner, opposite = boxes.slice(2, 0, 2), boxes.slice(2, 2, 4)
    return b.lower("Concat", b.lower("Min", corner, opposite), b.lower("Max", corner, opposite), axis=2)
