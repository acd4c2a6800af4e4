"""What the tests share: small models, the oracle, and single calls."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import onnx2cann
from onnx2cann.lowering.declare.run_time import at_bounds, l0_chain
from onnx2cann.lowering.ir.dtypes import BF16, FLOATS
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.target.chips import DEFAULT_CHIP, ONE_OF_EACH_FAMILY

SHARED = Path(__file__).resolve().parents[2] / "shared"
SOCS = [chip.name for chip in ONE_OF_EACH_FAMILY]
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the reference material is not beside the checkout")


def shared_lines(path):
    return [json.loads(line) for line in (SHARED / path).read_text().splitlines()]


def parse_model(text, opset=21, **weights):
    """A model from ONNX's text form, with `weights` as further initializers."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]>\n{text}')
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(w), name) for name, w in weights.items())
    return model


def node_model(op, inputs, constants=(), outputs=1, opset=21, **attributes):
    """A one-node model and its feeds. `inputs` are arrays or None; those at the positions `constants` are weights."""
    names = ["" if array is None else f"x{index}" for index, array in enumerate(inputs)]
    arrays = {name: np.asarray(array) for name, array in zip(names, inputs) if name}
    weights = [numpy_helper.from_array(arrays.pop(f"x{i}"), f"x{i}") for i in constants if f"x{i}" in arrays]
    results = [f"y{index}" for index in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, name="node", **attributes)],
        "g",
        [
            helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for n, a in arrays.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results],
        weights,
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)]), arrays


def random_array(shape, dtype=np.float32, seed=0):
    """Standard normal floats, or integers from -9 (0 if unsigned) to 9."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype in FLOATS:
        return np.asarray(rng.standard_normal(shape)).astype(dtype)
    return np.asarray(rng.integers(-9 if dtype.kind == "i" else 0, 2 if dtype.kind == "b" else 10, shape)).astype(dtype)


def random_feeds(model, seed=0):
    weights = {tensor.name for tensor in model.graph.initializer}
    types = {info.name: info.type.tensor_type for info in model.graph.input if info.name not in weights}
    return {
        name: random_array([d.dim_value for d in t.shape.dim], helper.tensor_dtype_to_np_dtype(t.elem_type), seed + i)
        for i, (name, t) in enumerate(types.items())
    }


def oracle(model, feeds):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, feeds)))


def assert_close(got, want, tolerance=1e-5):
    """Same type and shape. Floats agree within `tolerance` of the largest finite value; the rest exactly."""
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype in FLOATS:
        got, want = got.astype(float), want.astype(float)
        scale = np.abs(want[np.isfinite(want)]).max(initial=1e-30)
        np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * scale)
    else:
        np.testing.assert_array_equal(got, want)


def assert_matches_onnxruntime(model, feeds=None, tolerance=1e-5, **options):
    """Compiles, runs and compares. Returns the calls, for the test to check which came out."""
    feeds = random_feeds(model) if feeds is None else feeds
    program = onnx2cann.compile(model, **options)
    got = program.run(feeds)
    for name, want in oracle(model, feeds).items():
        assert_close(got[name], want, tolerance)
    return calls_of(program)


def calls_of(program):
    module = program._module
    for call in (calls := module.variants[0].routine.calls):
        at_bounds(call.op).validate(module.chip)
        l0_chain(call.op, module.chip)
    return calls


def names(calls):
    return [call.name for call in calls]


def with_results(op):
    """The call with the result tensors that it asks for."""
    pairs = zip(op.output_parameters, op.result_types())
    fresh = {p.field: Tensor.empty(*t).with_format(op.result_format(t)) for p, t in pairs if t and not p.tensors(op)}
    return op.replace(**fresh)


def run_call(op, chip=DEFAULT_CHIP):
    """Validates and simulates one call whose inputs are `Tensor.constant`s. Returns its result, or a list of them."""
    op = with_results(op)
    op.validate(chip)
    for tensor in op.outputs:
        if tensor.buffer.data is None:
            tensor.buffer.data = np.full(tensor.buffer.nbytes, 0xFF, np.uint8).view(tensor.dtype)
    op.run(chip, lambda tensor: tensor.value)
    results = [tensor.value for tensor in op.outputs]
    return results[0] if len(results) == 1 else results


def to_torch(array):
    torch = pytest.importorskip("torch")
    return (
        torch.from_numpy(array.astype(np.float32)).bfloat16() if array.dtype == BF16 else torch.from_numpy(array.copy())
    )


def from_torch(tensor):
    return tensor.float().numpy().astype(BF16) if str(tensor.dtype) == "torch.bfloat16" else tensor.numpy()
