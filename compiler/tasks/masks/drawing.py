"""Draws masks on their picture."""

import numpy as np
from PIL import Image

from onnx2cann.compiler.tasks.colours import DIFFERENCE, colour
from onnx2cann.compiler.tasks.masks.layouts import Masks
from onnx2cann.lowering.ir.tensor import Array

_INKS = np.array([(*colour(label), 140) for label in range(64)], np.uint8)


def draw_masks(picture: Image.Image, masks: Masks, others: Masks) -> Image.Image:
    """Shows the middle slice of a volume. Pixels on which the other side differs are red."""
    drawn = picture.convert("RGBA")
    differs = np.zeros(_middle_slice(masks[0].labels).shape, bool)
    for own, other in zip(masks, others):
        labels = _middle_slice(own.labels).astype(np.int64)
        inks = _INKS[(labels - 1 + (own.channel or 0)) % len(_INKS)]
        inks[labels == 0] = 0
        drawn = _with_layer(drawn, inks)
        differs |= labels != _middle_slice(other.labels)
    return _with_layer(drawn, differs[..., None] * np.array((*DIFFERENCE, 255), np.uint8)).convert("RGB")


def _middle_slice(labels: Array) -> Array:
    while labels.ndim > 2:
        labels = labels[len(labels) // 2]
    return np.atleast_2d(labels)


def _with_layer(picture: Image.Image, inks: Array) -> Image.Image:
    return Image.alpha_composite(picture, Image.fromarray(inks).resize(picture.size, Image.Resampling.NEAREST))
