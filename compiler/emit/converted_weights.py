"""Marks, in a call, the weights that converted_weight.h converts at start-up."""

from onnx2cann.compiler.module import Module
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.declare.parameters import Parameter
from onnx2cann.lowering.ops.convolution import Convolution
from onnx2cann.lowering.target.chips import Chip

HEADER = "converted_weight.h"


def are_used(module: Module) -> bool:
    ops = (call.op for variant in module.variants for call in variant.routine.calls)
    return any(isinstance(op, Convolution) and op.converts_weight_once(module.chip) for op in ops)


def marked(argument: str, op: Op, parameter: Parameter, chip: Chip) -> str:
    """Returns the C++ of an argument, wrapped if it is such a weight."""
    if isinstance(op, Convolution) and parameter.field == "weight" and op.converts_weight_once(chip):
        return f"ConvertOnce{{{argument}, {op.groups}}}"
    return argument
