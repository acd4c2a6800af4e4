"""The geometry of rotated boxes. compiler/emit/project/rotated.cpp is its twin, and must give the same answers.

A box is (centre x, centre y, width, height, angle). A positive angle, in radians, turns the x axis towards y.
"""

import numpy as np

from onnx2cann.lowering.ir.tensor import Array

_NOISE = 1e-12  # of a box's area: what rounding can leave of an empty intersection
_PAIRS_AT_ONCE = 2**16
_ALONG, _ACROSS = np.array([[1, -1, -1, 1], [1, 1, -1, -1]])[..., None]  # the corners, in order


def overlaps(boxes: Array, others: Array, over_union: bool) -> Array:
    """For (N, 5) and (K, 5) boxes, the (N, K) areas that they share, or their IoU. A box without area shares none."""
    boxes, others = boxes.astype(np.float64), others.astype(np.float64)
    out = np.zeros((len(boxes), len(others)), np.float32)
    stride = max(_PAIRS_AT_ONCE // max(len(others), 1), 1)
    for first in range(0, len(boxes), stride):
        rows, columns = np.nonzero(_may_meet(boxes[first : first + stride].T[:, :, None], others.T[:, None]))
        out[first + rows, columns] = _overlap(boxes[first + rows].T, others[columns].T, over_union)
    return out


def suppress(boxes: Array, scores: Array, iou_threshold: float, score_threshold: float) -> list[int]:
    """The boxes that no better one that is kept overlaps too much, best first. Of equal scores the first is better."""
    left = np.flatnonzero(scores > score_threshold)
    left = left[np.argsort(-scores[left], kind="stable")]
    kept = []
    while left.size:
        best, left = left[0], left[1:]
        kept.append(int(best))
        left = left[overlaps(boxes[best, None], boxes[left], True)[0] <= iou_threshold]
    return kept


def _may_meet(one: Array, other: Array) -> Array:
    """Whether both have an area, and the circles around them meet."""
    reach = (np.sqrt(one[2] ** 2 + one[3] ** 2) + np.sqrt(other[2] ** 2 + other[3] ** 2)) / 2
    near = (one[0] - other[0]) ** 2 + (one[1] - other[1]) ** 2 < reach**2
    return np.asarray(near & (one[2] * one[3] > 0) & (other[2] * other[3] > 0))


def _overlap(one: Array, other: Array, over_union: bool) -> Array:
    """Clamps the outline of `one` into `other`, seen upright, and integrates x dy along it.

    Unlike a search for the crossings, this has no special case where edges are parallel or corners touch.
    """
    dx, dy, turn = one[0] - other[0], one[1] - other[1], one[4] - other[4]
    cos, sin = np.cos(other[4]), np.sin(other[4])
    along, across = _ALONG * one[2] / 2, _ACROSS * one[3] / 2
    x = (dx * cos + dy * sin) + (along * np.cos(turn) - across * np.sin(turn))
    y = (dy * cos - dx * sin) + (along * np.sin(turn) + across * np.cos(turn))
    run, rise = np.roll(x, -1, axis=0) - x, np.roll(y, -1, axis=0) - y

    half_width, half_height = np.abs(other[2:4]) / 2
    start = y.clip(-half_height, half_height)
    end = np.roll(start, -1, axis=0)
    ends = [x + run * ((at - y) / np.where(rise == 0, 1, rise)) for at in (start, end)]
    terms = (end - start) * _mean_clamped(np.minimum(*ends), np.maximum(*ends), half_width)
    area, other_area = one[2] * one[3], other[2] * other[3]
    shared = np.where(start == end, 0, terms).sum(axis=0)
    shared = np.where(shared > _NOISE * other_area, np.minimum(shared, np.minimum(area, other_area)), 0)
    return np.where(shared > 0, shared / (area + other_area - shared), 0) if over_union else shared


def _mean_clamped(low: Array, high: Array, limit: Array) -> Array:
    """The mean of x clamped to +-`limit`, as x goes from `low` to `high`."""
    first, last = low.clip(-limit, limit), high.clip(-limit, limit)
    beyond = np.maximum(high - np.maximum(low, limit), 0) - np.maximum(np.minimum(high, -limit) - low, 0)
    total = (last - first) * (last + first) / 2 + limit * beyond
    return np.where(first == last, first, total / np.where(first == last, 1, high - low))
