"""The calls as an ONNX graph in a domain of their own, for viewers such as Netron. No runtime can run it."""

from collections import Counter
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from onnx2cann.compiler.module import Module
from onnx2cann.compiler.view.flow import Flow, Write
from onnx2cann.lowering.declare.parameters import Role
from onnx2cann.lowering.ir.sizes import Dim, are_static
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.host import Bookkeeping
from onnx2cann.lowering.routine import Call

DOMAIN = "cann.aclnn"
_MOST_WEIGHT_BYTES = 2**30  # beyond that, weights become inputs, since a protobuf message ends at 2 GiB


def export_onnx(module: Module) -> onnx.ModelProto:
    """Exports the calls. Each write is a value of its own; a View node reads one, or several, in another form."""
    routine = module.routine
    exporter = _Exporter(module)
    for name, x in routine.inputs.items():
        exporter.add_input(name, x)
    for number, call in enumerate(routine.calls):
        exporter.add_call(number, call)
    for name, y in routine.outputs.items():
        exporter.add_output(name, y)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid(DOMAIN, 1)]
    return helper.make_model(exporter.graph, ir_version=10, opset_imports=opsets, producer_name="onnx2cann")


class _Exporter:
    def __init__(self, module: Module) -> None:
        self.graph = onnx.GraphProto(name="program")
        self._routine = module.routine
        self._embeds_weights = module.weight_bytes <= _MOST_WEIGHT_BYTES
        self._flow = Flow()
        self._names: dict[Write | Tensor, str] = {}  # of the ONNX value for each write and each weight
        self._name_uses = Counter({*module.routine.inputs, *module.routine.outputs})
        self._order_token = ""  # the value by which the last bookkeeping call passes on its place in the order

    def add_input(self, name: str, x: Tensor) -> None:
        self.graph.input.append(_value_info(name, x))
        self._names[Write(name, x)] = name
        self._flow.write(name, x)

    def add_output(self, name: str, y: Tensor) -> None:
        if name in self._routine.inputs:
            name = self._unused_name(y.buffer.name)
        self._read(y, output_name=name)

    def add_call(self, number: int, call: Call) -> None:
        self._flow.follow_control(call)
        inputs, plain_arguments = [], {}
        for parameter, argument in call.op.arguments:
            if not parameter.holds_tensors:
                plain_arguments[parameter.name] = argument
            elif parameter.role is not Role.WRITTEN:
                inputs += [self._read(x) for x in parameter.tensors(call.op)]
        outputs = [self._write(call, y) for y in call.op.outputs]
        if isinstance(call.op, Bookkeeping):  # these pass on nothing but their order
            if self._order_token:
                inputs.append(self._order_token)
            self._order_token = self._unused_name("step")
            outputs = [self._order_token]
        self.graph.node.add(
            op_type=call.name,
            domain=DOMAIN,
            name=f"{number}: {', '.join(call.nodes)}",
            input=inputs,
            output=outputs,
            attribute=_attributes(plain_arguments),
        )

    def _write(self, call: Call, y: Tensor) -> str:
        name = self._names.setdefault(Write(call, y), self._unused_name(y.buffer.name))
        self.graph.value_info.append(_value_info(name, y))
        self._flow.write(call, y)
        return name

    def _read(self, x: Tensor, output_name: str = "") -> str:
        """Returns the name of the value that holds `x`, after adding a View node if no write has that form."""
        if x.is_constant:
            return self._weight(x)
        writes = self._flow.read(x)
        whole = Tensor.dense(x.buffer, (x.buffer.size,))
        sources = [self._weight(whole)] if whole.is_constant else [self._names[write] for write in writes]
        is_as_written = len(writes) == 1 and writes[0].tensor.with_format(x.format) == x
        if is_as_written and not output_name:
            return self._names[writes[0]]
        name = output_name or self._unused_name(x.buffer.name)
        declarations = self.graph.output if output_name else self.graph.value_info
        declarations.append(_value_info(name, x))
        layout = _attributes({"shape": x.shape, "strides": x.strides, "offset": x.offset})
        self.graph.node.add(op_type="View", domain=DOMAIN, input=sources, output=[name], attribute=layout)
        return name

    def _weight(self, x: Tensor) -> str:
        if x not in self._names:
            name = self._unused_name(x.buffer.name)
            self._names[x] = name
            if self._embeds_weights:
                self.graph.initializer.append(numpy_helper.from_array(np.array(x.value), name))
            else:
                self.graph.input.append(_value_info(name, x))
        return self._names[x]

    def _unused_name(self, stem: str) -> str:
        name = stem
        while self._name_uses[name] > 0:
            self._name_uses[stem] += 1
            name = f"{stem}#{self._name_uses[stem]}"
        self._name_uses[name] += 1
        return name


def _value_info(name: str, x: Tensor) -> onnx.ValueInfoProto:
    shape = [str(length) if isinstance(length, Dim) else length for length in x.shape]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), shape)


def _attributes(arguments: dict[str, Any]) -> list[onnx.AttributeProto]:
    """Returns an attribute for each argument that is neither null nor empty, as text where ONNX has no type for it."""
    attributes = []
    for name, argument in arguments.items():
        is_empty = isinstance(argument, tuple) and len(argument) == 0
        if argument is not None and not is_empty:
            attributes.append(helper.make_attribute(name, argument if _has_onnx_type(argument) else str(argument)))
    return attributes


def _has_onnx_type(argument: Any) -> bool:
    if isinstance(argument, tuple):
        return are_static(argument)
    if isinstance(argument, int):
        return argument < 2**63
    return not isinstance(argument, np.dtype | Dim)
