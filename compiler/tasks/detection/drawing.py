"""Draws both sides' detections, and lists the boxes that differ."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from onnx2cann.compiler.tasks.detection.boxes import Boxes, Proposals, overlaps
from onnx2cann.compiler.tasks.detection.matching import MATCH_IOU, Matching
from onnx2cann.compiler.tasks.drawing import DIFFERENCE, Bounds, Difference, Drawing, Outline, Point, Side, colour
from onnx2cann.lowering.ir.tensor import Array

_MASK_OPACITY = 90


class Change(NamedTuple):
    """One difference, with the boxes that each side has there: one, or none."""

    true: Boxes
    found: Boxes
    text: str
    is_grave: bool


def draw_detections(
    got: Proposals, want: Proposals, matching: Matching, of_pairs: Sequence[Change], class_names: Sequence[str]
) -> Drawing:
    """`of_pairs` are the changes of the boxes that both sides have."""
    changes = sorted([*_lone_boxes(matching), *of_pairs], key=lambda change: not change.is_grave)
    differences = []
    for true, found, text, is_grave in changes:
        outlines = np.concatenate([_outlines(true, want), _outlines(found, want)])
        points, shifts = outlines.reshape(-1, 2), abs(outlines[0] - outlines[-1]).sum(1)
        focus = Point(*outlines[:, shifts.argmax()].mean(0).tolist()) if len(outlines) > 1 else None
        name = _name((true if len(true) else found).labels[0], class_names)
        bounds = Bounds(*points.min(0).tolist(), *points.max(0).tolist())
        differences.append(Difference(bounds, f"{name}: {text}", is_grave, focus))
    reference = _side(want, matching.true, [row for change in changes for row in change.true.rows], class_names)
    compiled = _side(got, matching.found, [row for change in changes for row in change.found.rows], class_names)
    return Drawing(reference, compiled, differences)


def _lone_boxes(matching: Matching) -> Iterator[Change]:
    none = matching.true[:0]
    for box in _each(matching.missed):
        yield Change(box, none, f"missed, where onnxruntime scores it {box.scores[0]:.2f}", True)
    for box in _each(matching.extra):
        yield Change(none, box, f"extra, with a score of {box.scores[0]:.2f}", True)
    rivals = matching.found_tied
    for box in _each(matching.true_tied):
        near = np.flatnonzero(overlaps(box, rivals)[0] >= MATCH_IOU)[:1]
        text = "a rival has won" if len(near) else f"only onnxruntime has it, at {box.scores[0]:.3f}"
        yield Change(box, rivals[near], f"{text}; a near tie", False)
        rivals = rivals.without(near)
    for box in _each(rivals):
        yield Change(none, box, f"onnxruntime lacks it, at {box.scores[0]:.3f}; a near tie", False)


def _each(boxes: Boxes) -> Iterator[Boxes]:
    return (boxes[[index]] for index in range(len(boxes)))


def _side(proposals: Proposals, boxes: Boxes, changed_rows: Sequence[int], class_names: Sequence[str]) -> Side:
    """A box that differs is red, and lies above the others. The first of `changed_rows` lies on top."""
    heights = {row: len(changed_rows) - rank for rank, row in enumerate(changed_rows)}
    differs, points = np.array([heights.get(row, 0) for row in boxes.rows]), _outlines(boxes, proposals)
    outlines = []
    for index in np.lexsort((boxes.scores, differs)):
        label = boxes.labels[index]
        text = f"{_name(label, class_names)} {boxes.scores[index]:.2f}"
        outlines.append(Outline(points[index], DIFFERENCE if differs[index] else colour(label), text))
    dots = np.empty(0) if proposals.keypoints is None else _shares(proposals.keypoints[boxes.rows], proposals)
    return Side(_masks(proposals, boxes), outlines, dots.reshape(-1, 2).tolist())


def _masks(proposals: Proposals, boxes: Boxes) -> Image.Image | None:
    masks = proposals.masks(boxes) if proposals.masks and len(boxes) else None
    if masks is None or masks.shape[1] * 8 < proposals.image_size[0]:  # a smaller one covers only its box
        return None
    overlay = Image.new("RGBA", masks.shape[:0:-1])
    for label, mask in zip(boxes.labels, masks):
        overlay.paste(f"{colour(label)}{_MASK_OPACITY:02x}", mask=Image.fromarray(mask))
    return overlay


def _outlines(boxes: Boxes, proposals: Proposals) -> Array:
    return _shares(boxes.outlines(), proposals)


def _shares(points: Array, proposals: Proposals) -> Array:
    return np.asarray(np.nan_to_num(points / proposals.image_size[::-1]).clip(0, 1))


def _name(label: int, class_names: Sequence[str]) -> str:
    return class_names[label] if 0 <= label < len(class_names) else f"class {label}"
