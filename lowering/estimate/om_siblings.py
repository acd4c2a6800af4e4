"""Takes merged sibling convolutions apart again, since ATC is given the model as it was."""

from collections.abc import Iterator
from itertools import accumulate, pairwise

from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.ir.tensor import Buffer
from onnx2cann.lowering.ops.convolution import Convolution
from onnx2cann.lowering.ops.copies import Copy
from onnx2cann.lowering.routine import Call, Routine


def unmerged(routine: Routine) -> tuple[Routine, set[Call]]:
    """Returns the routine with a call for each layer, and the copies into a Concat that only the merging needs."""
    calls: list[Call] = []
    merged_results: set[Buffer] = set()
    copies = set()
    for call in routine.calls:
        if parts := list(_parts(call)):
            merged_results.add(call.op.outputs[0].buffer)
        copies_a_part = isinstance(call.op, Copy) and call.op.inputs[0].buffer in merged_results
        if copies_a_part and all(x.is_contiguous for x in (*call.op.inputs, *call.op.outputs)):
            copies.add(call)
        calls += parts or [call]
    return Routine(routine.inputs, routine.outputs, calls), copies


def _parts(call: Call) -> Iterator[Call]:
    """Yields a call for each value of a merged call. The values are its result's channels, in order."""
    values = {name: y for name, y in call.values.items() if name in call.value_nodes}
    if not values or any(y.rank < 2 for y in (*values.values(), *call.op.outputs)):
        return
    bounds = [0, *accumulate(y.static_shape[1] for y in values.values())]
    if [bounds[-1]] == [y.static_shape[1] for y in call.op.outputs]:
        for name, (start, stop) in zip(values, pairwise(bounds)):
            yield Call(_for_channels(call.op, start, stop), call.nodes_of(name))


def _for_channels(op: Op, start: int, stop: int) -> Op:
    if not isinstance(op, Convolution):
        return op.map_tensors(lambda x: x.slice(1, start, stop))
    bias = op.bias and op.bias.slice(0, start, stop)
    return op.replace(weight=op.weight.slice(0, start, stop), bias=bias, out=op.out.slice(1, start, stop))
