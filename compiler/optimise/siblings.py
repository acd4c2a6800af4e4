"""Merges the convolutions that read one tensor through equal windows, so that it is converted and read once."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from onnx2cann.compiler.optimise.merge import Homes, move_buffers
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.declare.run_time import run_time_sizes
from onnx2cann.lowering.declare.standing import is_usable
from onnx2cann.lowering.estimate.cost import estimate
from onnx2cann.lowering.ir.tensor import Buffer, Storage, Tensor
from onnx2cann.lowering.ops.convolution import Convolution
from onnx2cann.lowering.ops.elementwise import Elementwise
from onnx2cann.lowering.routine import Call, Routine
from onnx2cann.lowering.target.chips import Chip


class _Sibling(NamedTuple):
    op: Convolution
    calls: tuple[Call, ...]  # the convolution, and then its activation if it has one


def merge_sibling_convolutions(routine: Routine, chip: Chip) -> None:
    """a = f(conv(x, v)); b = f(conv(x, w)) -> y = f(conv(x, [v, w])), of which a and b are views.

    Only for a batch of one, where those views are dense, and only if the estimate says that it is quicker.
    """
    weights = _JoinedWeights()
    homes: Homes = {}
    replacements: dict[Call, list[Call]] = {}
    for siblings in _families(routine):
        stages = list(zip(*(sibling.calls for sibling in siblings)))  # the convolutions, and then the activations
        ops = _merged_ops(siblings, weights)
        apart = [call.op for stage in stages for call in stage]
        if not all(is_usable(op, chip) for op in ops) or _seconds(ops, chip) >= _seconds(apart, chip):
            continue
        bounds = list(pairwise([0, *accumulate(sibling.op.out_channels for sibling in siblings)]))
        for op, stage in zip(ops, stages):
            for call, (start, stop) in zip(stage, bounds):
                homes[call.op.outputs[0].buffer] = op.outputs[0].slice(1, start, stop)
                replacements[call] = []
        replacements[stages[0][0]] = list(map(_merged_call, ops, stages))
    if homes:
        routine.calls = [new for call in routine.calls for new in replacements.get(call, [call])]
        move_buffers(routine, homes)


def _families(routine: Routine) -> Iterator[list[_Sibling]]:
    """Yields the convolutions that differ only in their filters, and whose activations are the same."""
    writes = Counter(y.buffer for call in routine.calls for y in call.op.outputs)
    readers: dict[Buffer, list[Call]] = defaultdict(list)
    for call in routine.calls:
        for x in call.op.inputs:
            readers[x.buffer].append(call)
    in_blocks = {call for call, depth in zip(routine.calls, routine.depths()) if depth}

    def can_move(call: Call) -> bool:
        y = call.op.outputs[0]
        owns_its_result = y.buffer.storage is Storage.ARENA and y.is_whole_buffer and writes[y.buffer] == 1
        return call not in in_blocks and not run_time_sizes(call.op) and owns_its_result

    families: dict[Hashable, list[_Sibling]] = defaultdict(list)
    writes_so_far: Counter[Buffer] = Counter()
    for call in routine.calls:
        op = call.op
        if isinstance(op, Convolution) and can_move(call) and _has_separable_filters(op):
            following = readers[op.out.buffer]
            is_activated = len(following) == 1 and _activates(following[0].op, op.out) and can_move(following[0])
            calls = (call, *following) if is_activated else (call,)
            content = op.x, writes_so_far[op.x.buffer]
            window = op.weight.shape[1:], *(_settings(each.op) for each in calls)
            families[content, window].append(_Sibling(op, calls))
        writes_so_far.update(y.buffer for y in op.outputs)
    return (siblings for siblings in families.values() if len(siblings) > 1)


def _has_separable_filters(op: Convolution) -> bool:
    """Whether each filter is constant, reads every channel, and fills one run of the result."""
    is_constant = op.weight.is_constant and (op.bias is None or op.bias.is_constant)
    return is_constant and not op.transposed and op.groups == 1 and op.x.shape[0] == 1 and op.out.static_size > 0


def _activates(op: Op, y: Tensor) -> bool:
    return isinstance(op, Elementwise) and not run_time_sizes(op) and op.inputs == [y.with_format("ND")]


def _settings(op: Op) -> str:
    """Returns the operator with all its arguments but the tensors. As text, 0.0 and -0.0 differ."""
    return f"{op.api.name}{[argument for parameter, argument in op.arguments if not parameter.holds_tensors]}"


class _JoinedWeights:
    """Joins constants along their first axis. Layers that shared their weights still do."""

    def __init__(self) -> None:
        self._joined: dict[tuple[Tensor | int, ...], Tensor] = {}

    def of(self, *pieces: Tensor | int) -> Tensor:
        """A number stands for that many zeros."""
        if pieces not in self._joined:
            first = next(piece for piece in pieces if isinstance(piece, Tensor))
            arrays = [np.zeros(x, first.dtype) if isinstance(x, int) else np.asarray(x.value) for x in pieces]
            joined = Tensor.constant(np.concatenate(arrays), f"{first.buffer.name}.merged")
            self._joined[pieces] = joined.with_format(first.format)
        return self._joined[pieces]


def _merged_ops(siblings: Sequence[_Sibling], weights: _JoinedWeights) -> list[Op]:
    convolutions = [sibling.op for sibling in siblings]
    merged = convolutions[0].replace(weight=weights.of(*(op.weight for op in convolutions)))
    if any(op.bias for op in convolutions):
        merged = merged.replace(bias=weights.of(*(op.bias or op.out_channels for op in convolutions)))
    shape = merged.infer().shape
    first_calls = siblings[0].calls
    results = [y for call in first_calls for y in call.op.outputs]
    wide = {y.buffer: Tensor.empty(y.dtype, shape, f"{y.buffer.name}.merged") for y in results}

    def widened(x: Tensor) -> Tensor:
        return wide[x.buffer].with_format(x.format) if x.buffer in wide else x

    return [op.map_tensors(widened) for op in (merged, *(call.op for call in first_calls[1:]))]


def _merged_call(op: Op, calls: Sequence[Call]) -> Call:
    return Call(
        op,
        nodes=tuple(dict.fromkeys(node for call in calls for node in call.nodes)),
        values={name: y for call in calls for name, y in call.values.items()},
        value_nodes={name: call.nodes for call in calls for name in call.values},
    )


def _seconds(ops: Sequence[Op], chip: Chip) -> float:
    return sum(estimate(op, chip).seconds for op in ops)
