"""Run-time sizes compute what Python's integers do, and stay inside their bounds."""

import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onnx2cann.lowering.ir import sizes as dims
from onnx2cann.lowering.ir.sizes import Undecided, Values, high, low, variable

FUNCTIONS = [
    *((f, f) for f in (operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod)),
    (dims.minimum, min),
    (dims.maximum, max),
    (dims.less, operator.lt),
    (dims.at_most, operator.le),
    (dims.equal, operator.eq),
    (lambda a, b: abs(a) - b, lambda a, b: abs(a) - b),
]


@settings(max_examples=300)
@given(st.data())
def test_arithmetic_agrees_with_integers(data):
    values, pairs = Values(), [(n, n) for n in (-3, 1, 2, 4)]
    for lowest, highest in ((0, 9), (1, 5), (-6, 6)):
        pairs.append((variable(lowest, highest), data.draw(st.integers(lowest, highest))))
        values.set([pairs[-1][0]], [pairs[-1][1]])
    for _ in range(8):
        (ours, plain), (a, x), (b, y) = (data.draw(st.sampled_from(some[::-1])) for some in (FUNCTIONS, pairs, pairs))
        if y or plain not in (operator.floordiv, operator.mod):
            size, number = ours(a, b), int(plain(x, y))
            assert low(size) <= values(size) == number <= high(size)
            pairs.append((size, number))


def test_what_cancels_is_a_plain_integer_and_what_is_open_declines():
    n = variable(0, 300)
    assert (n * 6 + (300 - n) * 6, n * 20 // (4 * n), dims.minimum(n, 300)) == (1800, 5, n)
    assert n >= 0 and n < 301 and not dims.always_equal(n, 7)
    assert n != 301 and n + 1 != n and n + 1 and {-n: 1, -2 * n: 2}[-n] == 1
    for question in (
        lambda: n < 7,
        lambda: n == 1,
        lambda: 0 in (3, n),
        lambda: bool(n),
        lambda: int(n),
        lambda: range(n),
    ):
        with pytest.raises(Undecided):
            question()
