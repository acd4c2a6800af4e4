"""Convolutions that read one tensor become one call."""

import numpy as np
import onnx
import pytest

import onnx2cann
from tests.support import SOCS, assert_matches_onnxruntime, calls_of, names, parse_model, random_array

WEIGHTS = {
    "v": random_array((5, 4, 3, 3), seed=1),
    "w": random_array((3, 4, 3, 3), seed=2),
    "point": random_array((3, 4, 1, 1), seed=3),
    "half": random_array((6, 2, 3, 3), seed=4),
    "bias": random_array((3,), seed=5),
}
PAIR = "[first] c = Conv(x, v)  [second] d = Conv(x, w, bias)"
ACTIVATED = f"{PAIR}  [first_act] a = Relu(c)  [second_act] b = Relu(d)"


def model_of(layers, inputs="float[1,4,6,7] x", ending="y = Mul(a, a)  z = Transpose<perm = [0,2,3,1]>(b)"):
    used = {name: weight for name, weight in WEIGHTS.items() if f", {name}" in layers}
    return parse_model(f"g ({inputs}) => (y, z) {{ {layers}  {ending} }}", **used)


def convolutions(calls):
    return names(calls).count("aclnnConvolution")


@pytest.mark.parametrize("soc", SOCS)
def test_siblings_and_their_activations_become_two_calls(soc):
    calls = assert_matches_onnxruntime(model_of(ACTIVATED), tolerance=4e-3, soc=soc, precision="fp16")
    nodes = [call.nodes for call in calls if call.name in ("aclnnConvolution", "aclnnRelu", "aclnnInplaceRelu")]
    assert nodes == [("first", "second"), ("first_act", "second_act")]


@pytest.mark.parametrize(
    "layers",
    [
        "a = Conv(x, v)  b = Conv(x, w)",
        "c = Conv(x, v)  d = Conv(x, w, bias)  e = Conv(x, w)  a = Concat<axis = 1>(e, c)  b = Add(d, e)",
        f"{PAIR}  r = Relu(c)  a = Add(r, c)  s = Relu(d)  b = Sub(s, d)",  # the plain results are read too
        f"{PAIR}  a = LeakyRelu<alpha = 0.1>(c)  b = LeakyRelu<alpha = 0.1>(d)",
    ],
)
def test_siblings_merge(layers):
    assert convolutions(assert_matches_onnxruntime(model_of(layers))) == 1


@pytest.mark.parametrize(
    "layers",
    [
        "a = Conv(x, v)  b = Conv(x, point)",
        "a = Conv(x, v)  b = Conv<strides = [1, 2]>(x, w)",
        "a = Conv(x, v)  b = Conv<dilations = [2, 1]>(x, w)",
        "a = Conv<pads = [1,0,0,0]>(x, v)  b = Conv<pads = [0,0,1,0]>(x, w)",
        "a = Conv<group = 2>(x, half)  other = Neg(half)  b = Conv<group = 2>(x, other)",
        "a = Conv(x, v)  t = Transpose<perm = [0,1,3,2]>(x)  b = Conv(t, w)",
        "a = Conv(x, v)  peak = ReduceMax(x)  varying = Mul(peak, w)  b = Conv(x, varying)",
        "a = Conv(x, v)  peak = ReduceMax<keepdims = 0>(x)  varying = Mul(peak, bias)  b = Conv(x, w, varying)",
        f"{PAIR}  a = Relu(c)  b = Sigmoid(d)",
        f"{PAIR}  a = LeakyRelu<alpha = 0.1>(c)  b = LeakyRelu<alpha = 0.2>(d)",
        f"{PAIR}  a = Relu(c)  r = Relu(d)  b = Add(r, d)",
    ],
)
def test_near_misses_stay_apart(layers):
    assert convolutions(assert_matches_onnxruntime(model_of(layers))) == 2


def test_a_batch_or_an_output_stays_apart():
    assert convolutions(assert_matches_onnxruntime(model_of(ACTIVATED, inputs="float[2,4,6,7] x"))) == 2
    assert convolutions(assert_matches_onnxruntime(model_of(PAIR, ending="y = Identity(c)  z = Identity(d)"))) == 2


def test_levels_that_share_a_head_share_its_merged_weights():
    layers = "c = Conv(x, v)  d = Conv(x, w)  e = Conv(u, v)  f = Conv(u, w)  a = Add(c, e)  b = Add(d, f)"
    calls = assert_matches_onnxruntime(model_of(layers, inputs="float[1,4,6,7] x, float[1,4,6,7] u"))
    first, second = (call.op.weight for call in calls if call.name == "aclnnConvolution")
    assert first.buffer is second.buffer


@pytest.mark.parametrize("soc", SOCS)
def test_the_estimate_of_the_om_does_not_see_the_merging(soc, monkeypatch):
    layers = """c = Conv(x, v)  d = Conv(x, w)  a = Relu(c)  b = Relu(d)  e = Conv(a, u)  f = Relu(e)
        joined = Concat<axis = 1>(f, b)  y = Conv(joined, t)"""
    shapes = {"v": (16, 32), "w": (32, 32), "u": (16, 16), "t": (16, 48)}
    weights = {name: random_array((*shape, 1, 1)) for name, shape in shapes.items()}
    model = parse_model(f"g (float[1,32,20,20] x) => (y) {{ {layers} }}", **weights)
    merged = onnx2cann.compile(model, soc, "fp16").describe()["estimate"]
    monkeypatch.setattr("onnx2cann.compiler.optimise.merge_sibling_convolutions", lambda routine, chip: None)
    apart = onnx2cann.compile(model, soc, "fp16").describe()["estimate"]
    assert merged["launches"] < apart["launches"]
    assert merged["om_seconds"] == pytest.approx(apart["om_seconds"])


def test_a_kept_sibling_computes_alone_in_float32(tmp_path):
    (keep := tmp_path / "keep.txt").write_text("second\n")
    calls = calls_of(onnx2cann.compile(model_of(ACTIVATED), precision="fp16", keep_dtype=keep))
    dtypes = {call.nodes: call.op.out.dtype for call in calls if call.name == "aclnnConvolution"}
    assert dtypes == {("first",): np.float16, ("second",): np.float32}


def test_each_layer_of_a_merged_call_is_compared_under_its_own_node(tmp_path):
    onnx.save(model_of(ACTIVATED), path := tmp_path / "model.onnx")
    layers = onnx2cann.compare(path, precision="fp16").to_dict()["layers"]
    nodes = {layer["tensor"]: (layer["node"], layer["nodes"]) for layer in layers}
    for tensor, node in {"c": "first", "d": "second", "a": "first_act", "b": "second_act"}.items():
        assert nodes[tensor] == (node, [node])
    assert max(layer["own_error"] for layer in layers) < 4e-3

    onnx2cann.compile(path).save(stored := tmp_path / "model.cann")
    assert calls_of(onnx2cann.load(stored))[0].nodes_of("d") == ("second",)
