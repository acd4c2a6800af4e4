"""Seeded tensors that the compiler and the board both make from a few numbers. trial.cpp has the twins."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import gcd

import numpy as np

from onnx2cann.lowering.ir.dtypes import BF16, F16, F32, F64, DType
from onnx2cann.lowering.ir.tensor import Array

SAMPLES = 48  # of each result
_FRACTION_BITS = {F16: 10, BF16: 7, F32: 23, F64: 52}


@dataclass(frozen=True)
class Fill:
    """An element's bits are `first + step * n`, for some n below `count`."""

    first: int = 0
    step: int = 1
    count: int = 1
    sign: int = 0  # a bit that is set at random
    period: int = 0  # n is `position // period * multiplier % count`, or random if this is 0
    multiplier: int = 0
    pattern: tuple[int, ...] = ()  # if there is one, it is repeated instead

    def elements(self, dtype: DType, size: int, seed: int) -> Array:
        if self.pattern:
            bits = np.resize(np.array(self.pattern, np.uint64), size)
        elif self.period:
            n = np.arange(size, dtype=np.uint64) // self.period * self.multiplier % self.count
            bits = self.first + self.step * n
        else:
            random = scrambled(np.arange(size, dtype=np.uint32), seed)
            n = ((random >> 1) % self.count).astype(np.uint64)
            bits = (self.first + self.step * n) | ((random & 1).astype(np.uint64) * self.sign)
        return bits.astype(f"u{dtype.itemsize}").view(dtype)


def scrambled(numbers: Array, seed: int) -> Array:
    bits = (numbers + 1) * 0x9E3779B1 + seed * 0x632BE5AB % 2**32
    bits = (bits ^ bits >> 15) * 0x2C1B3C6D
    bits = (bits ^ bits >> 12) * 0x297A2D39
    return np.asarray(bits ^ bits >> 15)


def sample_positions(size: int) -> Array:
    """Returns every position of a small result. Of a larger one: the first, the last, and seeded ones."""
    if size <= SAMPLES:
        return np.arange(size)
    positions = scrambled(np.arange(SAMPLES, dtype=np.uint32), 0).astype(np.int64) % size
    positions[:2] = 0, size - 1
    return positions


def random_floats(dtype: DType, low: float, high: float, *, signed: bool, fraction_bits: int = 3) -> Fill:
    """Magnitudes from `low` to below `high`. With few bits, they are exact in every type that a chip computes in."""
    step = 1 << _FRACTION_BITS[dtype] - fraction_bits
    first, end = _bits(dtype, [low, high])
    return Fill(first, step, (end - first) // step, sign=1 << 8 * dtype.itemsize - 1 if signed else 0)


def random_integers(low: int, high: int) -> Fill:
    return Fill(low, 1, high - low)


def distinct_floats(dtype: DType) -> Fill:
    """Numbers below 1 that stay apart in float16, and repeat only after a prime number of positions."""
    fraction_bits, count = (7, 1789) if dtype == BF16 else (10, 14327)
    [first] = _bits(dtype, [2**-14])
    return Fill(first, 1 << _FRACTION_BITS[dtype] - fraction_bits, count, period=1, multiplier=_shuffling(count))


def distinct_indices(limit: int, period: int = 1) -> Fill:
    """Indices below `limit`, each held for `period` positions, that repeat only when all are used."""
    count = max(limit, 1)
    return Fill(0, 1, count, period=max(period, 1), multiplier=_shuffling(count))


def repeated(dtype: DType, numbers: Sequence[float]) -> Fill:
    return Fill(pattern=_bits(dtype, numbers))


def _bits(dtype: DType, numbers: Sequence[float]) -> tuple[int, ...]:
    return tuple(np.array(numbers).astype(dtype).view(f"u{dtype.itemsize}").tolist())


def _shuffling(count: int) -> int:
    """Returns a multiplier that takes every number below `count` to another, far from its neighbour's."""
    multiplier = int(count * 0.618) + 1
    while gcd(multiplier, count) != 1:
        multiplier += 1
    return multiplier
