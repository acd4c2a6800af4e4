"""A program as one offline page. page.js draws it from the data gathered here."""

import json
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from onnx2cann.compiler.emit.calls import call_statements
from onnx2cann.compiler.module import Module
from onnx2cann.compiler.optimise.memory_plan import live_pieces
from onnx2cann.compiler.view import layout
from onnx2cann.compiler.view.diagram import Box, diagram
from onnx2cann.compiler.view.pages import render
from onnx2cann.compiler.view.text import NO_CALL, argument_text, headline, step_cost_text, time_text
from onnx2cann.errors import Error
from onnx2cann.lowering.estimate.cost import estimate
from onnx2cann.lowering.routine import Call
from onnx2cann.lowering.target.chips import Chip


def page_text(module: Module, title: str, comparison: Path | None) -> str:
    variant, chip = module.variants[0], module.chip
    routine, errors = variant.routine, _errors(comparison) if comparison else {}
    if comparison and errors.keys().isdisjoint(name for call in routine.calls for name in call.values):
        raise Error(
            f"{comparison} has no layer of this model", "write it with `onnx2cann compare --json` on this model"
        )
    costs = [estimate(call.op, chip) for call in routine.calls]
    boxes, blocks = diagram(module), _blocks(routine.calls)
    calls = [
        {
            "name": call.name,
            "nodes": call.nodes,
            "block": block,
            "seconds": cost.seconds,
            "error": max((errors[name] for name in call.values if name in errors), default=None),
            "facts": [
                f"Estimated {time_text(cost.seconds)}, bound by {cost.bound}",
                _support(call, chip),
                *(["The host waits for the device here"] if call.op.synchronises else []),
                *([f"Such calls {caveat}"] if (caveat := call.op.caveat(chip)) else []),
                *([f"Strategy: {call.note}"] if call.note else []),
            ],
            "arguments": [(parameter.name, argument_text(argument)) for parameter, argument in call.op.arguments],
            "steps": [(part.step.name, step_cost_text(part)) for part in cost.steps],
            "cpp": statement,
        }
        for call, cost, block, statement in zip(routine.calls, costs, blocks, call_statements(module))
    ]
    data = {
        "boxes": [{"kind": b.kind, "lines": b.lines, "sources": list(b.sources.items())} for b in boxes],
        "order": _block_by_block(boxes, [""] * len(routine.inputs) + blocks + [""] * len(routine.outputs)),
        "firstCall": len(routine.inputs),
        "calls": calls,
        "nodes": list(module.node_types.items()),
        "noCall": NO_CALL,
        "arenaBytes": variant.plan.arena_bytes,
        "pieces": [
            (piece.first, piece.last, variant.plan.offsets[buffer] + piece.start, piece.end - piece.start, buffer.name)
            for buffer, pieces in live_pieces(routine).items()
            for piece in pieces
        ],
        "sizes": [layout.CHARACTER, layout.LINE, layout.PADDING, layout.GAP, layout.LANE],
    }
    total = time_text(sum(cost.seconds for cost in costs))
    content = {"title": title, "headline": headline(module), "total": total, "warnings": module.warnings}
    return render("view/page.html", data=data, has_errors=bool(errors), **content)


def _support(call: Call, chip: Chip) -> str:
    listed = "Listed" if call.op.api.is_listed(chip) else "Not listed"
    return "Runs on the host" if call.op.api.on_host else f"{listed} for the {chip.family.label} ({call.op.source})"


def _blocks(calls: Sequence[Call]) -> list[str]:
    """The first folder of each call's node name, below those that all share: /model/down.1/Conv is in down.1."""
    paths = [call.nodes[-1].strip("/").split("/")[:-1] if call.nodes else [] for call in calls]
    shared = sum(1 for _ in takewhile(lambda names: len(set(names)) == 1, zip(*filter(None, paths))))
    return ["".join(path[shared : shared + 1]) for path in paths]


def _block_by_block(boxes: Sequence[Box], blocks: Sequence[str]) -> list[int]:
    """An order of the boxes that keeps each block together where it can, even if the exporter interleaved them."""
    import networkx

    last = {block: index for index, block in enumerate(blocks) if block}
    graph = networkx.DiGraph({index: list(box.sources) for index, box in enumerate(boxes)}).reverse()
    return list(networkx.lexicographical_topological_sort(graph, lambda i: (last.get(blocks[i], i), i)))


def _errors(comparison: Path) -> dict[str, float]:
    """Each layer's own error, by ONNX tensor. JSON has no infinity, so that is 1."""
    try:
        layers = json.loads(comparison.read_bytes())["layers"]
        return {str(layer["tensor"]): min(1.0, float(layer["own_error"])) for layer in layers}
    except (OSError, ValueError, TypeError, KeyError) as problem:
        cause = f"cannot read the layers of {comparison}: {getattr(problem, 'strerror', None) or repr(problem)}"
        raise Error(cause, "write it with `onnx2cann compare --json`") from None
