"""Holds the rewritten model against the user's, before anything is written."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import onnx

from onnx2cann.compiler.atc.rewrite import Rewritten
from onnx2cann.compiler.compare.decode import Decoding
from onnx2cann.compiler.compare.run.oracle import Oracle, OracleFailure, OracleLacksOperator
from onnx2cann.compiler.compare.run.reference import Reference
from onnx2cann.compiler.compare.run.runner import Arrays, Run
from onnx2cann.compiler.compare.score.distance import channel_error, overall_error
from onnx2cann.compiler.compare.score.outcome import measure
from onnx2cann.compiler.compare.score.standard import FLOAT16, FLOAT32
from onnx2cann.compiler.compare.score.verdict import judge_samples
from onnx2cann.compiler.data.sample import random_sample
from onnx2cann.compiler.files import writing
from onnx2cann.compiler.options import CAMERA_OPTIONS, Options
from onnx2cann.compiler.pipeline import build
from onnx2cann.compiler.program import Program
from onnx2cann.compiler.tasks.clues import Clues
from onnx2cann.compiler.tasks.recognise import recognise_tasks
from onnx2cann.compiler.tasks.task import Thresholds
from onnx2cann.errors import Error, OurFault, UnsupportedError
from onnx2cann.lowering.ir.dtypes import widened
from onnx2cann.passes.pictures.pixel_input import PixelInput
from onnx2cann.passes.quantised.operators import is_quantised_operator
from onnx2cann.passes.read.load import ModelFile, load_model

_HALVES = (onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16)
_MOST_QUANTISED_ERROR = 0.2


def verify(model: ModelFile, options: Options, rewritten: Rewritten) -> str:
    """Returns what was checked. Raises an Error if the two differ."""
    if rewritten.is_deploy_model or any(is_quantised_operator(node.op_type) for node in model.proto.graph.node):
        return _verify_quantised(model, options, rewritten)
    inputs, outputs = list(rewritten.input_types[0]), [output.name for output in rewritten.proto.graph.output]
    reference, original, error = Reference(model, inputs, outputs), "the original in onnxruntime", 0.0
    with tempfile.TemporaryDirectory(prefix="onnx2cann-") as folder:
        if rewritten.external:
            with writing(Path(folder, rewritten.external.location)) as file:
                file.writelines(rewritten.external.chunks)
        try:
            oracle = Oracle(ModelFile(rewritten.proto, Path(folder, "model.onnx")), outputs)
        except OracleLacksOperator as lack:
            return f"not checked, since onnxruntime lacks a kernel for the new file: {lack.details[0]}"
        except OracleFailure as failure:
            raise _fault(f"onnxruntime refuses its rewriting of {model.label}", failure.details) from None
        for types, pixels in zip(rewritten.input_types, rewritten.pixels):
            feeds = random_sample([types]).feeds
            fed, feeds = _through_the_preprocessing(feeds, options, pixels)
            try:
                want = reference.run(feeds)
            except OracleFailure as failure:
                try:
                    want, got = _simulated(model, feeds, options.out_nodes), oracle.run(fed)
                except Error:
                    reason = failure.details[0]
                    return f"not checked, since onnxruntime cannot run the original on random input: {reason}"
                original = "the original in our simulator"
            else:
                try:
                    got = oracle.run(fed)
                except OracleFailure as failure:
                    raise _fault(f"onnxruntime cannot run its rewriting of {model.label}", failure.details) from None
            error = max(error, _difference(model, feeds, got, want))
    return f"on random input, model.onnx in onnxruntime is within {error:.1g} of {original}"


def _verify_quantised(model: ModelFile, options: Options, rewritten: Rewritten) -> str:
    """Both run in our simulator. One last bit can change a code, so they agree only as two INT8 runs do."""
    if rewritten.external:
        return "not checked, since a quantised model with external weights is not read back"
    error = 0.0
    for types, pixels in zip(rewritten.input_types, rewritten.pixels):
        fed, feeds = _through_the_preprocessing(random_sample([types]).feeds, options, pixels)
        got, want = _simulated(ModelFile(rewritten.proto, None), fed, ()), _simulated(model, feeds, options.out_nodes)
        error = max(error, *(overall_error(widened(y), widened(want[name])) for name, y in got.items()))
    if not error <= _MOST_QUANTISED_ERROR:
        cause = f"on random input, the deploy model for {model.label} differs from it by {error:.2g} of its norm"
        raise UnsupportedError(cause, "give the float model to `onnx2cann quantize`", rewritten.notes)
    return f"on random input, model.onnx as our simulator reads it back is within {error:.1g} of the original's norm"


def _simulated(model: ModelFile, feeds: Arrays, out_nodes: Sequence[str]) -> Arrays:
    options = Options(input_shapes={name: x.shape for name, x in feeds.items()}, out_nodes=out_nodes)
    return Program(build(model, options)).run(feeds)


def _through_the_preprocessing(feeds: Arrays, options: Options, inputs: Sequence[PixelInput]) -> tuple[Arrays, Arrays]:
    """Returns the feeds of the new model and of the original, for which our simulator prepares any frames."""
    fed, own = dict(feeds), dict(feeds)
    for pixels in inputs:
        if options.decoded_by_aipp:
            fed[pixels.name] = (feeds[pixels.name] * 255).round()
        type = onnx.helper.np_dtype_to_tensor_dtype(pixels.dtype)
        x, y = (onnx.helper.make_tensor_value_info(name, type, pixels.shape) for name in "xy")
        graph = onnx.helper.make_graph([onnx.helper.make_node("Identity", ["x"], ["y"])], "pixels", [x], [y])
        camera = {name: getattr(options, name) for name in CAMERA_OPTIONS}
        program = Program(build(load_model(onnx.helper.make_model(graph)), Options(**camera)))
        own[pixels.name] = program.run({"x": fed[pixels.name]})["y"]
    return fed, own


def _difference(model: ModelFile, feeds: Arrays, got: Arrays, want: Arrays) -> float:
    run = Run(feeds, {name: widened(y) for name, y in got.items()}, {name: widened(y) for name, y in want.items()})
    error = max(channel_error(y, run.want[name]) for name, y in run.got.items())
    if error <= FLOAT32.tolerance:
        return error
    # Half precision rounds a decomposition otherwise, and a near tie may reorder rows or move an unpooled value.
    decoding = Decoding(recognise_tasks("auto", Clues(feeds, run.want), Thresholds()))
    graph = model.proto.graph
    types = [*(x.data_type for x in graph.initializer), *(x.type.tensor_type.elem_type for x in graph.input)]
    has_halves = any(type in _HALVES for type in types)
    outcomes = [measure("random input", run, None, decoding)]
    verdict = judge_samples(outcomes, decoding, FLOAT16)
    if verdict.doubts:  # nothing was found, so only the raw values can tell
        verdict = judge_samples(outcomes, decoding, replace(FLOAT16, is_exact=True))
    if verdict.faults or not (decoding.tasks or has_halves):
        raise _fault(f"its rewriting of {model.label} differs by {error:.2g}", verdict.faults)
    return error


def _fault(cause: str, details: Sequence[str]) -> Error:
    next_step = "please report it; `onnx2cann emit` does not rewrite the model"
    return OurFault(f"a fault in onnx2cann: {cause}, so nothing is written", next_step, details)
