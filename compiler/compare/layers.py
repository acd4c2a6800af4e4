"""Compares layer by layer: the error that has built up, and the error that each layer adds by itself."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import Any

from onnx2cann.compiler.compare.board import Board
from onnx2cann.compiler.compare.choices import Choice
from onnx2cann.compiler.compare.metrics import layer_error, msprobe_metrics, relative_error
from onnx2cann.compiler.compare.oracle import Oracle
from onnx2cann.compiler.module import Module, Variant
from onnx2cann.compiler.run.simulate.machine import Machine
from onnx2cann.lowering.ir.dtypes import F16, FLOATS, saturated, short_name
from onnx2cann.lowering.ir.tensor import Array, Tensor
from onnx2cann.lowering.routine import Call
from onnx2cann.passes.read.load import ModelFile
from onnx2cann.passes.read.parse import names_behind

Layer = dict[str, Any]
ORACLE_BYTES = 2**28  # the oracle's tensors are fetched this many at a time, at the price of running it again


def compare_layers(
    model: ModelFile,
    module: Module,
    variant: Variant,
    feeds: Mapping[str, Array],
    choices: Mapping[Call, Choice],
    margin: float,
    board: Board | None,
    with_msprobe: bool,
) -> list[Layer]:
    """Two machines run in step. One runs freely; in the other, each result is replaced by the oracle's.

    With a board's dump, the free machine takes the board's results, and a layer's own error is that between
    the board and the simulator on the board's inputs.
    """
    free, forced = Machine(variant, module.chip), Machine(variant, module.chip)
    free.load(feeds)
    forced.load(feeds)
    layers = []
    stream = _with_oracle(model, variant.routine.calls, feeds, choices)
    others = iter(()) if board else forced.outer_calls()
    for number, call in free.outer_calls():
        values, oracle = next((values, oracle) for position, values, oracle in stream if position == number)
        free.execute(call)
        if board:
            simulated = {name: free.view(tensor).copy() for name, tensor in values.items()}
            board.stand_in(free, number, call)
        else:
            forced.execute(next(others)[1])
            if choice := choices.get(call):
                choice.follow(free.view(choice.tensor), oracle, margin)
                choice.follow(forced.view(choice.tensor), oracle, margin)
        for name, tensor in values.items():
            got, want = free.view(tensor), oracle[name]
            alone = simulated[name] if board else forced.view(tensor)
            fits = got.size and alone.shape == want.shape == got.shape
            own = None if not fits else relative_error(got, alone) if board else relative_error(alone, want)
            if not board:
                forced.impose(call, tensor, saturated(want) if module.chip.saturates and tensor.dtype == F16 else want)
            if own is None:  # past a selection that differs, rows no longer correspond
                continue
            node = module.main_node(call)
            layer: Layer = {"node": node, "op": module.node_types[node], "nodes": list(call.nodes), "tensor": name}
            layer.update(call=call.name, dtype=short_name(tensor.dtype), shape=list(got.shape), own_error=own)
            layers.append(layer | layer_error(got, want) | (msprobe_metrics(got, want) if with_msprobe else {}))
    return layers


def _with_oracle(
    model: ModelFile, calls: Sequence[Call], feeds: Mapping[str, Array], choices: Mapping[Call, Choice]
) -> Iterator[tuple[int, dict[str, Tensor], dict[str, Array]]]:
    known = {name for node in model.proto.graph.node for name in node.output}
    values = [{name: tensor for name, tensor in call.values.items() if name in known} for call in calls]
    oracle: dict[str, Array] = {}
    start = size = 0
    for end in range(1, len(calls) + 1):
        size += sum(prod(tensor.type.bound.static_shape) * 4 for tensor in values[end - 1].values())
        if size >= ORACLE_BYTES or end == len(calls):
            chosen = [
                name for c in calls[start:end] if c in choices for name in (choices[c].values, choices[c].indices)
            ]
            names = list(dict.fromkeys([*chosen, *(name for some in values[start:end] for name in some)]))
            oracle.clear()
            oracle.update(Oracle(model, names).run(feeds) if names else {})
            yield from ((number, values[number], oracle) for number in range(start, end))
            start, size = end, 0


def first_to_go_wrong(
    model: ModelFile, layers: Sequence[Layer], outputs: Sequence[str], rounding: float
) -> Layer | None:
    """The first layer that overflows, or adds an error beyond rounding and among the largest, and is not healed."""
    healed = {layer["tensor"] for layer in layers if layer["error"] <= rounding}
    reaching = names_behind(model.proto.graph, outputs, healed)
    floats = [layer for layer in layers if layer["dtype"] in map(short_name, FLOATS)] or layers
    suspects = [layer for layer in floats if layer["tensor"] in reaching] or floats
    bar = max(rounding, min(max((layer["own_error"] for layer in suspects), default=0), 1) / 30)
    return next((layer for layer in suspects if layer["own_error"] > bar or layer["overflow"] or layer["nan"]), None)
