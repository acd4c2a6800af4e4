"""The public function `onnx2cann.quantize`."""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import onnx

from onnx2cann.compiler.arguments import as_path
from onnx2cann.compiler.compare.api import settings_from
from onnx2cann.compiler.compare.cases import list_cases
from onnx2cann.compiler.compare.comparison import Comparison, Progress, run_comparison, silently
from onnx2cann.compiler.compare.decode import choose_decoding
from onnx2cann.compiler.compare.report import Report
from onnx2cann.compiler.compare.run.runner import Runner
from onnx2cann.compiler.compare.score.outcome import Unjudged
from onnx2cann.compiler.compare.score.scorer import make_ready, try_run
from onnx2cann.compiler.compare.settings import Settings
from onnx2cann.compiler.data.sets import Inputs
from onnx2cann.compiler.files import require_writable, writing
from onnx2cann.compiler.keep_list import read_keep_list
from onnx2cann.compiler.pipeline import import_graphs
from onnx2cann.compiler.quantise.ranges import int8_layers
from onnx2cann.compiler.quantise.samples import Samples
from onnx2cann.compiler.quantise.selection import Yardstick, sensitivities, steps_towards_float
from onnx2cann.compiler.quantise.statistics import Tap, gather
from onnx2cann.compiler.quantise.widen import widen_float16
from onnx2cann.compiler.tasks.words import counted
from onnx2cann.errors import Error, UnsupportedError
from onnx2cann.lowering.rules.catalogue import operators_by_ascend_type
from onnx2cann.passes.fusions.fuse import CONVOLUTION_FOLDS
from onnx2cann.passes.graph import Graph, Node
from onnx2cann.passes.precision.keep import kept_nodes
from onnx2cann.passes.quantised.layers import Int8Layer, multiplications, why_not_int8
from onnx2cann.passes.quantised.operators import is_quantised_operator
from onnx2cann.passes.quantised.spell import with_qdq
from onnx2cann.passes.read.load import ModelFile, ModelSource, load_model
from onnx2cann.passes.write.model import write_model

_SAMPLES_FOR_TRIALS = 8


@dataclass(frozen=True)
class Quantization:
    """What `onnx2cann.quantize` returns."""

    passed: bool  # False if an output overflows, or if `max_drop` was given and is not met
    int8_share: float  # of the multiplications
    float_layers: dict[str, str]  # why each stays in float
    float_om_seconds: float  # estimates
    int8_om_seconds: float
    report: Report  # against the float model, on samples that did not calibrate
    notes: list[str]


def quantize(
    model: ModelSource,
    inputs: Inputs | None,
    output: str | os.PathLike[str],
    *,
    executor: Executor | None = None,
    **options: Any,
) -> Quantization:
    """Writes a QDQ model that Ascend can run in INT8. `options` are those of `compare`, and the precision is fp16."""
    if options.keys() & {"against", "reference"}:
        raise Error("quantize judges its own result against the model", "leave out against= and reference=")
    runner = Runner(load_model(model), settings_from({"precision": "fp16"} | options))
    return quantize_model(runner, inputs, as_path("output", output), executor, lambda title: silently)


def quantize_model(
    runner: Runner, inputs: Inputs | None, output: Path, executor: Executor | None, progress: Callable[[str], Progress]
) -> Quantization:
    """`runner` holds the float model. `progress` is given what is being counted."""
    model, settings = runner.model, runner.settings
    _require_a_float_model(runner, output)
    require_writable(output)
    options = replace(settings.options, pixels=None, aipp=None, frame=(), frame_stride=(), color_matrix=None)
    [graph] = import_graphs(model, options, rewrites=CONVOLUTION_FOLDS)
    widen_float16(graph)
    products = [node for node in graph.nodes if graph.traits_of(node.op).multiplies_matrices]
    reasons = _reasons_for_float(graph, products, settings)
    samples = Samples(runner, inputs)
    _require_labels_that_fit(runner, samples)

    layers = _calibrated(graph, [node for node in products if node not in reasons], samples, settings, progress)
    decoding = choose_decoding(runner, runner.run(runner.read(samples.calibrating[0])))
    yardstick = Yardstick(
        graph, options, () if decoding.cut else decoding.tasks, list(samples.feeds(_SAMPLES_FOR_TRIALS))
    )
    distances = sensitivities(yardstick, layers, progress("layers tried"))
    total = sum(map(multiplications, products)) or 1
    shares = {node: multiplications(node) / total for node in products}

    trials = []
    for step in steps_towards_float(distances, shares):
        chosen = {node: layer for node, layer in layers.items() if node not in step.floats}
        proto = write_model(with_qdq(graph, chosen), model)
        trials.append((_judged(proto, runner, samples, executor, progress("samples judged")), chosen, proto))
        if _excess(trials[-1][0]) <= 0:
            break
    comparison, chosen, proto = min(trials, key=lambda trial: _excess(trial[0]))
    with writing(output) as file:
        file.write(proto.SerializeToString())

    for node in [node for node in layers if node not in chosen]:
        reasons[node] = f"alone it moves the results by {distances[node]:.3f}, for {shares[node]:.2%} of the work"
    return Quantization(
        passed=_is_finite(comparison) and (settings.max_drop is None or comparison.verdict.status == "pass"),
        int8_share=sum(shares[node] for node in chosen),
        float_layers={graph.main_origin(node): reason for node, reason in reasons.items()},
        float_om_seconds=_om_seconds(_without_kept_nodes(runner)),
        int8_om_seconds=_om_seconds(comparison.runner),
        report=Report(comparison, layers="never"),
        notes=[*samples.notes, *_notes_on_the_target(comparison, len(trials))],
    )


def _require_a_float_model(runner: Runner, output: Path) -> None:
    model, graph = runner.model, runner.graphs[0]
    if any(map(is_quantised_operator, graph.node_types.values())):
        raise Error(f"{model.label} is quantised already", "give it to `export`, or give the float model")
    if runner.graphs[1:]:
        raise Error("a quantised model is written for one set of shapes", "choose it with --input-shape")
    if os.path.realpath(output) in map(os.path.realpath, model.files):
        raise Error(f"writing {output} would destroy the model", "choose another path")


def _require_labels_that_fit(runner: Runner, samples: Samples) -> None:
    """Grades one sample of the float model, so that a fault in the labels does not wait for the calibration."""
    if runner.settings.labels is None:
        return
    cases = list_cases(runner, [entry.sources for entry in samples.judging])
    readable = (
        case for case in cases.items if not isinstance(try_run(runner, make_ready(runner, case.entry)), Unjudged)
    )
    run_comparison(runner, replace(cases, items=list(islice(readable, 1)) or cases.items))


def _reasons_for_float(graph: Graph, products: list[Node], settings: Settings) -> dict[Node, str]:
    kept = kept_nodes(graph, read_keep_list(settings.options.keep_dtype), operators_by_ascend_type())
    found = {
        node: why_not_int8(node) if kept.isdisjoint(node.origins) else "--keep-dtype names it" for node in products
    }
    reasons = {node: reason for node, reason in found.items() if reason}
    if len(reasons) == len(products):
        details = [f"'{graph.main_origin(node)}': {reason}" for node, reason in list(reasons.items())[:3]]
        raise UnsupportedError(
            f"{graph.label} has no layer that ATC can quantise",
            "give an export with convolutions, or ship it in fp16",
            details,
        )
    return reasons


def _calibrated(
    graph: Graph, nodes: list[Node], samples: Samples, settings: Settings, progress: Callable[[str], Progress]
) -> Mapping[Node, Int8Layer]:
    readers = defaultdict(list)
    for node in nodes:
        readers[Tap.of(node)].append(node)
    passes = map(progress, ("samples read for their ranges", "samples read for their histograms"))
    histograms = gather(
        graph, settings.options, list(readers), lambda: next(passes)(samples.feeds(), len(samples.calibrating))
    )
    layers = {
        node: layer for tap, own in readers.items() for node, layer in int8_layers(tap, own, histograms[tap]).items()
    }
    return {node: layers[node] for node in nodes}


def _judged(
    proto: onnx.ModelProto, runner: Runner, samples: Samples, executor: Executor | None, progress: Progress
) -> Comparison:
    model, settings = runner.model, runner.settings
    cut = [output.name for output in proto.graph.output] if settings.options.out_nodes else []
    options = replace(
        settings.options,
        out_nodes=cut,
        keep_dtype=(),
        input_shapes=None,
        dynamic_batch_size=(),
        dynamic_image_size=(),
        dynamic_dims=(),
    )
    own = Runner(ModelFile(proto, None), replace(settings, options=options, reference=model.path or model.proto))
    return run_comparison(own, list_cases(own, [entry.sources for entry in samples.judging]), executor, progress)


def _excess(comparison: Comparison) -> float:
    """By how much the labelled drop is over --max-drop."""
    labelled, max_drop = comparison.labelled, comparison.runner.settings.max_drop
    return 0 if labelled is None or max_drop is None or labelled.doubt else labelled.drop - max_drop


def _is_finite(comparison: Comparison) -> bool:
    return not any(output.not_finite for sample in comparison.worst_first for output in sample.outcome.own.values())


def _notes_on_the_target(comparison: Comparison, trials: int) -> list[str]:
    if not _is_finite(comparison):
        return ["the layers around the INT8 ones run in float16, and overflow there; ship it in float, after `tune`"]
    if _excess(comparison) > 0:
        return [f"--max-drop cannot be reached; the file has the best of {counted(trials, 'set')} of float layers"]
    if comparison.runner.settings.max_drop is not None and comparison.verdict.status != "pass":
        return ["--max-drop does not pass, for a reason other than the drop: see the verdict"]
    if trials > 1:
        return [f"the labels chose among {trials} sets of float layers, so confirm the drop on other samples"]
    if comparison.verdict.faults and comparison.runner.settings.max_drop is None:
        return ["INT8 seldom keeps every result, so gate it on what is lost: --labels with --max-drop"]
    return []


def _without_kept_nodes(runner: Runner) -> Runner:
    """Here --keep-dtype only keeps layers out of INT8, so it must not slow the float model's estimate."""
    options = runner.settings.options
    return runner.with_options(replace(options, keep_dtype=())) if options.keep_dtype else runner


def _om_seconds(runner: Runner) -> float:
    assert runner.module is not None
    return runner.module.om_seconds()
