"""What a task shows of one image: each side's result, and where the two differ.

Places are shares of the picture's width and height, so that a page can draw them at any size.
"""

import colorsys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from onnx2cann.lowering.ir.tensor import Array

DIFFERENCE = "#ff1f1f"
_PALETTE = ("#e69f00", "#56b4e9", "#009e73", "#f0e442", "#7fa6ff", "#cc79a7", "#b79ce0", "#a6d854")
_GAPS_ACROSS = 32  # changed pixels belong together if they are nearer than the picture's length over this


class Point(NamedTuple):
    x: float
    y: float


class Bounds(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float


class Difference(NamedTuple):
    bounds: Bounds
    text: str
    is_grave: bool  # whether it is enough to fail
    focus: Point | None = None  # what to enlarge, if the whole is too large for that


class Outline(NamedTuple):
    points: Array  # corners x (x, y)
    colour: str
    text: str


@dataclass(frozen=True)
class Side:
    overlay: Image.Image | None = None  # stretched over the picture
    outlines: Sequence[Outline] = ()  # the last lies on top
    dots: Sequence[Sequence[float]] = ()
    words: Sequence[tuple[str, bool]] = ()  # runs of text, and whether each differs


@dataclass(frozen=True)
class Drawing:
    reference: Side
    compiled: Side
    differences: Sequence[Difference]  # the gravest first
    depth: float | None = None  # where the slice of a volume lies, as a share of its first axis
    legend: Sequence[tuple[str, str]] = ()  # colours, and what they stand for


class Cluster(NamedTuple):
    bounds: Bounds
    pixels: int
    densest: Point


def colour(label: int) -> str:
    """Beyond the palette, each class turns the hue by the golden ratio, and stays clear of a difference's red."""
    if 0 <= label < len(_PALETTE):
        return _PALETTE[label]
    hue = 0.08 + 0.8 * (label * 0.618034 % 1)
    levels = colorsys.hls_to_rgb(hue, 0.55 + 0.1 * (label % 3), 0.7)
    return "#" + bytes(round(255 * level) for level in levels).hex()


def clusters(changed: Array) -> list[Cluster]:
    """Groups the changed pixels of a plane that lie near each other. The largest group comes first."""
    from scipy import ndimage

    height, width = changed.shape
    gap = max(max(changed.shape) // _GAPS_ACROSS, 2)
    numbers, _ = ndimage.label(ndimage.maximum_filter(changed, gap))
    density = ndimage.uniform_filter(changed.astype(np.float32), gap)
    numbers[~changed] = 0
    counts, found = np.bincount(numbers[changed]), []
    for number, (rows, columns) in enumerate(ndimage.find_objects(numbers), start=1):
        bounds = Bounds(columns.start / width, rows.start / height, columns.stop / width, rows.stop / height)
        own = np.where(numbers[rows, columns] == number, density[rows, columns], -1)
        y, x = np.add(np.unravel_index(own.argmax(), own.shape), (rows.start + 0.5, columns.start + 0.5)).tolist()
        found.append(Cluster(bounds, int(counts[number]), Point(x / width, y / height)))
    return sorted(found, key=lambda cluster: -cluster.pixels)
