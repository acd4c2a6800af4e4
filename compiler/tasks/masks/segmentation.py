"""Judges masks by their Dice and by their regions, with the oracle's as the truth."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from onnx2cann.compiler.tasks import scores
from onnx2cann.compiler.tasks.clues import Clues
from onnx2cann.compiler.tasks.drawing import Drawing
from onnx2cann.compiler.tasks.masks.changes import LEAST_REGION, Changes, Region, compare_maps
from onnx2cann.compiler.tasks.masks.drawing import draw_masks
from onnx2cann.compiler.tasks.masks.labelled import Overlap
from onnx2cann.compiler.tasks.masks.layouts import LabelMap, MaskOutput, Masks, masks_of, recognise_masks
from onnx2cann.compiler.tasks.task import Finding, Task
from onnx2cann.compiler.tasks.words import counted, listed, unseen_note

LEAST_DICE = 0.95
LEAST_DICE_AMONG_TIES = 0.9  # of a class whose changed pixels are nearly all near ties
LEAST_DICE_OF_A_SAMPLE = 0.8
# One pixel along its boundary costs a smaller class several hundredths of Dice.
SMALL_CLASS, SMALL_SHARE = 1000, 0.05
MOST_DRIFT = 0.1
_CLEAR_CHANGE = 2.0  # of a logit
_MOST_REGIONS_KEPT = 20  # for each image


class Segmentation(Task[Masks, Changes]):
    name = "segmentation"
    results = "masks"
    order = 40
    has_pictures = True
    metric = Overlap

    @classmethod
    def recognise(cls, clues: Clues) -> MaskOutput | None:
        return next(filter(None, (recognise_masks(name, clues, multi_label=None) for name in clues.outputs)), None)

    @classmethod
    def from_user(cls, fields: Mapping[str, Any], clues: Clues) -> Masks:
        """Whole numbers are a label map, floats are scores by class, and a stack of truth values is separate masks."""
        y = np.asarray(fields["masks"])
        if y.ndim < 2 or y.dtype.kind not in "biuf" or not y.size:
            raise ValueError(f"'masks' must hold a map of pixels, but is {y.dtype}{list(y.shape)}")
        spatial_axes = max(len(clues.extent), 2)
        channels = y.reshape(-1, *y.shape[-spatial_axes:])
        if y.dtype.kind == "f":
            return masks_of(channels, False, scores.are_probabilities(y), bool(fields.get("multi_label")))
        if y.dtype.kind != "b" and len(channels) > 1:
            raise ValueError(f"'masks' of whole numbers must be one label map, but has the shape {list(y.shape)}")
        return masks_of(channels, True, False, len(channels) > 1)

    def are_comparable(self, got: Masks, want: Masks) -> bool:
        return [layer.labels.shape for layer in got] == [layer.labels.shape for layer in want]

    def measure(self, got: Masks, want: Masks) -> Changes:
        total = Changes()
        for ours, theirs in zip(got, want, strict=True):
            changes = compare_maps(ours, theirs)
            total.add(changes if theirs.channel is None else _as_class(changes, theirs.channel, len(want)))
            if self.decoder.is_guess and not total.regions:
                total.regions += _lost_in_one_channel(ours, theirs)
        total.regions = sorted(total.regions, key=_gravity, reverse=True)[:_MOST_REGIONS_KEPT]
        return total

    def conclude(self, measurements: Sequence[Changes]) -> Finding:
        total = _summed(measurements)
        labels = sorted(total.true.keys() | total.found.keys())
        judged = self._large_enough(total, LEAST_REGION if self.thresholds.min_dice is not None else None)
        limits = {label: self._least_dice(total, label) for label in judged}
        judged = sorted({*judged, *(region.label for region in self._faulty_regions(total))} & set(labels))
        small = [label for label in labels if label not in judged]
        unseen = [label for label in range(total.classes or 0) if not total.true[label]]

        summary = _changed_pixels(total)
        if judged:
            worst = min(judged, key=total.dice)
            summary += f"; lowest Dice {total.dice(worst):.4f}, for {self.class_name(worst)}"
        faults = self._faults(total, limits)
        notes = unseen_note(unseen, total.classes or 0, self.class_names)
        if small:
            sizes = [f"{self.class_name(label)} with {counted(total.true[label], 'pixel')}" for label in small]
            notes.insert(0, f"too small to judge by Dice, and checked only for lost or moved regions: {listed(sizes)}")

        rows: list[dict[str, Any]] = []
        for label in labels:
            dice = total.dice(label)
            row: dict[str, Any] = {"class": label, "pixels": total.true[label], "dice": dice, "iou": dice / (2 - dice)}
            rows.append(row | {"judged": label in judged, "name": self.class_name(label), "limit": limits.get(label)})
        figures: dict[str, Any] = {"pixels": total.pixels, "changed_pixels": total.changed, "classes": rows}
        figures |= {"near_ties": total.near_ties, "changed_regions": len(total.regions), "unseen_classes": unseen}
        figures["multi_label"] = total.is_multi_label
        doubt = _doubt(total)
        shrunk = [label for label in small if total.dice(label) < LEAST_DICE_OF_A_SAMPLE]
        if shrunk and not doubt and len(judged) < (1 if total.is_multi_label else 2):
            doubt = f"all that the masks hold is too small to judge, and {self.class_name(shrunk[0])} has changed"
        return Finding(figures, summary, total.changed / total.pixels, faults, notes, doubt)

    def conclude_sample(self, measurements: Sequence[Changes]) -> Finding:
        total = _summed(measurements)
        asked = self.thresholds.min_dice
        least = LEAST_DICE_OF_A_SAMPLE if asked is None else min(asked, LEAST_DICE_OF_A_SAMPLE)
        faults = self._faults(total, dict.fromkeys(self._large_enough(total), least))
        return Finding({}, _changed_pixels(total), total.changed / total.pixels, faults, [], _doubt(total))

    def draw(self, got: Masks, want: Masks) -> Drawing:
        regions = self._faulty_regions(self.measure(got, want))
        return draw_masks(got, want, [(region, self._fate(region)) for region in regions], self.class_name)

    def _large_enough(self, total: Changes, least_pixels: float | None = None) -> list[int]:
        if least_pixels is None:
            least_pixels = min(SMALL_CLASS, SMALL_SHARE * total.image_pixels)
        return [label for label, pixels in sorted((total.true | total.found).items()) if pixels >= least_pixels]

    def _least_dice(self, total: Changes, label: int) -> float:
        if self.thresholds.min_dice is not None:
            return self.thresholds.min_dice
        changed = total.true[label] + total.found[label] - 2 * total.both[label]
        return LEAST_DICE_AMONG_TIES if total.clear_changes[label] <= 0.05 * changed else LEAST_DICE

    def _dice_faults(self, total: Changes, limits: Mapping[int, float]) -> list[str]:
        failing = sorted((label for label, least in limits.items() if total.dice(label) < least), key=total.dice)
        faults = [
            f"{self.class_name(label)} has a Dice of {total.dice(label):.4f}, under {limits[label]:g}"
            for label in failing[:1]
        ]
        if failing[1:]:
            faults.append(f"the Dice is too low for these classes too: {listed(failing[1:])}")
        return faults

    def _faulty_regions(self, total: Changes) -> list[Region]:
        """With --min-dice, the user has said how much of a class may shift."""
        regions = [region for region in total.regions if self.thresholds.min_dice is None or region.is_one_sided]
        return sorted(regions, key=_gravity, reverse=True)

    def _faults(self, total: Changes, least_dice: Mapping[int, float]) -> list[str]:
        """Returns the faults, the gravest first."""
        regions, dice_faults = self._faulty_regions(total), self._dice_faults(total, least_dice)
        if total.drift > MOST_DRIFT:
            dice_faults.append(f"a mask's probabilities change by {total.drift:.2f} on average, over {MOST_DRIFT}")
        if not regions:
            return dice_faults
        sentence = self._sentence(regions[0])
        if regions[1:]:
            sentence += f", and {counted(len(regions) - 1, 'more region')} differed"
        return [sentence, *dice_faults] if regions[0].is_one_sided else [*dice_faults, sentence]

    def _sentence(self, region: Region) -> str:
        return f"{self._fate(region)} ({region.pixels} pixels, near {list(region.centre)})"

    def _fate(self, region: Region) -> str:
        kind = "a gap in" if region.is_gap else "a region of"
        if region.fate == "changed":
            return f"a patch of {self.class_name(region.label)} has changed"
        verb = {"lost": "is gone", "new": "has appeared", "moved": "has moved or changed its shape"}[region.fate]
        return f"{kind} {self.class_name(region.label)} {verb}"


class MultiLabel(Segmentation):
    """For channels that are separate masks, where the outputs do not show that themselves."""

    name = "multilabel"
    order = 41

    @classmethod
    def recognise(cls, clues: Clues) -> MaskOutput | None:
        decoders = (recognise_masks(name, clues, multi_label=True) for name in clues.outputs if clues.is_stated)
        return next(filter(None, decoders), None)


def _as_class(changes: Changes, channel: int, channels: int) -> Changes:
    """Restates the changes of one separate mask, whose labels are 0 and 1, as those of the class `channel`."""

    def inside(pixels: Counter[int]) -> Counter[int]:
        return +Counter({channel: pixels[1]})

    regions = [r._replace(label=channel, is_gap=r.label == 0 and r.fate != "changed") for r in changes.regions]
    return replace(
        changes,
        classes=channels,
        is_multi_label=True,
        true=inside(changes.true),
        found=inside(changes.found),
        both=inside(changes.both),
        clear_changes=inside(changes.clear_changes),
        regions=regions,
    )


def _lost_in_one_channel(got: LabelMap, want: LabelMap) -> list[Region]:
    """Logits that seem to compete may be nested masks, of which the inner never wins."""
    if got.scores is None or want.scores is None or want.scores.ndim == want.labels.ndim:
        return []
    regions = []
    for channel, (ours, theirs) in enumerate(zip(got.scores, want.scores)):
        crosses = ((ours > 0) != (theirs > 0)) & (abs(ours - theirs) > _CLEAR_CHANGE)
        if np.count_nonzero(crosses) >= LEAST_REGION:
            changes = compare_maps(*(LabelMap.from_one_channel(plane, False) for plane in (ours, theirs)))
            regions += [r._replace(label=channel) for r in changes.regions if r.is_one_sided and r.label == 1]
    return regions


def _summed(measurements: Sequence[Changes]) -> Changes:
    total = Changes()
    for changes in measurements:
        total.add(changes)
    return total


def _gravity(region: Region) -> tuple[bool, bool, int]:
    return region.fate == "lost", region.fate == "new", region.pixels


def _changed_pixels(total: Changes) -> str:
    return f"{total.changed} of {total.pixels} pixels changed"


def _doubt(total: Changes) -> str:
    return "" if total.has_contrast else "onnxruntime gives every pixel the same class"
