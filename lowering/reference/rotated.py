"""The geometry of rotated boxes. compiler/emit/project/rotated.cpp is its twin, and must give the same answers.

A box is (centre x, centre y, width, height, angle). A positive angle, in radians, turns the x axis towards y.
"""

from typing import NamedTuple

import numpy as np

from onnx2cann.lowering.ir.tensor import Array
from onnx2cann.lowering.reference.suppression import best_first

_NOISE = 1e-12  # of a box's area: what rounding can leave of an empty intersection
_PAIRS_AT_ONCE = 2**16
# The four corners in order: on which side of the centre each lies, along the width and along the height.
_ALONG = np.array([1, -1, -1, 1])[:, None]
_ACROSS = np.array([1, 1, -1, -1])[:, None]


class _Boxes(NamedTuple):
    """Any number of boxes, with an array for each of their five numbers."""

    x: Array
    y: Array
    width: Array
    height: Array
    angle: Array

    @property
    def area(self) -> Array:
        return np.asarray(self.width * self.height)

    @property
    def diagonal(self) -> Array:
        return np.asarray(np.sqrt(self.width**2 + self.height**2))


def overlaps(boxes: Array, others: Array, over_union: bool) -> Array:
    """Returns the (N, K) areas that (N, 5) and (K, 5) boxes share, or their IoU. A box without area shares none."""
    boxes, others = boxes.astype(np.float64), others.astype(np.float64)
    out = np.zeros((len(boxes), len(others)), np.float32)
    rows_at_once = max(_PAIRS_AT_ONCE // max(len(others), 1), 1)
    as_row = _Boxes(*others.T[:, None])
    for first in range(0, len(boxes), rows_at_once):
        as_column = _Boxes(*boxes[first : first + rows_at_once].T[:, :, None])
        rows, columns = np.nonzero(_may_meet(as_column, as_row))
        out[first + rows, columns] = _overlap(_Boxes(*boxes[first + rows].T), _Boxes(*others[columns].T), over_union)
    return out


def suppress(boxes: Array, scores: Array, iou_threshold: float, score_threshold: float) -> list[int]:
    """Returns the numbers of the boxes that non-maximum suppression keeps, best first. The first of equals wins."""
    remaining = best_first(scores, score_threshold)
    kept = []
    while remaining.size:
        best, remaining = remaining[0], remaining[1:]
        kept.append(int(best))
        [ious] = overlaps(boxes[best, None], boxes[remaining], over_union=True)
        remaining = remaining[ious <= iou_threshold]
    return kept


def _may_meet(one: _Boxes, other: _Boxes) -> Array:
    """Whether both have an area, and the circles around them meet."""
    reach = (one.diagonal + other.diagonal) / 2
    near = (one.x - other.x) ** 2 + (one.y - other.y) ** 2 < reach**2
    return np.asarray(near & (one.area > 0) & (other.area > 0))


def _overlap(one: _Boxes, other: _Boxes, over_union: bool) -> Array:
    """Clamps the outline of `one` into `other`, seen upright, and integrates x dy along it.

    Unlike a search for the crossings, this has no special case where edges are parallel or corners touch.
    """
    # The corners of `one`, in the frame in which `other` is upright and centred.
    dx, dy, turn = one.x - other.x, one.y - other.y, one.angle - other.angle
    cos, sin = np.cos(other.angle), np.sin(other.angle)
    along, across = _ALONG * one.width / 2, _ACROSS * one.height / 2
    x = (dx * cos + dy * sin) + (along * np.cos(turn) - across * np.sin(turn))
    y = (dy * cos - dx * sin) + (along * np.sin(turn) + across * np.cos(turn))
    run, rise = np.roll(x, -1, axis=0) - x, np.roll(y, -1, axis=0) - y

    # The part of each edge that lies within the height of `other`.
    half_width, half_height = np.abs(other.width) / 2, np.abs(other.height) / 2
    start = y.clip(-half_height, half_height)
    end = np.roll(start, -1, axis=0)
    x_at_ends = [x + run * ((at - y) / np.where(rise == 0, 1, rise)) for at in (start, end)]
    terms = (end - start) * _mean_clamped(np.minimum(*x_at_ends), np.maximum(*x_at_ends), half_width)

    area, other_area = one.area, other.area
    shared = np.where(start == end, 0, terms).sum(axis=0)
    shared = np.where(shared > _NOISE * other_area, np.minimum(shared, np.minimum(area, other_area)), 0)
    if over_union:
        return np.where(shared > 0, shared / (area + other_area - shared), 0)
    return shared


def _mean_clamped(low: Array, high: Array, limit: Array) -> Array:
    """Returns the mean of x clamped to +-`limit`, as x goes from `low` to `high`."""
    first, last = low.clip(-limit, limit), high.clip(-limit, limit)
    beyond = np.maximum(high - np.maximum(low, limit), 0) - np.maximum(np.minimum(high, -limit) - low, 0)
    total = (last - first) * (last + first) / 2 + limit * beyond
    return np.where(first == last, first, total / np.where(first == last, 1, high - low))
