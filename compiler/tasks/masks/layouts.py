"""Recognises outputs that hold masks, and decodes them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from onnx2cann.compiler.tasks import scores
from onnx2cann.compiler.tasks.clues import Arrays, Clues
from onnx2cann.compiler.tasks.task import Decoder
from onnx2cann.lowering.ir.tensor import Array

_CLEAR_SHARE = 0.8  # of the pixels of a probability map that are clearly in or out, if it is a mask
_MARGIN_STEP = 1 / 64  # of a logit
_OFF = -1.0  # a logit that clearly says no


@dataclass(frozen=True)
class LabelMap:
    """A class for each pixel. With `channel`, it is one of several masks that may overlap, and holds 0 or 1."""

    labels: Array
    scores: Array | None = None  # classes x pixels; or only pixels, for one class against the background
    are_probabilities: bool = False
    channel: int | None = None
    margins: Array | None = None  # in place of the scores: each winner's lead, in steps of _MARGIN_STEP
    stated_classes: int | None = None

    @classmethod
    def from_scores(cls, values: Array, are_probabilities: bool) -> "LabelMap":
        """`values` has its classes first."""
        if len(values) == 1:
            return cls.from_one_channel(values[0], are_probabilities)
        labels = np.zeros(values.shape[1:], np.min_scalar_type(len(values)))
        best = values[0].copy()
        for label in range(1, len(values)):  # argmax would take eight bytes a pixel, and copy a strided array
            labels[values[label] > best] = label
            np.maximum(best, values[label], out=best)
        return cls(labels, values, are_probabilities)

    @classmethod
    def from_one_channel(cls, values: Array, are_probabilities: bool, channel: int | None = None) -> "LabelMap":
        inside = values > (0.5 if are_probabilities else 0)
        return cls(inside.view(np.uint8), values, are_probabilities, channel)

    @property
    def classes(self) -> int | None:
        """How many classes the model has, if that is known."""
        if self.scores is None:
            return self.stated_classes
        return 2 if self.scores.ndim == self.labels.ndim else len(self.scores)

    @property
    def shows_ties(self) -> bool:
        return self.scores is not None or self.margins is not None

    def swing_against(self, other: "LabelMap", places: tuple[Array, ...]) -> Array:
        """Returns how far the two winners moved against each other at these pixels, where they differ."""
        if self.margins is not None and other.margins is not None:
            return np.asarray((self.margins[places] + other.margins[places].astype(float)) * _MARGIN_STEP)
        if self.scores is None or other.scores is None or not len(places[0]):
            return np.full(len(places[0]), np.inf)
        return scores.swing(self._logits_at(places), other._logits_at(places))

    def without_scores(self) -> "LabelMap":
        """Returns the map in two bytes a pixel, as a whole volume needs it."""
        if self.scores is None:
            return self
        if self.scores.ndim == self.labels.ndim:
            lead = abs(scores.log_odds(self.scores) if self.are_probabilities else self.scores)
        else:
            best, second = np.full((2, *self.labels.shape), -np.inf, np.float32)
            for plane in self.scores:
                np.maximum(second, np.minimum(best, plane), out=second)
                np.maximum(best, plane, out=best)
            lead = scores.logarithm(best) - scores.logarithm(second) if self.are_probabilities else best - second
        margins = np.nan_to_num(lead / _MARGIN_STEP + 0.5, nan=255).clip(0, 255).astype(np.uint8)
        return LabelMap(self.labels, channel=self.channel, margins=margins, stated_classes=self.classes)

    @classmethod
    def joined(cls, parts: Sequence["LabelMap"], axis: int) -> "LabelMap":
        """Joins slabs that are without scores."""
        margins = [part.margins for part in parts if part.margins is not None]
        labels = np.concatenate([part.labels for part in parts], axis)
        return replace(parts[0], labels=labels, margins=np.concatenate(margins, axis) if margins else None)

    def _logits_at(self, places: tuple[Array, ...]) -> Array:
        """Returns pixels x classes."""
        assert self.scores is not None
        if self.scores.ndim > self.labels.ndim:
            values = np.moveaxis(self.scores, 0, -1)[places]
            return scores.logarithm(values) if self.are_probabilities else values
        values = self.scores[places]
        return np.column_stack([np.zeros_like(values), scores.log_odds(values) if self.are_probabilities else values])


Masks = list[LabelMap]  # one image's: a single map, or one for each channel


@dataclass(frozen=True)
class MaskOutput(Decoder[Masks]):
    outputs: tuple[str, ...]
    class_axis: int | None  # None if the output has no such axis: it holds labels, or one class's scores
    holds_labels: bool
    are_probabilities: bool = False
    is_multi_label: bool = False
    is_guess: bool = False

    kind = "masks"

    def decode(self, outputs: Arrays, inputs: Arrays) -> list[Masks]:
        y = outputs[self.outputs[0]]
        images = y[:, None] if self.class_axis is None else np.moveaxis(y, self.class_axis, 1)
        return [masks_of(image, self.holds_labels, self.are_probabilities, self.is_multi_label) for image in images]


def masks_of(channels: Array, holds_labels: bool, are_probabilities: bool, is_multi_label: bool) -> Masks:
    if holds_labels and is_multi_label:
        return [LabelMap((plane != 0).view(np.uint8), channel=channel) for channel, plane in enumerate(channels)]
    if holds_labels:
        labels = np.nan_to_num(channels[0]).astype(np.int64)
        labels = labels.astype(np.uint8) if 0 <= labels.min() <= labels.max() <= 255 else labels
        return [LabelMap(labels, stated_classes=2 if channels.dtype == bool else None)]
    if is_multi_label:
        return [LabelMap.from_one_channel(plane, are_probabilities, channel) for channel, plane in enumerate(channels)]
    return [LabelMap.from_scores(channels, are_probabilities)]


def looks_like_a_mask(y: Array) -> bool:
    """Whether the values are probabilities that are mostly near 0 or 1."""
    return scores.are_probabilities(y) and bool(np.mean(abs(y - 0.5) > 0.4) >= _CLEAR_SHARE)


def recognise_masks(name: str, clues: Clues, *, multi_label: bool | None) -> MaskOutput | None:
    """`multi_label` is None where the output itself must tell."""
    y = clues.outputs[name]
    if y.ndim < 3 or len(clues.extent) < 2 or not y.size or len(y) != clues.batch:
        return None
    spatial_axes: dict[int | None, tuple[int, ...]] = {None: y.shape[1:], 1: y.shape[2:], -1: y.shape[1:-1]}
    fitting = [axis for axis, shape in spatial_axes.items() if shape == clues.extent]
    if fitting:
        axis = fitting[0]
    elif y.ndim == len(clues.extent) + 1 and (clues.is_stated or clues.last_operators.get(name) == "ArgMax"):
        axis = None
    elif y.ndim == len(clues.extent) + 2 and (clues.is_stated or scores.sum_to_one(y, 1)):
        axis = 1
    else:
        return None
    channels = y[:, None] if axis is None else np.moveaxis(y, axis, 1)
    count = channels.shape[1]

    if y.dtype.kind != "f" or clues.last_operators.get(name) == "ArgMax":
        if count > 1 and y.max() > 1 and not clues.is_stated:  # such as a picture in bytes
            return None
        return MaskOutput((name,), axis, holds_labels=True, is_multi_label=count > 1)
    are_probabilities = scores.are_probabilities(y)
    if multi_label is None:
        multi_label = count > 1 and _has_separate_channels(channels)
    is_sure = clues.is_stated or _is_surely_a_mask(channels)
    if is_sure or _may_be_a_mask(channels, clues, clues.last_operators.get(name, "")):
        return MaskOutput((name,), axis, False, are_probabilities, multi_label, is_guess=not is_sure)
    return None


def _is_normalised(channels: Array) -> bool:
    return scores.sum_to_one(channels, 1) or scores.are_log_probabilities(channels, 1)


def _has_separate_channels(channels: Array) -> bool:
    """Classes that compete leave a winner above zero nearly everywhere. Separate masks can all be off."""
    if _is_normalised(channels):
        return False
    return scores.are_probabilities(channels) or bool(np.percentile(channels.max(1), 25) < _OFF)


def _is_surely_a_mask(channels: Array) -> bool:
    return _is_normalised(channels) or (channels.shape[1] == 1 and looks_like_a_mask(channels))


def _may_be_a_mask(channels: Array, clues: Clues, last_operator: str) -> bool:
    if scores.are_probabilities(channels):
        return last_operator == "Sigmoid" or looks_like_a_mask(channels)
    if sum(x.shape[2:] == clues.extent for x in clues.inputs.values()) > 1:  # such as the flow between two frames
        return False
    if channels.shape[1] == 1:
        return bool(channels.min() < 0)  # otherwise a depth map, or the like
    is_shaped_as_the_input = prod(channels.shape) == clues.image.size
    return not is_shaped_as_the_input or bool(channels.min() < -1.1)  # otherwise perhaps a picture
