"""Where pooling windows lie, and the pools in NumPy. A box-shaped window is reduced one axis at a time."""

from collections.abc import Iterator, Sequence
from functools import reduce
from math import prod
from typing import NamedTuple

import numpy as np

from onnx2cann.lowering.ir.tensor import Array, Shape

Index = tuple[slice, ...]


class Windows(NamedTuple):
    """The windows along one axis of `length` elements, padded by `before` and `after`."""

    length: int
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    ceil: bool = False

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def number(self) -> int:
        """Rounding up adds a window that overhangs the padding, unless it would start beyond the data."""
        room = self.before + self.length + self.after - self.span
        if not self.ceil:
            return room // self.stride + 1
        last = -(-room // self.stride)
        return last + (last * self.stride < self.before + self.length)

    def taps(self) -> Array:
        """The positions that each window reads, a row for each. Padding lies outside `0..length`."""
        starts = np.arange(self.number) * self.stride - self.before
        return starts[:, None] + np.arange(self.kernel) * self.dilation

    def divisors(self, with_padding: bool) -> Array:
        """How many elements each window holds. What overhangs the padding never counts."""
        low, high = (-self.before, self.length + self.after) if with_padding else (0, self.length)
        starts = np.arange(self.number) * self.stride - self.before
        first, end = ((-((starts - edge) // self.dilation)).clip(0, self.kernel) for edge in (low, high))
        return np.asarray(end - first)

    def taps_inside(self) -> Array:
        """`taps`, with each one in the padding moved to its window's nearest one in the data."""
        taps, last = self.taps(), self.length - 1
        return np.clip(taps, taps % self.dilation, last - (last - taps) % self.dilation)


def pooled_shape(shape: Shape, axes: Sequence[Windows]) -> Shape:
    return (*shape[: -len(axes)], *(windows.number for windows in axes))


def divisors(axes: Sequence[Windows], with_padding: bool) -> Array:
    return reduce(np.multiply.outer, (windows.divisors(with_padding) for windows in axes))


def max_pool(x: Array, axes: Sequence[Windows]) -> Array:
    """Pools the trailing axes. NaN wins."""
    for axis, windows in enumerate(axes, x.ndim - len(axes)):
        best = x.take(windows.taps_inside()[:, 0], axis)
        for into, tap in _tap_slices(windows, axis, first=1):
            np.maximum(best[into], x[tap], out=best[into])
        x = best
    return x


def max_pool_with_indices(x: Array, axes: Sequence[Windows]) -> tuple[Array, Array]:
    """Also says where in its plane each maximum lies. Going from the last axis makes the first of equals win."""
    plane = x.shape[-len(axes) :]
    places = np.broadcast_to(np.arange(prod(plane), dtype=np.int32).reshape(plane), x.shape)
    for axis, windows in reversed(list(enumerate(axes, x.ndim - len(axes)))):
        firsts = windows.taps_inside()[:, 0]
        best, best_places = x.take(firsts, axis), places.take(firsts, axis)
        for into, tap in _tap_slices(windows, axis, first=1):
            wins = (x[tap] > best[into]) | np.isnan(x[tap])
            best_places[into] += wins * (places[tap] - best_places[into])
            np.maximum(best[into], x[tap], out=best[into])
        x, places = best, best_places
    return x, places


def sum_pool(x: Array, axes: Sequence[Windows]) -> Array:
    for axis, windows in enumerate(axes, x.ndim - len(axes)):
        total = np.zeros((*x.shape[:axis], windows.number, *x.shape[axis + 1 :]), x.dtype)
        for into, tap in _tap_slices(windows, axis):
            total[into] += x[tap]
        x = total
    return x


def _tap_slices(windows: Windows, axis: int, first: int = 0) -> Iterator[tuple[Index, Index]]:
    """For each tap of the kernel: the windows in which it meets data, and that data."""
    outer, stride = (slice(None),) * axis, windows.stride
    for tap in range(first, windows.kernel):
        shift = tap * windows.dilation - windows.before
        start, stop = max(-(shift // stride), 0), min(-((shift - windows.length) // stride), windows.number)
        if start < stop:
            yield (*outer, slice(start, stop)), (*outer, slice(start * stride + shift, stop * stride + shift, stride))
