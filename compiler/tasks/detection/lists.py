"""Detections that come as finished lists, as from Mask R-CNN, mmdeploy or a DETR with its post-processing."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from onnx2cann.compiler.tasks.clues import Arrays, Clues, CutOffs
from onnx2cann.compiler.tasks.detection.boxes import Boxes, Proposals, corners_of
from onnx2cann.compiler.tasks.detection.grid import ImageSize
from onnx2cann.compiler.tasks.task import Decoder
from onnx2cann.lowering.ir.tensor import Array


class Field(NamedTuple):
    output: str
    columns: int | slice = slice(None)  # of its last axis; all of an output that has no such axis


class _Columns(NamedTuple):
    place: Field  # corners, or a centre, a size and an angle
    score: Field
    label: Field | None


@dataclass(frozen=True)
class Lists(Decoder[Proposals]):
    """Outputs that hold a row for each detection, perhaps behind an axis of images."""

    outputs: tuple[str, ...]
    image_size: ImageSize
    is_batched: bool
    columns: _Columns
    cut_offs: CutOffs
    masks: str = ""
    keypoints: str = ""
    others: tuple[str, ...] = ()
    count: str = ""  # the output that says how many rows of each image are no padding

    kind = "lists"

    def decode(self, outputs: Arrays, inputs: Arrays) -> list[Proposals]:
        images = len(outputs[self.columns.place.output]) if self.is_batched else 1
        return [self._image(self._rows_of(outputs, image)) for image in range(images)]

    def fits(self, got: Arrays, want: Arrays) -> bool:
        """Only the number of rows may differ."""
        axis = 1 if self.is_batched else 0
        lists = [name for name in self.outputs if name != self.count]
        if any(got[name].ndim != want[name].ndim for name in self.outputs):
            return False
        others_fit = all(np.delete(np.equal(got[name].shape, want[name].shape), axis).all() for name in lists)
        return others_fit and len({got[name].shape[axis] for name in lists}) == 1

    def _rows_of(self, outputs: Arrays, image: int) -> Arrays:
        end = max(int(outputs[self.count].flat[image]), 0) if self.count else None
        lists = (name for name in self.outputs if name != self.count)
        return {name: (outputs[name][image] if self.is_batched else outputs[name])[:end] for name in lists}

    def _image(self, rows: Arrays) -> Proposals:
        place, scores, labels = (field and rows[field.output][..., field.columns] for field in self.columns)
        assert place is not None and scores is not None
        labels = np.zeros(len(scores)) if labels is None else labels
        proposals = Proposals(self.image_size, place[:, :4], scores, labels, is_final=True, cut_offs=self.cut_offs)
        if place.shape[1] == 5:
            proposals = replace(proposals, corners=corners_of(place), angles=place[:, 4])
        extras = [rows[name] for name in self.others]
        if self.keypoints:
            proposals = replace(proposals, keypoints=rows[self.keypoints][..., :2])
            extras.append(rows[self.keypoints][..., 2:])
        if extras and len(scores):
            proposals = replace(proposals, extras=np.hstack([values.reshape(len(scores), -1) for values in extras]))

        def masks(boxes: Boxes) -> Array:
            planes = rows[self.masks][boxes.rows]
            return np.asarray(planes.reshape(len(boxes), *planes.shape[-2:]) > 0.5)

        return replace(proposals, masks=masks) if self.masks else proposals


def recognise_lists(clues: Clues, size: ImageSize) -> Lists | None:
    outputs = clues.outputs
    for name, table in outputs.items():
        if table.dtype.kind != "f" or table.ndim not in (2, 3) or not 4 <= table.shape[-1] <= 7:
            continue
        rows = table.shape[:-1]
        beside = {key: y for key, y in outputs.items() if key != name and y.shape[: len(rows)] == rows}
        if not (columns := _columns(name, table, beside)):
            continue
        scores = outputs[columns.score.output][..., columns.score.columns]
        if (scores > 1).any() or (scores < -1).any():  # some pad their lists with -1
            continue
        per_row = {key: y.shape[len(rows) :] for key, y in beside.items()}
        keypoints = next((key for key, shape in per_row.items() if len(shape) == 2 and shape[1] in (2, 3)), "")
        planes = (key for key, shape in per_row.items() if len(shape) >= 2 and shape[:-2] in ((), (1,)))
        masks = next((key for key in planes if key != keypoints), "")
        used = {keypoints, masks, *(field.output for field in columns if field)}
        others = tuple(key for key in beside if key not in used)
        counts = [key for key, y in outputs.items() if key not in beside and _is_a_count(y, rows)][:1]
        names = (name, *beside, *counts)
        return Lists(names, size, table.ndim == 3, columns, clues.cut_offs, masks, keypoints, others, *counts)
    return None


def _is_a_count(y: Array, rows: tuple[int, ...]) -> bool:
    images = rows[0] if len(rows) == 2 else 1
    return y.size == images and bool(((y % 1 == 0) & (y >= 0) & (y <= rows[-1])).all())


def _columns(name: str, table: Array, beside: Arrays) -> _Columns | None:
    one_a_row = {key: y for key, y in beside.items() if y.ndim == table.ndim - 1}
    whole = [
        key for key, y in one_a_row.items() if y.dtype.kind != "f" or (y.size and y.max() > 1 and not (y % 1).any())
    ]
    label = Field(whole[0]) if whole else None
    score = next((Field(key) for key in one_a_row if key not in whole), None)
    width = table.shape[-1]
    is_whole = (table % 1 == 0).all(tuple(range(table.ndim - 1)))
    if width == 4 and score:
        return _Columns(Field(name), score, label)
    if width in (5, 6) and label and not score:  # mmdeploy's, upright or rotated
        return _Columns(Field(name, slice(width - 1)), Field(name, -1), label)
    if width == 7 and table.ndim == 2 and is_whole[0] and is_whole[5]:  # YOLOv7's: image, corners, class, score
        return _Columns(Field(name, slice(1, 5)), Field(name, 6), Field(name, 5))
    if width == 6 and table.ndim == 2 and is_whole[0] and not is_whole[5]:  # PaddleDetection's: class, score, corners
        return _Columns(Field(name, slice(2, 6)), Field(name, 1), Field(name, 0))
    if width == 6 and table.ndim == 2 and is_whole[5] and not is_whole[0]:
        return _Columns(Field(name, slice(4)), Field(name, 4), Field(name, 5))
    return None
