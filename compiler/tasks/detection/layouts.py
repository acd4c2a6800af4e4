"""The layouts in which detectors give their boxes, and a user's own."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from onnx2cann.compiler.tasks.clues import Clues
from onnx2cann.compiler.tasks.detection.boxes import Boxes, Proposals
from onnx2cann.compiler.tasks.detection.lists import recognise_lists
from onnx2cann.compiler.tasks.detection.separate import recognise_separate
from onnx2cann.compiler.tasks.detection.strides import recognise_strides
from onnx2cann.compiler.tasks.detection.tables import recognise_table
from onnx2cann.compiler.tasks.task import Decoder
from onnx2cann.lowering.ir.tensor import Array

_USUAL_SIZE = (640, 640)  # for a model whose input is no picture


def recognise_layout(clues: Clues) -> Decoder[Proposals] | None:
    if len(clues.extent) != 2:
        return None
    height, width = clues.extent
    for recognise in (recognise_lists, recognise_separate, recognise_table, recognise_strides):
        if decoder := recognise(clues, (height, width)):
            return decoder
    return None


def proposals_from_user(fields: Mapping[str, Any], clues: Clues) -> Proposals:
    """One score for each box makes a finished list. A score for each class leaves NMS to us, unless `nms` is False."""
    corners, scores = np.asarray(fields["boxes"], float), np.asarray(fields["scores"], float)
    corners = corners.reshape(0, 4) if not corners.size else corners
    if corners.ndim != 2 or corners.shape[1] != 4:
        raise ValueError(f"'boxes' must hold rows of x1, y1, x2, y2, but has the shape {list(corners.shape)}")
    if ((scores < 0) | (scores > 1)).any():
        raise ValueError("'scores' must lie between 0 and 1")

    def by_box(key: str, ranks: tuple[int, ...]) -> Array | None:
        if fields.get(key) is None:
            return None
        values = np.asarray(fields[key], float)
        if values.ndim not in ranks or len(values) != len(corners):
            raise ValueError(f"'{key}' has the shape {list(values.shape)}, which does not fit {len(corners)} boxes")
        return values

    by_box("scores", (1, 2))
    labels, keypoints, masks = by_box("labels", (1,)), by_box("keypoints", (3,)), by_box("masks", (3,))
    if scores.ndim == 2 and not scores.shape[1]:
        raise ValueError("'scores' has no classes")
    if scores.ndim == 1 and labels is None:
        labels = np.zeros(len(scores))

    def masks_of(boxes: Boxes) -> Array:
        assert masks is not None
        return np.asarray(masks[boxes.rows] > 0.5)

    height, width = clues.extent if len(clues.extent) == 2 else _USUAL_SIZE
    return Proposals(
        image_size=(height, width),
        corners=corners,
        scores=scores,
        labels=labels if scores.ndim == 1 else None,
        angles=by_box("angles", (1,)),
        is_final=not fields.get("nms", scores.ndim == 2),
        cut_offs=clues.cut_offs,
        keypoints=None if keypoints is None else keypoints[..., :2],
        masks=None if masks is None else masks_of,
    )
