"""Resampling along one axis, as a table of the input samples that each output sample reads."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from onnx2cann.lowering.ir.dtypes import F32
from onnx2cann.lowering.ir.tensor import Array


@dataclass(frozen=True)
class Filter:
    """The weight of a sample as a function of its distance, which is zero from `radius` on."""

    radius: int
    weight: Callable[[Array], Array]


LINEAR = Filter(1, lambda distance: 1 - distance)


def cubic(a: float) -> Filter:
    """Returns Keys' cubic convolution filter."""

    def weight(distance: Array) -> Array:
        near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
        far = a * (distance - 1) * (distance - 2) ** 2
        return np.where(distance <= 1, near, far)

    return Filter(2, weight)


@dataclass(frozen=True, eq=False)
class Taps:
    """A table that resamples one axis.

    `out[j] = sum(weights[k, j] * x[indices[k, j]] for k in range(count))`, for an `x` of `in_length` samples.
    """

    in_length: int
    indices: Array
    weights: Array

    @classmethod
    def picking(cls, in_length: int, positions: Array) -> Taps:
        """Copies the sample at each whole position, or the edge beyond which it lies."""
        indices = np.clip(positions, 0, in_length - 1).astype(np.int64)[None]
        return cls(in_length, indices, np.ones(indices.shape))

    @classmethod
    def filtering(
        cls, in_length: int, positions: Array, filter: Filter, stretch: float = 1, exclude_outside: bool = False
    ) -> Taps:
        """Centres the filter, widened `stretch` times, on each position. Edges repeat unless they are excluded."""
        reach = math.ceil(filter.radius * stretch)
        samples = np.floor(positions).astype(np.int64) + np.arange(1 - reach, reach + 1)[:, None]
        distances = np.abs(samples - positions.astype(float)) / stretch
        indices = np.clip(samples, 0, in_length - 1)
        counted = distances < filter.radius
        if exclude_outside:
            counted &= samples == indices
        weights = np.where(counted, filter.weight(distances), 0)
        totals = weights.sum(0)
        if weights.any():  # drops the taps that no output reads, but never all of them
            used = weights.any(1)
            indices, weights = indices[used], weights[used]
        return cls(in_length, indices, weights / np.where(totals == 0, 1, totals))

    @property
    def count(self) -> int:
        return int(self.indices.shape[0])

    @property
    def out_length(self) -> int:
        return int(self.indices.shape[1])

    @property
    def only_picks(self) -> bool:
        return self.count == 1 and bool((self.weights == 1).all())

    @property
    def is_identity(self) -> bool:
        return self.only_picks and np.array_equal(self.indices[0], np.arange(self.in_length))

    def matrix(self) -> Array:
        """Returns the table as an `in_length` x `out_length` matrix."""
        cells = np.bincount(self._cells(), self.weights.ravel(), self.in_length * self.out_length)
        return cells.reshape(self.in_length, self.out_length)

    def agrees_with(self, other: Taps) -> bool:
        """Whether the matrices are equal, but for the rounding of float32 positions."""
        _, cell = np.unique(np.concatenate([self._cells(), other._cells()]), return_inverse=True)
        differences = np.bincount(cell, np.concatenate([self.weights.ravel(), -other.weights.ravel()]))
        rounding = min(4 * float(np.finfo(F32).eps) * self.in_length, 1e-3)
        return bool(np.abs(differences).max() <= rounding)

    def apply(self, x: Array, axis: int) -> Array:
        if self.only_picks:
            return x if self.is_identity else x.take(self.indices[0], axis, mode="clip")
        weights = self.weights.astype(x.dtype).reshape(self.count, -1, *[1] * (x.ndim - axis - 1))
        terms = (x.take(indices, axis, mode="clip") for indices in self.indices)
        total: Array = next(terms)
        total *= weights[0]
        for term, weight in zip(terms, weights[1:]):
            term *= weight
            total += term
        return total

    def _cells(self) -> Array:
        """Returns the position of each weight in the flattened matrix."""
        return np.ravel(self.indices * self.out_length + np.arange(self.out_length))


def cheapest_order(tables: Mapping[int, Taps]) -> list[int]:
    """Returns the axes in the order in which to resample them.

    Those that shrink come first. Inner axes, the slowest to index, come when the tensor is smallest.
    """
    shrinking = [axis for axis, taps in tables.items() if taps.out_length < taps.in_length]
    return sorted(shrinking) + sorted(tables.keys() - set(shrinking), reverse=True)
