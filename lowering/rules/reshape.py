"""Reshape, whose new lengths may be constants, formulas of run-time sizes, or numbers that the data gives."""

from collections.abc import Sequence
from functools import reduce
from math import prod

from onnx2cann.lowering.build.attributes import size_list
from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.guards import all_of, as_length, both, either, negated, require
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.build.rule import Sizes
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import (
    UNBOUNDED,
    Dim,
    Size,
    always_equal,
    at_most,
    equal,
    high,
    if_positive,
    less,
    low,
    maximum,
    minimum,
    within_product,
)
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.passes.traits import Traits

_DO_NOT_FIT = "its {} elements do not fit the new shape"


@lowers("Reshape", traits=Traits(moves_data=True))
def reshape(b: Builder, x: Tensor, shape: Sizes, *, allowzero: int = 0) -> Tensor:
    """A length of 0 copies the input's, unless `allowzero`; one length may be -1, for whatever is left."""
    asked = size_list(shape)
    for_zero = [0 if allowzero or axis >= x.rank else x.shape[axis] for axis in range(len(asked))]
    lengths = [own if always_equal(size, 0) else _as_own_length(b, x, size) for size, own in zip(asked, for_zero)]
    rest_axes = [axis for axis, length in enumerate(lengths) if always_equal(length, -1)]
    if len(rest_axes) > 1 or any(high(length) < -1 for length in lengths):
        raise _misfit(x, asked)

    may_have_rest = not rest_axes and not always_equal(prod(lengths), x.size)
    open_axes = [axis for axis, length in enumerate(lengths) if _is_open(length, may_have_rest)]
    for axis, length in enumerate(lengths):
        if isinstance(length, Dim) and axis not in open_axes:
            lengths[axis] = as_length(b, length)
    if not allowzero:
        _require_plain_zeros(b, x, lengths, for_zero, open_axes)
    if open_axes:
        lengths = _with_open_lengths(b, x, lengths, for_zero, [*open_axes, *rest_axes])
    elif rest_axes:
        others = prod(length for axis, length in enumerate(lengths) if axis not in rest_axes)
        if high(others) == 0:
            raise _misfit(x, asked)
        lengths[rest_axes[0]] = x.size // others

    fits = equal(prod(lengths), x.size)
    if always_equal(fits, 0):
        raise _misfit(x, asked)
    require(b, fits, _DO_NOT_FIT, x.size)
    return b.reshape(x, lengths)


def _misfit(x: Tensor, asked: Sequence[Size]) -> Decline:
    return Decline(f"{x.type} cannot be reshaped to {asked}", "check the input shapes; the export may have fixed them")


def _as_own_length(b: Builder, x: Tensor, size: Size) -> Size:
    """Where a number from the data has already given `x` a length, as by a Resize, returns that length."""
    if high(size) >= UNBOUNDED and isinstance(size, Dim):
        limited = minimum(maximum(size, 0), b.options.max_dim)
        if any(always_equal(limited, length) for length in x.shape):
            return as_length(b, size)
    return size


def _is_open(length: Size, may_be_rest: bool) -> bool:
    """Whether the length says nothing of its own bound: the data gives it, or a run may find it to be -1."""
    return isinstance(length, Dim) and (high(length) >= UNBOUNDED or (may_be_rest and low(length) < 0))


def _require_plain_zeros(
    b: Builder, x: Tensor, lengths: Sequence[Size], for_zero: Sequence[Size], open_axes: Sequence[int]
) -> None:
    """Stops a run in which a formula comes to 0, and copying the input's length would give another valid shape.

    Such a length keeps its formula, so that later nodes can see which lengths are equal.
    """
    copied = list(lengths)
    differences: list[Size] = [0]
    for axis, (length, own) in enumerate(zip(lengths, for_zero)):
        if isinstance(length, Dim) and axis not in open_axes and not always_equal(length, own):
            copied[axis] = if_positive(length, length, own)
            differences.append(if_positive(length, 0, less(0, own)))
    differs = reduce(either, differences)
    if always_equal(differs, 0):
        return
    has_free_length = bool(open_axes) or any(always_equal(length, -1) for length in lengths)
    is_valid = 1 if has_free_length else equal(prod(copied), x.size)
    message = "a length of the new shape is 0, which would copy the input's; export the Reshape with allowzero=1"
    require(b, negated(both(differs, is_valid)), message)


def _with_open_lengths(
    b: Builder, x: Tensor, lengths: Sequence[Size], for_zero: Sequence[Size], axes: Sequence[int]
) -> list[Size]:
    """Works out the lengths along `axes` in each run. Their product is bounded by the elements of `x`."""
    bound = x.type.largest_size or b.options.max_dim
    settled = [length for axis, length in enumerate(lengths) if axis not in axes]
    numbers = {}
    for axis in axes:
        number = minimum(maximum(lengths[axis], -2), bound + 1)  # so that no formula overflows
        numbers[axis] = if_positive(equal(number, 0), for_zero[axis], number)
    rest_count = sum(less(number, 0) for number in numbers.values())
    has_zero = negated(all_of(less(0, abs(length)) for length in (*settled, *numbers.values())))
    is_clear = both(all_of(at_most(-1, number) for number in numbers.values()), at_most(rest_count, 1 - has_zero))
    require(b, is_clear, "the new shape may have one length of -1, with no 0 beside it, and none below -1")

    rest = x.size
    for length in (*settled, *numbers.values()):
        rest //= maximum(length, 1)
    result = list(lengths)
    for axis, number in numbers.items():
        wanted = maximum(if_positive(-number, rest, number), 0)
        result[axis] = within_product(wanted, settled, bound)
        require(b, equal(result[axis], wanted), _DO_NOT_FIT, x.size)
        settled.append(result[axis])
    return result
