"""Measures one sample."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from onnx2cann.compiler.compare.decode import Decoding
from onnx2cann.compiler.compare.run.runner import Run
from onnx2cann.compiler.compare.score.distance import channel_error, overall_error
from onnx2cann.compiler.data.windows import Corner
from onnx2cann.compiler.tasks.scores import are_probabilities
from onnx2cann.compiler.tasks.task import AnyTask
from onnx2cann.lowering.ir.dtypes import F16_MAX
from onnx2cann.lowering.ir.sizes import StaticShape
from onnx2cann.lowering.ir.tensor import Array


@dataclass(frozen=True, slots=True)
class RawDifference:
    """How one output's values differ."""

    channel_error: float
    overall_error: float
    not_finite: int
    saturated: int  # values at the end of float16's range, where the oracle's lie beyond it
    largest_saturated: float  # of the oracle's values at those places
    shapes: tuple[StaticShape, StaticShape]  # ours and the oracle's
    changed_indices: int | None  # None unless the values are indices or counts, which are right or wrong
    are_probabilities: bool


@dataclass(frozen=True, slots=True)
class Outcome:
    """One sample's measurements. They are small, and can cross to another process."""

    name: str
    own: dict[str, RawDifference]  # by output of the program
    finished: dict[str, RawDifference]  # by output of the removed tail
    measurements: list[list[Any] | None]  # for each task, by image; None if the shapes do not let it judge
    is_blank: bool = False  # whether the inputs are constant
    is_constant: bool = False  # whether the oracle's outputs are
    input_shapes: tuple[StaticShape, ...] = ()
    coverage: float = 1.0
    large_inputs: tuple[str, ...] = ()  # those with values beyond float16's range
    exact_when_borrowing: dict[str, int] = field(default_factory=dict)  # the indices that it takes, by node
    windows: int = 0  # how many covered it, if it was too large for one run
    worst_window: Corner | None = None
    grades: tuple[Any, ...] = ()  # against its labels: both sides', for each way of numbering the classes


@dataclass(frozen=True)
class Unjudged:
    """A sample that could not be read, or for which the board has no outputs."""

    cause: str
    help: str
    is_fault: bool
    details: tuple[str, ...] = ()


class Sides(NamedTuple):
    """What one task decodes for each image."""

    got: Sequence[Any] | None  # None if its outputs are not laid out as the oracle's are
    want: Sequence[Any]


@np.errstate(all="ignore")
def decode_sides(task: AnyTask, run: Run) -> Sides:
    theirs = task.decoder.decode(run.want, run.inputs)
    if not task.decoder.fits(run.got, run.want):
        return Sides(None, theirs)
    ours = task.decoder.decode(run.got, run.inputs)
    return Sides(ours if len(ours) == len(theirs) and all(map(task.are_comparable, ours, theirs)) else None, theirs)


@np.errstate(all="ignore")
def measure(
    name: str,
    run: Run,
    finished: Run | None,
    decoding: Decoding,
    sides: Sequence[Sides] = (),
    has_tolerance: bool = False,
) -> Outcome:
    """`finished` has the outputs of the removed tail, if the tasks read those. `sides` saves decoding them again."""
    own = {key: raw_difference(y, run.want[key]) for key, y in run.got.items()}
    decoded = finished or run
    after = {key: raw_difference(y, decoded.want[key]) for key, y in decoded.got.items() if key not in own}
    sides = sides or [decode_sides(task, decoded) for task in decoding.tasks]
    measurements = [
        None if got is None else list(map(task.measure, got, want)) for task, (got, want) in zip(decoding.tasks, sides)
    ]
    for task, images in zip(decoding.tasks, measurements):
        if images is not None and (error := task.raw_error(images)) is not None:
            for key in task.decoder.outputs:
                differences = own if key in own else after
                ours, theirs = differences[key].shapes
                if task.decoder.reads_every_value or not has_tolerance or ours != theirs:
                    differences[key] = replace(differences[key], channel_error=error, overall_error=error)
    floats = {key: x for key, x in run.inputs.items() if x.dtype.kind == "f" and x.size}
    return Outcome(
        name,
        own,
        after,
        measurements,
        is_blank=bool(run.inputs) and all(map(_is_constant, run.inputs.values())),
        is_constant=all(not y.size or _is_constant(y) for y in run.want.values()),
        input_shapes=tuple(x.shape for x in run.inputs.values()),
        large_inputs=tuple(key for key, x in floats.items() if max(x.max(), -x.min()) > F16_MAX),
    )


def _is_constant(array: Array) -> bool:
    return array.size > 1 and bool(array.min() == array.max())


@np.errstate(all="ignore")
def raw_difference(got: Array, want: Array) -> RawDifference:
    not_finite = saturated = 0
    largest = 0.0
    if got.dtype.kind == "f" and got.size and not max(got.max(), -got.min()) < F16_MAX:
        is_odd = np.isnan(got) | np.isinf(got)
        if got.shape == want.shape:
            is_odd &= got != want  # an infinity that the oracle has too is a result
            lost = abs(want[(abs(got) == F16_MAX) & (abs(want) > F16_MAX + 16)])  # less than that is rounding
            saturated, largest = lost.size, float(lost.max(initial=0))
        not_finite = int(is_odd.sum())
    changed_indices = None
    if want.dtype.kind in "iu" and want.itemsize >= 4 and got.shape == want.shape:
        changed_indices = int(np.count_nonzero(got != want))
    return RawDifference(
        channel_error=channel_error(got, want),
        overall_error=overall_error(got, want),
        not_finite=not_finite,
        saturated=saturated,
        largest_saturated=largest,
        shapes=(got.shape, want.shape),
        changed_indices=changed_indices,
        are_probabilities=are_probabilities(want),
    )
