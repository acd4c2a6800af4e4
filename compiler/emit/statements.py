"""Buffers and calls in the vocabulary of calls.h."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from onnx2cann.compiler.emit import converted_weights
from onnx2cann.compiler.emit.literals import INT64_MAX, c_braces, c_list, c_number, c_string
from onnx2cann.lowering.declare.measuring import Measuring
from onnx2cann.lowering.declare.parameters import Parameter, Role
from onnx2cann.lowering.ir.dtypes import ACL_TYPES, BF16, DType, short_name
from onnx2cann.lowering.ir.sizes import always_equal, are_static
from onnx2cann.lowering.ir.tensor import Buffer, Tensor
from onnx2cann.lowering.routine import Call
from onnx2cann.lowering.target.chips import Chip

LINE_WIDTH = 120


def type_definitions(dtypes: Iterable[DType]) -> Iterator[str]:
    for dtype in sorted(set(dtypes), key=str):
        fields = c_braces([_acl_type(dtype), dtype.itemsize, c_string(npy_type(dtype))])
        yield f"constexpr ElementType {_type_name(dtype)}{fields};"


class Statements:
    """Names each buffer as it is declared, and then writes the calls that use it."""

    def __init__(self, chip: Chip) -> None:
        self._chip = chip
        self._names: dict[Buffer, str] = {}

    def declaration(self, buffer: Buffer, region: str, start: int) -> str:
        words = "_".join(re.findall(r"[A-Za-z0-9]+", buffer.name))[-48:].strip("_")
        storage_initial = buffer.storage.value[0]
        name = f"{storage_initial}{len(self._names)}_{words}"
        self._names[buffer] = name
        return f"constexpr Buffer {name}{c_braces([region, start, _type_name(buffer.dtype), buffer.size])};"

    def statement(self, call: Call) -> Iterator[str]:
        nodes = c_string(", ".join(call.nodes))
        on_host = call.op.api.on_host
        if on_host:
            line = f"    calls.add_host({nodes}, HOST({call.name.removeprefix('host.')})"
        else:
            line = f"    calls.add({nodes}, ACLNN({call.name})"
        for parameter, argument in call.op.arguments:
            text = self._argument(parameter, argument, on_host)
            text = f"/*{parameter.name}=*/{converted_weights.marked(text, call.op, parameter, self._chip)}"
            if parameter.role is not Role.READ and argument is not None:
                text += _result_marks(call, argument)
            if len(line) + len(text) + 4 > LINE_WIDTH:
                yield f"{line},"
                line = f"              {text}"
            else:
                line += f", {text}"
        yield f"{line});"

    def _argument(self, parameter: Parameter, argument: Any, on_host: bool) -> str:
        if argument is None:
            return "std::nullopt" if on_host else "nullptr"
        match parameter.c_type:
            case "aclTensor*":
                return self.view(argument)
            case "aclTensorList*":
                return "Views{" + ",\n                  ".join(map(self.view, argument)) + "}"
            case "aclIntArray*":
                container = "Ints" if are_static(argument) and not on_host else "Sizes"
                return container + c_list(argument)
            case "aclFloatArray*":
                return "Floats" + c_braces(f"float({c_number(item)})" for item in argument)
            case "aclScalar*":
                return f"{_scalar_maker(argument)}({c_number(argument)})"
            case "aclDataType":
                return _acl_type(argument)
            case "char*":
                return c_string(argument)
        return c_number(argument)

    def view(self, x: Tensor) -> str:
        text = f"View({self._names[x.buffer]}, {c_list(x.shape)})"
        if not always_equal(x.offset, 0):
            text += f".at({c_number(x.offset)})"
        if not x.is_contiguous:
            text += f".strided({c_list(x.strides)})"
        if x.format != "ND":
            text += f".as(ACL_FORMAT_{x.format})"
        return text


def _result_marks(call: Call, y: Tensor) -> str:
    """Returns the methods that mark a view as a result of its call."""
    number = call.op.outputs.index(y)
    marks = ".written()" if number == 0 else f".written({number})"
    if isinstance(call.op, Measuring):
        marks += f".measured({call.op.measured_axis})"
    return marks


def _scalar_maker(number: float) -> str:
    """Returns the function of calls.h that makes an aclScalar of this number."""
    if isinstance(number, bool):
        return "boolean"
    if isinstance(number, float):
        return "real"
    return "natural" if number > INT64_MAX else "integer"


def _acl_type(dtype: DType) -> str:
    name, _ = ACL_TYPES[dtype]
    return name


def _type_name(dtype: DType) -> str:
    return f"k{short_name(dtype).capitalize()}"


def npy_type(dtype: DType) -> str:
    return "|V2" if dtype == BF16 else dtype.str
