"""Where pooling windows lie, and the pools in NumPy. A box-shaped window is reduced one axis at a time."""

from collections.abc import Iterator, Sequence
from functools import reduce
from math import prod
from typing import NamedTuple

import numpy as np

from onnx2cann.lowering.ir.sizes import ceil_div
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
        """The number of windows. Rounding up adds one that overhangs the padding, unless it starts beyond the data."""
        if not self.ceil:
            return self._slack // self.stride + 1
        number = ceil_div(self._slack, self.stride) + 1
        return number - 1 if self.rounds_up_beyond_data else number

    @property
    def rounds_up_beyond_data(self) -> bool:
        """Whether the last window would start after the data, if their number were simply rounded up."""
        last_start = ceil_div(self._slack, self.stride) * self.stride
        return last_start >= self.before + self.length

    @property
    def _slack(self) -> int:
        """How far a window can slide within the padded axis."""
        return self.before + self.length + self.after - self.span

    def taps(self) -> Array:
        """Returns the positions that each window reads, a row for each. Padding lies outside `0..length`."""
        starts = np.arange(self.number) * self.stride - self.before
        return starts[:, None] + np.arange(self.kernel) * self.dilation

    def divisors(self, with_padding: bool) -> Array:
        """Returns how many elements each window holds. What overhangs the padding never counts."""
        low, high = (-self.before, self.length + self.after) if with_padding else (0, self.length)
        starts = np.arange(self.number) * self.stride - self.before

        def taps_before(edge: int) -> Array:
            rounded_up = -((starts - edge) // self.dilation)
            return np.clip(rounded_up, 0, self.kernel)

        return np.asarray(taps_before(high) - taps_before(low))

    def taps_inside(self) -> Array:
        """Returns `taps`, with each one in the padding moved to its window's nearest one in the data."""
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
    """Returns the maxima, and where in its plane each lies. Going from the last axis makes the first of equals win."""
    plane = x.shape[-len(axes) :]
    places = np.broadcast_to(np.arange(prod(plane), dtype=np.int32).reshape(plane), x.shape)
    for axis, windows in reversed(list(enumerate(axes, x.ndim - len(axes)))):
        firsts = windows.taps_inside()[:, 0]
        best, best_places = x.take(firsts, axis), places.take(firsts, axis)
        for into, tap in _tap_slices(windows, axis, first=1):
            wins = (x[tap] > best[into]) | np.isnan(x[tap])
            best_places[into] += wins * (places[tap] - best_places[into])  # selects without a branch, for speed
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
    """Yields two indices for each tap of the kernel: of the windows in which it meets data, and of that data."""
    outer, stride = (slice(None),) * axis, windows.stride
    for tap in range(first, windows.kernel):
        shift = tap * windows.dilation - windows.before
        start = max(ceil_div(-shift, stride), 0)
        stop = min(ceil_div(windows.length - shift, stride), windows.number)
        if start < stop:
            data = slice(start * stride + shift, stop * stride + shift, stride)
            yield (*outer, slice(start, stop)), (*outer, data)
