"""A program as one offline page. page.js draws it from the data gathered here."""

import json
from collections.abc import Sequence
from pathlib import Path

from onnx2cann.compiler.emit.calls import call_statements
from onnx2cann.compiler.module import Module, Variant
from onnx2cann.compiler.optimise.memory_plan import live_pieces
from onnx2cann.compiler.view import layout
from onnx2cann.compiler.view.diagram import Box, diagram
from onnx2cann.compiler.view.pages import render
from onnx2cann.compiler.view.text import argument_text, headline, om_text, step_cost_text, time_text
from onnx2cann.errors import Error
from onnx2cann.lowering.estimate.cost import CallCost, estimate_calls
from onnx2cann.lowering.routine import Call
from onnx2cann.lowering.target.chips import Chip


def page_text(module: Module, title: str, comparison: Path | None) -> str:
    variant, chip = module.variants[0], module.chip
    routine = variant.routine
    errors = _errors(comparison) if comparison else {}
    if comparison and errors.keys().isdisjoint(name for call in routine.calls for name in call.values):
        raise Error(
            f"{comparison} has no layer of this model", "write it with `onnx2cann compare --json` on this model"
        )
    costs = estimate_calls(routine, chip)
    boxes = diagram(module)
    call_blocks = _blocks(routine.calls)
    box_blocks = [""] * len(routine.inputs) + call_blocks + [""] * len(routine.outputs)
    calls = [
        {
            "name": call.name,
            "nodes": call.nodes,
            "block": block,
            "seconds": cost.seconds,
            "error": max((errors[name] for name in call.values if name in errors), default=None),
            "facts": _facts(call, cost, chip),
            "arguments": [(parameter.name, argument_text(argument)) for parameter, argument in call.op.arguments],
            "steps": [(step_cost.step.name, step_cost_text(step_cost)) for step_cost in cost.steps],
            "cpp": statement,
        }
        for call, cost, block, statement in zip(routine.calls, costs, call_blocks, call_statements(module))
    ]
    data = {
        "boxes": [
            {"kind": box.kind, "lines": box.lines, "chain": box.chain, "sources": list(box.sources.items())}
            for box in boxes
        ],
        "order": _block_by_block(boxes, box_blocks),
        "firstCall": len(routine.inputs),
        "calls": calls,
        "nodes": list(module.node_types.items()),
        "noCall": "has no call",
        "arenaBytes": variant.plan.arena_bytes,
        "pieces": _arena_pieces(variant),
        "geometry": {
            "CHARACTER_WIDTH": layout.CHARACTER_WIDTH,
            "LINE_HEIGHT": layout.LINE_HEIGHT,
            "PADDING": layout.PADDING,
            "GAP": layout.GAP,
            "LANE_WIDTH": layout.LANE_WIDTH,
        },
    }
    return render(
        "view/page.html",
        data=data,
        has_errors=bool(errors),
        title=title,
        headline=headline(module),
        total=time_text(sum(cost.seconds for cost in costs)),
        om=om_text(module),
        warnings=module.warnings,
    )


def _facts(call: Call, cost: CallCost, chip: Chip) -> list[str]:
    facts = [f"Estimated {time_text(cost.seconds)}, bound by {cost.bound}"]
    if call.op.api.on_host:
        facts.append("Runs on the host")
    else:
        listed = "Listed" if call.op.api.is_listed(chip) else "Not listed"
        facts.append(f"{listed} for the {chip.family.label} ({call.op.source})")
    if call.op.synchronises:
        facts.append("The host waits for the device here")
    if caveat := call.op.caveat(chip):
        facts.append(f"Such calls {caveat}")
    if call.note:
        facts.append(f"Strategy: {call.note}")
    return facts


def _arena_pieces(variant: Variant) -> list[dict[str, object]]:
    """Returns each piece of the arena, with the first and the last call for which it is live."""
    return [
        {
            "name": buffer.name,
            "first": piece.first,
            "last": piece.last,
            "start": variant.plan.offsets[buffer] + piece.start,
            "bytes": piece.end - piece.start,
        }
        for buffer, pieces in live_pieces(variant.routine).items()
        for piece in pieces
    ]


def _blocks(calls: Sequence[Call]) -> list[str]:
    """Returns each call's block: the first folder of its node's name, below the folders that all calls share.

    /model/down.1/Conv is in the block down.1. A call without such a folder has the block "".
    """
    paths = [_folders(call) for call in calls]
    shared = _common_length([path for path in paths if path])
    return [path[shared] if len(path) > shared else "" for path in paths]


def _folders(call: Call) -> list[str]:
    if not call.nodes:
        return []
    *folders, _ = call.nodes[-1].strip("/").split("/")
    return folders


def _common_length(paths: Sequence[list[str]]) -> int:
    """Returns the number of leading folders that all the paths share."""
    length = 0
    for folders in zip(*paths):
        if len(set(folders)) > 1:
            break
        length += 1
    return length


def _block_by_block(boxes: Sequence[Box], blocks: Sequence[str]) -> list[int]:
    """Orders the boxes so that each block stays together where it can, even if the exporter interleaved them."""
    import networkx

    last_box = {block: index for index, block in enumerate(blocks) if block}

    def priority(index: int) -> tuple[int, int]:
        return last_box.get(blocks[index], index), index

    graph = networkx.DiGraph({index: list(box.sources) for index, box in enumerate(boxes)}).reverse()
    return list(networkx.lexicographical_topological_sort(graph, priority))


def _errors(comparison: Path) -> dict[str, float]:
    """Reads each layer's own error, by ONNX tensor. Errors are capped at 1, because JSON has no infinity."""
    try:
        layers = json.loads(comparison.read_bytes())["layers"]
        return {str(layer["tensor"]): min(1.0, float(layer["own_error"])) for layer in layers}
    except (OSError, ValueError, TypeError, KeyError) as problem:
        cause = f"cannot read the layers of {comparison}: {getattr(problem, 'strerror', None) or repr(problem)}"
        raise Error(cause, "write it with `onnx2cann compare --json`") from None
