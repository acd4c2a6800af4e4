"""Where the taps of a window lie once its input is staged, and how the work is cut into boxes.

A kernel first stages the input of a box of window positions: it copies it into scratch memory, padded and split by
stride, so that each tap reads consecutive floats. c/jobs.h has the layout. There are always three axes: slices, rows
and columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from statistics import fmean
from typing import NamedTuple

import numpy as np

from onnx2cann.caching import cached_property
from onnx2cann.lowering.ir.sizes import ceil_div
from onnx2cann.lowering.ir.tensor import Array

# A box's input should stay in the second-level cache. Processors with wider vectors have a larger one.
_STAGED_VECTORS = 12_500
_ROW_FLOATS = 1200  # a box's results should stay in the first-level cache
_TASK_COST = 1000  # in vector operations, as are all costs here

WINOGRAD_OUTPUTS = 4  # along each side of a tile
WINOGRAD_INPUTS = 6
WINOGRAD_PRODUCTS = WINOGRAD_INPUTS**2


class Phase(NamedTuple):
    """The outputs along an axis that use the same taps. Only a transposed convolution has several phases."""

    origin: int  # the output of position 0
    taps: list[int]  # the kernel elements that count
    reads: list[int]  # the input that each reads at position 0


class Place(NamedTuple):
    """Where an input is staged: in the run that begins at the input `start`, and `shift` positions into it."""

    start: int
    shift: int


@dataclass(frozen=True)
class Axis:
    """How a window moves along one axis: `step` inputs and `output_step` outputs from one position to the next."""

    input_length: int
    output_length: int
    positions: int
    step: int
    phases: list[Phase]
    output_step: int = 1
    dense: bool = False  # each read is staged by itself, so that no position is wasted between rows

    @classmethod
    def sliding(cls, length: int, output: int, kernel: int, stride: int, dilation: int, before: int) -> "Axis":
        taps = list(range(kernel))
        phase = Phase(0, taps, [tap * dilation - before for tap in taps])
        return cls(length, output, positions=output, step=stride, phases=[phase])

    @classmethod
    def pointwise(cls, length: int) -> "Axis":
        return cls.sliding(length, length, kernel=1, stride=1, dilation=1, before=0)

    @classmethod
    def transposed(cls, length: int, output: int, kernel: int, stride: int, dilation: int, before: int) -> "Axis":
        """The outputs at one remainder of the stride are a forward convolution with some of the taps."""
        phases = []
        for origin in range(min(stride, output)):
            taps = [tap for tap in range(kernel) if (origin + before - tap * dilation) % stride == 0]
            phases.append(Phase(origin, taps, [(origin + before - tap * dilation) // stride for tap in taps]))
        return cls(length, output, positions=ceil_div(output, stride), step=1, phases=phases, output_step=stride)

    def without_idle_taps(self) -> "Axis":
        """Drops the taps that only ever read padding, as with a dilation that is wider than the map."""
        last = (self.positions - 1) * self.step

        def without_them(phase: Phase) -> Phase:
            pairs = [(tap, read) for tap, read in zip(phase.taps, phase.reads) if -last <= read < self.input_length]
            return Phase(phase.origin, [tap for tap, _ in pairs], [read for _, read in pairs])

        return replace(self, phases=list(map(without_them, self.phases)))

    def useful_taps(self, box_length: int) -> list[tuple[int, int]]:
        """Returns, for each box, the first tap that reads more than padding there, and one past the last."""
        [phase], bounds = self.phases, []
        for start in range(0, self.positions, box_length):
            first, last = start * self.step, (min(start + box_length, self.positions) - 1) * self.step
            before = sum(read + last < 0 for read in phase.reads)
            bounds.append((before, sum(read + first < self.input_length for read in phase.reads)))
        return bounds

    @property
    def is_pointwise(self) -> bool:
        is_unshifted = [phase.reads for phase in self.phases] == [[0]]
        return is_unshifted and self.step == self.output_step == 1 and self.input_length == self.output_length

    def in_winograd_tiles(self, *, dense: bool) -> "Axis":
        """Returns this axis of a 3 x 3 convolution with a tile of outputs as each position."""
        first = self.phases[0].reads[0]
        return Axis(
            self.input_length,
            self.output_length,
            positions=ceil_div(self.positions, WINOGRAD_OUTPUTS),
            step=WINOGRAD_OUTPUTS,
            phases=[Phase(0, taps=[], reads=list(range(first, first + WINOGRAD_INPUTS)))],
            output_step=WINOGRAD_OUTPUTS,
            dense=dense,
        )

    @cached_property
    def places(self) -> dict[int, Place]:
        """The place of each read. Reads that are whole steps apart share a run."""
        reads = sorted({read for phase in self.phases for read in phase.reads}) or [0]
        if self.dense:
            return {read: Place(read, 0) for read in reads}
        places = {}
        for read in reads:
            shift, remainder = divmod(read - reads[0], self.step)
            places[read] = Place(reads[0] + remainder, shift)
        return places

    @cached_property
    def starts(self) -> list[int]:
        return sorted({place.start for place in self.places.values()})

    @cached_property
    def reach(self) -> int:
        """How many positions a run extends beyond its box."""
        return max(place.shift for place in self.places.values())


class Box(NamedTuple):
    """The number of positions that one task covers along each axis."""

    slices: int
    rows: int
    columns: int


class Cut(NamedTuple):
    """A division of the work into tasks: the positions into boxes, and the filters into parts."""

    box: Box
    filter_parts: int
    tasks: int
    cost: float = 0


def staged_size(axes: Sequence[Axis], box: Sequence[int]) -> int:
    """Returns the floats that one channel of a box takes when it is staged."""
    return prod(len(axis.starts) * (length + axis.reach) for axis, length in zip(axes, box))


def spare_size(axes: Sequence[Axis], box: Box) -> int:
    """Returns the floats of one slice of padded rows, before their columns are picked."""
    _, rows, columns = axes
    row_length = (box.columns + columns.reach) * columns.step + columns.starts[-1] - columns.starts[0] + 1
    return (box.rows + rows.reach) * row_length


def tap_offsets(axes: Sequence[Axis], box: Box, phases: Sequence[Phase]) -> Array:
    """Returns where each tap lies in a staged channel: [slice start][row start][slice][column start][row][column]."""
    slices, rows, columns = axes
    row_stride = box.columns + columns.reach
    column_start_stride = (box.rows + rows.reach) * row_stride
    slice_stride = len(columns.starts) * column_start_stride
    row_start_stride = (box.slices + slices.reach) * slice_stride
    slice_start_stride = len(rows.starts) * row_start_stride
    start_strides = slice_start_stride, row_start_stride, column_start_stride
    shift_strides = slice_stride, row_stride, 1

    offsets = np.zeros(1, np.int64)
    for axis, phase, start_stride, shift_stride in zip(axes, phases, start_strides, shift_strides):
        places = [axis.places[read] for read in phase.reads]
        along_axis = [axis.starts.index(place.start) * start_stride + place.shift * shift_stride for place in places]
        offsets = np.add.outer(offsets, np.array(along_axis, np.int64)).ravel()
    return offsets


@dataclass(frozen=True)
class Workload:
    """What decides how a convolution or a pool is best cut into tasks."""

    axes: Sequence[Axis]
    images: int  # counts groups too
    channels: int
    blocks: int  # of filters
    products: int  # the vector operations for one block of filters and one vector of positions
    lanes: int
    threads: int
    winograd: bool
    skips_padding: bool  # whether a box leaves out the kernel's rows that read nothing else

    def cheapest_cut(self) -> Cut:
        slices, rows, columns = self.axes
        widths = self._box_lengths(columns) if columns.positions > 12 * self.lanes else {columns.positions}
        part_counts = {min(self.blocks, parts) for parts in (1, self.threads, 2 * self.threads)}
        cuts = []
        for lengths in product(self._box_lengths(slices), self._box_lengths(rows), widths):
            boxes = prod(ceil_div(axis.positions, length) for axis, length in zip(self.axes, lengths))
            cuts += [Cut(Box(*lengths), parts, tasks=self.images * parts * boxes) for parts in part_counts]
        best = min(sorted(cuts), key=self._cost)
        return best._replace(cost=self._cost(best))

    def _box_lengths(self, axis: Axis) -> set[int]:
        even_shares = {ceil_div(axis.positions, shares) for shares in (1, 2, 3, 4, 6, 8, 16)}
        fixed = (1, 2, 3, 4, 6, 8, 12, 3 * self.lanes, 12 * self.lanes, 48 * self.lanes)
        return even_shares | {length for length in fixed if length < axis.positions}

    def _cost(self, cut: Cut) -> float:
        box, (slices, rows, columns) = cut.box, self.axes
        positions = (box.rows - 1) * (box.columns + columns.reach) + box.columns  # of a slice, with those between rows
        vectors = ceil_div(positions, self.lanes)
        if self.winograd:
            staged = WINOGRAD_PRODUCTS * self.channels * vectors * self.lanes
            vector_cost = vectors + 0.7  # the weights are transformed
        else:
            staged = self.channels * staged_size(self.axes, box)
            vector_cost = vectors + 0.8  # the weights are fetched
        if vectors == 1:
            vector_cost += 0.2

        share_of_cache = staged / self.lanes / _STAGED_VECTORS
        cache_penalty = (1.15 if share_of_cache > 1 else 1.0) + share_of_cache / 100
        if positions > _ROW_FLOATS:
            cache_penalty += 0.1
        multiplying = box.slices * ceil_div(self.blocks, cut.filter_parts) * self.products * vector_cost
        if self.skips_padding:
            useful = [end - first for first, end in rows.useful_taps(box.rows)]
            multiplying *= fmean(useful) / len(rows.phases[0].reads)

        staged_rows = self.channels * staged_size((slices, rows), box)
        staging = 4 * staged / self.lanes + 60 * staged_rows
        boxes = cut.tasks // (self.images * cut.filter_parts)
        if self.images == 1 and boxes % self.threads != 0 and boxes < 4 * self.threads:
            staging *= 2  # the input is then in another core's cache

        waves = ceil_div(cut.tasks, self.threads) + 0.1  # some slack, since the threads never keep in step
        return waves * (multiplying * cache_penalty + staging + _TASK_COST)
