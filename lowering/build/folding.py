"""Computes a call at compile time."""

from collections.abc import Sequence
from math import prod

import numpy as np

from onnx2cann.lowering.declare.measuring import Measuring
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.declare.run_time import l0_chain, run_time_sizes
from onnx2cann.lowering.ir.refusal import Decline, KernelFault
from onnx2cann.lowering.ir.tensor import Array, Storage, Tensor
from onnx2cann.lowering.ops.cube import CubeOp
from onnx2cann.lowering.target.chips import Chip

MAX_FOLDED_BYTES = 2**31
MAX_FOLDED_PRODUCTS = 2**36
MAX_GROWTH_BYTES = 2**31


class GrowthBudget:
    """A broadcast constant takes no memory until a call needs it packed, so many small nodes could fill any memory."""

    def __init__(self) -> None:
        self._left = MAX_GROWTH_BYTES

    def charge(self, sources: Sequence[Tensor], results: Sequence[Tensor]) -> None:
        """Counts the elements that results have beyond those stored for their sources, before they are made."""
        for y in results:
            _require_foldable(y)
        stored = sum(x.buffer.size for x in sources)
        growth = sum(max(y.size - stored, 0) * y.dtype.itemsize for y in results)
        if growth > self._left:
            cause = f"the constants that are expanded up to here are over the limit of {MAX_GROWTH_BYTES >> 30} GiB"
            raise Decline(cause, "use smaller input shapes, or cut the model with --out-nodes")
        self._left -= growth


def is_foldable(op: Op) -> bool:
    return all(tensor.is_constant for tensor in op.inputs) and not run_time_sizes(op)


def _require_foldable(tensor: Tensor) -> None:
    if tensor.nbytes > MAX_FOLDED_BYTES:
        raise Decline(f"a computed constant of {tensor.type} is over the limit of {MAX_FOLDED_BYTES >> 30} GiB")


def fold(op: Op, chip: Chip, budget: GrowthBudget) -> tuple[Tensor, ...]:
    """Turns the call's results into weights."""
    for x in op.inputs:
        if x.size > x.buffer.size:  # it takes no memory until it is read
            _require_foldable(x)
    budget.charge(op.inputs, op.outputs)
    steps = l0_chain(op, chip).steps if isinstance(op, CubeOp) else []
    if (products := sum(prod(step.products) for step in steps if step.products)) > MAX_FOLDED_PRODUCTS:
        raise Decline(f"a constant that takes {products} multiplications is over the limit of {MAX_FOLDED_PRODUCTS}")
    for y in (y for y in op.outputs if y.buffer.data is None):
        y.buffer.storage, y.buffer.data = Storage.WEIGHT, np.empty(y.size, y.dtype)
    try:
        if isinstance(op, Measuring):
            found = op.with_length(op.outputs[0].type, op.measure(chip, _data_of))
            return (Tensor.dense(op.outputs[0].buffer, found.shape),)
        op.run(chip, _data_of)
    except KernelFault as fault:
        raise Decline(str(fault)) from None
    return tuple(y.with_format("ND") for y in op.outputs)


def _data_of(constant: Tensor) -> Array:
    assert constant.buffer.data is not None
    return constant.view_of(constant.buffer.data)
