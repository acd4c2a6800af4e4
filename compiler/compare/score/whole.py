"""Measures a sample that is larger than the input, on the blended outputs of a sliding window."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np

from onnx2cann.compiler.compare.decode import Decoding
from onnx2cann.compiler.compare.run.runner import Run, Runner
from onnx2cann.compiler.compare.score.distance import overall_error
from onnx2cann.compiler.compare.score.outcome import (
    Outcome,
    RawDifference,
    Sides,
    decode_sides,
    measure,
    raw_difference,
)
from onnx2cann.compiler.data.sample import Sample
from onnx2cann.compiler.data.windows import Corner, Windows
from onnx2cann.compiler.tasks.masks.changes import Changes
from onnx2cann.compiler.tasks.masks.segmentation import Segmentation
from onnx2cann.compiler.tasks.masks.slabs import MaskSlabs
from onnx2cann.lowering.ir.sizes import StaticShape
from onnx2cann.lowering.ir.tensor import Array


def can_blend(windows: Windows, run: Run) -> bool:
    return all(windows.blended_shape(y.shape) and y.shape == run.got[name].shape for name, y in run.want.items())


def measure_whole(runner: Runner, sample: Sample, example: Run, decoding: Decoding) -> tuple[Outcome, list[Sides]]:
    """`example` is one window's run, after any removed tail. Masks are decoded slab by slab, the rest at the end."""
    windows = sample.windows
    assert windows is not None
    errors: dict[Corner, float] = {}

    def both_sides(corner: Corner) -> dict[tuple[str, str], Array]:
        run = runner.run(sample, corner)
        errors[corner] = max(overall_error(y, run.want[name]) for name, y in run.got.items())
        run = runner.finished(run) if decoding.cut else run
        return {("got", name): y for name, y in run.got.items()} | {("want", name): y for name, y in run.want.items()}

    segmenters = [task for task in decoding.tasks if isinstance(task, Segmentation)]
    mask_slabs = [(MaskSlabs(windows.sweep), MaskSlabs(windows.sweep)) for _ in segmenters]
    others = {name for task in decoding.tasks if task not in segmenters for name in task.decoder.outputs}
    only_masks = {name for task in segmenters for name in task.decoder.outputs} - others
    differences: dict[str, list[RawDifference]] = defaultdict(list)
    kept: dict[tuple[str, str], list[Array]] = defaultdict(list)
    for slab in windows.blend(both_sides):
        got, want = ({name: slab[side, name] for name in example.want} for side in ("got", "want"))
        for task, (ours, theirs) in zip(segmenters, mask_slabs):
            ours.add(task.decoder.decode(got, example.inputs)[0])
            theirs.add(task.decoder.decode(want, example.inputs)[0])
        for name in example.want:
            if name in only_masks:
                differences[name].append(raw_difference(got[name], want[name]))
            else:
                kept["got", name].append(got[name])
                kept["want", name].append(want[name])

    axes = {name: windows.sweep_axis(y.shape) for name, y in example.want.items() if name not in only_masks}
    got, want = ({n: np.concatenate(kept.pop((side, n)), axis) for n, axis in axes.items()} for side in ("got", "want"))
    whole = Run(sample.feeds, got, want)
    masks = (Sides([ours.joined()], [theirs.joined()]) for ours, theirs in mask_slabs)
    sides = [next(masks) if task in segmenters else decode_sides(task, whole) for task in decoding.tasks]
    outcome = measure(sample.name, whole, None, decoding, sides)
    outcome.own.update({name: _of_all_slabs(slabs) for name, slabs in differences.items()})
    worst = max(errors, key=errors.__getitem__)
    if segmenters:
        position = decoding.tasks.index(segmenters[0])
        [changes] = outcome.measurements[position] or [Changes()]
        shape = segmenters[0].decoder.decode(example.want, example.inputs)[0][0].labels.shape
        if changes.changed and windows.blended_shape(shape):
            worst = max(errors, key=partial(_mask_damage, windows, sides[position], changes, shape))
    return replace(
        outcome,
        is_constant=outcome.is_constant and not only_masks,
        windows=len(errors),
        worst_window=worst,
    ), sides


def _mask_damage(
    windows: Windows, masks: Sides, changes: Changes, shape: StaticShape, corner: Corner
) -> tuple[bool, int]:
    """Returns whether a window holds the gravest region, and how many of its pixels have changed."""
    assert masks.got is not None
    got, want = masks.got[0], masks.want[0]
    pairs = ([windows.cut_output(layer.labels, corner, shape) for layer in pair] for pair in zip(got, want))
    changed = sum(int(np.count_nonzero(ours != theirs)) for ours, theirs in pairs)
    if not changes.regions:
        return False, changed
    offsets = np.multiply(changes.regions[0].centre, windows.extent) / want[0].labels.shape - corner
    return bool(((offsets >= 0) & (offsets < windows.size)).all()), changed


def _of_all_slabs(slabs: list[RawDifference]) -> RawDifference:
    """Its overall error is the median one, since a slab of empty space magnifies noise."""
    return replace(
        slabs[0],
        channel_error=max(slab.channel_error for slab in slabs),
        overall_error=float(np.median([slab.overall_error for slab in slabs])),
        not_finite=sum(slab.not_finite for slab in slabs),
        saturated=sum(slab.saturated for slab in slabs),
        largest_saturated=max(slab.largest_saturated for slab in slabs),
    )
