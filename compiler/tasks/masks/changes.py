"""Measures how two label maps differ: by class, and by region."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce
from itertools import product
from typing import Literal, NamedTuple

import numpy as np

from onnx2cann.compiler.tasks import scores
from onnx2cann.compiler.tasks.masks.layouts import LabelMap
from onnx2cann.lowering.ir.tensor import Array

LEAST_REGION = 48  # pixels; a smaller one is a speck
LOST_SHARE = 0.5  # of a region that the other side lacks, if it counts as lost
MOVED_SHARE = 0.1  # of a region that lies clear of the other side's, if it counts as moved
LEAST_PATCH = 12  # adjoining pixels that changed off any boundary, and not between near-equal classes

Places = tuple[Array, ...]  # the coordinates of some pixels, by axis


class Region(NamedTuple):
    """A connected part of one class that the two sides disagree on."""

    fate: Literal["lost", "new", "moved", "changed"]
    label: int
    pixels: int
    centre: tuple[int, ...]
    is_gap: bool = False  # whether it is a part of the background inside a separate mask of that class

    @property
    def is_one_sided(self) -> bool:
        return self.fate in ("lost", "new")


@dataclass
class Changes:
    """The counters hold pixels by class."""

    pixels: int = 0
    changed: int = 0
    near_ties: int = 0
    image_pixels: int = 0  # of the largest single image
    classes: int | None = None
    true: Counter[int] = field(default_factory=Counter)
    found: Counter[int] = field(default_factory=Counter)
    both: Counter[int] = field(default_factory=Counter)
    clear_changes: Counter[int] = field(default_factory=Counter)  # those that are no near ties
    regions: list[Region] = field(default_factory=list)
    has_contrast: bool = False  # whether the oracle gives two classes within some image
    is_multi_label: bool = False
    drift: float = 0  # of the probabilities where both sides agree, in the worst image

    def add(self, other: "Changes") -> None:
        self.pixels += other.pixels
        self.changed += other.changed
        self.near_ties += other.near_ties
        self.image_pixels = max(self.image_pixels, other.image_pixels)
        self.classes = other.classes
        self.true.update(other.true)
        self.found.update(other.found)
        self.both.update(other.both)
        self.clear_changes.update(other.clear_changes)
        self.regions += other.regions
        self.has_contrast |= other.has_contrast
        self.is_multi_label = other.is_multi_label
        self.drift = max(self.drift, other.drift)

    def dice(self, label: int) -> float:
        return 2 * self.both[label] / (self.true[label] + self.found[label])


def count_labels(labels: Array) -> Counter[int]:
    counts = Counter[int]()
    flat = labels.reshape(-1)
    for start in range(0, flat.size, 1 << 22):  # in parts, because counting widens each label to eight bytes
        part = flat[start : start + (1 << 22)]
        if part.dtype == np.uint8:
            counts.update({label: count for label, count in enumerate(np.bincount(part).tolist()) if count})
        else:
            values, numbers = np.unique(part, return_counts=True)
            counts.update(dict(zip(values.tolist(), numbers.tolist())))
    return counts


def compare_maps(got: LabelMap, want: LabelMap) -> Changes:
    ours, theirs = got.labels, want.labels
    places = np.nonzero(ours != theirs)
    lost, gained = theirs[places], ours[places]
    true = count_labels(theirs)
    both = true - count_labels(lost)
    is_tie = got.swing_against(want, places) <= scores.TIE
    changes = Changes(
        pixels=theirs.size,
        changed=len(lost),
        near_ties=int(is_tie.sum()),
        image_pixels=theirs.size,
        classes=want.classes,
        true=true,
        found=both + count_labels(gained),
        both=both,
        clear_changes=count_labels(lost[~is_tie]) + count_labels(gained[~is_tie]),
        has_contrast=len(true) > 1,
        drift=_drift(got, want),
    )
    # A pixel is clear of a class if that side has none of the class right beside it.
    lost_clear, gained_clear = ~_has_neighbour(ours, places, lost), ~_has_neighbour(theirs, places, gained)
    changes.regions += _missing_regions(theirs, places, lost_clear, "lost")
    changes.regions += _missing_regions(ours, places, gained_clear, "new")
    if not changes.regions:
        least = LEAST_PATCH if want.shows_ties else LEAST_REGION
        on_boundary = _is_on_boundary(ours, places) & _is_on_boundary(theirs, places)
        changes.regions += _patches(theirs, _some(places, ~on_boundary & ~is_tie), least)
    return changes


def _drift(got: LabelMap, want: LabelMap) -> float:
    """Returns the mean change of the winner's probability, which matters where the map is a matte or is thresholded."""
    if got.scores is None or want.scores is None or not want.are_probabilities:
        return 0
    agree = got.labels == want.labels
    if want.scores.ndim == want.labels.ndim:
        agree &= want.labels == 1
        change = got.scores[agree] - want.scores[agree]
    else:
        change = (got.scores.max(0) - want.scores.max(0))[agree]
    return float(abs(change).mean()) if len(change) >= LEAST_REGION else 0


def _some(places: Places, chosen: Array) -> Places:
    return tuple(coordinates[chosen] for coordinates in places)


def _neighbours(labels: Array, places: Places) -> Iterator[Array]:
    """Yields, for each direction, the labels beside these pixels."""
    for offsets in product((-1, 0, 1), repeat=labels.ndim):
        yield labels[tuple(np.clip(at + offset, 0, n - 1) for at, offset, n in zip(places, offsets, labels.shape))]


def _has_neighbour(labels: Array, places: Places, wanted: Array) -> Array:
    return np.asarray(reduce(np.logical_or, (beside == wanted for beside in _neighbours(labels, places))))


def _is_on_boundary(labels: Array, places: Places) -> Array:
    own = labels[places]
    return np.asarray(reduce(np.logical_or, (beside != own for beside in _neighbours(labels, places))))


def _components(mask: Array) -> Array:
    """Numbers the connected parts of a mask from 1. Pixels that touch at a corner are connected."""
    from scipy import ndimage

    numbers, _ = ndimage.label(mask, np.ones((3,) * mask.ndim))
    return np.asarray(numbers)


def _centre(places: Places) -> tuple[int, ...]:
    return tuple(round(float(coordinates.mean())) for coordinates in places)


def _missing_regions(labels: Array, changed: Places, is_clear: Array, fate: Literal["lost", "new"]) -> Iterator[Region]:
    """Yields the regions of `labels` that the other side lacks or has elsewhere. No score excuses these."""
    classes = labels[changed]
    for label, count in count_labels(classes).items():
        own = classes == label
        if count <= LOST_SHARE * LEAST_REGION and np.sum(own & is_clear) < LEAST_PATCH:
            continue  # too few for any region, so labelling the image is saved
        numbers = _components(labels == label)
        areas, of_changed = count_labels(numbers), numbers[changed]
        clear = count_labels(of_changed[own & is_clear])
        for number, missing in count_labels(of_changed[own]).items():
            area = areas[number]
            is_lost = missing > LOST_SHARE * area
            is_moved = clear[number] >= max(MOVED_SHARE * area, LEAST_PATCH)
            if area >= LEAST_REGION and (is_lost or is_moved):
                centre = _centre(_some(changed, own & (of_changed == number)))
                yield Region(fate if is_lost else "moved", label, area, centre)


def _patches(labels: Array, places: Places, least: int) -> Iterator[Region]:
    if len(places[0]) < least:
        return
    mask = np.zeros(labels.shape, bool)
    mask[places] = True
    numbers = _components(mask)[places]
    for number, area in count_labels(numbers).items():
        if area >= least:
            patch = _some(places, numbers == number)
            [(label, _)] = count_labels(labels[patch]).most_common(1)
            yield Region("changed", label, area, _centre(patch))
