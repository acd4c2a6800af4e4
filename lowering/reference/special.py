"""The logistic and error functions, which NumPy lacks."""

import math

import numpy as np

from onnx2cann.lowering.ir.dtypes import F32, F64
from onnx2cann.lowering.ir.tensor import Array

# A minimax fit of P in erf(x) = tanh(x * P(x^2)) over [0, 4], highest power first.
_ERF_POLYNOMIAL = (
    1.4185229e-07,
    -5.6684764e-06,
    8.76373294e-05,
    -0.000619784656,
    -0.000191830818,
    0.102769056,
    1.12837927,
)
_ERF_LIMIT = 5.0  # P keeps rising beyond its range, and by here the tanh is exactly 1


def over_one_plus_exp(numerator: Array | float, x: Array) -> Array:
    """Returns numerator / (1 + exp(-x)), in a single temporary array."""
    work = np.negative(x, out=np.empty_like(x))
    np.exp(work, out=work)
    work += 1
    return np.divide(numerator, work, out=work)


def erf(x: Array) -> Array:
    """Returns the error function, within a few units in the last place."""
    if x.dtype != F32:
        return np.asarray(np.frompyfunc(math.erf, 1, 1)(x), F64)
    x = np.clip(x, -_ERF_LIMIT, _ERF_LIMIT)
    square = x * x
    work = np.full_like(x, _ERF_POLYNOMIAL[0])
    for coefficient in _ERF_POLYNOMIAL[1:]:
        work *= square
        work += coefficient
    work *= x
    return np.tanh(work, out=work)
