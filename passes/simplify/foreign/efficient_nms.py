"""TensorRT's plugin EfficientNMS_TRT, around ONNX's NonMaxSuppression. All its results have fixed shapes."""

import math
from collections.abc import Sequence

import numpy as np
from onnx import TensorProto

from onnx2cann.passes.graph import Value
from onnx2cann.passes.simplify.nodes import Nodes, numbers_like

MAX_CANDIDATES = 4096  # the plugin's page says that only so many of an image's best scores take part
MAX_OUTPUT_BOXES = 2**20
MAX_CLASSES = 2**16


def efficient_nms(
    nodes: Nodes,
    boxes: Value,
    scores: Value,
    anchors: Value | None = None,
    /,
    *,
    score_threshold: float,
    iou_threshold: float,
    max_output_boxes: int,
    background_class: int | Sequence[int] = -1,
    score_activation: int = 0,
    class_agnostic: int = 0,
    box_coding: int = 0,
    plugin_version: str = "1",
    plugin_namespace: str = "",
) -> list[Value]:
    """Gives each image's count, and its boxes, scores and classes by falling score. Unused rows are 0."""
    # Exporters write some of these as lists of one number.
    score_threshold, iou_threshold = (float(np.asarray(x).item()) for x in (score_threshold, iou_threshold))
    most, background, has_logits, ignores_class, coding = (
        int(np.asarray(x).item())
        for x in (max_output_boxes, background_class, score_activation, class_agnostic, box_coding)
    )
    if str(plugin_version) != "1" or coding not in (0, 1) or not 0 < most <= MAX_OUTPUT_BOXES:
        raise ValueError(f"it needs plugin_version 1, box_coding 0 or 1, and max_output_boxes 1 to {MAX_OUTPUT_BOXES}")
    images, count, classes, boxes_a_place = _sizes(boxes, scores, anchors)
    lowest = numbers_like(scores, -math.inf)

    # A candidate is one class of one box.
    eligible = scores
    if 0 <= background < classes:
        eligible = nodes.add("Where", np.arange(classes) == background, lowest, scores)
    candidates = min(count * classes, MAX_CANDIDATES)
    best, picks = _best(nodes, nodes.add("Reshape", eligible, [images, -1]), candidates)
    labels = nodes.add("Mod", picks, np.int64(classes))
    box_numbers = picks if boxes_a_place == classes else nodes.add("Div", picks, np.int64(classes))
    corners = _corners(nodes, boxes, anchors, (images, count, boxes_a_place, 4), centred=coding == 1)
    corners = _rows(nodes, nodes.add("Reshape", corners, [images, -1, 4]), box_numbers)

    by_class = nodes.add("Unsqueeze", best, [1])
    if not ignores_class:
        is_of_class = nodes.add("Equal", nodes.add("Unsqueeze", labels, [1]), np.arange(classes).reshape(-1, 1))
        by_class = nodes.add("Where", is_of_class, by_class, lowest)
    threshold = np.float32(_logit(score_threshold) if has_logits else score_threshold)
    just_below = np.nextafter(threshold, np.float32(-math.inf))  # the plugin keeps a score at the threshold
    wide = [nodes.add("Cast", x, to=TensorProto.FLOAT) for x in (corners, by_class)]  # ONNX's takes no other type
    selected = nodes.add("NonMaxSuppression", *wide, [min(most, candidates)], np.float32(iou_threshold), just_below)

    places = nodes.add("Gather", selected, [0, 2], axis=1)
    nothing = nodes.add("Expand", lowest, [images, candidates])
    surviving = nodes.add("ScatterND", nothing, places, nodes.add("GatherND", best, places))
    found_scores, order = _best(nodes, surviving, min(most, candidates))
    is_found = nodes.add("Greater", found_scores, lowest)
    counts = nodes.add("ReduceSum", nodes.add("Cast", is_found, to=TensorProto.INT32), [1])

    # Each unused row reads a row of zeros that is put after the candidates.
    unused = np.int64(candidates)
    order = nodes.add("Where", is_found, order, unused)
    if most > candidates:
        order = nodes.add("Pad", order, [0, 0, 0, most - candidates], unused)
    confidences = nodes.add("Sigmoid", best) if has_logits else best
    found_boxes = _rows(nodes, nodes.add("Pad", corners, [0, 0, 0, 0, 1, 0]), order)
    found_scores, found_labels = (
        nodes.add("GatherElements", nodes.add("Pad", x, [0, 0, 0, 1]), order, axis=1)
        for x in (confidences, nodes.add("Cast", labels, to=TensorProto.INT32))
    )
    return [counts, found_boxes, found_scores, found_labels]


def _sizes(boxes: Value, scores: Value, anchors: Value | None) -> tuple[int, int, int, int]:
    """Returns the numbers of images, places and classes, and how many boxes a place has: one, or one a class."""
    if scores.static_shape is None or scores.rank != 3 or 0 in scores.static_shape:
        raise ValueError(f"it needs scores of a fixed shape [images, boxes, classes], got {scores.type_text}")
    images, count, classes = scores.static_shape
    if classes > MAX_CLASSES:
        raise ValueError(f"it has {classes} classes, over the limit of {MAX_CLASSES}")
    if boxes.static_shape not in ((images, count, 4), (images, count, 1, 4), (images, count, classes, 4)):
        raise ValueError(f"the boxes {boxes.type_text} do not fit the scores {scores.type_text}")
    if anchors is not None and anchors.static_shape not in ((1, count, 4), (images, count, 4)):
        raise ValueError(f"the anchors {anchors.type_text} do not fit the scores {scores.type_text}")
    return images, count, classes, classes if boxes.static_shape == (images, count, classes, 4) else 1


def _corners(nodes: Nodes, boxes: Value, anchors: Value | None, shape: Sequence[int], centred: bool) -> Value:
    """Returns the boxes as corners. With anchors, they are corrections to those."""

    def halves(x: Value) -> list[Value]:
        return nodes.add_with_outputs(2, "Split", x, [2, 2], axis=3)

    def ordered(x: Value) -> Value:
        pair = halves(x)
        return nodes.add("Concat", nodes.add("Min", *pair), nodes.add("Max", *pair), axis=3)

    given = nodes.add("Reshape", boxes, shape)
    anchors = anchors and nodes.add("Unsqueeze", anchors, [2])
    if not centred:
        return given if anchors is None else nodes.add("Add", ordered(given), ordered(anchors))
    centres, sizes = halves(given)
    if anchors is not None:
        anchor_centres, anchor_sizes = halves(anchors)
        centres = nodes.add("Add", nodes.add("Mul", centres, anchor_sizes), anchor_centres)
        sizes = nodes.add("Mul", nodes.add("Exp", sizes), anchor_sizes)
    radii = nodes.add("Mul", sizes, numbers_like(boxes, 0.5))
    return nodes.add("Concat", nodes.add("Sub", centres, radii), nodes.add("Add", centres, radii), axis=3)


def _best(nodes: Nodes, scores: Value, count: int) -> tuple[Value, Value]:
    """Returns each image's best scores, and their positions. TopK's own values are float16's on some chips."""
    _, positions = nodes.add_with_outputs(2, "TopK", scores, [count])
    return nodes.add("GatherElements", scores, positions, axis=1), positions


def _rows(nodes: Nodes, boxes: Value, numbers: Value) -> Value:
    """Returns the boxes that have these numbers, for each image."""
    return nodes.add("GatherND", boxes, nodes.add("Unsqueeze", numbers, [2]), batch_dims=1)


def _logit(probability: float) -> float:
    if not 0 < probability < 1:
        return -math.inf if probability <= 0 else math.inf
    return math.log(probability / (1 - probability))
