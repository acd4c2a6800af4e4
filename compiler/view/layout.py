"""A layered layout in about linear time. script/layout.js has its twin for calls, which runs whenever a block folds.

A box's layer is its longest path from an input. An arrow that skips layers runs down a lane to their right, the
short ones innermost, so that a U-Net's skips nest. Work on weights alone stands to the left, just above its reader.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple
from unicodedata import east_asian_width

from onnx2cann.compiler.view.diagram import Box

# In pixels.
CHARACTER_WIDTH = 6.7
LINE_HEIGHT = 14
PADDING = 8  # inside a box
GAP = 26  # between boxes
LANE_WIDTH = 16


@dataclass
class Place:
    layer: int
    width: float
    height: float
    weights_only: bool  # whether no input of the model reaches it
    x: float = 0  # of the centre
    y: float = 0  # of the top


class Arrow(NamedTuple):
    path: str  # as SVG writes it
    carries_indices: bool


class _Edge(NamedTuple):
    start: Place
    end: Place
    carries_indices: bool


@dataclass(frozen=True)
class Layout:
    places: list[Place]
    arrows: list[Arrow]
    view_box: str


def lay_out(boxes: Sequence[Box]) -> Layout:
    places = _layered(boxes)
    layer_count = max((place.layer + 1 for place in places), default=0)
    layers: list[list[int]] = [[] for _ in range(layer_count)]
    for index, place in enumerate(places):
        layers[place.layer].append(index)

    tops, rights = [0.0], []  # the edges of each layer
    for members in layers:
        rights.append(_arrange_layer(members, boxes, places))
        for index in members:
            places[index].y = tops[-1]
        tops.append(tops[-1] + max(places[index].height for index in members) + GAP)

    edges = [
        _Edge(places[source], place, carries_indices)
        for box, place in zip(boxes, places)
        for source, carries_indices in box.sources.items()
    ]
    edges.sort(key=lambda edge: edge.end.layer - edge.start.layer)
    arrows = [_route(edge, tops, rights) for edge in edges]

    left = min((place.x - place.width / 2 for place in places), default=0) - GAP
    width = max(rights, default=0) + GAP - left
    height = tops[-1] + GAP
    return Layout(places, arrows, f"{left:.0f} {-GAP} {width:.0f} {height:.0f}")


def _layered(boxes: Sequence[Box]) -> list[Place]:
    """Returns the size and the layer of each box."""
    places: list[Place] = []
    for box in boxes:
        layer = max((places[source].layer + 1 for source in box.sources), default=0)
        width = max(map(_columns, box.lines), default=0) * CHARACTER_WIDTH + 2 * PADDING
        weights_only = box.kind != "port" and all(places[source].weights_only for source in box.sources)
        places.append(Place(layer, width, len(box.lines) * LINE_HEIGHT + PADDING, weights_only))
    first_reading_layer: dict[int, int] = {}
    for index, place in reversed(list(enumerate(places))):
        if place.weights_only and index in first_reading_layer:
            place.layer = first_reading_layer[index] - 1
        for source in boxes[index].sources:
            first_reading_layer[source] = min(first_reading_layer.get(source, place.layer), place.layer)
    return places


def _columns(text: str) -> int:
    """In a monospaced font, a Chinese character is as wide as two letters."""
    return sum(2 if east_asian_width(char) in ("W", "F") else 1 for char in text)


def _arrange_layer(members: list[int], boxes: Sequence[Box], places: list[Place]) -> float:
    """Sets the x of each box of one layer, and returns the layer's right edge."""
    preferred_x = {index: _mean_x_above(index, boxes, places) for index in members if not places[index].weights_only}
    row = sorted(preferred_x, key=lambda index: preferred_x[index])
    left = right = 0.0
    if row:
        right = -float("inf")
        for index in row:
            place = places[index]
            place.x = max(preferred_x[index], right + GAP + place.width / 2)
            right = place.x + place.width / 2
        # Boxes have only been pushed to the right, so the row moves back by their mean displacement.
        drift = sum(places[index].x - preferred_x[index] for index in row) / len(row)
        for index in row:
            places[index].x -= drift
        right -= drift
        leftmost = places[row[0]]
        left = leftmost.x - leftmost.width / 2
    for index in reversed(members):
        place = places[index]
        if place.weights_only:
            place.x = left - GAP - place.width / 2
            left = left - GAP - place.width
    return right


def _mean_x_above(index: int, boxes: Sequence[Box], places: list[Place]) -> float:
    """Returns the mean x of a box's sources in the layer just above it, leaving out work on weights."""
    sources = [places[source] for source in boxes[index].sources]
    above = [source.x for source in sources if source.layer == places[index].layer - 1 and not source.weights_only]
    return sum(above) / len(above) if above else 0.0


def _route(edge: _Edge, tops: list[float], rights: list[float]) -> Arrow:
    """Draws an arrow. One that skips layers takes a new lane, by which it widens those layers in `rights`."""
    start, end = edge.start, edge.end
    below_start = tops[start.layer + 1] - GAP
    above_end = end.y - GAP
    path = f"M{start.x:.0f} {start.y + start.height:.0f}V{below_start:.0f}"
    x = start.x
    skipped_layers = range(start.layer + 1, end.layer)
    if skipped_layers:
        x = max(rights[layer] for layer in skipped_layers) + LANE_WIDTH
        for layer in skipped_layers:
            rights[layer] = x
        path += f"{_bend(start.x, x, below_start)}V{above_end:.0f}"
    return Arrow(path + _bend(x, end.x, above_end), edge.carries_indices)


def _bend(start: float, end: float, top: float) -> str:
    """Returns a curve that crosses the gap between two layers, and arrives pointing down."""
    return f"C{start:.0f} {top + GAP * 0.6:.0f} {end:.0f} {top:.0f} {end:.0f} {top + GAP - 5:.0f}v5"
