"""Judges a detector by its boxes, with the oracle's as the truth."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnx2cann.compiler.tasks.clues import Clues
from onnx2cann.compiler.tasks.detection.average_precision import Claims, average_precisions, claims
from onnx2cann.compiler.tasks.detection.boxes import Boxes, Proposals, overlaps
from onnx2cann.compiler.tasks.detection.drawing import Change, draw_detections
from onnx2cann.compiler.tasks.detection.labelled import MeanAveragePrecision
from onnx2cann.compiler.tasks.detection.layouts import proposals_from_user, recognise_layout
from onnx2cann.compiler.tasks.detection.matching import CROSSING, IN_PLACE_IOU, Counts, Matching, match_boxes
from onnx2cann.compiler.tasks.drawing import Drawing
from onnx2cann.compiler.tasks.task import Decoder, Finding, Task
from onnx2cann.compiler.tasks.words import counted, unseen_note
from onnx2cann.lowering.ir.tensor import Array

LEAST_MEAN_IOU = 0.9
MOST_MEAN_DRIFT, MOST_DRIFT = 0.02, 0.1
_FEW_BOXES_DRIFT = 0.03  # added to the limit of the mean for one box; it shrinks with the root of their number
MOST_POSSIBLE_TIES = 0.02  # as a share of the boxes
LEAST_MEAN_MASK_IOU, LEAST_MASK_IOU = 0.9, 0.5
_SPECK = 12  # pixels of an instance's mask that may differ, however small the mask
MOST_MEAN_KEYPOINT_SHIFT, MOST_KEYPOINT_SHIFT = 0.02, 0.1  # as a share of the box's diagonal
_LEAST_DIAGONAL = 50  # pixels
MOST_EXTRAS_ERROR = 0.05


@dataclass(frozen=True)
class ImageResult:
    """The arrays have a number for each compared pair, and are empty where the model gives no such thing."""

    counts: Counts
    claims: Claims
    classes: int | None
    ious: Array
    drifts: Array
    mask_ious: Array
    keypoint_shifts: Array  # the mean over a box's keypoints
    largest_keypoint_shifts: Array
    extras_errors: Array
    raw_error: float | None


class Detection(Task[Proposals, ImageResult]):
    name = "detection"
    results = "boxes"
    order = 10
    in_metadata = ("detect", "segment", "pose", "obb")
    has_pictures = True
    metric = MeanAveragePrecision

    @classmethod
    def recognise(cls, clues: Clues) -> Decoder[Proposals] | None:
        return recognise_layout(clues)

    @classmethod
    def from_user(cls, fields: Mapping[str, Any], clues: Clues) -> Proposals:
        return proposals_from_user(fields, clues)

    def measure(self, got: Proposals, want: Proposals) -> ImageResult:
        if want.is_normalised:
            got, want = got.scaled_to_pixels(), want.scaled_to_pixels()
        matching = match_boxes(got, want, self.thresholds)
        found, true = matching.found_paired, matching.true_paired
        drifts, extras_errors = abs(found.scores - true.scores), _extras_errors(got, want, found, true)
        shifts = _keypoint_shifts(got, want, found, true)
        raw_error = None
        if want.is_final:
            corner_errors = abs(found.corners - true.corners).ravel() / abs(true.corners).max(
                initial=max(want.image_size)
            )
            raw_error = float(np.concatenate([corner_errors, drifts, extras_errors]).max(initial=0))
        return ImageResult(
            counts=matching.counts,
            claims=claims(matching.found, matching.true),
            classes=want.classes or len(self.class_names) or None,
            ious=np.diagonal(overlaps(found, true)).copy(),
            drifts=drifts,
            mask_ious=_mask_ious(got, want, found, true),
            keypoint_shifts=shifts.mean(1),
            largest_keypoint_shifts=shifts.max(1),
            extras_errors=extras_errors,
            raw_error=raw_error,
        )

    def class_count(self, result: Proposals) -> int | None:
        return result.classes

    def raw_error(self, measurements: Sequence[ImageResult]) -> float | None:
        errors = [image.raw_error for image in measurements if image.raw_error is not None]
        return float(np.max(errors)) if errors else None

    def conclude(self, measurements: Sequence[ImageResult]) -> Finding:
        whole = self._combined(measurements, MOST_POSSIBLE_TIES)
        if not whole.figures["boxes"]:
            return whole
        by_class = average_precisions([image.claims for image in measurements], np.ones((1, len(measurements))))
        precisions = np.concatenate(list(by_class.values())).mean(0)
        whole.figures.update(map50=float(precisions[0]), map50_95=float(precisions.mean()))
        if classes := measurements[0].classes:
            unseen = sorted(set(range(classes)) - by_class.keys())
            whole.figures["unseen_classes"] = unseen
            whole.notes.extend(unseen_note(unseen, classes, self.class_names))
        return whole

    def conclude_sample(self, measurements: Sequence[ImageResult]) -> Finding:
        return self._combined(measurements, most_possible_ties=1)

    def draw(self, got: Proposals, want: Proposals) -> Drawing:
        if want.is_normalised:
            got, want = got.scaled_to_pixels(), want.scaled_to_pixels()
        matching = match_boxes(got, want, self.thresholds)
        return draw_detections(got, want, matching, list(_changes_of_pairs(got, want, matching)), self.class_names)

    def _combined(self, images: Sequence[ImageResult], most_possible_ties: float) -> Finding:
        unlabelled = [_instance_masks(images), _keypoints(images), _extras(images)]
        presence = self._presence([image.counts for image in images], most_possible_ties)
        parts = [presence, _places_and_scores(images), *unlabelled]
        findings = [part for part in parts if part]
        return Finding(
            figures={name: figure for part in findings for name, figure in part.figures.items()},
            summary="; ".join(part.summary for part in findings if part.summary),
            badness=sum(part.badness for part in findings),
            faults=[fault for part in findings for fault in part.faults],
            notes=[note for part in findings for note in part.notes],
            doubt=findings[0].doubt,
            beyond_labels=[fault for part in unlabelled if part for fault in part.faults],
        )

    def _presence(self, counts: Sequence[Counts], most_possible_ties: float) -> Finding:
        boxes, matched, moved, missed, extra, tied, possible = map(sum, zip(*counts))

        faults, notes = [], []
        if missed:
            faults.append(f"{missed} of {counted(boxes, 'box', 'boxes')} missed, and {extra} extra")
        elif extra:
            faults.append(f"{counted(extra, 'extra box', 'extra boxes')}, beside onnxruntime's {boxes}")
        if moved:
            faults.append(f"{moved} of {counted(boxes, 'box', 'boxes')} moved, to an IoU under {IN_PLACE_IOU}")
        if possible > most_possible_ties * boxes:
            faults.append(f"{possible} of {counted(boxes, 'box', 'boxes')} moved or changed class")
        else:
            tied += possible
        summary = f"{matched} of {counted(boxes, 'box', 'boxes')} matched, {missed} missed, {extra} extra"
        if moved:
            summary += f", {moved} moved"
        if tied:
            summary += f"; {counted(tied, 'near tie')} on either side"
            notes.append(
                f"{counted(tied, 'box', 'boxes')} differed only through a near tie, at a score threshold, in NMS "
                "or between two classes, which is no fault"
            )
        figures = {"head": self.decoder.kind, "boxes": boxes, "matched": matched, "missed": missed, "extra": extra}
        figures |= {"moved": moved, "near_ties": tied}
        doubt = ""
        if not boxes:
            doubt = f"onnxruntime detects nothing above a confidence of {self.thresholds.conf:g}"
        elif 2 * matched < boxes and not faults:
            doubt = f"only {matched} of {counted(boxes, 'box', 'boxes')} matched, and the others lie at a threshold"
        badness = (missed + extra + moved + possible + tied / 10) / max(boxes, 1)
        return Finding(figures, summary, badness, faults, notes, doubt)


# Each limit below is tested with `not`, so that NaN fails it.


def _places_and_scores(images: Sequence[ImageResult]) -> Finding | None:
    ious, drifts = np.concatenate([image.ious for image in images]), np.concatenate([image.drifts for image in images])
    if not len(ious):
        return None
    iou, drift, largest = float(ious.mean()), float(drifts.mean()), float(drifts.max())
    most_drift = MOST_MEAN_DRIFT + _FEW_BOXES_DRIFT / np.sqrt(len(drifts))
    faults = []
    if not iou >= LEAST_MEAN_IOU:
        faults.append(f"the boxes have moved: their mean IoU is {iou:.3f}, under {LEAST_MEAN_IOU}")
    if not drift <= most_drift:
        faults.append(f"the scores drift by {drift:.3f} on average, over {most_drift:.3f}")
    elif not largest <= MOST_DRIFT:
        faults.append(f"a box's score has changed by {largest:.2f}, over {MOST_DRIFT}")
    figures = {"mean_iou": iou, "min_iou": float(ious.min()), "score_drift": drift, "max_score_drift": largest}
    return Finding(figures, f"IoU {iou:.3f}, score drift {drift:.4f}", 1 - iou + drift, faults)


def _instance_masks(images: Sequence[ImageResult]) -> Finding | None:
    ious = np.concatenate([image.mask_ious for image in images])
    if not len(ious):
        return None
    iou, faults = float(ious.mean()), []
    if not iou >= LEAST_MEAN_MASK_IOU:
        faults.append(f"the masks have changed: their mean IoU is {iou:.3f}, under {LEAST_MEAN_MASK_IOU}")
    elif not ious.min() >= LEAST_MASK_IOU:
        faults.append(f"a box's mask has changed: its IoU is {ious.min():.3f}, under {LEAST_MASK_IOU}")
    return Finding({"mask_iou": iou}, f"mask IoU {iou:.3f}", 1 - iou, faults)


def _keypoints(images: Sequence[ImageResult]) -> Finding | None:
    shifts = np.concatenate([image.keypoint_shifts for image in images])
    if not len(shifts):
        return None
    shift, faults = float(shifts.mean()), []
    largest = float(np.concatenate([image.largest_keypoint_shifts for image in images]).max())
    if not shift <= MOST_MEAN_KEYPOINT_SHIFT:
        limit = f"{MOST_MEAN_KEYPOINT_SHIFT:.0%}"
        faults.append(f"the keypoints have moved by {shift:.1%} of their box's diagonal, over {limit}")
    elif not largest <= MOST_KEYPOINT_SHIFT:
        faults.append(f"a keypoint has moved by {largest:.1%} of its box's diagonal, over {MOST_KEYPOINT_SHIFT:.0%}")
    return Finding({"keypoint_shift": shift}, f"keypoints moved {shift:.2%} of a diagonal", shift, faults)


def _extras(images: Sequence[ImageResult]) -> Finding | None:
    errors = np.concatenate([image.extras_errors for image in images])
    if not len(errors):
        return None
    error, faults = float(errors.max()), []
    if not error <= MOST_EXTRAS_ERROR:
        faults.append(f"the other values of a box are off by {error:.2g} of their size, over {MOST_EXTRAS_ERROR}")
    return Finding({"other_values_error": error}, "", error, faults)


def _changes_of_pairs(got: Proposals, want: Proposals, matching: Matching) -> Iterator[Change]:
    """Yields the pairs that differ by enough to be shown, whether or not that is a fault."""
    for index, is_moved in enumerate(matching.is_moved):
        found, true = matching.found_paired[[index]], matching.true_paired[[index]]
        iou, drift = overlaps(found, true).item(), abs(found.scores - true.scores).item()
        mask_iou = _mask_ious(got, want, found, true).min(initial=1)
        shift = _keypoint_shifts(got, want, found, true).max(initial=0)
        texts = []
        if is_moved or iou < LEAST_MEAN_IOU:
            texts.append(f"moved, to an IoU of {iou:.2f}")
        if drift > CROSSING:
            texts.append(f"its score goes from {true.scores[0]:.2f} to {found.scores[0]:.2f}")
        if mask_iou < LEAST_MEAN_MASK_IOU:
            texts.append(f"its mask has an IoU of {mask_iou:.2f}")
        if shift > MOST_MEAN_KEYPOINT_SHIFT:
            texts.append(f"a keypoint has moved by {shift:.1%} of its diagonal")
        if texts:
            is_grave = is_moved or drift > MOST_DRIFT or mask_iou < LEAST_MASK_IOU or shift > MOST_KEYPOINT_SHIFT
            yield Change(true, found, "; ".join(texts), bool(is_grave))


def _mask_ious(got: Proposals, want: Proposals, found: Boxes, true: Boxes) -> Array:
    if got.masks is None or want.masks is None or not len(found):
        return np.empty(0)
    ours, theirs = got.masks(found), want.masks(true)
    either, both = (ours | theirs).sum((1, 2)), (ours & theirs).sum((1, 2))
    ious = np.where(either, both / np.maximum(either, 1), 1)
    return np.asarray(ious[(either - both >= _SPECK) | (ious >= LEAST_MEAN_MASK_IOU)])


def _keypoint_shifts(got: Proposals, want: Proposals, found: Boxes, true: Boxes) -> Array:
    """Returns boxes x keypoints."""
    if got.keypoints is None or want.keypoints is None:
        return np.empty((0, 1))
    distances = np.linalg.norm(got.keypoints[found.rows].astype(float) - want.keypoints[true.rows], axis=-1)
    return np.asarray(distances / np.hypot(*true.sizes.T).clip(_LEAST_DIAGONAL)[:, None])


def _extras_errors(got: Proposals, want: Proposals, found: Boxes, true: Boxes) -> Array:
    """Only rows that are detections count: the others hold whatever an untrained part of the model gives."""
    if got.extras is None or want.extras is None or not want.extras.size:
        return np.empty(0)
    scale = np.maximum(abs(want.extras).max(0), 1)
    return np.asarray((abs(got.extras[found.rows].astype(float) - want.extras[true.rows]) / scale).max(1))
