"""Finds out whether a model compiles for a chip, or for one chip of each family."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from onnx2cann.compiler.module import Module
from onnx2cann.compiler.options import Options
from onnx2cann.compiler.pipeline import import_graphs, lower_graphs
from onnx2cann.compiler.probe_file import read_probe
from onnx2cann.errors import Blocker, LoweringError, UnsupportedError
from onnx2cann.lowering.target.chips import ONE_OF_EACH_FAMILY
from onnx2cann.passes.read.load import ModelFile


def check(model: ModelFile, options: Options) -> list[dict[str, Any]]:
    """Returns a row for each chip, in JSON's types. `options.soc` may be "all"."""
    is_for_all = options.soc.strip().lower() == "all"
    chips = ONE_OF_EACH_FAMILY if is_for_all else [options.chip()]
    families = {path: read_probe(path).chip.family for path in options.probe_paths}
    graphs = import_graphs(model, options)
    rows = []
    for chip in chips:
        probes = [path for path, family in families.items() if family is chip.family]
        try:
            module = lower_graphs(graphs, replace(options, soc=chip.name, board=probes))
        except LoweringError as error:
            result = _blocked(error.blockers)
        except UnsupportedError as error:
            result = _blocked([Blocker(options.precision, "precision", chip.name, (error.cause,), error.help)])
        else:
            result = _compiled(module)
        rows.append({"family": chip.family.label, "soc": chip.name, **result})
    return rows


def _blocked(blockers: Sequence[Blocker]) -> dict[str, Any]:
    return {
        "host_steps": [],
        "compiles": False,
        "calls": None,
        "unlisted": {},
        "doubts": [],
        "ai_cpu": {},
        "caveats": [],
        "notes": [],
        "blockers": [asdict(blocker) for blocker in blockers],
    }


def _compiled(module: Module) -> dict[str, Any]:
    host_steps = [
        {"op": call.name, "node": module.main_node(call), "synchronises": call.op.synchronises}
        for call in module.routine.calls
        if call.op.api.on_host or call.op.synchronises
    ]
    doubts = [
        {
            "op": doubt.function,
            "state": doubt.standing.state.value,
            "reason": doubt.standing.symptom,
            "source": doubt.standing.source,
            "count": len(doubt.calls),
            "nodes": list(dict.fromkeys(map(module.main_node, doubt.calls))),
        }
        for doubt in module.doubts
    ]
    return {
        "host_steps": host_steps,
        "compiles": True,
        "calls": len(module.routine.calls),
        "unlisted": module.unlisted,
        "doubts": doubts,
        "ai_cpu": module.ai_cpu_calls,
        "caveats": module.caveats,
        "notes": list(module.notes),
        "blockers": [],
    }
