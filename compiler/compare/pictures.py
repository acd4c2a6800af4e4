"""Runs the worst samples again, and lays out their drawings for the page."""

import base64
import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from PIL import Image

from onnx2cann.compiler.compare.comparison import Comparison, JudgedSample
from onnx2cann.compiler.compare.score.outcome import decode_sides
from onnx2cann.compiler.data.sample import Sample
from onnx2cann.compiler.data.sets import Entry
from onnx2cann.compiler.data.windows import Corner
from onnx2cann.compiler.tasks.drawing import Difference, Drawing, Side
from onnx2cann.errors import Error
from onnx2cann.lowering.ir.tensor import Array
from onnx2cann.passes.pictures.axes import channel_axis

# Lengths are in the units of a canvas, whose longer side has _CANVAS of them.
_CANVAS = 560
_RING_MARGIN, _CLOSE_UP_MARGIN = 7, 1.3
_LEAST_CLOSE_UP, _MOST_CLOSE_UP = 48, 100
_LABEL_HEIGHT = 15
_MOST_RINGED = 12
_MOST_PIXELS = 1280  # along a side of a stored photo


class Rectangle(NamedTuple):
    x: float
    y: float
    width: float
    height: float


class Ring(NamedTuple):
    around: Rectangle
    close_up: Rectangle
    text: str
    is_fault: bool


class Box(NamedTuple):
    points: str
    colour: str
    text: str
    label_at: tuple[float, float]


class Panel(NamedTuple):
    """One side's result."""

    overlay: str | None  # a data URL
    boxes: list[Box]
    dots: list[list[float]]
    words: list[tuple[str, bool]]


class Picture(NamedTuple):
    name: str
    summary: str
    fails: bool
    part: str  # which part of the sample is shown, if not all of it
    size: tuple[int, int]
    backdrop: str  # a data URL
    panels: tuple[Panel, Panel]  # onnxruntime's, and the compiled side's
    rings: list[Ring]
    differences: int  # how many there are, ringed or not
    legend: list[tuple[str, str]]


@dataclass
class Pictures:
    shown: list[Picture] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # why a sample cannot be shown


@np.errstate(all="ignore")
def draw_worst_samples(comparison: Comparison) -> Pictures:
    """After the first, a sample is shown only if it fails or has a difference to see."""
    pictures = Pictures()
    if not any(task.has_pictures for task in comparison.decoding.tasks):
        return pictures
    for rank, (judged, entry) in enumerate(zip(comparison.worst_first, comparison.worst_entries)):
        try:
            drawn = list(_pictures_of(comparison, judged, entry))
        except Error as error:  # its files may have gone since the comparison
            pictures.problems.append(f"{judged.outcome.name} cannot be shown: {error.cause}")
        else:
            pictures.shown += [picture for picture in drawn if picture.rings or judged.faults or not rank]
    return pictures


def _pictures_of(comparison: Comparison, judged: JudgedSample, entry: Entry | None) -> Iterator[Picture]:
    runner, decoding, corner = comparison.runner, comparison.decoding, judged.outcome.worst_window
    whole = runner.read(entry)
    run = runner.run(whole, corner)
    run = runner.finished(run) if decoding.cut else run
    for task, measurements in zip(decoding.tasks, judged.outcome.measurements):
        got, want = decode_sides(task, run)
        if not measurements or not got:
            continue
        findings = [task.conclude_sample([measurement]) for measurement in measurements[: len(want)]]
        index = max(range(len(findings)), key=lambda i: (bool(findings[i].faults), findings[i].badness))
        if (drawing := task.draw(got[index], want[index])) is None:
            continue
        pixels = _pixels(whole.window(corner), index)
        part = _part_shown(whole, corner, pixels, drawing.depth)
        if len(want) > 1:
            part.insert(0, f"image {index + 1} of the {len(want)} in its batch")
        yield _laid_out(drawing, _backdrop(pixels, drawing.depth), judged, ", ".join(part))


def _pixels(sample: Sample, index: int) -> Array:
    """Returns one image or volume of the batch, with its channels last. An array is stretched to 0..255."""
    if sample.picture is not None and not index:
        return sample.picture
    x = max(sample.feeds.values(), key=np.ndim, default=np.zeros(1))
    x = x[None] if x.ndim == 3 and channel_axis(x.shape) else x.reshape((1,) * (3 - x.ndim) + x.shape)
    one = x[min(index, len(x) - 1)]
    one = one if channel_axis(x.shape) == -1 else np.moveaxis(one, 0, -1)
    one = np.nan_to_num(np.atleast_3d(one).astype(np.float32))
    return np.asarray((one - one.min()) * 255 / (np.ptp(one) or 1))


def _part_shown(whole: Sample, corner: Corner | None, pixels: Array, depth: float | None) -> list[str]:
    """Counts slices from 0, as the places in a verdict are counted."""
    parts, first, slices = [], 0, len(pixels)
    if whole.windows:
        corner = corner or whole.windows.central
        first, slices = corner[0], whole.windows.extent[0]
        parts.append(f"the window of {' x '.join(map(str, whole.windows.size))} that starts at {list(corner)}")
    if pixels.ndim > 3:
        parts.insert(0, f"slice {first + _slice(pixels, depth)} of the volume's {slices}, along its first axis")
    return parts


def _slice(volume: Array, depth: float | None) -> int:
    return int(len(volume) * (0.5 if depth is None else depth))


def _backdrop(pixels: Array, depth: float | None) -> Image.Image:
    while pixels.ndim > 3:
        pixels, depth = pixels[_slice(pixels, depth)], None
    shown = pixels if pixels.shape[2] == 3 else pixels[..., 0]
    return Image.fromarray(shown.clip(0, 255).astype(np.uint8)).convert("RGB")


def _laid_out(drawing: Drawing, backdrop: Image.Image, judged: JudgedSample, part: str) -> Picture:
    width, height = (max(round(length * _CANVAS / max(backdrop.size)), 1) for length in backdrop.size)
    size = width, height
    return Picture(
        name=judged.outcome.name,
        summary="; ".join(judged.faults) or judged.summary,
        fails=bool(judged.faults),
        part=part,
        size=size,
        backdrop=_data_url(backdrop, is_exact=False),
        panels=(_panel(drawing.reference, size), _panel(drawing.compiled, size)),
        rings=[_ring(difference, size, bool(judged.faults)) for difference in drawing.differences[:_MOST_RINGED]],
        differences=len(drawing.differences),
        legend=list(drawing.legend),
    )


def _panel(side: Side, size: tuple[int, int]) -> Panel:
    boxes = []
    for outline in side.outlines:
        points = (outline.points * size).round(1)
        x, y = points[0].tolist()
        label_at = x, max(y - _LABEL_HEIGHT, 0)
        boxes.append(Box(" ".join(map(str, points.ravel().tolist())), outline.colour, outline.text, label_at))
    dots = (np.reshape(side.dots, (-1, 2)) * size).round(1).tolist()
    overlay = None if side.overlay is None else _data_url(side.overlay, is_exact=True)
    return Panel(overlay, boxes, dots, list(side.words))


def _ring(difference: Difference, size: tuple[int, int], sample_fails: bool) -> Ring:
    first, last = np.reshape(difference.bounds, (2, 2)) * size
    start, end = np.maximum(first - _RING_MARGIN, 1), np.minimum(last + _RING_MARGIN, np.subtract(size, 1))
    side = max(float((end - start).max()) * _CLOSE_UP_MARGIN, _LEAST_CLOSE_UP)
    centre = (start + end) / 2
    if side > _MOST_CLOSE_UP and difference.focus:
        side, centre = _MOST_CLOSE_UP, np.multiply(difference.focus, size)
    lengths = np.minimum(side, size)
    corner = (centre - lengths / 2).clip(0, size - lengths)
    around, close_up = _rectangle(start, np.maximum(end - start, 1)), _rectangle(corner, lengths)
    return Ring(around, close_up, difference.text, difference.is_grave and sample_fails)


def _rectangle(corner: Array, lengths: Array) -> Rectangle:
    return Rectangle(*corner.round(1).tolist(), *lengths.round(1).tolist())


def _data_url(image: Image.Image, *, is_exact: bool) -> str:
    """A result is stored without loss, unless it is a large photo."""
    file, kind = io.BytesIO(), "png"
    if image.mode == "RGB" and (not is_exact or max(image.size) > _MOST_PIXELS):
        image, kind = image.copy(), "jpeg"
        image.thumbnail((_MOST_PIXELS, _MOST_PIXELS))
    image.save(file, kind, quality=88, subsampling=0)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
