"""Detectors whose one output is a table with a row for each anchor or query, as YOLO exports have."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from onnx2cann.compiler.tasks.clues import NO_CUT_OFFS, Arrays, Clues, CutOffs
from onnx2cann.compiler.tasks.detection.boxes import Proposals, corners_of
from onnx2cann.compiler.tasks.detection.grid import ImageSize, pyramid_of, yolox_boxes
from onnx2cann.compiler.tasks.detection.prototypes import combined_masks
from onnx2cann.compiler.tasks.task import Decoder
from onnx2cann.lowering.ir.tensor import Array

FEWEST_ROWS = 64  # for a guess; a smaller table is more likely something else


@dataclass(frozen=True)
class Table(Decoder[Proposals]):
    """Each row holds 4 coordinates, the scores of its kind, and perhaps mask weights, keypoints or an angle.

    yolov8: a score for each class. yolov5: an objectness, and those. yolox: the same, with coordinates still relative
    to the grid. rows: corners in place of a centre and a size, one score and the class, and no need for NMS.
    """

    kind: str
    outputs: tuple[str, ...]  # the table, and then the mask prototypes if there are any
    image_size: ImageSize
    rows_last: bool
    class_columns: range
    other_columns: range
    keypoint_width: int = 0  # the numbers of each keypoint, if the other columns are keypoints
    is_rotated: bool = False
    cut_offs: CutOffs = NO_CUT_OFFS

    def decode(self, outputs: Arrays, inputs: Arrays) -> list[Proposals]:
        name, *prototypes = self.outputs
        tables = outputs[name].swapaxes(1, 2) if self.rows_last else outputs[name]
        return [self._image(table, [outputs[p][image] for p in prototypes]) for image, table in enumerate(tables)]

    def fits(self, got: Arrays, want: Arrays) -> bool:
        ours, theirs = got[self.outputs[0]].shape, want[self.outputs[0]].shape
        differ_in_rows = self.kind == "rows" and len(ours) == 3 and ours[::2] == theirs[::2]
        return differ_in_rows or super().fits(got, want)

    def _image(self, table: Array, prototypes: Sequence[Array]) -> Proposals:
        place = table[:, :4]
        if self.kind == "yolox":
            place = yolox_boxes(place, self.image_size, pyramid_of(self.image_size, len(table)))
        is_final = self.kind == "rows"
        corners = place if is_final and not self.is_rotated else corners_of(place)
        scores = table[:, self.class_columns.start : self.class_columns.stop]
        if is_final:
            proposals = Proposals(self.image_size, corners, table[:, 4], table[:, 5], None, True, self.cut_offs)
        elif self.kind == "yolov8":
            proposals = Proposals(self.image_size, corners, scores)
        else:
            proposals = Proposals(self.image_size, corners, table[:, 4:5] * (scores if scores.size else 1))

        others = table[:, self.other_columns.start : self.other_columns.stop]
        if prototypes:
            return replace(proposals, masks=combined_masks(prototypes[0], others, self.image_size))
        if self.is_rotated:
            return replace(proposals, angles=others[:, 0])
        if self.keypoint_width:
            points = others.reshape(len(table), len(self.other_columns) // self.keypoint_width, self.keypoint_width)
            confidences = points[..., 2] if self.keypoint_width == 3 else None
            return replace(proposals, keypoints=points[..., :2], extras=confidences)
        return replace(proposals, extras=others) if others.size else proposals


def recognise_table(clues: Clues, size: ImageSize) -> Table | None:
    for name, y in clues.outputs.items():
        if y.ndim == 3 and y.dtype.kind == "f" and y.size and len(y) == clues.batch:
            rows_last = y.shape[2] > y.shape[1] and not (clues.is_stated and y.shape[2] in (6, 7))
            if decoder := _recognise(name, y.swapaxes(1, 2) if rows_last else y, rows_last, size, clues):
                return decoder
    return None


def _recognise(name: str, table: Array, rows_last: bool, size: ImageSize, clues: Clues) -> Table | None:
    _, rows, columns = table.shape
    if columns < 5 or (rows < FEWEST_ROWS and not clues.is_stated):
        return None
    is_score = ((table.min((0, 1)) >= 0) & (table.max((0, 1)) <= 1)).tolist()
    if not is_score[4]:
        return None
    prototypes = [key for key, y in clues.outputs.items() if y.ndim == 4 and 1 < y.shape[1] <= columns - 5][:1]
    weights = clues.outputs[prototypes[0]].shape[1] if prototypes else 0
    if weights and all(is_score[-weights:]) and not clues.is_stated:
        prototypes, weights = [], 0

    on_grid = len(pyramid_of(size, rows)) > 2
    if not rows_last and not on_grid and columns >= 6 and (table[..., 5] % 1 == 0).all():
        kind, classes, others = "rows", range(0), range(6, columns)
    else:
        kind = _kind(table, rows_last, size, is_score, len(clues.class_names), weights)
        first = 4 if kind == "yolov8" else 5
        classes, others = _class_and_other_columns(is_score, first, len(clues.class_names), weights)
    if not all(is_score[classes.start : classes.stop]) or not _holds_boxes(table[..., :4], kind, size, clues):
        return None

    task = clues.metadata.get("task")
    is_rotated = task == "obb" and len(others) == 1
    if len(others) != weights:
        prototypes = []
    keypoint_width = 0 if prototypes or is_rotated else _keypoint_width(table, others, is_score, clues)
    outputs = (name, *prototypes)
    return Table(kind, outputs, size, rows_last, classes, others, keypoint_width, is_rotated, clues.cut_offs)


def _kind(table: Array, rows_last: bool, size: ImageSize, is_score: list[bool], classes: int, weights: int) -> str:
    _, rows, columns = table.shape
    on_grid = bool(pyramid_of(size, rows))
    if rows_last or columns == 5 or (classes and columns - weights == 4 + classes):
        return "yolov8"
    if on_grid and table[..., :4].min() < 0 and table[..., :2].max() <= max(size) / 2:
        return "yolox"
    if pyramid_of(size, rows, anchors=3):
        return "yolov5"
    if abs(table[..., :4]).max() <= 2:  # in shares of the image, as RT-DETR and the exports for TFLite have it
        return "yolov8"
    # Behind an objectness, some class is likely in every row.
    later_scores = table[..., 5:][..., is_score[5:]]
    return "yolov8" if on_grid and np.median(later_scores.max(-1, initial=0)) < 0.05 else "yolov5"


def _class_and_other_columns(is_score: list[bool], first: int, classes: int, weights: int) -> tuple[range, range]:
    """The classes follow the box, except in YOLOv5-face's rows, where the landmarks come between."""
    columns = len(is_score)
    if first < columns and not is_score[first] and is_score[-1]:
        start = columns - is_score[::-1].index(False)
        return range(start, columns), range(first, start)
    if classes and first + classes <= columns:
        end = first + classes
    elif weights:
        end = columns - weights
    else:
        end = [*is_score, False].index(False, first)
    return range(first, end), range(end, columns)


def _holds_boxes(places: Array, kind: str, size: ImageSize, clues: Clues) -> bool:
    """Whether the coordinates span the picture in pixels, or else the task is stated."""
    if kind == "yolox":
        return True
    if kind != "rows" and np.mean(places[..., 2:] < 0) > 0.5:
        return False
    if kind == "rows" and not places.any():  # a padded list with nothing in it
        return clues.is_stated or bool(clues.cut_offs.nms_ious)
    reach = float(np.percentile(abs(places[places != 0]), 99)) if places.any() else 0
    return clues.is_stated or max(size) / 8 < reach < 8 * max(size)


def _keypoint_width(table: Array, others: range, is_score: list[bool], clues: Clues) -> int:
    """Returns 2 or 3 if the columns are points in pixels, alone or each with a confidence; otherwise 0."""
    if len(others) < 2:
        return 0
    if clues.metadata.get("task") == "pose":
        width = 2 if clues.metadata.get("kpt_shape", "").rstrip(" ])").endswith("2") else 3
        return 0 if len(others) % width else width
    pattern = is_score[others.start : others.stop]
    if np.median(abs(table[..., others.start]).max(1)) < 16:  # such as mask weights
        return 0
    if pattern == [False, False, True] * (len(pattern) // 3):
        return 3
    return 2 if pattern == [False, False] * (len(pattern) // 2) else 0
