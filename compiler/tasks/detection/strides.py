"""YOLO heads that were cut before their decoding, and give raw maps for each stride."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from onnx2cann.compiler.tasks import scores
from onnx2cann.compiler.tasks.clues import Arrays, Clues
from onnx2cann.compiler.tasks.detection.boxes import Proposals, corners_of
from onnx2cann.compiler.tasks.detection.grid import ImageSize, cells, level_cells, level_shape, pyramid_of, yolox_boxes
from onnx2cann.compiler.tasks.detection.prototypes import combined_masks
from onnx2cann.compiler.tasks.task import Decoder
from onnx2cann.lowering.ir.tensor import Array

_STRIDES = (4, 8, 16, 32, 64)
_BINS = 16  # of YOLOv8's distribution over the distance to each side
_ANCHORS = 3  # in each cell of YOLOv5
# The cut takes a model's own anchors with it, so both sides get those that YOLOv5 has for COCO.
_YOLOV5_ANCHORS = {
    4: ((5, 6), (8, 14), (15, 11)),
    8: ((10, 13), (16, 30), (33, 23)),
    16: ((30, 61), (62, 45), (59, 119)),
    32: ((116, 90), (156, 198), (373, 326)),
    64: ((436, 615), (739, 380), (925, 792)),
}
_QUIET_LOGIT = -2.0  # a score's median lies below it, since most cells hold no object


@dataclass(frozen=True)
class StrideMaps(Decoder[Proposals]):
    """At each stride, the channels of its maps are joined into rows: the box, the scores, and then anything else."""

    kind: str
    outputs: tuple[str, ...]
    image_size: ImageSize
    maps: dict[int, tuple[str, ...]]  # by stride, in the order in which they are joined
    box_columns: int
    score_columns: int
    scores_are_logits: bool
    prototypes: str = ""

    def decode(self, outputs: Arrays, inputs: Arrays) -> list[Proposals]:
        rows = _joined(outputs, self.maps, self.image_size)
        images = [self._yolov5(table) if self.kind == "yolov5 maps" else self._anchor_free(table) for table in rows]
        if not self.prototypes:
            return images
        return [
            replace(image, extras=None, masks=combined_masks(planes, np.asarray(image.extras), self.image_size))
            for image, planes in zip(images, outputs[self.prototypes])
        ]

    def _anchor_free(self, table: Array) -> Proposals:
        box, values, others = np.split(table, [self.box_columns, self.box_columns + self.score_columns], 1)
        values = scores.sigmoid(values) if self.scores_are_logits else values
        extras = others if others.size else None
        if self.kind == "yolox maps":
            corners = corners_of(yolox_boxes(box, self.image_size, list(self.maps)))
            return Proposals(self.image_size, corners, values[:, :1] * values[:, 1:], extras=extras)
        if self.box_columns > 4:
            box = scores.softmax(box.reshape(len(box), 4, _BINS)) @ np.arange(_BINS)
        places, steps = cells(self.image_size, list(self.maps))
        corners = np.hstack([places + 0.5 - box[:, :2], places + 0.5 + box[:, 2:]]) * steps
        return Proposals(self.image_size, corners, values, extras=extras)

    def _yolov5(self, table: Array) -> Proposals:
        rows = table.reshape(len(table), _ANCHORS, -1)
        values, others = np.split(rows, [4 + self.score_columns], -1)
        values = scores.sigmoid(values) if self.scores_are_logits else values
        places, steps = cells(self.image_size, list(self.maps))
        anchors = np.concatenate(
            [np.tile(_YOLOV5_ANCHORS[s], (level_cells(self.image_size, s), 1, 1)) for s in self.maps]
        )
        centres = (values[..., :2] * 2 - 0.5 + places[:, None]) * steps[:, None]
        corners = corners_of(np.concatenate([centres, (values[..., 2:4] * 2) ** 2 * anchors], -1)).reshape(-1, 4)
        class_scores = (values[..., 4:5] * values[..., 5:]).reshape(len(corners), -1)
        extras = others.reshape(len(corners), -1) if others.size else None
        return Proposals(self.image_size, corners, class_scores, extras=extras)


def _levels(y: Array, size: ImageSize) -> dict[int, Array]:
    """Returns batch x cells x channels for each stride that an output covers."""
    for stride in _STRIDES:
        shape, count = level_shape(size, stride), level_cells(size, stride)
        if y.ndim == 5 and y.shape[1:4] == (_ANCHORS, *shape):
            return {stride: np.moveaxis(y, 1, 3).reshape(len(y), count, -1)}
        if y.ndim == 5 and y.shape[1] == _ANCHORS and y.shape[3:] == shape:
            return {stride: y.reshape(len(y), -1, count).swapaxes(1, 2)}
        if y.shape[2:] in (shape, (count,)):
            return {stride: y.reshape(len(y), -1, count).swapaxes(1, 2)}
    for stride in _STRIDES:  # with the channels last
        if y.shape[1:-1] in (level_shape(size, stride), (level_cells(size, stride),)):
            return {stride: y.reshape(len(y), level_cells(size, stride), -1)}
    for table in (y.swapaxes(1, 2), y) if y.ndim == 3 else ():  # with all strides along one axis
        if strides := pyramid_of(size, table.shape[1]):
            ends = list(accumulate(level_cells(size, stride) for stride in strides))
            return dict(zip(strides, np.split(table, ends[:-1], 1)))
    return {}


def _joined(outputs: Arrays, maps: dict[int, tuple[str, ...]], size: ImageSize) -> Array:
    levels = [[_levels(outputs[name], size)[stride] for name in names] for stride, names in maps.items()]
    return np.concatenate([np.concatenate(parts, 2) for parts in levels], 1)


def recognise_strides(clues: Clues, size: ImageSize) -> StrideMaps | None:
    by_stride: dict[int, dict[str, Array]] = {}
    for name, y in clues.outputs.items():
        if y.dtype.kind == "f" and y.size and y.ndim >= 3 and len(y) == clues.batch:
            for stride, level in _levels(y, size).items():
                by_stride.setdefault(stride, {})[name] = level
    if len(by_stride) < 2:
        return None

    def widths(stride: int) -> list[int]:
        return sorted(level.shape[2] for level in by_stride[stride].values())

    # A stride with other maps than the coarsest has is no part of the head, but may hold mask prototypes.
    strides = [stride for stride in sorted(by_stride) if widths(stride) == widths(max(by_stride))]
    if len(strides) < 2:
        return None
    maps = {stride: _in_order(by_stride[stride]) for stride in strides}
    parts = [by_stride[strides[0]][name].shape[2] for name in maps[strides[0]]]
    table = _joined(clues.outputs, maps, size)
    planes = {name: y.shape[1] for name, y in clues.outputs.items() if name in by_stride.get(4, {}) and 4 not in maps}
    weights = next(iter(planes.values()), 0)
    layout = _layout(table.reshape(-1, table.shape[2]), parts, weights, clues)
    if layout is None:
        return None
    kind, box_columns, score_columns = layout
    row_width = table.shape[2] // _ANCHORS if kind == "yolov5 maps" else table.shape[2]
    prototypes = [name for name, count in planes.items() if count == row_width - box_columns - score_columns][:1]
    outputs = (*dict.fromkeys(name for names in maps.values() for name in names), *prototypes)
    are_logits = not scores.are_probabilities(table[..., box_columns : box_columns + score_columns])
    return StrideMaps(kind, outputs, size, maps, box_columns, score_columns, are_logits, *prototypes)


def _quiet_columns(table: Array) -> Array:
    """Returns for each column whether it can be a score, as a logit or a probability, that is low in most cells."""
    medians = np.median(table, 0)
    are_probabilities = (table.min(0) >= 0) & (table.max(0) <= 1)
    return np.asarray(
        np.where(are_probabilities, medians < scores.sigmoid(np.array(_QUIET_LOGIT)), medians < _QUIET_LOGIT)
    )


def _in_order(maps: dict[str, Array]) -> tuple[str, ...]:
    """Returns the names of one stride's maps: the box, YOLOX's objectness, the classes, and then the others."""
    is_quiet = {name: _quiet_columns(level.reshape(-1, level.shape[2])).mean() > 0.5 for name, level in maps.items()}
    width = {name: level.shape[2] for name, level in maps.items()}
    box = next((name for name in maps if width[name] in (4, 4 * _BINS) and not is_quiet[name]), None)
    if box is None:
        return tuple(maps)
    others = [name for name in maps if name != box]
    if width[box] == 4:
        return (box, *sorted(others, key=lambda name: (width[name] != 1, not is_quiet[name])))
    return (box, *sorted(others, key=lambda name: (not is_quiet[name], -width[name])))


def _layout(table: Array, parts: Sequence[int], weights: int, clues: Clues) -> tuple[str, int, int] | None:
    """Returns the kind of head, and how many columns its box and its scores have. `parts` are the maps' widths."""
    is_quiet, columns, classes = _quiet_columns(table), table.shape[1], len(clues.class_names)
    if len(parts) > 1:
        box, *others = parts
        if box not in (4, 4 * _BINS) or not (is_quiet[box] or clues.is_stated):
            return None
        if box == 4 and len(others) > 1 and others[0] == 1 and table[:, :4].min() < -0.5:
            return "yolox maps", 4, 1 + others[1]
        return "yolov8 maps", box, others[0]

    box_bins, per_anchor = 4 * _BINS, columns // _ANCHORS
    if classes and columns in (box_bins + classes, 4 + classes):
        return "yolov8 maps", columns - classes, classes
    if columns % _ANCHORS == 0 and per_anchor - weights > 5:
        by_anchor = is_quiet.reshape(_ANCHORS, per_anchor)
        if by_anchor[:, 4].all() and by_anchor[:, :4].mean() < 0.2:
            return "yolov5 maps", 4, per_anchor - weights - 4
    if columns > box_bins and is_quiet[box_bins:].all() and is_quiet[:box_bins].mean() < 0.7:
        return "yolov8 maps", box_bins, columns - box_bins
    if columns > 5 and is_quiet[4] and not is_quiet[:4].any():
        return "yolox maps", 4, columns - 4
    return None
