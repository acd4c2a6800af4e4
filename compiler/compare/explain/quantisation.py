"""Finds the tensor whose quantising does most harm."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from onnx2cann.compiler.compare.comparison import Comparison
from onnx2cann.compiler.compare.run.runner import Run
from onnx2cann.compiler.compare.score.outcome import measure
from onnx2cann.compiler.compare.score.verdict import judge_sample
from onnx2cann.compiler.options import Options
from onnx2cann.compiler.pipeline import lower_graphs
from onnx2cann.compiler.program import Program
from onnx2cann.compiler.run.feeds import fit_feeds
from onnx2cann.lowering.ir.dtypes import widened
from onnx2cann.passes.graph import Array, Graph, Node, Value
from onnx2cann.passes.quantised.layers import rounded_tensor

_SUSPECTS = 8
_CLEARLY_WORSE = 2  # times
_BYTES_AT_ONCE = 2**28


class Blame(NamedTuple):
    node: str  # that computes the tensor
    note: str


class _Harm(NamedTuple):
    share: float  # of each channel's variation that is lost, on average
    cause: str


def blame_a_tensor(comparison: Comparison, run: Run) -> Blame | None:
    """Ranks the tensors by what their own rounding loses, and runs the worst few with only that tensor quantised."""
    runner, feeds = comparison.runner, run.inputs | run.frames
    if not runner.graphs or runner.settings.reference is None or runner.board:
        return None
    graph = runner.graphs[fit_feeds(runner.input_types, feeds)[0]]
    quantisers = [node for node in graph.nodes if _has_one_grid(node)]
    harms = _harms(_only_with(graph, None), graph, feeds)

    def badness(node: Node | None) -> tuple[bool, float]:
        alone = replace(run, got=_run(_only_with(graph, node), feeds))
        outcome = measure("", alone, runner.finished(alone) if comparison.decoding.cut else None, comparison.decoding)
        return judge_sample(outcome, comparison.decoding, comparison.standard).badness

    suspects = sorted((node for node in quantisers if node in harms), key=lambda node: -harms[node].share)[:_SUSPECTS]
    (fails, figure), _, worst = max(
        ((badness(node), -rank, node) for rank, node in enumerate(suspects)), default=((False, 0), 0, None)
    )
    if worst is None or not fails:
        return None
    fails_without, figure_without = badness(None)  # the weights, say, may fail it whichever tensor is rounded
    if fails_without and figure <= _CLEARLY_WORSE * figure_without:
        return None
    note = (
        f"the tensor '{rounded_tensor(worst)}' is to blame, since quantising it alone fails too: {harms[worst].cause}"
    )
    node = graph.main_origin(worst.operands[0].producer or worst)
    return Blame(node, f"{note}. Leave it in float, or let `onnx2cann quantize` choose")


def _has_one_grid(node: Node) -> bool:
    parameters = [value.data for value in node.operands[1:]]
    return node.op == "QuantizeLinear" and all(data is not None and data.size == 1 for data in parameters)


def _only_with(graph: Graph, kept: Node | None) -> Graph:
    """Returns a copy in which every other tensor passes from QuantizeLinear to DequantizeLinear unrounded."""
    copy, same = graph.copy(), dict[Value, Value]()
    own = copy.nodes[graph.nodes.index(kept)] if kept else None
    for node in copy.nodes:
        node.inputs = [x and same.get(x, x) for x in node.inputs]
        source = node.operands[0].producer if node.op == "DequantizeLinear" else None
        if source and source is not own and _has_one_grid(source) and source.operands[0].dtype == node.outputs[0].dtype:
            x, (low, high) = source.operands[0], _limits(source)
            if low < 0:
                same[node.outputs[0]] = x
            else:  # a quantiser stands in for the Relu or the Clip before it
                bounds = (Value.constant("bound", np.array(bound, x.dtype)) for bound in (low, high))
                node.op, node.inputs, node.attributes = "Clip", [x, *bounds], {}
    copy.outputs = {name: same.get(y, y) for name, y in copy.outputs.items()}
    return copy


def _harms(unrounded: Graph, graph: Graph, feeds: dict[str, Array]) -> dict[Node, _Harm]:
    pairs = [(node, copy.operands[0]) for node, copy in zip(graph.nodes, unrounded.nodes) if _has_one_grid(node)]
    harms, batch, size = dict[Node, _Harm](), dict[Node, Value](), 0
    for number, (node, x) in enumerate(pairs, 1):
        batch[node] = x
        size += 4 * int(np.prod(x.static_shape or 0))
        if size >= _BYTES_AT_ONCE or number == len(pairs):
            arrays = _run(replace(unrounded, outputs={str(i): x for i, x in enumerate(batch.values())}), feeds)
            harms |= {node: _harm(node, array) for node, array in zip(batch, arrays.values()) if array.size}
            batch, size = {}, 0
    return harms


def _harm(quantiser: Node, x: Array) -> _Harm:
    step, (low, high) = _step(quantiser), _limits(quantiser)
    x = x.clip(0) if low == 0 else x
    # A detector's table has its columns along its shorter axis, and a feature map its channels along the second.
    axis = 1 + int(np.argmin(x.shape[1:])) if x.ndim == 3 else min(1, x.ndim - 1)
    rows = np.moveaxis(x, axis, 0).reshape(x.shape[axis], -1) if x.ndim > 2 else x.reshape(1, -1)
    errors = ((rows / step).round() * step).clip(low, high) - rows
    share = float(np.minimum((errors**2).mean(1) / (rows.var(1) + 1e-30), 1).mean())
    narrow = int(np.count_nonzero(np.ptp(rows, axis=1) < 4 * step))
    if (clipped := np.mean((x < low - step) | (x > high + step))) > 0.01:
        return _Harm(share, f"{clipped:.0%} of its values lie outside its range, {low:.3g} to {high:.3g}")
    if narrow and len(rows) > 1:
        cause = f"{narrow} of its {len(rows)} channels span under four steps of {step:.3g}"
        return _Harm(share, f"{cause}, as they share a scale with values up to {max(high, -low):.3g}")
    return _Harm(share, f"its steps of {step:.3g} are too coarse")


def _step(quantiser: Node) -> float:
    return float(np.asarray(quantiser.constant(1)).item())


def _limits(quantiser: Node) -> tuple[float, float]:
    codes, zero = np.iinfo(quantiser.outputs[0].dtype or np.uint8), quantiser.constant(2)
    offset = 0 if zero is None else int(zero.item())
    return (codes.min - offset) * _step(quantiser), (codes.max - offset) * _step(quantiser)


def _run(graph: Graph, feeds: dict[str, Array]) -> dict[str, Array]:
    graph = graph.copy()
    graph.remove_dead_nodes()
    return {name: widened(y) for name, y in Program(lower_graphs([graph], Options())).run(feeds).items()}
