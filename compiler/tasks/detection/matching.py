"""Pairs the boxes of one image with the oracle's, and explains those that differ only through a near tie."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from onnx2cann.compiler.tasks.detection.boxes import MOST_BOXES, Boxes, Proposals, overlaps, same_class
from onnx2cann.compiler.tasks.task import Thresholds
from onnx2cann.lowering.ir.tensor import Array

MATCH_IOU = 0.5
IN_PLACE_IOU = 0.85
IN_PLACE_PIXELS = 1.5  # by which a corner may shift, however small the box
CROSSING = 0.05  # by which a score may change as it crosses a threshold
_NEAR_EQUAL = 0.01  # between the scores of two rivals that change places inside the model
_LEAST_LIMIT = 10  # rows; no model is built to give fewer
_NMS_MARGIN = 0.03  # by which an IoU may change as it crosses the threshold of the model's NMS


class Counts(NamedTuple):
    boxes: int  # the oracle's
    matched: int
    moved: int
    missed: int
    extra: int
    near_ties: int  # boxes on one side only, or in another place, that a near tie explains
    possible_ties: int  # boxes that look the same, where the model does not show the rival that would prove it


@dataclass(frozen=True)
class Matching:
    found: Boxes
    true: Boxes
    found_paired: Boxes  # these two are in the same order, and without the pairs that a near tie has made
    true_paired: Boxes
    counts: Counts
    is_moved: Array  # for each of those pairs
    missed: Boxes
    extra: Boxes
    true_tied: Boxes  # those that differ, but perhaps only through a near tie
    found_tied: Boxes


@dataclass(frozen=True)
class _Side:
    proposals: Proposals
    boxes: Boxes
    candidates: Boxes  # among which a box of the other side may have its twin


def pair_up(found: Boxes, true: Boxes) -> tuple[Array, Array]:
    """Returns the indices of the pairs on each side. Boxes pair within their class, the closest first."""
    iou = overlaps(found, true)
    closeness = np.where(_in_place(found, true), np.maximum(iou, MATCH_IOU), iou) * same_class(found, true)
    ours, theirs = np.nonzero(closeness >= MATCH_IOU)
    # A model without NMS gives equal boxes with different scores.
    distance = abs(found.scores[ours] - true.scores[theirs]) - closeness[ours, theirs]
    partners: dict[int, int] = {}
    taken: set[int] = set()
    for index in np.argsort(distance, kind="stable"):
        if ours[index] not in partners and theirs[index] not in taken:
            partners[ours[index]] = theirs[index]
            taken.add(theirs[index])
    return np.array(list(partners), np.int64), np.array(list(partners.values()), np.int64)


def match_boxes(got: Proposals, want: Proposals, thresholds: Thresholds) -> Matching:
    found, true = (side.detections(thresholds.conf, thresholds.iou) for side in (got, want))
    our_indices, their_indices = pair_up(found, true)
    found_paired, true_paired = found[our_indices], true[their_indices]
    ours, theirs = _side(got, found, found_paired, thresholds), _side(want, true, true_paired, thresholds)

    is_shifted = ~np.diagonal(_in_place(found_paired, true_paired))
    # NMS keeps another of two near-equal rivals.
    is_swapped = is_shifted.copy()
    is_swapped[is_shifted] = _has_twin(true_paired[is_shifted], ours.candidates)
    is_swapped[is_shifted] &= _has_twin(found_paired[is_shifted], theirs.candidates)
    may_be_swapped = is_shifted & ~is_swapped & _may_have_swapped(found_paired, true_paired, want)
    is_compared = ~is_swapped & ~may_be_swapped

    lone_true, lone_found = true.without(their_indices), found.without(our_indices)
    is_missed = ~_is_explained(lone_true, theirs, ours, thresholds)
    is_extra = ~_is_explained(lone_found, ours, theirs, thresholds)
    missed, extra = lone_true[is_missed], lone_found[is_extra]
    alike = _may_have_changed_class(extra, missed) & (want.labels is not None)
    reclassed = int(min(alike.any(0).sum(), alike.any(1).sum()))
    missed, extra = (
        boxes.without(np.flatnonzero(alike.any(axis))[:reclassed]) for axis, boxes in enumerate((missed, extra))
    )
    counts = Counts(
        boxes=len(true),
        matched=len(our_indices),
        moved=int(np.sum(is_shifted & is_compared)),
        missed=len(missed),
        extra=len(extra),
        near_ties=int(np.sum(~is_missed) + np.sum(~is_extra) + is_swapped.sum()),
        possible_ties=reclassed + int(may_be_swapped.sum()),
    )
    found_paired, true_paired = found_paired[is_compared], true_paired[is_compared]
    true_tied, found_tied = _other_than(true, true_paired, missed), _other_than(found, found_paired, extra)
    is_moved = is_shifted[is_compared]
    return Matching(found, true, found_paired, true_paired, counts, is_moved, missed, extra, true_tied, found_tied)


def _other_than(boxes: Boxes, *parts: Boxes) -> Boxes:
    return boxes[~np.isin(boxes.rows, np.concatenate([part.rows for part in parts]))]


def _side(proposals: Proposals, boxes: Boxes, paired: Boxes, thresholds: Thresholds) -> _Side:
    candidates = proposals.candidates(max(thresholds.conf - CROSSING, 0))
    if proposals.is_final:  # no NMS could have dropped a twin, so a row that is paired cannot be one
        candidates = candidates[~np.isin(candidates.rows, paired.rows)]
    return _Side(proposals, boxes, candidates)


def _in_place(these: Boxes, those: Boxes) -> Array:
    """Returns for each pair whether the two lie in the same place."""
    shift = abs(these.outlines()[:, None] - those.outlines()[None]).max((2, 3), initial=0)
    return np.asarray((overlaps(these, those) >= IN_PLACE_IOU) | (shift <= IN_PLACE_PIXELS))


def _has_twin(boxes: Boxes, candidates: Boxes) -> Array:
    """Returns for each box whether a candidate has its class, its place and about its score."""
    twinned = np.zeros(len(boxes), bool)
    for index in range(len(boxes)):
        alike = (candidates.labels == boxes.labels[index]) & (abs(candidates.scores - boxes.scores[index]) <= CROSSING)
        twinned[index] = alike.any() and _in_place(boxes[[index]], candidates[alike]).any()
    return twinned


def _is_explained(lone: Boxes, own: _Side, other: _Side, thresholds: Thresholds) -> Array:
    """Returns for each box that only one side has whether a near tie took it from the other."""
    explained = _has_twin(lone, other.candidates)
    if not own.proposals.is_final:
        if len(other.boxes) == MOST_BOXES:
            explained |= lone.scores <= other.boxes.scores[-1] + CROSSING
        return explained
    # A model that has selected its rows shows no twin, so the score or the overlap must lie at one of its cuts.
    for cut in _score_cuts(own.proposals, other.proposals, thresholds):
        explained |= lone.scores <= cut + CROSSING
    explained |= _is_at_the_row_limit(lone, own.proposals, other.proposals)
    rivals = same_class(lone, other.boxes) & (other.boxes.scores >= lone.scores[:, None] - _NEAR_EQUAL)
    for cut in own.proposals.cut_offs.nms_ious:
        explained |= (rivals & (abs(overlaps(lone, other.boxes) - cut) <= _NMS_MARGIN)).any(1)
    return explained


def _score_cuts(own: Proposals, other: Proposals, thresholds: Thresholds) -> list[float]:
    """Returns the scores below which the other side may have dropped rows."""
    own_scores, other_scores = own.candidates(0).scores, other.candidates(0).scores
    lowest = min(own_scores.min(initial=1), other_scores.min(initial=1))
    # A constant of the graph is no cut on these scores if any of them lies below it.
    return [cut for cut in (*own.cut_offs.scores, thresholds.conf) if cut <= lowest + 1e-3]


def _is_at_the_row_limit(lone: Boxes, own: Proposals, other: Proposals) -> Array:
    """Returns for each box whether it is among the last of a list that is as long as the model lets it be."""
    scores, other_scores = own.candidates(0).scores, other.candidates(0).scores
    rows = len(other_scores)
    if own.labels is None or rows < _LEAST_LIMIT or rows not in own.cut_offs.row_limits or len(scores) != rows:
        return np.zeros(len(lone), bool)
    return np.asarray(lone.scores <= min(other_scores[-1] + CROSSING, scores[-(rows // _LEAST_LIMIT)]))


def _may_have_swapped(found: Boxes, true: Boxes, want: Proposals) -> Array:
    """Returns for each pair whether the model's own NMS may have kept another of two near-equal rivals."""
    if not want.is_final or not want.cut_offs.nms_ious:
        return np.zeros(len(found), bool)
    are_rivals = np.diagonal(overlaps(found, true)) >= min(want.cut_offs.nms_ious)
    return np.asarray(are_rivals & (abs(found.scores - true.scores) <= _NEAR_EQUAL))


def _may_have_changed_class(extra: Boxes, missed: Boxes) -> Array:
    """Returns for each pair whether it has one place and score under two classes, as near-equal classes would."""
    return np.asarray(_in_place(extra, missed) & (abs(extra.scores[:, None] - missed.scores) <= _NEAR_EQUAL))
