"""Computes calls and packs weights at compile time, within limits on memory and work."""

from collections.abc import Sequence
from math import prod

import numpy as np

from onnx2cann.lowering.declare.measuring import Measuring
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.declare.run_time import l0_chain, run_time_sizes
from onnx2cann.lowering.ir.refusal import Decline, KernelFault
from onnx2cann.lowering.ir.sizes import static
from onnx2cann.lowering.ir.tensor import Array, Storage, Tensor
from onnx2cann.lowering.ops.cube import CubeOp
from onnx2cann.lowering.target.chips import Chip

MAX_FOLDED_BYTES = 2**31
MAX_FOLDED_PRODUCTS = 2**36
MAX_GROWTH_BYTES = 2**31


def is_foldable(op: Op) -> bool:
    return all(tensor.is_constant for tensor in op.inputs) and not run_time_sizes(op)


class ConstantFolder:
    """Makes the new weights of one routine.

    A broadcast constant takes no memory until a call needs it packed, so many small nodes could fill any memory.
    The growth of all constants together is therefore limited too.
    """

    def __init__(self, chip: Chip) -> None:
        self._chip = chip
        self._growth_left = MAX_GROWTH_BYTES
        self._packed: dict[Tensor, Tensor] = {}

    def fold(self, op: Op) -> tuple[Tensor, ...]:
        """Computes a call whose inputs are constant, and returns its results as weights."""
        for x in op.inputs:
            if x.size > x.buffer.size:  # a broadcast input is expanded when it is read
                _require_size_within_limit(x)
        self._charge_growth(op.inputs, op.outputs)
        self._require_work_within_limit(op)
        for y in op.outputs:
            if y.buffer.data is None:
                y.buffer.storage = Storage.WEIGHT
                y.buffer.data = np.empty(static(y.size), y.dtype)
        try:
            return self._run(op)
        except KernelFault as fault:
            raise Decline(str(fault)) from None

    def packed(self, weight: Tensor) -> Tensor:
        """Returns the weight as the whole of a dense buffer. Equal views share one copy."""
        if weight.is_whole_buffer:
            return weight
        if weight not in self._packed:
            self._charge_growth([weight], [weight])
            copy = Tensor.constant(np.array(weight.value), weight.buffer.name)
            self._packed[weight] = copy.with_format(weight.format)
        return self._packed[weight]

    def _run(self, op: Op) -> tuple[Tensor, ...]:
        if isinstance(op, Measuring):
            (result,) = op.outputs
            found = op.with_length(result.type, op.measure(self._chip, _data_of))
            return (Tensor.dense(result.buffer, found.shape),)
        op.run(self._chip, _data_of)
        return tuple(y.with_format("ND") for y in op.outputs)

    def _charge_growth(self, sources: Sequence[Tensor], results: Sequence[Tensor]) -> None:
        """Counts the elements that results have beyond those stored for their sources, before they are made."""
        for y in results:
            _require_size_within_limit(y)
        stored = sum(x.buffer.size for x in sources)
        growth = sum(max(static(y.size) - stored, 0) * y.dtype.itemsize for y in results)
        if growth > self._growth_left:
            cause = f"the constants that are expanded up to here are over the limit of {MAX_GROWTH_BYTES >> 30} GiB"
            raise Decline(cause, "use smaller input shapes, or cut the model with --out-nodes")
        self._growth_left -= growth

    def _require_work_within_limit(self, op: Op) -> None:
        if not isinstance(op, CubeOp):
            return
        products = sum(prod(step.products) for step in l0_chain(op, self._chip).steps if step.products)
        if products > MAX_FOLDED_PRODUCTS:
            raise Decline(
                f"a constant that takes {products} multiplications is over the limit of {MAX_FOLDED_PRODUCTS}"
            )


def _require_size_within_limit(tensor: Tensor) -> None:
    if tensor.nbytes > MAX_FOLDED_BYTES:
        raise Decline(f"a computed constant of {tensor.type} is over the limit of {MAX_FOLDED_BYTES >> 30} GiB")


def _data_of(constant: Tensor) -> Array:
    assert constant.buffer.data is not None
    return constant.view_of(constant.buffer.data)
