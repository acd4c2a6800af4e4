"""Recognises detections that come as finished lists, as from Mask R-CNN or mmdeploy, and decodes them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from onnx2cann.compiler.compare.tasks.base import Outputs
from onnx2cann.compiler.compare.tasks.boxes import ROW, as_boxes
from onnx2cann.compiler.compare.tasks.decoder import SAME_ROW, Decoder
from onnx2cann.lowering.ir.tensor import Array


class Field(NamedTuple):
    output: str
    columns: int | slice = slice(None)  # of its last axis; all of an output that has no such axis


@dataclass(frozen=True)
class Lists(Decoder):
    """Outputs that hold a row for each detection, perhaps behind an axis of images."""

    image_size: tuple[int, int]
    batched: bool
    place: Field  # corners, or a centre, a size and an angle
    score: Field
    label: Field | None
    names: tuple[str, ...]  # of all such outputs
    mask_output: str = ""
    keypoint_output: str = ""

    kind = "lists"
    is_final = True

    def _field(self, outputs: Outputs, field: Field) -> Array:
        data = outputs[field.output][..., field.columns]
        return data if self.batched else data[None]

    def room(self, outputs: Outputs) -> int:
        return int(self._field(outputs, self.score).shape[1])

    def decode(self, outputs: Outputs, least_score: float) -> Iterator[tuple[Array, Array]]:
        places, scores = self._field(outputs, self.place), self._field(outputs, self.score)
        labels = self._field(outputs, self.label) if self.label else np.zeros(scores.shape)
        for place, score, label in zip(places.astype(float), scores, labels):
            angle = place[:, 4] if place.shape[1] == 5 else None
            boxes = as_boxes(place[:, :4], score, label, np.arange(len(score)), angle, centred=angle is not None)
            yield (kept := boxes[score >= least_score]), kept

    def masks(self, outputs: Outputs, image: int, boxes: Array) -> Array | None:
        masks = self._rows(outputs, self.mask_output, image, boxes)
        return None if masks is None else masks.reshape(len(masks), *masks.shape[-2:]) > 0.5

    def keypoints(self, outputs: Outputs, image: int, boxes: Array) -> Array | None:
        points = self._rows(outputs, self.keypoint_output, image, boxes)
        return None if points is None else points[..., :2]

    def _rows(self, outputs: Outputs, name: str, image: int, boxes: Array) -> Array | None:
        return self._field(outputs, Field(name))[image][boxes[:, ROW].astype(int)] if name else None

    def align(self, got: Outputs, want: Outputs) -> Outputs:
        """Each of the oracle's rows gets our nearest, if that is the same detection. The task counts lone ones."""
        aligned = {name: want[name].copy() for name in self.names}
        for image, ((ours, _), (theirs, _)) in enumerate(zip(self.decode(got, -np.inf), self.decode(want, -np.inf))):
            scale, at = np.array([*[max(self.image_size)] * 4, 1, 1]), (image,) * self.batched
            for box in theirs if len(ours) else ():
                distances = (abs(ours[:, :6] - box[:6]) / scale).max(1)
                for name in self.names if distances.min() <= SAME_ROW else ():
                    aligned[name][*at, int(box[ROW])] = got[name][*at, int(ours[distances.argmin(), ROW])]
        return aligned

    def fits(self, got: Outputs, want: Outputs) -> bool:
        """Only the number of rows may differ."""
        ours, theirs = (
            [np.delete(side[n].shape, int(self.batched)).tolist() for n in self.names] for side in (got, want)
        )
        return ours == theirs


def recognise_lists(outputs: Outputs, size: tuple[int, int]) -> Lists | None:
    for name, table in outputs.items():
        if table.dtype.kind != "f" or table.ndim not in (2, 3) or not 4 <= table.shape[-1] <= 7:
            continue
        rows, columns = table.shape[:-1], table.shape[-1]
        beside = {key: y for key, y in outputs.items() if key != name and y.shape[: len(rows)] == rows}
        singles = {y.dtype.kind == "f": Field(key) for key, y in reversed(beside.items()) if y.shape == rows}
        score, label, place = singles.get(True), singles.get(False), slice(4)
        whole = (table % 1 == 0).all(tuple(range(len(rows))))
        if columns in (5, 6) and label and not score:  # mmdeploy's, upright or rotated
            place, score = slice(columns - 1), Field(name, -1)
        elif columns == 7 and table.ndim == 2 and whole[0] and whole[5]:  # YOLOv7's: image, corners, class, score
            place, label, score = slice(1, 5), Field(name, 5), Field(name, 6)
        elif columns == 6 and table.ndim == 2 and whole[0] != whole[5]:  # PaddleDetection's has the class first
            place, label = (slice(2, 6), Field(name, 0)) if whole[0] else (place, Field(name, 5))
            score = Field(name, 1 if whole[0] else 4)
        elif columns != 4:
            continue
        if score is None or (abs(outputs[score.output][..., score.columns] - 0.5) > 0.5).any():
            continue
        extras = {key: y.shape[len(rows) :] for key, y in beside.items() if y.ndim >= len(rows) + 2}
        points = next((key for key, shape in extras.items() if len(shape) == 2 and shape[1] in (2, 3)), "")
        masks = next((key for key, shape in extras.items() if key != points and shape[:-2] in ((), (1,))), "")
        return Lists(size, table.ndim == 3, Field(name, place), score, label, (name, *beside), masks, points)
    return None
