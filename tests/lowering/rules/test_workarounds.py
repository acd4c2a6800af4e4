"""What is reported broken on the 310B is lowered to other calls, with the same results."""

import numpy as np
import pytest

import onnx2cann
from onnx2cann.lowering.ops.catalogue import all_apis
from tests.support import assert_matches_onnxruntime, names, node_model, oracle, parse_model, random_array

SOC = "Ascend310B4"
F16, F32, I32, I64 = np.float16, np.float32, np.int32, np.int64
EXTREMES = np.array([-(2**63), -(2**40), -1, 0, 1, 2**40 + 1, 2**63 - 1])
SPECIAL = np.array([np.nan, np.inf, -np.inf, -0.0, 1e-40, 3e38], F32)
MASK = np.array([[True], [False]])
WIDE = np.linspace(-90, 90, 41, dtype=F32)
TIES = np.abs(random_array((3, 7, 2), I32)) // 3


def case(avoided, op, *inputs, **rest):
    return pytest.param(avoided, *node_model(op, inputs, **rest), id=f"{op}-{inputs[-1].dtype}")


CASES = [
    case("SWhere", "Where", MASK, SPECIAL, SPECIAL[::-1]),
    case("SWhere", "Where", MASK, SPECIAL, np.array(-np.inf, F32), constants=[2]),
    case("SWhere", "Where", np.array(True), np.array(2, F16), np.array(3, F16)),
    case("SWhere", "Where", MASK, EXTREMES, EXTREMES[::-1]),
    case("SWhere", "Where", MASK, np.array([0, 2**31 - 1], I32), np.array([2**31 - 1, 1], I32), constants=[1, 2]),
    case("SWhere", "Where", MASK, np.array([0, 255], np.uint8), np.array([255, 1], np.uint8)),
    case("LtTensor", "Less", EXTREMES[:, None], EXTREMES),
    case("GtTensor", "Greater", EXTREMES[:, None], EXTREMES),
    case("Gather", "GatherElements", random_array((10, 4)), random_array((3, 4), I64)),
    case("Softplus", "Softplus", WIDE),
    case("Mish", "Mish", WIDE),
    case("LayerNorm", "LayerNormalization", random_array((2, 8)), random_array(8), random_array(8, seed=1)),
    case("AvgPool2d", "AveragePool", random_array((1, 2, 6, 7)), kernel_shape=[3, 2], pads=[1, 0, 1, 1]),
    case("AvgPool3d", "AveragePool", random_array((1, 2, 4, 4, 4)), kernel_shape=[2, 2, 2], strides=[2, 2, 2]),
    case("Matmul", "MatMul", random_array(9), random_array(9, seed=1)),
    case("RemainderTensorTensor", "Mod", random_array(9, I32), np.array(4, I32)),
    *(
        case("Topk", "TopK", TIES.astype(dtype), np.array([k]), constants=[1], outputs=2, axis=1, largest=largest)
        for dtype, k, largest in [(F32, 4, 1), (F16, 7, 0), (I64, 2, 1), (F32, 1, 1), (I32, 1, 0)]
    ),
]


@pytest.mark.parametrize(("avoided", "model", "feeds"), CASES)
def test_a_broken_call_is_avoided(avoided, model, feeds):
    calls = assert_matches_onnxruntime(model, feeds, tolerance=1e-6, soc=SOC)
    assert f"aclnn{avoided}" not in [call.op.plain_api.name for call in calls]
    assert not any("reported broken" in text for text in onnx2cann.compile(model, soc=SOC).describe()["warnings"])


def test_a_selection_copies_every_bit():
    model, feeds = node_model("Where", [MASK, SPECIAL, SPECIAL[::-1].copy()])
    got = onnx2cann.compile(model, soc=SOC).run(feeds)["y0"]
    assert got.tobytes() == np.where(MASK, SPECIAL, SPECIAL[::-1]).tobytes()


def test_nan_is_not_the_smallest_element():
    model, feeds = node_model("TopK", [np.array([2, -1, np.nan, 3], F32), np.array([1])], [1], outputs=2, largest=0)
    assert_matches_onnxruntime(model, feeds, soc=SOC)


def test_functions_that_no_rule_needs_stay_undeclared():
    reported = {"aclnnDot", "aclnnFlip", "aclnnIsInf", "aclnnUpsampleNearest1d", "aclnnInplaceFillScalar"}
    assert reported.isdisjoint(all_apis())


def test_float16_sigmoid_is_widened():
    model, feeds = node_model("Sigmoid", [WIDE.astype(F16)])
    calls = assert_matches_onnxruntime(model, feeds, tolerance=1e-3, soc=SOC)
    assert [call.op.inputs[0].dtype for call in calls if "Sigmoid" in call.name] == [F32]
    assert "reported broken" in calls[0].note


def test_a_wide_convolution_is_split():
    model, feeds = node_model("Conv", [random_array((1, 2, 2, 8400)), random_array((1, 2, 1, 3))], [1], pads=[0, 1] * 2)
    calls = assert_matches_onnxruntime(model, feeds, soc=SOC)
    widths = [call.op.x.shape[3] for call in calls if call.name == "aclnnConvolution"]
    assert len(widths) > 1 and max(widths) <= 4096


def test_a_broken_call_with_no_way_around_is_kept_with_a_warning():
    inputs = [random_array((1, 1, 1, 5000), F16), random_array((1, 1, 1, 2), F16)]
    model, _ = node_model("Conv", inputs, [1], dilations=[1, 4500])
    [warning] = onnx2cann.compile(model, soc=SOC).describe()["warnings"]
    assert warning.startswith("reported broken: aclnnConvolution") and "conv2d.py" in warning
    with pytest.raises(onnx2cann.Error, match="reported broken on the 310B"):
        onnx2cann.compile(model, soc=SOC, strict=True)


def test_run_time_sizes_and_the_emitted_host_step():
    model = parse_model("""
        g (float[12] x, int32[2,5,3] n) => (values, indices, chosen, least, places)
        <float zero = {0}, float one = {1}, int64[1] k = {2}> {
            positive = Greater(x, zero)
            kept = Compress(x, positive)
            count = Shape(kept)
            values, indices = TopK(kept, count)
            large = Greater(kept, one)
            chosen = Where(large, kept, values)
            least, places = TopK<axis=1, largest=0>(n, k)
        }""")
    program = onnx2cann.compile(model, soc=SOC)
    assert names(program._module.routine.calls).count("host.TopK") == 2
    n = random_array((2, 5, 3), I32) // 4
    for x, device in [
        (random_array(12).round(), "sim"),
        (-np.ones(12, F32), "sim"),
        (random_array(12).round(), "host"),
    ]:
        got = program.run({"x": x, "n": n}, device)
        for name, want in oracle(model, {"x": x, "n": n}).items():
            np.testing.assert_array_equal(got[name], want, strict=True)
