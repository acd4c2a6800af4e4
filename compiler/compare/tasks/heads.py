"""Recognises the layout of a detector's output, and decodes it into boxes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from onnx2cann.compiler.compare.metrics import channel_error
from onnx2cann.compiler.compare.tasks.base import Outputs
from onnx2cann.compiler.compare.tasks.boxes import ROW, SCORE, as_boxes
from onnx2cann.compiler.compare.tasks.decoder import SAME_ROW, Decoder
from onnx2cann.lowering.ir.tensor import Array

_STRIDES = (8, 16, 32)
_FEWEST_ROWS = 64  # for a guess; a smaller table is more likely something else


@dataclass(frozen=True)
class Head(Decoder):
    """Each row holds 4 coordinates, then the scores of its kind, then perhaps mask weights, keypoints or an angle.

    yolov8: a score for each class. yolov5: objectness, then those. yolox: the same, with coordinates still relative
    to the grid. rows: corners instead of a centre and a size, then one score and the class, and no need for NMS.
    """

    kind: str
    classes: int
    rows_last: bool
    normalised: bool
    image_size: tuple[int, int]
    names: tuple[str, ...] = ()
    prototypes: str = ""  # the output that the mask weights combine
    keypoint_width: int = 0  # the numbers of each keypoint
    turned: bool = False

    @property
    def is_final(self) -> bool:
        return self.kind == "rows"

    @property
    def _columns(self) -> int:
        return {"rows": 6, "yolov8": 4 + self.classes}.get(self.kind, 5 + self.classes)

    def _table(self, outputs: Outputs) -> Array:
        return outputs[self.names[0]].swapaxes(1, 2) if self.rows_last else outputs[self.names[0]]

    def room(self, outputs: Outputs) -> int:
        return int(self._table(outputs).shape[1])

    def extras(self, outputs: Outputs) -> Array:
        return self._table(outputs)[..., self._columns :]

    def rest_error(self, got: Outputs, want: Outputs) -> float:
        ours, theirs = self.extras(got), self.extras(want)
        if self.is_final:  # a row that only one side has is counted as a lost box
            scale = [*[1 if self.normalised else max(self.image_size)] * 4, 1, 1]
            apart = (abs(self._table(got)[..., :6] - self._table(want)[..., :6]) / scale).max(-1) > SAME_ROW
            ours = np.where(apart[..., None], theirs, ours)
        return channel_error(ours, theirs)

    def decode(self, outputs: Outputs, least_score: float) -> Iterator[tuple[Array, Array]]:
        for table in self._table(outputs)[..., : self._columns + self.turned].astype(float):
            place = table[:, :4] * (self.image_size[::-1] * 2 if self.normalised else 1)
            if self.kind == "yolox":
                cells = _grid(self.image_size)
                place = np.hstack([place[:, :2] + cells[:, :2], np.exp(place[:, 2:])]) * cells[:, 2:]
            scores = table[:, 4 : 5 if self.is_final else self._columns]
            scores = scores[:, :1] * scores[:, 1:] if self.kind in ("yolov5", "yolox") else scores
            rows, columns = np.nonzero(scores >= least_score)
            labels, angles = table[rows, 5] if self.is_final else columns, table[rows, -1] if self.turned else None
            boxes = as_boxes(place[rows], scores[rows, columns], labels, rows, angles, self.turned or not self.is_final)
            yield boxes[columns == scores.argmax(1)[rows]], boxes

    def masks(self, outputs: Outputs, image: int, boxes: Array) -> Array | None:
        """At the prototypes' resolution, and cropped to the boxes."""
        if not self.prototypes:
            return None
        planes = outputs[self.prototypes][image]
        weights = self.extras(outputs)[image][boxes[:, ROW].astype(int)]
        y, x = (np.indices(planes.shape[1:]) + 0.5) * (self.image_size[0] / planes.shape[1])
        left, top, right, bottom = boxes.T[:4, :, None, None]
        inside = (left <= x) & (x < right) & (top <= y) & (y < bottom)
        return np.asarray(inside & (np.tensordot(weights, planes, 1) > 0))

    def keypoints(self, outputs: Outputs, image: int, boxes: Array) -> Array | None:
        if not self.keypoint_width:
            return None
        rows = self.extras(outputs)[image][boxes[:, ROW].astype(int)]
        return np.stack([rows[:, axis :: self.keypoint_width] for axis in (0, 1)], -1)

    def fits(self, got: Outputs, want: Outputs) -> bool:
        ours, theirs = got[self.names[0]].shape, want[self.names[0]].shape
        return ours == theirs or (self.is_final and ours[::2] == theirs[::2])

    def align(self, got: Outputs, want: Outputs) -> Outputs:
        """Pairs each of the oracle's rows with our nearest. Those that tie at the cut may have none."""
        ours, theirs = self._table(got), self._table(want)
        if not self.is_final or not ours.size or not theirs.size:
            return {self.names[0]: theirs} if self.is_final else {}
        scale = abs(theirs).max(1, keepdims=True).clip(1e-3)
        pairs = zip(ours / scale, theirs / scale)
        nearest = np.array([[abs(rows - row).max(1).argmin() for row in truth] for rows, truth in pairs])
        at_the_cut = theirs[..., SCORE] <= theirs[..., SCORE].min(1, keepdims=True) * 1.1
        return {self.names[0]: np.where(at_the_cut[..., None], theirs, np.take_along_axis(ours, nearest[..., None], 1))}


def _grid(size: tuple[int, int]) -> Array:
    """x, y and stride of each cell."""
    levels = [(np.indices((-(-size[0] // s), -(-size[1] // s))).reshape(2, -1), s) for s in _STRIDES]
    return np.vstack([np.column_stack([x, y, np.full(len(x), stride)]) for (y, x), stride in levels])


def recognise_head(output: Array, size: tuple[int, int], classes: int | None, extras: int, sure: bool) -> Head | None:
    """`classes` is from the metadata, `extras` the mask weights in each row, and `sure` says that it is a detector."""
    if output.ndim != 3 or output.dtype.kind != "f" or not output.size:
        return None
    rows_last = output.shape[2] > output.shape[1] and not (sure and output.shape[2] == 6)
    table = output.swapaxes(1, 2) if rows_last else output
    _, rows, columns = table.shape
    if columns - extras < 5 or (rows < _FEWEST_ROWS and not sure):
        return None
    on_grid, reach = rows == len(_grid(size)), abs(table[..., :4]).max()
    if not rows_last and not on_grid and columns >= 6 and (table[..., 5] % 1 == 0).all():
        kind, scores = "rows", table[..., 4]
    else:
        has_objectness = not rows_last and (columns - extras != 4 + classes if classes else reach > 2)
        kind = "yolov8" if not has_objectness else "yolox" if on_grid and table[..., :4].min() < 0 else "yolov5"
        kind = "yolov5" if kind == "yolox" and table[..., :2].max() > max(size) / 2 else kind  # decoded already
        if kind == "yolov5" and on_grid and np.median(table[..., 5:].max(-1, initial=0)) < 0.05:
            kind, has_objectness = "yolov8", False  # behind an objectness, some class is likely in every row
        classes = classes or columns - extras - 4 - has_objectness
        scores = table[..., 4 : 4 + has_objectness + classes]
    normalised = kind != "yolox" and 0 < reach <= 2
    if not scores.size or scores.min() < 0 or scores.max() > 1 or (normalised and not sure):
        return None
    return Head(kind, classes or 0, rows_last, bool(normalised), size)
