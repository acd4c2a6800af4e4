"""Quantised models in each spelling, against onnxruntime and against plain integers."""

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper, numpy_helper
from onnxruntime import quantization as ort

import onnx2cann
from tests.support import SOCS, assert_close, assert_matches_onnxruntime, node_model, oracle, parse_model, random_array

NETWORK = """
    g (float[1,3,12,12] x) => (float[1,5] y, float[1,16,6,6] z) <int64[2] rows = {1, 16}> {
        [c1] a = Conv<pads=[1,1,1,1]>(x, w1, b1)  [relu] r = Relu(a)
        [c2] c = Conv<pads=[1,1,1,1], group=8>(r, w2, b1)  [gate] s = Sigmoid(c)  [silu] m = Mul(c, s)
        [add] d = Add(m, r)  [leak] l = LeakyRelu(d)  [cat] e = Concat<axis=1>(l, r)
        [pool] p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(e)  [c3] z = Conv(p, w3)
        [mean] v = GlobalAveragePool(z)  [flat] f = Reshape(v, rows)  [mm] h = MatMul(f, w4)
        [fc] k = Gemm<transB=1>(h, w5, b5)  [soft] y = Softmax(k)
    }"""
SHAPES = {"w1": (8, 3, 3, 3), "b1": 8, "w2": (8, 1, 3, 3), "w3": (16, 16, 1, 1), "w4": (16, 7), "w5": (5, 7), "b5": 5}
SAMPLES = [{"x": random_array((1, 3, 12, 12), seed=seed)} for seed in range(6)]


def network():
    weights = {name: random_array(shape, seed=seed) / 3 for seed, (name, shape) in enumerate(SHAPES.items())}
    return parse_model(NETWORK, 17, **weights)


class Reader(ort.CalibrationDataReader):
    def __init__(self, samples):
        self.samples = iter(samples)

    def get_next(self):
        return next(self.samples, None)


def quantised_by_onnxruntime(folder, model=None, samples=SAMPLES, **options):
    onnx.save(model or network(), folder / "float.onnx")
    ort.quantize_static(folder / "float.onnx", folder / "int8.onnx", Reader(samples), **options)
    return folder / "int8.onnx"


def relative(got, want):
    return np.linalg.norm(got.astype(float) - want) / np.linalg.norm(want)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"quant_format": ort.QuantFormat.QDQ},
        {
            "quant_format": ort.QuantFormat.QDQ,
            "activation_type": ort.QuantType.QUInt8,
            "weight_type": ort.QuantType.QUInt8,
        },
        {
            "quant_format": ort.QuantFormat.QOperator,
            "activation_type": ort.QuantType.QUInt8,
            "weight_type": ort.QuantType.QUInt8,
        },
    ],
)
def test_onnxruntimes_files_run_and_export(tmp_path, options, per_channel):
    path = quantised_by_onnxruntime(tmp_path, per_channel=per_channel, reduce_range=per_channel, **options)
    want = oracle(onnx.load(path), SAMPLES[0])
    noise = relative(want["z"], oracle(network(), SAMPLES[0])["z"])
    assert relative(onnx2cann.compile(path).run(SAMPLES[0])["z"], want["z"]) < noise / 3
    for soc in SOCS:
        got = onnx2cann.compile(path, soc, "fp16").run(SAMPLES[0])
        assert relative(got["z"], want["z"]) < noise and abs(got["y"] - want["y"]).max() < 0.03

    notes = " ".join(onnx2cann.export(path, tmp_path / "atc").notes)
    deployed = onnx.load(tmp_path / "atc/model.onnx")
    assert not {"QuantizeLinear", "DequantizeLinear"} & {node.op_type for node in deployed.graph.node}
    assert "5 layers in INT8" in notes
    assert ("requantised" in notes) == (per_channel or "weight_type" in options)
    assert (
        relative(onnx2cann.compile(deployed).run(SAMPLES[0])["z"], want["z"])
        < noise * ("requantised" in notes or 1 / 3) * 1.5
    )


def test_the_oracle_does_not_saturate_where_signs_mix():
    x, weight = np.full((4, 64), 255, np.uint8), np.full((64, 8), 127, np.int8)
    x[0] = 0
    model, feeds = node_model("MatMulInteger", [x, weight, np.uint8(0), np.int8(0)], constants=[1, 2, 3])
    assert onnx2cann.compile(model).run(feeds)["y0"].max() == 255 * 127 * 64
    assert onnx2cann.compare(model, feeds).status == "pass"


def test_a_dynamically_quantised_model_runs_but_is_not_exported(tmp_path):
    onnx.save(network(), tmp_path / "float.onnx")
    ort.quantize_dynamic(tmp_path / "float.onnx", path := tmp_path / "int8.onnx", weight_type=ort.QuantType.QUInt8)
    assert_matches_onnxruntime(onnx.load(path), SAMPLES[0], 1e-3)
    assert "only `export` gives INT8's speed" in " ".join(onnx2cann.compile(path).describe()["warnings"])
    with pytest.raises(onnx2cann.Error, match="constant scales"):
        onnx2cann.export(path, tmp_path / "atc")


@pytest.mark.parametrize("soc", SOCS)
def test_the_largest_integer_sums_do_not_overflow_a_float16_cube(soc):
    x, weight = np.full((1, 512, 3, 3), 255, np.uint8), np.full((2, 512, 3, 3), 255, np.uint8)
    model, feeds = node_model("ConvInteger", [x, weight], constants=[1])
    got = onnx2cann.compile(model, soc, "fp16").run(feeds)["y0"]
    np.testing.assert_allclose(got, oracle(model, feeds)["y0"], rtol=1e-3)


@settings(max_examples=40)
@given(
    st.sampled_from([np.int8, np.uint8, np.int16]),
    st.floats(1e-6, 1e3),
    st.integers(0, 127),
    st.booleans(),
    st.sampled_from(SOCS),
)
def test_a_pair_of_quantisers_rounds_and_saturates_exactly(dtype, step, zero, by_channel, soc):
    shape = (3,) if by_channel else ()
    scale, zero = np.full(shape, step, np.float32), np.full(shape, zero, dtype)
    text = "g (float[2,3,50] x) => (y, q) { q = QuantizeLinear(x, s, z)  y = DequantizeLinear(q, s, z) }"
    x = (random_array((2, 3, 50)) * 200).round() / 2 * np.float32(step)  # half of them are ties
    assert_matches_onnxruntime(parse_model(text, s=scale, z=zero), {"x": x}, 0, soc=soc)


def deploy_model(weight, bias, words, step, zero, **dequant):
    nodes = [
        helper.make_node("AscendQuant", ["x"], ["q"], "quant", scale=1 / step, offset=float(zero)),
        helper.make_node("Conv", ["q", "w", "b"], ["s"], "conv", pads=[1, 1, 1, 1]),
        helper.make_node("AscendDequant", ["s", "d"], ["y"], "dequant", **dequant),
    ]
    constants = map(numpy_helper.from_array, (weight, bias, words), "wbd")
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, (1, weight.shape[1], 16, 16))
    graph = helper.make_graph(nodes, "g", [x], [helper.make_empty_tensor_value_info("y")], constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)])


def on_integers(x, weight, bias, words, step, zero):
    """The chip's arithmetic: a float16 quantiser, int32 sums, a scale of 19 bits and a float16 result."""
    codes = np.rint(x.astype(np.float16) * np.float16(1 / step) + np.float16(zero)).clip(-128, 127).astype(np.int32)
    padded = np.pad(codes[0], [(0, 0), (1, 1), (1, 1)], constant_values=zero)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
    sums = np.einsum("chwij,ocij->ohw", windows, weight.astype(np.int32))
    sums += (bias - zero * weight.sum((1, 2, 3), np.int32))[:, None, None]
    scales = (words.astype(np.uint32) & 0xFFFFE000).view(np.float32)
    return (sums * scales[:, None, None]).astype(np.float16)[None]


def random_layer(seed):
    rng = np.random.default_rng(seed)
    weight, bias = rng.integers(-127, 128, (8, 64, 3, 3), np.int8), rng.integers(-9999, 9999, 8, np.int32)
    step = float(np.float32(rng.uniform(0.01, 0.05)))
    words = (step * rng.uniform(1e-4, 1e-2, 8)).astype(np.float32).view(np.uint32).astype(np.uint64)
    return weight, bias, words, step, int(rng.integers(-100, 100))


@pytest.mark.parametrize("soc", ["Ascend310B4", "Ascend310P3", "Ascend910B4"])
@pytest.mark.parametrize("seed", range(4))
def test_the_float16_simulation_is_within_a_fifth_of_a_percent_of_the_integers(soc, seed):
    layer, x = random_layer(seed), random_array((1, 64, 16, 16))
    got = onnx2cann.compile(deploy_model(*layer), soc, "fp16").run({"x": x})["y"]
    assert_close(got, on_integers(x, *layer).astype(np.float32), 2e-3)


def test_a_deploy_models_switches():
    layer, feeds = random_layer(0), {"x": random_array((1, 64, 16, 16))}
    plain = onnx2cann.compile(deploy_model(*layer)).run(feeds)["y"]
    got = onnx2cann.compile(deploy_model(*layer, relu_flag=1, dtype=1)).run(feeds)["y"]
    assert_close(got, plain.clip(0).astype(np.float16), 1e-3)
    weight, bias, words, *grid = layer
    with pytest.raises(onnx2cann.Error, match="no shift"):
        onnx2cann.compile(deploy_model(weight, bias, words | np.uint64(3 << 32), *grid))


@pytest.mark.parametrize(
    ("tail", "output", "cause"),
    [([], "q", "reach the output"), ([], "s", "reach the output"), ([("Cast", "q", {"to": 1})], "t", "Cast reads")],
)
def test_integers_that_are_used_as_numbers_are_refused(tail, output, cause):
    model = deploy_model(*random_layer(0))
    model.graph.node.extend(helper.make_node(op, [x], ["t"], **attributes) for op, x, attributes in tail)
    model.graph.output.append(helper.make_empty_tensor_value_info(output))
    with pytest.raises(onnx2cann.Error, match=cause):
        onnx2cann.compile(model)


@pytest.mark.parametrize("groups", [1, 2, 4])
def test_a_deployed_transposed_convolution_has_a_scale_for_each_channel_of_its_result(groups):
    rng = np.random.default_rng(0)
    weight, bias = rng.integers(-127, 128, (4, 3, 3, 3), np.int8), rng.integers(-999, 999, 3 * groups, np.int32)
    scales = rng.uniform(1e-3, 1e-2, 3 * groups).astype(np.float32)
    model = deploy_model(weight, bias, scales.view(np.uint32).astype(np.uint64), 0.5, 3)
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 4
    model.graph.node[1].op_type = "ConvTranspose"
    model.graph.node[1].attribute.append(helper.make_attribute("group", groups))
    codes = rng.integers(-99, 99, (1, 4, 16, 16)).astype(np.float32)
    text = f"g (float[1,4,16,16] x) => (y) {{ y = ConvTranspose<pads=[1,1,1,1], group={groups}>(x, w, b) }}"
    sums = oracle(parse_model(text, w=weight.astype(np.float32), b=bias.astype(np.float32)), {"x": codes})["y"]
    assert_close(onnx2cann.compile(model).run({"x": codes * 0.5})["y"], sums * scales[:, None, None])


@pytest.mark.parametrize(
    ("quant_format", "tensor", "node"),
    [(ort.QuantFormat.QDQ, "out", "join"), (ort.QuantFormat.QOperator, "out_quantized", "join_quant")],
)
def test_boxes_and_scores_that_share_a_scale_are_blamed(tmp_path, quant_format, tensor, node):
    text = """g (float[1,3,8,8] x) => (float[1,10,8,8] out) <float wide = {200}> {
        [conv] a = Conv(x, w)  [sig] s = Sigmoid(a)  [other] c = Conv(x, v)  [grow] b = Mul(c, wide)
        [join] out = Concat<axis=1>(b, s)
    }"""
    model = parse_model(text, 17, w=random_array((8, 3, 1, 1)), v=random_array((2, 3, 1, 1), seed=1))
    samples = [{"x": random_array((1, 3, 8, 8), seed=seed)} for seed in range(3)]
    path = quantised_by_onnxruntime(
        tmp_path, model, samples, quant_format=quant_format, activation_type=ort.QuantType.QUInt8
    )
    report = onnx2cann.compare(path, samples, reference=model, task="generic").to_dict()
    assert (report["status"], report["first_wrong_layer"]) == ("fail", node)
    assert f"'{tensor}' is to blame" in report["notes"][0] and "8 of its 10 channels" in report["notes"][0]


def test_no_tensor_is_blamed_for_a_fault_in_the_weights():
    text = "g (float[1,3,8,8] x) => (y) {{ {} y = Conv({}, w) }}"
    pair, weight = "q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)", random_array((4, 3, 1, 1))
    model = parse_model(text.format(pair, "d"), w=-weight, s=np.float32(0.04), z=np.int8(0))
    reference = parse_model(text.format("", "x"), w=weight)
    report = onnx2cann.compare(model, {"x": random_array((1, 3, 8, 8))}, reference=reference).to_dict()
    assert report["status"] == "fail" and "to blame" not in " ".join(report["notes"])
