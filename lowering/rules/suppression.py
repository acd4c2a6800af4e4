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
    """Always in float32: in float16 the kernel shrinks and shifts the boxes, which leaves few of their digits."""
    boxes = _fitted(b, boxes, scores)
    if most_per_class is None or not are_static(most_per_class.flat) or score_threshold is None:
        raise Decline("aclnnNonMaxSuppression needs a constant number of boxes to keep, and a score threshold")
    most = min(most_per_class.item(), high(scores.shape[2]))
    if most < 1 or low(scores.size) < 1 or (boxes.is_constant and scores.is_constant):
        raise Decline("aclnnNonMaxSuppression is not defined for empty tensors, nor needed for constants")

    boxes = b.cast(boxes, F32)
    first, second = boxes.slice(2, 0, 2), boxes.slice(2, 2, 4)
    if center_point_box == 1:  # a box of negative size overlaps nothing, as does one of none
        half = b.lower("Mul", b.lower("Relu", second), 0.5)
        corners = b.lower("Concat", b.lower("Sub", first, half), b.lower("Add", first, half), axis=2)
    else:
        corners = b.lower("Concat", b.lower("Min", first, second), b.lower("Max", first, second), axis=2)
    thresholds = [0.0 if iou_threshold is None else iou_threshold.item()], [score_threshold.item()]
    rows = b.call(PaddedSuppression(corners, b.cast(scores, F32), [most], *thresholds, 0))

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
    boxes, count = _fitted(b, boxes, scores), scores.shape[2]
    most = minimum(maximum(0 if most_per_class is None else most_per_class.item(), 0), count)
    overlap = b.reshape(b.cast(iou_threshold or b.constant(0), F32), ())
    score = score_threshold and b.reshape(b.cast(score_threshold, F32), ())
    boxes, scores = b.cast(boxes, F32), b.cast(scores, F32)
    return b.call(NonMaxSuppression(boxes, scores, overlap, score, most, center_point_box == 1))


def _fitted(b: Builder, boxes: Tensor, scores: Tensor) -> Tensor:
    if boxes.rank != 3 or scores.rank != 3:
        raise Decline(f"it needs boxes and scores of rank 3, got {boxes.type} and {scores.type}")
    return conform(b, boxes, (scores.shape[0], scores.shape[2], 4))
