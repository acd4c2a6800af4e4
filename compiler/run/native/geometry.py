"""Where the taps of a window lie once its input is staged, and how the work is cut into boxes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from onnx2cann.lowering.ir.tensor import Array

_STAGED_FLOATS = 100_000  # a box's input should stay in the second-level cache
_ROW_FLOATS = 1200  # and its results in the first
_TASK_COST = 300  # in vector operations, as are all costs here


def divide_up(a: int, b: int) -> int:
    return -(-a // b)


class Phase(NamedTuple):
    origin: int  # the output of position 0
    taps: list[int]  # the kernel elements that count
    reads: list[int]  # the input that each reads at position 0


@dataclass(frozen=True)
class Axis:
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
        return cls(length, output, output, stride, [Phase(0, taps, [tap * dilation - before for tap in taps])])

    @classmethod
    def transposed(cls, length: int, output: int, kernel: int, stride: int, dilation: int, before: int) -> "Axis":
        """The outputs at one remainder of the stride are a forward convolution with some of the taps."""
        phases = []
        for origin in range(min(stride, output)):
            taps = [tap for tap in range(kernel) if (origin + before - tap * dilation) % stride == 0]
            phases.append(Phase(origin, taps, [(origin + before - tap * dilation) // stride for tap in taps]))
        return cls(length, output, divide_up(output, stride), 1, phases, stride)

    @cached_property
    def places(self) -> dict[int, tuple[int, int]]:
        """For each read, the start under which it is staged and how many positions further on."""
        reads = sorted({read for phase in self.phases for read in phase.reads}) or [0]
        starts = [read if self.dense else reads[0] + (read - reads[0]) % self.step for read in reads]
        return {read: (start, (read - start) // self.step) for read, start in zip(reads, starts)}

    @cached_property
    def starts(self) -> list[int]:
        return sorted({start for start, _ in self.places.values()})

    @cached_property
    def reach(self) -> int:
        return max(further for _, further in self.places.values())


class Cut(NamedTuple):
    box: tuple[int, ...]
    filter_parts: int
    tasks: int


def staged_size(axes: Sequence[Axis], box: Sequence[int]) -> int:
    return prod(len(axis.starts) * (length + axis.reach) for axis, length in zip(axes, box))


def spare_size(axes: Sequence[Axis], box: Sequence[int]) -> int:
    """One slice of padded rows, before their columns are picked."""
    _, rows, columns = axes
    return (box[1] + rows.reach) * (
        (box[2] + columns.reach) * columns.step + columns.starts[-1] - columns.starts[0] + 1
    )


def tap_offsets(axes: Sequence[Axis], box: Sequence[int], phases: Sequence[Phase]) -> Array:
    """The staged order is [depth start][row start][slice][column start][row][column]."""
    lengths = [length + axis.reach for axis, length in zip(axes, box)]
    order = len(axes[0].starts), len(axes[1].starts), lengths[0], len(axes[2].starts), lengths[1], lengths[2]
    strides = [prod(order[i + 1 :]) for i in range(6)]
    offsets = np.zeros(1, np.int64)
    for axis, phase, of_start, of_position in zip(axes, phases, (0, 1, 3), (2, 4, 5)):
        places = map(axis.places.__getitem__, phase.reads)
        own = [
            axis.starts.index(start) * strides[of_start] + further * strides[of_position] for start, further in places
        ]
        offsets = np.add.outer(offsets, np.array(own, np.int64)).ravel()
    return offsets


def cheapest_cut(
    axes: Sequence[Axis],
    images: int,
    channels: int,
    blocks: int,
    products: int,
    lanes: int,
    threads: int,
    winograd: bool,
) -> Cut:
    """`products` counts the vector operations for one block of filters and one vector of positions."""

    def lengths(axis: Axis) -> set[int]:
        even = {divide_up(axis.positions, pieces) for pieces in (1, 2, 3, 4, 6, 8, 16)}
        return even | {n for n in (1, 2, 3, 4, 6, 8, 12, 3 * lanes, 12 * lanes, 48 * lanes) if n < axis.positions}

    def cost(cut: Cut) -> float:
        depth, height, width = cut.box
        row = (height - 1) * (width + axes[2].reach) + width
        vectors, staged = divide_up(row, lanes), channels * staged_size(axes, cut.box)
        staged = 36 * channels * vectors * lanes if winograd else staged
        overheads = 0.45 if winograd else 0.1  # of fetching, or transforming, the weights
        work = depth * divide_up(blocks, cut.filter_parts) * products * (vectors + overheads + 0.2 * (vectors == 1))
        work *= 1 + 0.15 * (staged > _STAGED_FLOATS) + staged / (100 * _STAGED_FLOATS) + 0.1 * (row > _ROW_FLOATS)
        staging = 4 * staged / lanes + 12 * channels * staged_size(axes[:2], cut.box)
        pieces = cut.tasks // (images * cut.filter_parts)
        staging *= 1 + (pieces % threads > 0 and pieces < 4 * threads)  # the input is then in another core's cache
        waves = divide_up(cut.tasks, threads) + 0.1  # some slack, since the threads never keep in step
        return waves * (work + staging + _TASK_COST)

    slices, rows, columns = axes
    widths = lengths(columns) if columns.positions > 12 * lanes else {columns.positions}
    parts = {min(blocks, n) for n in (1, threads, 2 * threads)}
    cuts = (
        Cut(box, n, images * n * prod(divide_up(axis.positions, length) for axis, length in zip(axes, box)))
        for box in product(lengths(slices), lengths(rows), widths)
        for n in parts
    )
    return min(sorted(cuts), key=cost)
