"""Covers a large picture or volume with a sliding window, and blends the windows' outputs."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import groupby, product
from typing import NamedTuple, TypeVar

import numpy as np

from onnx2cann.caching import cached_property
from onnx2cann.errors import Error
from onnx2cann.lowering.ir.dtypes import FLOATS
from onnx2cann.lowering.ir.sizes import StaticShape
from onnx2cann.lowering.ir.tensor import Array

Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")
Corner = tuple[int, ...]  # where a window starts; negative along an axis that is shorter than the window

_SIGMA = 0.125  # of the Gaussian weights, as a share of the window
_LEAST_WEIGHT = 1e-3
_SLAB = 16  # the most slices that are handed on at once


@dataclass(frozen=True)
class Windows:
    input_name: str
    axes: tuple[int, ...]  # the spatial axes of that input
    extent: StaticShape  # of the data
    size: StaticShape  # of a window
    overlap: float

    @cached_property
    def sweep(self) -> int:
        """The spatial axis along which the windows advance last. The longest leaves the least to hold at once."""
        return int(np.argmax(np.divide(self.extent, self.size)))

    @cached_property
    def corners(self) -> list[Corner]:
        starts = []
        for length, size in zip(self.extent, self.size):
            step = max(int(size * (1 - self.overlap)), 1)
            starts.append(
                [*range(0, length - size, step), length - size] if length > size else [-((size - length) // 2)]
            )
        return sorted(product(*starts), key=lambda corner: corner[self.sweep])

    @property
    def central(self) -> Corner:
        return tuple(int((length - size) / 2) for length, size in zip(self.extent, self.size))

    @property
    def coverage(self) -> float:
        """The share of the data that one window holds."""
        return float(np.prod(np.minimum(self.size, self.extent) / self.extent))

    def cut(self, x: Array, corner: Corner) -> Array:
        """Returns one window of the input, with zeros where it lies outside."""
        return _Grid(self, self.axes, self.size).cut(x, corner)

    def cut_output(self, y: Array, corner: Corner, shape: StaticShape) -> Array:
        """Returns one window, of that shape, of a blended output."""
        return self._grid(shape).cut(y, corner)

    def blended_shape(self, shape: StaticShape) -> StaticShape | None:
        """Returns what an output of that shape becomes for all the data, or None if it is no map of the window."""
        grid = self._find_grid(shape)
        return None if grid is None else _with(shape, dict(zip(grid.axes, grid.scaled(self.extent))))

    def sweep_axis(self, shape: StaticShape) -> int:
        """Returns the axis along which the slabs of an output follow each other."""
        return self._grid(shape).axes[self.sweep]

    def blend(self, run: Callable[[Corner], Mapping[Key, Array]]) -> Iterator[dict[Key, Array]]:
        """Runs every window, and yields the blended outputs in slabs, as soon as no later window reaches them."""
        rows = [(start, list(row)) for start, row in groupby(self.corners, lambda corner: corner[self.sweep])]
        ends = [*(start for start, _ in rows[1:]), self.extent[self.sweep]]
        blenders: dict[Key, _Blender] = {}
        for (start, row), end in zip(rows, ends):
            for corner in row:
                for key, y in run(corner).items():
                    if key not in blenders:
                        blenders[key] = _Blender(self._grid(y.shape), y)
                    blenders[key].add(y, corner)
            for first in range(max(start, 0), end, _SLAB):
                yield {key: blender.take(first, min(first + _SLAB, end)) for key, blender in blenders.items()}

    def _grid(self, shape: StaticShape) -> "_Grid":
        if (grid := self._find_grid(shape)) is None:
            raise Error(f"an output of {list(shape)} is no map of its window", "compile for the data's own size")
        return grid

    def _find_grid(self, shape: StaticShape) -> "_Grid | None":
        """Finds the output's spatial axes: last, or before its channels. They may be scaled, all alike."""
        count = len(self.size)
        layouts = [tuple(range(end - count, end)) for end in (len(shape), len(shape) - 1) if end >= count]
        sizes = {axes: tuple(shape[axis] for axis in axes) for axes in layouts}
        for axes in sorted(layouts, key=lambda axes: sizes[axes] != self.size):
            zooms = set(np.divide(sizes[axes], self.size).tolist())
            if len(zooms) == 1 and 1 / 8 <= zooms.pop() <= 8 and min(sizes[axes]) > 1:
                return _Grid(self, axes, sizes[axes])
        return None


class _Overlap(NamedTuple):
    in_window: tuple[slice, ...]
    in_data: tuple[slice, ...]


@dataclass(frozen=True)
class _Grid:
    """The windows at the resolution of one array."""

    windows: Windows
    axes: tuple[int, ...]
    size: StaticShape

    def scaled(self, lengths: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(length * own // size for length, own, size in zip(lengths, self.size, self.windows.size))

    def overlap(self, corner: Corner) -> _Overlap:
        extent = self.scaled(self.windows.extent)
        starts = self.scaled(corner)
        in_data = [slice(max(start, 0), min(start + size, end)) for start, size, end in zip(starts, self.size, extent)]
        in_window = [slice(part.start - start, part.stop - start) for part, start in zip(in_data, starts)]
        return _Overlap(tuple(in_window), tuple(in_data))

    def spatial_last(self, array: Array) -> Array:
        return np.moveaxis(array, self.axes, range(-len(self.axes), 0))

    def cut(self, array: Array, corner: Corner) -> Array:
        window = np.zeros(_with(array.shape, dict(zip(self.axes, self.size))), array.dtype)
        in_window, in_data = self.overlap(corner)
        _part(self.spatial_last(window), in_window)[...] = _part(self.spatial_last(array), in_data)
        return window


class _Blender:
    """Holds one output for one window's depth along the sweep, as a ring. Labels come from the nearest window."""

    def __init__(self, grid: _Grid, example: Array) -> None:
        self._grid, self._dtype, self._averages = grid, example.dtype, example.dtype in FLOATS
        self._sweep = grid.windows.sweep
        self._depth = grid.size[self._sweep]
        extent = _with(grid.scaled(grid.windows.extent), {self._sweep: self._depth})
        channels = grid.spatial_last(example).shape[: -len(extent)]
        self._values = np.zeros((*channels, *extent), np.float32 if self._averages else example.dtype)
        self._weights = np.zeros(extent, np.float32)
        bells = [_bell(size, length) for size, length in zip(grid.windows.size, grid.size)]
        self._bell = np.maximum(reduce(np.multiply.outer, bells), _LEAST_WEIGHT).astype(np.float32)

    def add(self, y: Array, corner: Corner) -> None:
        in_window, in_data = self._grid.overlap(corner)
        values, bell = _part(self._grid.spatial_last(y), in_window), self._bell[in_window]
        for held, given in self._ring_parts(in_data[self._sweep]):
            target, source = _with(in_data, {self._sweep: held}), self._along_the_sweep(given)
            blended, weights = _part(self._values, target), self._weights[target]
            if self._averages:
                blended += _part(values, source) * bell[source]
                weights += bell[source]
            else:
                np.copyto(blended, _part(values, source), where=bell[source] > weights)
                np.maximum(weights, bell[source], out=weights)

    def take(self, first: int, end: int) -> Array:
        """Returns those slices of the data, and frees their place."""
        first, end = (at * self._depth // self._grid.windows.size[self._sweep] for at in (first, end))
        parts = []
        for held, _ in self._ring_parts(slice(first, end)):
            place = self._along_the_sweep(held)
            values = _part(self._values, place)
            parts.append((values / self._weights[place] if self._averages else values).astype(self._dtype))
            values[...] = self._weights[place] = 0
        spatial = len(self._grid.axes)
        return np.moveaxis(np.concatenate(parts, self._sweep - spatial), range(-spatial, 0), self._grid.axes)

    def _ring_parts(self, span: slice) -> list[tuple[slice, slice]]:
        """Returns the one or two places of these slices in the ring, each with its place among them."""
        start, count = span.start % self._depth, span.stop - span.start
        head = min(count, self._depth - start)
        return [(slice(start, start + head), slice(head)), (slice(count - head), slice(head, count))]

    def _along_the_sweep(self, span: slice) -> tuple[slice, ...]:
        return _with((slice(None),) * len(self._grid.axes), {self._sweep: span})


def _bell(size: int, length: int) -> Array:
    """Returns the weights along a window of that size, for an output of that length."""
    pixels = (2 * np.arange(length) + 1) * size // (2 * length)
    return np.asarray(np.exp(-((pixels - (size - 1) / 2) ** 2) / (2 * (_SIGMA * size) ** 2)))


def _part(array: Array, spatial: tuple[slice, ...]) -> Array:
    return array[(slice(None),) * (array.ndim - len(spatial)) + spatial]


def _with(items: tuple[Item, ...], changes: Mapping[int, Item]) -> tuple[Item, ...]:
    return tuple(changes.get(index, item) for index, item in enumerate(items))
