"""Whether a model compiles for a chip, or for one chip of each family."""

from dataclasses import asdict, replace
from typing import Any

from onnx2cann.compiler.options import Options
from onnx2cann.compiler.pipeline import import_graphs, lower_graphs
from onnx2cann.errors import Blocker, LoweringError, UnsupportedError
from onnx2cann.lowering.target.chips import ONE_OF_EACH_FAMILY, find_chip
from onnx2cann.passes.read.load import ModelFile


def check(model: ModelFile, options: Options) -> list[dict[str, Any]]:
    """A row for each chip, in JSON's types. `options.soc` may be "all"."""
    chips = ONE_OF_EACH_FAMILY if options.soc.strip().lower() == "all" else [find_chip(options.soc)]
    graphs = import_graphs(model, options)
    rows = []
    for chip in chips:
        row: dict[str, Any] = {"family": chip.family.label, "soc": chip.name, "host_steps": []}
        try:
            module = lower_graphs(graphs, replace(options, soc=chip.name))
        except LoweringError as error:
            blockers = [asdict(blocker) for blocker in error.blockers]
            row.update(compiles=False, calls=None, unlisted={}, caveats=[], blockers=blockers)
        except UnsupportedError as error:
            blocker = Blocker(options.precision, "precision", chip.name, (error.cause,), error.help)
            row.update(compiles=False, calls=None, unlisted={}, caveats=[], blockers=[asdict(blocker)])
        else:
            calls = len(module.routine.calls)
            row.update(compiles=True, calls=calls, unlisted=module.unlisted, caveats=module.caveats, blockers=[])
            row["host_steps"] = [
                {"op": call.name, "node": module.main_node(call), "synchronises": call.op.synchronises}
                for call in module.routine.calls
                if call.op.api.on_host or call.op.synchronises
            ]
        rows.append(row)
    return rows
