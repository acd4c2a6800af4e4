"""Applies an operator to small tensors of sizes at compile time, so that its result can be part of a shape.

What each operator makes of sizes is stated with its rule, as `lowers(..., on_sizes=function)`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from onnx2cann.lowering.build.signature import Signature
from onnx2cann.lowering.build.size_tracker import MAX_SIZES, SizeTracker, holds_sizes
from onnx2cann.lowering.ir.dtypes import DType
from onnx2cann.lowering.ir.sizes import Size, high, low
from onnx2cann.lowering.ir.tensor import Array, Tensor


@dataclass(frozen=True)
class SizeTensor:
    """A small integer or boolean tensor as the host knows it. Truth values are 1 and 0."""

    elements: Array  # of objects, each a Size
    dtype: DType

    def with_elements(self, elements: Array | Size, dtype: DType | None = None) -> "SizeTensor":
        """Returns a tensor of these elements, in this tensor's type unless `dtype` is given."""
        return SizeTensor(np.asarray(elements, object), self.dtype if dtype is None else dtype)

    def may_overflow(self) -> bool:
        """Returns whether the bounds of an element pass those of the type."""
        limit = 2 ** (8 * self.dtype.itemsize - 1)
        return any(low(size) < -limit or high(size) >= limit for size in self.elements.flat)


OnSizes = Callable[..., SizeTensor | None]


class SizeRule:
    """A function `(*inputs, **attributes)` that gives an operator's result as sizes, or None if it cannot.

    Each input arrives as a SizeTensor, except that one annotated `Array` must be constant and arrives as its data.
    """

    def __init__(self, function: OnSizes) -> None:
        self._function = function
        self._signature = Signature(function, takes_builder=False)

    def apply(
        self, tracker: SizeTracker, inputs: Sequence[Tensor | None], attributes: Mapping[str, object]
    ) -> SizeTensor | None:
        """Returns the result as sizes, or None if only calls can compute it."""
        given = {position: x for position, x in enumerate(inputs) if x is not None}
        if not self._takes(given, attributes):
            return None
        arguments = [self._argument(tracker, position, x) for position, x in enumerate(inputs)]
        result = self._function(*arguments, **attributes)
        if result is None or result.elements.size > MAX_SIZES:
            return None
        # Sizes never wrap round, so what may overflow is left to the calls, unless it comes from the data anyway.
        if all(map(tracker.is_on_host, given.values())) and result.may_overflow():
            return None
        return result

    def _takes(self, inputs: Mapping[int, Tensor], attributes: Mapping[str, object]) -> bool:
        if not all(map(holds_sizes, inputs.values())):
            return False
        computed = {position for position, x in inputs.items() if not x.is_constant}
        if not computed:  # folding gives the result
            return False
        return computed.isdisjoint(self._signature.constant_inputs) and attributes.keys() <= self._signature.keywords

    def _argument(self, tracker: SizeTracker, position: int, x: Tensor | None) -> SizeTensor | Array | None:
        if x is None:
            return None
        if position in self._signature.constant_inputs:
            return x.value
        elements = tracker.read(x)
        assert elements is not None
        return SizeTensor(elements, x.dtype)


def map_sizes(function: Callable[..., Size], *inputs: SizeTensor | None) -> Array:
    """Returns the function's value for each element of the broadcast inputs. An absent input is passed as None."""
    arrays = [np.array(None) if x is None else x.elements for x in inputs]
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def for_each_size(function: Callable[..., Size], dtype: DType | None = None) -> OnSizes:
    """Returns the `on_sizes` of an element-wise operator. The result has the first input's type, or `dtype`."""

    def on_sizes(first: SizeTensor, *others: SizeTensor | None) -> SizeTensor:
        return first.with_elements(map_sizes(function, first, *others), dtype)

    return on_sizes
