"""Reads and writes the rows of each detector's outputs, without the decoders that are under test."""

import numpy as np

from benchmarks.verdict.boxes import Detector, Rows


def _only(outputs):
    [y] = outputs.values()
    return y[0]


def _as_only(y, outputs):
    return {name: y[None].astype(np.float32) for name in outputs}


def _grid(height, width):
    """The x, y and stride of every cell."""
    return np.array([(x, y, s) for s in (8, 16, 32) for y in range(height // s) for x in range(width // s)], float)


def _objectness_and_classes(scores):
    objectness = scores.max(1, keepdims=True)
    return objectness, scores / objectness.clip(1e-30)


def yolov8() -> Detector:
    def read(outputs):
        table = _only(outputs).T
        return Rows(table[:, :2], table[:, 2:4], table[:, 4:])

    return Detector(read, lambda rows, outputs: _as_only(np.hstack([rows.centres, rows.sizes, rows.scores]).T, outputs))


def yolov5_with_landmarks(classes) -> Detector:
    def read(outputs):
        table = _only(outputs)
        return Rows(table[:, :2], table[:, 2:4], table[:, 4:5] * table[:, -classes:])

    def write(rows, outputs):
        objectness, class_scores = _objectness_and_classes(rows.scores)
        landmarks = _only(outputs)[:, 5:-classes]
        return _as_only(np.hstack([rows.centres, rows.sizes, objectness, landmarks, class_scores]), outputs)

    return Detector(read, write)


def yolox(side) -> Detector:
    cells, strides = np.split(_grid(side, side), [2], 1)

    def read(outputs):
        table = _only(outputs)
        return Rows((table[:, :2] + cells) * strides, np.exp(table[:, 2:4]) * strides, table[:, 4:5] * table[:, 5:])

    def write(rows, outputs):
        places = [rows.centres / strides - cells, np.log(rows.sizes / strides)]
        return _as_only(np.hstack([*places, *_objectness_and_classes(rows.scores)]), outputs)

    return Detector(read, write)


def retinaface(height, width) -> Detector:
    cells, strides = np.split(np.repeat(_grid(height, width), 2, 0), [2], 1)
    centres = (cells + 0.5) * strides
    sides = strides**2 / 4 * np.tile([[1], [2]], (len(cells) // 2, 1))

    def read(outputs):
        offsets, scores, *_ = (y[0] for y in outputs.values())
        return Rows(centres + offsets[:, :2] * 0.1 * sides, sides * np.exp(offsets[:, 2:] * 0.2), scores[:, 1:])

    def write(rows, outputs):
        offsets = np.hstack([(rows.centres - centres) / (0.1 * sides), np.log(rows.sizes / sides) / 0.2])
        changed = zip(outputs, (offsets, np.hstack([1 - rows.scores, rows.scores])))
        return outputs | {name: y[None].astype(np.float32) for name, y in changed}

    return Detector(read, write, has_classes=False)


def labels_boxes_and_scores(classes) -> Detector:
    def read(outputs):
        labels, corners, scores = (outputs[name][0] for name in ("labels", "boxes", "scores"))
        by_class = np.eye(classes)[labels.astype(int)] * scores[:, None]
        return Rows((corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2], by_class)

    def write(rows, outputs):
        corners = np.hstack([rows.centres - rows.sizes / 2, rows.centres + rows.sizes / 2])
        changed = {"labels": rows.scores.argmax(1), "boxes": corners, "scores": rows.scores.max(1)}
        return {name: changed[name][None].astype(y.dtype) for name, y in outputs.items()}

    return Detector(read, write, needs_nms=False)
