"""Judges segmentation and classification by the labels that they give."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from onnx2cann.compiler.compare.tasks.base import Finding, Task, colour
from onnx2cann.lowering.ir.tensor import Array

TIE = 0.05  # of the two scores, or of a typical one if that is larger
LEAST_DICE = LEAST_AGREEMENT = 0.99


def _near_ties(ours: Array, theirs: Array) -> Array:
    """Where both sides all but chose the other's class. The classes are along axis 0."""
    pair = np.stack([ours.argmax(0), theirs.argmax(0)])
    mine, oracles = (np.take_along_axis(scores, pair, 0) for scores in (ours, theirs))
    margin = TIE * np.maximum(abs(oracles).max(0), np.median(abs(theirs.ravel()[:: 1 + theirs.size // 99_991])))
    return np.asarray((oracles[1] - oracles[0] < margin) & (mine[0] - mine[1] < margin))


@dataclass(frozen=True)
class Segmentation(Task):
    class_axis: int | None  # None if the output has no such axis: it holds labels, or one class's scores
    threshold: float  # for a single class

    name = "segmentation"

    def _scores(self, output: Array) -> Array:
        scores = output[None] if self.class_axis is None else np.moveaxis(output, self.class_axis, 0)
        return np.concatenate([np.full_like(scores, self.threshold), scores]) if len(scores) == 1 else scores

    def labels(self, output: Array) -> Array:
        return np.asarray(self._scores(output).argmax(0)) if output.dtype.kind == "f" else output.astype(np.int64)

    def measure(self, got: Array, want: Array) -> Counter[tuple[str, int]]:
        ours, theirs = self.labels(got), self.labels(want)
        tied = want.dtype.kind == got.dtype.kind == "f" and _near_ties(self._scores(got), self._scores(want))
        forgiven = np.where(tied, theirs, ours)
        parts = {"true": theirs, "found": ours, "both": ours[ours == theirs]}
        parts.update(forgiven=forgiven, both_forgiven=forgiven[forgiven == theirs])
        counts = {part: np.unique(labels, return_counts=True) for part, labels in parts.items()}
        return Counter({(part, int(c)): int(n) for part, pairs in counts.items() for c, n in zip(*pairs)})

    def conclude(self, measurements: Sequence[Counter[tuple[str, int]]]) -> Finding:
        n = sum(measurements, Counter[tuple[str, int]]())
        labels = sorted({label for _, label in n})
        pixels, same, close = (sum(n[part, c] for c in labels) for part in ("true", "both", "both_forgiven"))
        dice = {c: 2 * n["both", c] / (n["true", c] + n["found", c]) for c in labels}
        judged = {c: 2 * n["both_forgiven", c] / size for c in labels if (size := n["true", c] + n["forgiven", c])}
        classes = [
            {"class": c, "pixels": n["true", c], "dice": dice[c], "iou": dice[c] / (2 - dice[c])} for c in labels
        ]
        faults = [
            f"class {c} has a Dice of {dice[c]:.4f}, under {LEAST_DICE}" for c in judged if judged[c] < LEAST_DICE
        ]
        worst = min(labels, key=dice.__getitem__)
        note = f"{close - same} of the changed pixels are near ties between classes, and are not counted as faults"
        return Finding(
            {"pixels": pixels, "changed_pixels": pixels - same, "near_ties": close - same, "classes": classes},
            f"{pixels - same} of {pixels} pixels changed; lowest Dice {dice[worst]:.4f} (class {worst})",
            1 - dice[worst],
            faults[:3],
            [note] * (close > same),
            "" if sum(bool(n["true", c]) for c in labels) > 1 else "onnxruntime gives every pixel the same class",
        )

    def draw(self, picture: Image.Image, output: Array, other: Array) -> Image.Image:
        ours, theirs = self.labels(output), self.labels(other)
        ours, theirs = (np.squeeze(x[0]) if x.ndim > 2 else x for x in (ours, theirs))
        while ours.ndim > 2:  # the middle slice of a volume
            ours, theirs = ours[len(ours) // 2], theirs[len(theirs) // 2]
        ours, theirs = np.atleast_2d(ours, theirs)
        inks = np.array([(*colour(label), 140) for label in range(64)], np.uint8)[(ours - 1) % 64]
        inks[ours == 0], inks[ours != theirs] = 0, (255, 0, 0, 255)
        mask = Image.fromarray(inks).resize(picture.size, Image.Resampling.NEAREST)
        return Image.alpha_composite(picture.convert("RGBA"), mask).convert("RGB")


@dataclass(frozen=True)
class Classification(Task):
    name = "classification"

    def measure(self, got: Array, want: Array) -> Array:
        """For each image: top-1 agrees; agrees or ties; the share of the top 5 in common; the oracle decides."""
        ours, theirs = (x.reshape(len(x), -1).astype(float) for x in (got, want))
        tops = [np.argsort(-x, 1, kind="stable")[:, :5] for x in (ours, theirs)]
        common = (tops[0][:, :, None] == tops[1][:, None]).any(2).mean(1)
        same = tops[0][:, 0] == tops[1][:, 0]
        return np.column_stack([same, same | _near_ties(ours.T, theirs.T), common, np.ptp(theirs, 1) > 0])

    def conclude(self, measurements: Sequence[Array]) -> Finding:
        rows = np.concatenate(measurements)
        top1, forgiven, top5, decided = map(float, rows.mean(0))
        tied = round((forgiven - top1) * len(rows))
        return Finding(
            {"images": len(rows), "top1": top1, "top5": top5, "near_ties": tied},
            f"top-1 agrees on {top1:.1%} of {len(rows)} images, top-5 on {top5:.1%} of the classes",
            2 - top1 - top5,
            [f"top-1 agrees on {top1:.1%} of the images, under {LEAST_AGREEMENT:.0%}"] * (forgiven < LEAST_AGREEMENT),
            [f"{tied} changed answers are near ties between classes, and are not counted as faults"] * bool(tied),
            "" if decided else "onnxruntime gives every class the same score",
        )
