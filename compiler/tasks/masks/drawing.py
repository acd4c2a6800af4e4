"""Draws both sides' masks, and lists the places where they differ."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
from PIL import Image, ImageColor

from onnx2cann.compiler.tasks.drawing import DIFFERENCE, Bounds, Difference, Drawing, Point, Side, clusters, colour
from onnx2cann.compiler.tasks.masks.changes import Region
from onnx2cann.compiler.tasks.masks.layouts import LabelMap, Masks
from onnx2cann.compiler.tasks.words import counted
from onnx2cann.lowering.ir.tensor import Array

_INKS = np.array([(*ImageColor.getrgb(colour(label)), 140) for label in range(64)], np.uint8)
_MOST_IN_A_LEGEND = 12


def draw_masks(
    got: Masks, want: Masks, faults: Sequence[tuple[Region, str]], class_name: Callable[[int], str]
) -> Drawing:
    """`faults` are the regions that fail, the gravest first. The pixels that differ are red on the compiled side."""
    differs = reduce(np.logical_or, (ours.labels != theirs.labels for ours, theirs in zip(got, want)))
    at = _telling_slice(differs, want, [region for region, _ in faults])
    changed = np.atleast_2d(differs[at])
    in_the_slice = [(text, _centre(region, changed)) for region, text in faults if region.centre[: len(at)] == at]

    differences = []
    for bounds, pixels, densest in clusters(changed):
        own = [(text, centre) for text, centre in in_the_slice if _holds(bounds, centre)]
        text, focus = own[0] if own else (f"{counted(pixels, 'pixel')} changed", densest)
        differences.append(Difference(bounds, text, bool(own), focus))
    differences.sort(key=lambda difference: not difference.is_grave)

    compiled = _overlay(got, at)
    compiled.paste(DIFFERENCE, mask=Image.fromarray(changed))
    shown = sorted({_class_of(layer, label) for layer in (*want, *got) for label in _labels_in(layer, at)})
    legend = [(colour(label), class_name(label)) for label in shown[:_MOST_IN_A_LEGEND]]
    depth = (at[0] + 0.5) / len(differs) if at else None
    return Drawing(Side(_overlay(want, at)), Side(compiled), differences, depth, legend)


def _telling_slice(differs: Array, want: Masks, regions: Sequence[Region]) -> tuple[int, ...]:
    """Returns the slice of a volume through the gravest region, or with most changes, or with most in its masks."""
    leading = differs.shape[:-2]
    if not leading:
        return ()
    if regions and differs[regions[0].centre[:-2]].any():
        return regions[0].centre[:-2]
    counts = np.count_nonzero(differs if differs.any() else want[0].labels, axis=(-2, -1))
    return tuple(map(int, np.unravel_index(counts.argmax(), leading)))


def _centre(region: Region, plane: Array) -> Point:
    y, x = ((np.array((0, *region.centre)[-2:]) + 0.5) / plane.shape).tolist()
    return Point(x, y)


def _holds(bounds: Bounds, point: Point) -> bool:
    return bounds.left <= point.x <= bounds.right and bounds.top <= point.y <= bounds.bottom


def _labels_in(layer: LabelMap, at: tuple[int, ...]) -> list[int]:
    return [int(label) for label in np.unique(layer.labels[at]) if label]


def _class_of(layer: LabelMap, label: int) -> int:
    return label if layer.channel is None else layer.channel


def _overlay(masks: Masks, at: tuple[int, ...]) -> Image.Image:
    planes = []
    for layer in masks:
        labels = np.atleast_2d(layer.labels[at]).astype(np.int64)
        inks = _INKS[(labels if layer.channel is None else np.full_like(labels, layer.channel)) % len(_INKS)]
        inks[labels == 0] = 0
        planes.append(Image.fromarray(inks))
    return reduce(Image.alpha_composite, planes).copy()
