"""Damage to masks, and a measure of it that rests on scikit-image's regions and scikit-learn's F1, which is Dice."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from skimage import measure, segmentation
from sklearn.metrics import f1_score

from benchmarks.verdict.damage import Damage, Outputs


@dataclass(frozen=True)
class Segmenter:
    """A model whose one output has logits by class, or one class's probability."""

    class_axis: int

    def read(self, outputs: Outputs):
        """Returns classes x height x width."""
        [y] = outputs.values()
        scores = np.moveaxis(y, self.class_axis, 1)[0]
        return np.concatenate([1 - scores, scores]) if len(scores) == 1 else scores.copy()

    def write(self, scores, outputs: Outputs) -> Outputs:
        [(name, y)] = outputs.items()
        return {name: np.moveaxis(scores[None, -y.shape[self.class_axis] :], 1, self.class_axis).astype(y.dtype)}

    def harm(self, got: list[Outputs], want: list[Outputs]) -> str:
        ours, theirs = (np.stack([self.read(outputs).argmax(0) for outputs in side]) for side in (got, want))
        large = np.flatnonzero(np.bincount(theirs.ravel()) >= 1000)
        dice = f1_score(theirs.ravel(), ours.ravel(), labels=large, average=None).min()
        if dice < 0.9 or any(map(_loses_a_region, ours, theirs)) or any(map(_loses_a_region, theirs, ours)):
            return "broken"
        return "sound" if dice >= 0.99 and all(map(_only_edges_and_specks, ours, theirs)) else "grey"

    def damages(self) -> list[Damage]:
        def everywhere(change):
            return lambda samples, strength: [self.write(change(self.read(y), strength), y) for y in samples]

        def on_one_region(change, area_of=lambda strength: np.inf):
            def plant(samples, strength):
                images = [self.read(outputs) for outputs in samples]
                numbered = [measure.label(scores.argmax(0)) for scores in images]
                regions = [(i, region) for i, numbers in enumerate(numbered) for region in measure.regionprops(numbers)]
                area = min(area_of(strength), numbered[0].size / 8)
                index, region = min(regions, key=lambda pair: abs(np.log(pair[1].area / area)))
                changed = change(images[index], numbered[index] == region.label, strength)
                return [*samples[:index], self.write(changed, samples[index]), *samples[index + 1 :]]

            return plant

        return [
            Damage("all masks moved, in pixels", (1, 2, 4, 16), everywhere(_shifted)),
            Damage("all masks grown, in pixels", (1, 2, 4, 8), everywhere(_grown)),
            Damage("all masks mirrored", (1,), everywhere(lambda scores, _: scores[..., ::-1])),
            Damage("one region lost, by its pixels", (4, 30, 120, 500, 5000), on_one_region(_lost, lambda s: s)),
            Damage("one region moved, in pixels", (1, 3, 10, 30), on_one_region(_one_moved, lambda s: 800)),
            Damage("a square added, by its side", (1, 2, 4, 7, 12, 30), on_one_region(_ghost)),
            Damage("a square hole, by its side", (1, 2, 4, 7, 12, 30), on_one_region(_hole)),
        ]


def _loses_a_region(own, other):
    regions = measure.regionprops(measure.label(own, background=-1), (own != other).astype(float))
    return any(region.area >= 100 and region.intensity_mean > 2 / 3 for region in regions)


def _only_edges_and_specks(ours, theirs):
    changed = ours != theirs
    on_edges = segmentation.find_boundaries(ours, 2) & segmentation.find_boundaries(theirs, 2)
    patches = measure.regionprops(measure.label(changed & ~on_edges))
    regions = [r for side in (ours, theirs) for r in measure.regionprops(measure.label(side), changed.astype(float))]
    is_eaten = any(region.area > 20 and region.intensity_mean > 0.25 for region in regions)
    return all(patch.area <= 5 for patch in patches) and not is_eaten


def _won_by(scores, pixels, label):
    """Lets the class win these pixels, by trading scores with their winners."""
    rows, columns = np.nonzero(pixels)
    winners = scores[:, rows, columns].argmax(0)
    best, own = scores[winners, rows, columns], scores[label, rows, columns]
    scores[winners, rows, columns], scores[label, rows, columns] = own, best
    return scores


def _square_at_the_heart(area, side):
    depth = ndimage.distance_transform_edt(np.pad(area, 1))
    top, left = np.maximum(np.array(np.unravel_index(depth.argmax(), depth.shape)) - 1 - side // 2, 0)
    square = np.zeros_like(area)
    square[top : top + side, left : left + side] = True
    return square


def _class_of(scores, region):
    return scores.argmax(0)[region][0]


def _shifted(scores, pixels):
    return np.pad(scores, ((0, 0), (0, 0), (pixels, 0)), "edge")[..., :-pixels]


def _grown(scores, pixels):
    labels = scores.argmax(0)
    grown = segmentation.expand_labels(labels, pixels)
    for label in np.unique(grown[grown != labels]):
        scores = _won_by(scores, (grown == label) & (labels == 0), label)
    return scores


def _lost(scores, region, _):
    return _won_by(scores, region, 0)


def _one_moved(scores, region, pixels):
    label = _class_of(scores, region)
    return _won_by(_won_by(scores, region, 0), np.roll(region, pixels, 0), label)


def _ghost(scores, region, side):
    return _won_by(scores, _square_at_the_heart(scores.argmax(0) == 0, side), _class_of(scores, region))


def _hole(scores, region, side):
    return _won_by(scores, _square_at_the_heart(region, side), 0)
