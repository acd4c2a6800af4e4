"""The run-time sizes of a call, and the calls that result when numbers replace them.

A call is checked and estimated at compile time with every size at its bound. Each run checks it again, and computes
it, with the sizes that it has then.
"""

from collections.abc import Callable
from typing import TypeVar

from onnx2cann.lowering.declare.l0 import Chain
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.ir.refusal import Refusal
from onnx2cann.lowering.ir.sizes import Dim, Shape, Size, always_equal, high
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.target.chips import Chip

AnyOp = TypeVar("AnyOp", bound=Op)


class DefinesSizes(Op):
    """A call that sets variables, from which later calls take their sizes."""

    @property
    def defined(self) -> Shape:
        raise NotImplementedError


def defined_sizes(op: Op) -> Shape:
    """Returns the variables that the call sets."""
    return op.defined if isinstance(op, DefinesSizes) else ()


def run_time_sizes(op: Op) -> list[Dim]:
    """Returns the sizes that only a run knows: those of the call's tensors, and then those among its arguments."""
    if all(map(_is_static, vars(op).values())):  # the usual case, and quicker to test
        return []
    candidates: list[object] = [size for tensor in (*op.inputs, *op.outputs) for size in tensor.sizes]
    for argument in vars(op).values():
        if isinstance(argument, tuple):
            candidates += argument
        else:
            candidates.append(argument)
    return [candidate for candidate in candidates if isinstance(candidate, Dim)]


def _is_static(argument: object) -> bool:
    if type(argument) is Tensor:
        return argument.is_static
    if type(argument) is tuple:
        return all(map(_is_static, argument))
    return type(argument) is not Dim


def with_sizes(op: AnyOp, value: Callable[[Size], int]) -> AnyOp:
    """Returns the call with each run-time size replaced by its `value`. Those that it sets take their bounds."""
    defined = defined_sizes(op)

    def number(size: Size) -> int:
        if not isinstance(size, Dim):
            return size
        if any(always_equal(size, variable) for variable in defined):
            return size.high
        return value(size)

    def with_numbers(argument: object) -> object:
        if isinstance(argument, Dim):
            return number(argument)
        if isinstance(argument, Tensor) and not argument.is_static:
            return argument.with_sizes(number)
        if isinstance(argument, tuple):
            return tuple(map(with_numbers, argument))
        return argument

    return op.replace(**{field: with_numbers(argument) for field, argument in vars(op).items()})


def at_bounds(op: AnyOp) -> AnyOp:
    """Returns the call with every size at its bound. A call without results is returned as it is."""
    if not op.output_parameters or not run_time_sizes(op):
        return op
    largest = with_sizes(op, high)
    # The bound of a result's length may differ from the length that the bounds of the inputs give.
    refitted = {}
    for parameter, needed in zip(largest.output_parameters, largest.result_types()):
        out = getattr(largest, parameter.field)
        if needed is not None and out.type != needed:
            refitted[parameter.field] = Tensor.dense(out.buffer, needed.shape).with_format(out.format)
    return largest.replace(**refitted)


def is_legal(op: Op, chip: Chip) -> bool:
    """Whether the chip takes the call at its bounds."""
    try:
        at_bounds(op).validate(chip)
    except Refusal:
        return False
    return True


def l0_chain(op: Op, chip: Chip) -> Chain:
    """Returns the L0 steps of the call at its bounds."""
    chain = Chain(chip)
    if not op.writes_nothing:
        at_bounds(op).expand(chain)
    return chain
