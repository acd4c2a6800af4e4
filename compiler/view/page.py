"""A program as one offline page. The files in script/ draw it from the data gathered here."""

import math
from pathlib import Path
from typing import Any

from onnx2cann.compiler.doubts import ranked_doubts
from onnx2cann.compiler.emit.calls import call_statements
from onnx2cann.compiler.module import Module, Variant
from onnx2cann.compiler.optimise.memory_plan import Piece, live_bytes, live_pieces
from onnx2cann.compiler.view import layout
from onnx2cann.compiler.view.blocks import block_by_block, blocks_of
from onnx2cann.compiler.view.diagram import diagram
from onnx2cann.compiler.view.layer_errors import LayerErrors, read_errors
from onnx2cann.compiler.view.nodes import fate_sentences, node_label
from onnx2cann.compiler.view.pages import render
from onnx2cann.compiler.view.text import (
    argument_text,
    bounds_text,
    om_text,
    size_text,
    step_cost_text,
    time_text,
)
from onnx2cann.errors import printable
from onnx2cann.lowering.declare.run_time import defined_sizes, run_time_sizes
from onnx2cann.lowering.declare.standing import State, standing
from onnx2cann.lowering.estimate.cost import CallCost, estimate_calls
from onnx2cann.lowering.ir.sizes import symbols_of
from onnx2cann.lowering.ir.tensor import Buffer
from onnx2cann.lowering.routine import Call, Routine

Json = dict[str, Any]


def page_text(module: Module, title: str, comparison: Path | None) -> str:
    errors = read_errors(comparison, module, title) if comparison else None
    statements = call_statements(module)
    data = {
        "nodes": [
            {"name": name, "op": op, "label": node_label(module, name)} for name, op in module.node_types.items()
        ],
        "variants": [
            _variant(module, variant, statements, errors if errors and errors.variant is variant else None)
            for variant in module.variants
        ],
        "firstVariant": module.variants.index(errors.variant) if errors else 0,
        "warnings": [*module.notes, *module.caveats],
        "geometry": {
            "LINE_HEIGHT": layout.LINE_HEIGHT,
            "PADDING": layout.PADDING,
            "GAP": layout.GAP,
            "LANE_WIDTH": layout.LANE_WIDTH,
        },
    }
    return render(
        "view/page.html",
        data=_all_printable(data),
        title=printable(title),
        target=f"{module.chip.name} ({module.precision})",
        has_errors=errors is not None,
    )


def _all_printable(item: Any) -> Any:
    """Escapes the control characters in every text, so that a name reads the same all over the page."""
    if isinstance(item, dict):
        return {key: _all_printable(value) for key, value in item.items()}
    if isinstance(item, list | tuple):
        return list(map(_all_printable, item))
    return printable(item) if isinstance(item, str) else item


def _variant(module: Module, variant: Variant, statements: dict[Call, str], errors: LayerErrors | None) -> Json:
    routine = variant.routine
    costs = estimate_calls(routine, module.chip)
    boxes = diagram(module, variant=variant)
    blocks = blocks_of(module, routine.calls)
    positions = {call: position for position, call in enumerate(routine.calls)}
    live = live_bytes(routine)
    return {
        "label": ", ".join(str(x.type) for x in routine.inputs.values()),
        "seconds": sum(cost.seconds for cost in costs),
        "omSeconds": module.om_seconds(variant),
        "notes": _notes(module, variant, costs, errors),
        "inputs": [{"name": name, "type": str(x.type)} for name, x in routine.inputs.items()],
        "outputs": [{"name": name, "type": str(y.type)} for name, y in routine.outputs.items()],
        "boxes": [
            {"kind": box.kind, "lines": box.lines, "chain": box.chain, "sources": list(box.sources.items())}
            for box in boxes
        ],
        "order": block_by_block(boxes, [""] * len(routine.inputs) + blocks + [""] * len(routine.outputs)),
        "calls": [
            _call(module, call, cost)
            | {"block": block, "cppLines": statements[call].split("\n"), "error": _error(errors, call)}
            for call, cost, block in zip(routine.calls, costs, blocks)
        ],
        "fates": list(fate_sentences(module, variant).items()),
        "doubts": [
            {"text": str(doubt), "calls": [positions[call] for call in doubt.calls]}
            for doubt in ranked_doubts(routine.calls, module.chip)
        ],
        "sizes": _sizes(routine),
        "arenaBytes": variant.plan.arena_bytes,
        "peak": {"bytes": max(live), "call": live.index(max(live))} if any(live) else None,
        "pieces": _arena_pieces(variant),
    }


def _notes(module: Module, variant: Variant, costs: list[CallCost], errors: LayerErrors | None) -> Json:
    """Returns the sentences of the summary, by section."""
    total, launches = time_text(sum(cost.seconds for cost in costs)), sum(cost.launches for cost in costs)
    time = f"Estimated {total} call by call, in {launches:,} kernel launches, and {om_text(module, variant)}."
    time += " Neither is a measurement."
    if variant.routine.loops():
        time += " A loop is counted once if the model does not bound its steps."
    memory = f"The arena takes {size_text(variant.plan.arena_bytes)}, and the weights {size_text(module.weight_bytes)}."
    if module.arena_bytes > variant.plan.arena_bytes:
        memory += f" The program reserves {size_text(module.arena_bytes)}, for its largest shapes."
    return {
        "time": time,
        "memory": memory,
        "errors": f"The errors were measured on {errors.model}." if errors else "",
    }


def _call(module: Module, call: Call, cost: CallCost) -> Json:
    op = call.op
    return {
        "name": call.name,
        "nodes": call.nodes,
        "label": node_label(module, module.main_node(call)),
        "seconds": None if op.api.on_host else cost.seconds,
        "waits": op.synchronises,
        "resultBytes": sum(y.type.largest_nbytes for y in op.outputs),
        "facts": _facts(module, call, cost),
        "tensors": [(name, str(y.type)) for name, y in call.values.items()],
        "sizes": [symbol.name for symbol in symbols_of(run_time_sizes(op))],
        "arguments": [(parameter.name, argument_text(argument)) for parameter, argument in op.arguments],
        "steps": [(step_cost.step.name, step_cost_text(step_cost)) for step_cost in cost.steps],
    }


def _error(errors: LayerErrors | None, call: Call) -> float | str | None:
    """JSON has no number for infinity or NaN."""
    error = errors.of(call) if errors else None
    if error is None or math.isfinite(error):
        return error
    return "NaN" if math.isnan(error) else "infinite"


def _facts(module: Module, call: Call, cost: CallCost) -> list[str]:
    op, chip = call.op, module.chip
    if op.api.on_host:
        facts = ["Runs on the host; its time is not estimated"]
    else:
        runs = f" for {cost.runs} runs" if cost.runs != 1 else ""
        listed = "Listed" if op.api.is_listed(chip) else "Not listed"
        facts = [
            f"Estimated {time_text(cost.seconds)}{runs}, bound by {cost.bound}",
            f"{listed} for the {chip.family.label} ({op.source})",
        ]
        state, symptom, source = standing(op, chip)
        if state not in (State.LISTED, State.UNLISTED):
            facts.append(f"{state.capitalize()}: it {symptom} ({source})" if symptom else state.capitalize())
    if (measured := module.measured_seconds(call)) is not None:
        facts.append(f"Measured {time_text(measured)} on the board, on its own")
    if op.synchronises:
        facts.append("The host waits for the device here")
    if caveat := op.caveat(chip):
        facts.append(f"Such calls {caveat}")
    if call.note:
        facts.append(f"Strategy: {call.note}")
    return facts


def _sizes(routine: Routine) -> list[Json]:
    """Defines each run-time size: by its formula, or by the first call that sets it."""
    setters: dict[str, int] = {}
    for position, call in enumerate(routine.calls):
        for symbol in symbols_of(defined_sizes(call.op)):
            setters.setdefault(symbol.name, position)
    return [
        {
            "name": symbol.name,
            "formula": symbol.formula,
            "call": setters.get(symbol.name),
            "bounds": bounds_text(symbol),
        }
        for symbol in routine.symbols()
    ]


def _arena_pieces(variant: Variant) -> list[Json]:
    """Returns each piece of the arena, with the first and the last call for which it is live."""
    return [
        {
            "name": buffer.name,
            "first": piece.first,
            "last": piece.last,
            "writer": _writer(variant.routine, buffer, piece),
            "start": variant.plan.offsets[buffer] + piece.start,
            "bytes": piece.nbytes,
        }
        for buffer, pieces in live_pieces(variant.routine).items()
        for piece in pieces
    ]


def _writer(routine: Routine, buffer: Buffer, piece: Piece) -> int:
    """Returns the position of the call that first writes a piece, which in a loop may be live before that."""
    for position in piece.lifetime:
        if any(y.buffer is buffer for y in routine.calls[position].op.outputs):
            return position
    return piece.first
