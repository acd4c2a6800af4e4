"""A fold must be right in the type that the chip computes in."""

import numpy as np
import pytest

from onnx2cann.compiler.options import Options
from onnx2cann.compiler.pipeline import import_graphs, lower_graphs
from onnx2cann.passes.read.load import load_model
from tests.support import SOCS, assert_matches_onnxruntime, names, parse_model

ROUNDER = 1.5 * 2**23
NORM = "t = Conv(x, w)  y = BatchNormalization<epsilon=0.0>(t, one, zero, mean, k)"


def case(body, x, k, w=1, mean=0):
    """A model of one element, whose convolution is exact in float16, and its feeds."""
    weights = {"w": [[[[w]]]], "k": [k], "one": [1], "zero": [0], "mean": [mean]}
    text = f"g (float[1,1,1,1] x) => (float[1,1,1,1] y) {{ {body} }}"
    model = parse_model(text, **{name: np.float32(value) for name, value in weights.items()})
    return model, {"x": np.full((1, 1, 1, 1), x, np.float32)}


HARMFUL_IN_FLOAT16 = [
    case("t = Conv(x, w)  y = Mul(t, k)", 1000, 255),
    case("t = Conv(x, w)  y = Div(t, k)", 2**-12, 255),
    case("t = Conv(x, w)  y = Add(t, k)", 0.75, 2048),
    case("t = Conv(x, w)  y = Add(t, k)", 2**-7, 50),
    case("t = Div(x, k)  y = Conv(t, w)", 255000, 255),
    case("t = Conv(x, w)  u = Mul(t, k)  v = Mul(u, k)  y = Mul(v, k)", 2048, 4),
    case("t = Div(x, k)  y = Conv(t, w)", 98304, 2),
    case("t = Mul(x, k)  y = Conv(t, w)", 98304, -0.5),
    case("t = Mul(x, k)  y = ConvTranspose(t, w)", 98304, 0.5),
    case("t = Conv(x, w)  y = Mul(t, k)", 49152, -2),
    case("t = Conv(x, w)  y = Div(t, k)", 49152, 0.5),
    case(NORM.replace("0.0", "0.001"), 4096, 1e-8),
    case(NORM, 1000, 1e-10),
    case(NORM, 1000, 1e-4),
    case(NORM, 1000, 1e12),
    case(NORM, 1001, 9, mean=1000),
]


@pytest.mark.parametrize("soc", SOCS)
@pytest.mark.parametrize(("model", "feeds"), HARMFUL_IN_FLOAT16)
def test_float32_arithmetic_is_not_moved_into_a_float16_convolution(model, feeds, soc):
    assert_matches_onnxruntime(model, feeds, tolerance=1e-4, soc=soc)


@pytest.mark.parametrize("soc", ["Ascend310P3", "Ascend910B4"])
def test_mixed_keeps_the_scale_after_the_last_convolution_in_float32(soc):
    assert_matches_onnxruntime(*HARMFUL_IN_FLOAT16[0], soc=soc, precision="mixed")


@pytest.mark.parametrize("soc", ["Ascend310P3", "Ascend910B4"])
def test_a_kept_scale_stays_in_float32(soc, tmp_path):
    (tmp_path / "keep.txt").write_text("OpType::Mul")
    assert_matches_onnxruntime(*HARMFUL_IN_FLOAT16[0], soc=soc, precision="fp16", keep_dtype=tmp_path / "keep.txt")


def test_weights_are_not_scaled_into_the_subnormals_of_float16():
    model, feeds = case("t = Div(x, k)  y = Conv(t, w)", 25500, 255, w=2**-14)
    assert_matches_onnxruntime(model, feeds, tolerance=1e-3, precision="fp16")


@pytest.mark.parametrize(("soc", "precision"), [("Ascend910B4", "origin"), ("Ascend310P3", "fp16")])
def test_a_large_scale_folds_where_both_compute_in_one_type(soc, precision):
    model, feeds = case("t = Div(x, k)  y = Conv(t, w)", 510, 255)
    calls = assert_matches_onnxruntime(model, feeds, tolerance=1e-3, soc=soc, precision=precision)
    assert [name for name in names(calls) if name != "aclnnCast"] == ["aclnnConvolution"]


@pytest.mark.parametrize(("variance", "w"), [(1e-3, 1), (50, 1), (1e-10, 1e-6)])
def test_the_usual_batch_norms_fold_into_a_float16_convolution(variance, w):
    calls = assert_matches_onnxruntime(*case(NORM, 2, variance, w), tolerance=1e-3, soc="Ascend310P3")
    assert names(calls) == ["aclnnConvolution"]


@pytest.mark.parametrize(
    "model",
    [
        case("t = Mul(x, k)  y = Conv(t, w)", 3, 2),
        case("t = Conv(x, w)  y = Div(t, k)", 3, 2),
        case(NORM.replace("0.0", "0.001"), 2, 2e-4),
        case(NORM.replace("0.0", "0.001"), 2, 0, w=2**-10),
    ],
)
def test_what_cannot_overflow_folds_into_a_float16_convolution(model):
    assert names(assert_matches_onnxruntime(*model, tolerance=1e-3, soc="Ascend310P3")) == ["aclnnConvolution"]


def test_a_fold_for_one_chip_leaves_the_imported_graph_fit_for_another():
    graphs = import_graphs(load_model(HARMFUL_IN_FLOAT16[0][0]), Options())
    counts = [len(lower_graphs(graphs, Options(soc=soc)).routine.calls) for soc in ("Ascend910B4", "Ascend310P3")]
    assert counts == [1, 2]


@pytest.mark.parametrize("soc", SOCS)
@pytest.mark.parametrize("conv", ["Conv(x, w)", "Conv(x, w, mean)"])
def test_adding_and_removing_a_large_number_still_rounds(conv, soc):
    model, feeds = case(f"t = {conv}  u = Add(t, k)  y = Sub(u, k)", 1.375, ROUNDER, mean=0.25)
    assert_matches_onnxruntime(model, feeds, tolerance=0, soc=soc)


def test_a_large_bias_still_rounds():
    assert_matches_onnxruntime(*case("t = Conv(x, w, k)  y = Sub(t, k)", 1.7, ROUNDER), tolerance=0)


def test_rounding_inside_a_gate_is_not_multiplied_out():
    text = """g (float[2] x) => (float[2] y) <float zero = {0}, float six = {6}> {
        raised = Add(x, up)  lowered = Add(raised, down)  gate = Clip(lowered, zero, six)
        product = Mul(x, gate)  y = Div(product, six) }"""
    model = parse_model(text, up=np.float32(49152), down=np.float32(3 - 49152))
    assert "aclnnHardswish" not in names(assert_matches_onnxruntime(model, {"x": np.float32([0.3, -1.7])}, 1e-6))


@pytest.mark.parametrize(("x", "a", "b"), [(-60000, 40000, 40000), (-1000, 1000, 0.125)])
def test_shifts_merge_only_if_float16_holds_their_sum(x, a, b):
    text = "g (float[1] x) => (float[1] y) { t = Add(x, a)  y = Add(t, b) }"
    model = parse_model(text, a=np.float32(a), b=np.float32(b))
    assert_matches_onnxruntime(model, {"x": np.float32([x])}, tolerance=0, precision="fp16")


def test_scales_that_flush_a_value_do_not_merge():
    text = "g (float[1] x) => (float[1] y) { t = Mul(x, a)  y = Mul(t, b) }"
    model = parse_model(text, a=np.float32(1e-30), b=np.float32(1e30))
    assert_matches_onnxruntime(model, {"x": np.float32([1e-20])}, tolerance=0)
