"""Detectors that give their boxes and their class scores as separate outputs: a YOLO cut early, SSD, or DETR."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from onnx2cann.compiler.tasks import scores
from onnx2cann.compiler.tasks.clues import Arrays, Clues
from onnx2cann.compiler.tasks.detection.boxes import Proposals, corners_of
from onnx2cann.compiler.tasks.detection.grid import ImageSize, cells, pyramid_of
from onnx2cann.compiler.tasks.detection.tables import FEWEST_ROWS
from onnx2cann.compiler.tasks.task import Decoder
from onnx2cann.lowering.ir.tensor import Array

_MOST_QUERIES = 1000  # a model with more rows has anchors, and needs NMS
_RETINAFACE_SIZES = {8: (16, 32), 16: (64, 128), 32: (256, 512)}  # of the two priors in each cell, by stride
_RETINAFACE_VARIANCES = (0.1, 0.2)  # of the centre and of the size

BoxForm = Literal["corners", "centres", "retinaface"]
Activation = Literal["none", "sigmoid", "softmax"]


@dataclass(frozen=True)
class BoxesAndScores(Decoder[Proposals]):
    kind: str
    outputs: tuple[str, ...]  # the boxes, the scores, and then RetinaFace's landmarks if there are any
    image_size: ImageSize
    box_form: BoxForm
    activation: Activation
    background: int | None  # the class that stands for no object
    is_final: bool

    def decode(self, outputs: Arrays, inputs: Arrays) -> list[Proposals]:
        boxes_name, scores_name, *landmarks = self.outputs
        boxes = _box_rows(outputs[boxes_name])
        class_scores = self._probabilities(_score_rows(outputs[scores_name], boxes.shape[1]))
        images = []
        for image, place in enumerate(boxes):
            keypoints = None
            if self.box_form == "retinaface":
                centres, sizes = _retinaface_priors(self.image_size)
                centre_variance, size_variance = _RETINAFACE_VARIANCES
                if landmarks:
                    offsets = outputs[landmarks[0]][image].reshape(len(place), -1, 2)
                    keypoints = centres[:, None] + offsets * centre_variance * sizes[:, None]
                grown = sizes * np.exp((place[:, 2:] * size_variance).clip(max=20))
                place = np.hstack([centres + place[:, :2] * centre_variance * sizes, grown])
            corners = place if self.box_form == "corners" else corners_of(place)
            own = class_scores[image]
            images.append(Proposals(self.image_size, corners, own, is_final=self.is_final, keypoints=keypoints))
        return images

    def _probabilities(self, values: Array) -> Array:
        if self.activation == "sigmoid":
            values = scores.sigmoid(values)
        elif self.activation == "softmax":
            values = scores.softmax(values)
        return values if self.background is None else np.delete(values, self.background, -1)


def recognise_separate(clues: Clues, size: ImageSize) -> BoxesAndScores | None:
    floats = {name: y for name, y in clues.outputs.items() if y.dtype.kind == "f" and y.size and y.ndim >= 3}
    for boxes_name, y in floats.items():
        if len(y) != clues.batch or not (y.shape[2:] in ((4,), (1, 4)) or (y.ndim == 3 and y.shape[1] == 4)):
            continue
        boxes = _box_rows(y)
        rows = boxes.shape[1]
        if (rows < FEWEST_ROWS and not clues.is_stated) or not (box_form := _box_form(boxes, size)):
            continue
        beside = {name: x for name, x in floats.items() if name != boxes_name and x.ndim == 3 and rows in x.shape[1:]}
        for scores_name in sorted(beside, key=lambda name: not scores.are_probabilities(beside[name])):
            values = _score_rows(beside[scores_name], rows)
            if not (reading := _score_form(values, clues.is_stated)):
                continue
            activation, background = reading
            outputs = (boxes_name, scores_name)
            if box_form == "retinaface":
                if values.shape[-1] != 2 or background != 0:
                    continue
                landmarks = [name for name, x in beside.items() if x.shape[1:] == (rows, 10)]
                return BoxesAndScores("retinaface", (*outputs, *landmarks[:1]), size, box_form, activation, 0, False)
            is_detr = rows <= _MOST_QUERIES and not pyramid_of(size, rows) and scores.are_probabilities(boxes)
            kind = "detr" if is_detr else "boxes and scores"
            return BoxesAndScores(kind, outputs, size, box_form, activation, background, is_final=is_detr)
    return None


def _box_rows(y: Array) -> Array:
    return y.reshape(len(y), -1, 4) if y.shape[-1] == 4 else y.swapaxes(1, 2)


def _score_rows(y: Array, rows: int) -> Array:
    return y if y.shape[1] == rows else y.swapaxes(1, 2)


def _box_form(boxes: Array, size: ImageSize) -> BoxForm | None:
    if np.mean(boxes[..., 2:] >= boxes[..., :2]) > 0.99:
        return "corners"
    if np.mean(boxes >= 0) > 0.95 and np.mean(boxes[..., 2:] >= 0) > 0.99:
        return "centres"
    # Anything else is relative to priors, which only the model's authors know.
    return "retinaface" if pyramid_of(size, boxes.shape[1], anchors=2) == tuple(_RETINAFACE_SIZES) else None


def _score_form(values: Array, is_stated: bool) -> tuple[Activation, int | None] | None:
    """Returns the activation and the background class. The sign of a detector is that most rows hold no object."""
    classes, best = values.shape[-1], values.argmax(-1)
    background = next((label for label in (0, classes - 1) if classes > 1 and np.mean(best == label) > 0.5), None)
    if scores.sum_to_one(values, -1):
        return ("none", background) if background is not None or is_stated else None
    typical_best = np.median(values.max(-1))
    if scores.are_probabilities(values):
        return ("none", None) if typical_best < 0.5 or is_stated else None
    if typical_best > 0 and background is not None:
        return "softmax", background
    return ("sigmoid", None) if typical_best < 0 or is_stated else None


def _retinaface_priors(size: ImageSize) -> tuple[Array, Array]:
    """Returns each prior's centre, and its side as a column."""
    places, steps = cells(size, list(_RETINAFACE_SIZES))
    sides = np.select(
        [steps == stride for stride in _RETINAFACE_SIZES], list(map(np.array, _RETINAFACE_SIZES.values()))
    )
    return np.repeat((places + 0.5) * steps, 2, axis=0), sides.reshape(-1, 1)
