"""Finds a small set of nodes to keep in float32, so that a comparison passes."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace

from onnx2cann.compiler.compare.comparison import Comparison, run_comparison
from onnx2cann.compiler.compare.explain.explanation import explain
from onnx2cann.compiler.compare.run.runner import Runner
from onnx2cann.compiler.data.sets import Inputs
from onnx2cann.compiler.keep_list import read_keep_list

Group = tuple[str, ...]  # the ONNX nodes of one fused layer
_MOST_TRIALS = 60  # of removing layers from a set that passes


@dataclass(frozen=True)
class Tuning:
    keep: list[str] | None  # None if no set helps
    layers_kept: int
    layers: int
    comparison: Comparison  # with that set, or with everything kept


def tune(
    runner: Runner, inputs: Inputs | None, executor: Executor | None, on_trial: Callable[[int, bool], None]
) -> Tuning:
    """Keeps ever more of the layers with the largest own errors until it passes, then drops those that it can."""
    start, settings, graphs = run_comparison(runner, inputs, executor), runner.settings, runner.graphs
    given = read_keep_list(settings.options.keep_dtype)
    everything = list(dict.fromkeys(node.origins for node in graphs[0].nodes))
    if not start.verdict.faults:
        return Tuning(given, 0, len(everything), start)

    def lines(groups: Sequence[Group]) -> list[str]:
        return [*given, *(node for group in groups for node in group)]

    def trial(groups: Sequence[Group]) -> Comparison:
        options = replace(settings.options, keep_dtype=lines(groups))
        other = runner.with_options(options)
        comparison = run_comparison(other, inputs, executor, standard=start.standard)
        on_trial(len(groups), not comparison.verdict.faults)
        return comparison

    best = trial(everything)
    if best.verdict.faults:
        return Tuning(None, len(everything), len(everything), best)
    own_errors = {tuple(layer["nodes"]): layer["own_error"] for layer in explain(start, with_msprobe=False).layers}
    kept = ranked = sorted(everything, key=lambda group: -own_errors.get(group, 0))
    for count in (2**power for power in range(len(ranked).bit_length())):
        if not (result := trial(ranked[:count])).verdict.faults:
            kept, best = ranked[:count], result
            break
    size, trials = len(kept) // 2, 0
    while size:  # drops runs of layers, the least suspect first, in ever shorter runs
        for end in range(len(kept), 0, -size):
            fewer = kept[: max(end - size, 0)] + kept[end:]
            if fewer and (trials := trials + 1) <= _MOST_TRIALS and not (result := trial(fewer)).verdict.faults:
                kept, best = fewer, result
        size //= 2

    groups = [group for group in everything if group in kept]
    return Tuning(list(dict.fromkeys(lines(groups))), len(groups), len(everything), best)
