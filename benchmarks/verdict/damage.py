"""Damage that any model's outputs can suffer, whatever they mean."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import ml_dtypes
import numpy as np

Outputs = dict[str, np.ndarray]


class Damage(NamedTuple):
    name: str
    strengths: Sequence[float]  # the mildest first
    plant: Callable[[list[Outputs], float], list[Outputs]]  # takes and gives the outputs of every sample


def on_floats(change: Callable[[np.ndarray, float], np.ndarray]):
    def plant(samples, strength):
        return [
            {name: change(y, strength).astype(y.dtype) if y.dtype.kind == "f" else y for name, y in outputs.items()}
            for outputs in samples
        ]

    return plant


def _rounded(y, mantissa_bits):
    return y.astype({10: np.float16, 7: ml_dtypes.bfloat16}[mantissa_bits])


def _noisy(y, share):
    noisy = y * (1 + share * np.random.default_rng(0).standard_normal(y.shape, np.float32))
    return np.where((y >= 0) & (y <= 1), noisy.clip(0, 1), noisy)  # a probability stays one


def _quantised(y, bits):
    step = np.ptp(y) / (2**bits - 1) or 1
    return np.round(y / step) * step


def _stale(samples, count):
    return [samples[index - 1] if index < count else outputs for index, outputs in enumerate(samples)]


def _zeros(samples, count):
    blank = [{name: np.zeros_like(y) for name, y in outputs.items()} for outputs in samples]
    return blank[:count] + samples[count:]


ANY_OUTPUT = [
    Damage("rounded to so many mantissa bits", (10, 7), on_floats(_rounded)),
    Damage("noise, as a share of each value", (1e-5, 1e-4, 1e-3, 0.01, 0.1, 0.3), on_floats(_noisy)),
    Damage("each output quantised to so many bits", (20, 16, 12, 8, 4), on_floats(_quantised)),
    Damage("samples that repeat the one before", (1, 2), _stale),
    Damage("samples that are all zero", (1, 2), _zeros),
]
