"""Compares layer by layer: the error that has built up, and the error that each layer adds by itself."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from onnx2cann.compiler.compare.comparison import Progress, silently
from onnx2cann.compiler.compare.explain.metrics import layer_error, msprobe_metrics
from onnx2cann.compiler.compare.run.board import Board
from onnx2cann.compiler.compare.run.reference import Reference
from onnx2cann.compiler.compare.run.runner import Arrays, Runner
from onnx2cann.compiler.compare.run.stages import Stages
from onnx2cann.compiler.compare.run.tie_breaks import TieBreak, tensors_of
from onnx2cann.compiler.compare.score.distance import relative_error
from onnx2cann.compiler.data.sample import Sample
from onnx2cann.compiler.run.feeds import match_feeds
from onnx2cann.compiler.run.simulate.machine import Machine
from onnx2cann.lowering.ir.dtypes import F16, FLOATS, saturated, short_name
from onnx2cann.lowering.ir.tensor import Array, Tensor
from onnx2cann.lowering.routine import Call
from onnx2cann.passes.read.load import ModelFile
from onnx2cann.passes.read.parse import names_behind

Layer = dict[str, Any]
ORACLE_BYTES = 2**27  # the oracle's tensors are fetched this many at a time


class _Expected(NamedTuple):
    """What the oracle has for one call."""

    position: int
    tensors: dict[str, Tensor]  # the ONNX tensors that the call completes
    arrays: dict[str, Array]


def compare_layers(
    runner: Runner, sample: Sample, margin: float, with_msprobe: bool, progress: Progress = silently
) -> list[Layer]:
    """Two machines run side by side. One runs unaided; in the other, each result is replaced by the oracle's.

    With a board's dump, the unaided machine takes the board's results, and a layer's own error is that between
    the board and the simulator on the board's inputs. A board's output files alone say nothing about layers.
    """
    module, board = runner.module, runner.board
    if module is None:
        return []
    variant, feeds = match_feeds(module, sample.program_feeds)
    tie_breaks = runner.tie_breaks(feeds)
    unaided, aided = Machine(variant, module.chip), Machine(variant, module.chip)
    unaided.load(feeds)
    aided.load(feeds)
    aided_calls = aided.outer_calls()
    stream = _expectations(runner.reference, variant.routine.calls, sample.feeds, tie_breaks)
    layers = []
    for position, call in progress(unaided.outer_calls(), len(variant.routine.calls)):
        expected = next(item for item in stream if item.position == position)
        unaided.execute(call)
        if board:
            own_errors = _against_the_board(unaided, board, call, expected)
        else:
            next(aided_calls)
            aided.execute(call)
            if tie_break := tie_breaks.get(call):
                tie_break.borrow(aided.view(tie_break.tensor), expected.arrays, margin)
            own_errors = _against_the_oracle(aided, call, expected, module.chip.saturates)
        for name, own_error in own_errors.items():
            tensor, want = expected.tensors[name], expected.arrays[name]
            got = unaided.view(tensor)
            if not got.size or got.shape != want.shape:  # past a selection that differs, rows do not correspond
                continue
            node, nodes = module.main_node(call, name), list(call.nodes_of(name))
            layer: Layer = {"node": node, "op": module.node_types[node], "nodes": nodes, "tensor": name}
            layer.update(call=call.name, dtype=short_name(tensor.dtype), shape=list(got.shape), own_error=own_error)
            layers.append(layer | layer_error(got, want) | (msprobe_metrics(got, want) if with_msprobe else {}))
    return layers


def _against_the_board(machine: Machine, board: Board, call: Call, expected: _Expected) -> dict[str, float]:
    """Returns the call's own errors, and leaves the board's results in the machine."""
    simulated = {name: machine.view(tensor).copy() for name, tensor in expected.tensors.items()}
    board.stand_in(machine, expected.position, call)
    dumped = {name: machine.view(tensor) for name, tensor in expected.tensors.items()}
    return {name: relative_error(y, simulated[name]) for name, y in dumped.items() if y.shape == simulated[name].shape}


def _against_the_oracle(machine: Machine, call: Call, expected: _Expected, saturates: bool) -> dict[str, float]:
    """Returns the call's own errors, and leaves the oracle's results in the machine."""
    errors = {}
    for name, tensor in expected.tensors.items():
        got, want = machine.view(tensor), expected.arrays[name]
        if got.shape == want.shape:
            errors[name] = relative_error(got, want)
        machine.impose(call, tensor, saturated(want) if saturates and tensor.dtype == F16 else want)
    return errors


def _expectations(
    reference: Reference, calls: Sequence[Call], feeds: Arrays, tie_breaks: Mapping[Call, TieBreak]
) -> Iterator[_Expected]:
    completed = [{name: y for name, y in call.values.items() if name in reference.tensor_names} for call in calls]
    arrays: dict[str, Array] = {}
    stages, start, size = Stages(reference, feeds), 0, 0
    for end in range(1, len(calls) + 1):
        size += sum(y.type.largest_size * 4 for y in completed[end - 1].values())
        if size >= ORACLE_BYTES or end == len(calls):
            names = tensors_of(tie_breaks[call] for call in calls[start:end] if call in tie_breaks)
            names += [name for tensors in completed[start:end] for name in tensors]
            arrays.clear()  # before the next are computed
            arrays.update(stages.tensors(list(dict.fromkeys(names))))
            yield from (_Expected(position, completed[position], arrays) for position in range(start, end))
            start, size = end, 0


def layer_bytes(runner: Runner) -> int:
    """Returns how much a comparison of the layers goes through."""
    calls = runner.module.routine.calls if runner.module else []
    return sum(y.type.largest_size * 4 for call in calls for y in call.values.values())


def first_to_go_wrong(
    model: ModelFile, layers: Sequence[Layer], outputs: Sequence[str], rounding: float
) -> Layer | None:
    """Returns the first layer that overflows, or adds an error beyond rounding and among the largest, unhealed."""
    healed = {layer["tensor"] for layer in layers if layer["error"] <= rounding}
    reaching = names_behind(model.proto.graph, outputs, healed)
    floats = [layer for layer in layers if layer["dtype"] in map(short_name, FLOATS)] or layers
    suspects = [layer for layer in floats if layer["tensor"] in reaching] or floats
    bar = max(rounding, min(max((layer["own_error"] for layer in suspects), default=0), 1) / 30)
    return next((layer for layer in suspects if layer["own_error"] > bar or layer["overflow"] or layer["nan"]), None)
