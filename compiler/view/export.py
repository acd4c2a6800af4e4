"""The calls as an ONNX graph in a domain of their own, for viewers such as Netron. No runtime can run it."""

from collections import Counter
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from onnx2cann.compiler.module import Module
from onnx2cann.compiler.view.flow import Flow, Write
from onnx2cann.lowering.declare.parameters import Role
from onnx2cann.lowering.ir.dtypes import BOOL
from onnx2cann.lowering.ir.sizes import are_static
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.host import Bookkeeping

_STEP = Tensor.empty(BOOL, (), "step")
DOMAIN = "cann.aclnn"
_MOST_WEIGHT_BYTES = 2**30  # beyond that, weights become inputs, since a protobuf message ends at 2 GiB


def export_onnx(module: Module) -> onnx.ModelProto:
    """Each write is a value of its own, and a View node stands for reading one, or several, in another form."""
    routine, flow, graph = module.routine, Flow(), onnx.GraphProto(name="program")
    names: dict[Write | Tensor, str] = {}
    taken = Counter({*routine.inputs, *routine.outputs})

    def typed(name: str, x: Tensor) -> onnx.ValueInfoProto:
        shape = [length if are_static([length]) else str(length) for length in x.shape]
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), shape)

    def fresh(x: Tensor) -> str:
        name = x.buffer.name
        while taken[name]:
            taken[x.buffer.name] += 1
            name = f"{x.buffer.name}#{taken[x.buffer.name]}"
        taken[name] += 1
        return name

    def read(x: Tensor, output: str = "") -> str:
        if (data := x.value) is not None:
            if x not in names:
                names[x] = fresh(x)
                if module.weight_bytes > _MOST_WEIGHT_BYTES:
                    graph.input.append(typed(names[x], x))
                else:
                    graph.initializer.append(numpy_helper.from_array(np.array(data), names[x]))
            return names[x]
        writes = flow.read(x)
        whole = Tensor.dense(x.buffer, (x.buffer.size,))
        sources = [read(whole)] if whole.is_constant else [names[w] for w in writes]
        if not output and [write.tensor.with_format(x.format) for write in writes] == [x]:
            return names[writes[0]]
        (graph.output if output else graph.value_info).append(typed(name := output or fresh(x), x))
        layout = _attributes({"shape": x.shape, "strides": x.strides, "offset": x.offset})
        graph.node.add(op_type="View", domain=DOMAIN, input=sources, output=[name], attribute=layout)
        return name

    for name, x in routine.inputs.items():
        graph.input.append(typed(name, x))
        names[Write(name, x)] = name
        flow.write(name, x)
    order: list[str] = []
    for number, call in enumerate(routine.calls):
        inputs = [
            read(x)
            for p, _ in call.op.arguments
            if p.holds_tensors and p.role is not Role.WRITTEN
            for x in p.tensors(call.op)
        ]
        outputs = [names.setdefault(Write(call, y), fresh(y)) for y in call.op.outputs]
        for name, y in zip(outputs, call.op.outputs):
            graph.value_info.append(typed(name, y))
            flow.write(call, y)
        if isinstance(call.op, Bookkeeping):  # these pass on nothing but their order
            inputs += order
            outputs = order = [fresh(_STEP)]
        attributes = _attributes({p.name: argument for p, argument in call.op.arguments if not p.holds_tensors})
        name = f"{number}: {', '.join(call.nodes)}"
        graph.node.add(op_type=call.name, domain=DOMAIN, name=name, input=inputs, output=outputs, attribute=attributes)
    for name, y in routine.outputs.items():
        read(y, fresh(y) if name in routine.inputs else name)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid(DOMAIN, 1)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets, producer_name="onnx2cann")


def _attributes(arguments: dict[str, Any]) -> list[onnx.AttributeProto]:
    def plain(argument: Any) -> Any:
        fits = not isinstance(argument, np.dtype) and not (isinstance(argument, int) and argument >= 2**63)
        is_static = are_static(argument if isinstance(argument, tuple) else [argument])
        return argument if fits and is_static else str(argument)

    return [helper.make_attribute(name, plain(x)) for name, x in arguments.items() if x is not None and str(x) != "()"]
