import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import onnx2cann
from onnx2cann.lowering.ir.dtypes import BF16, F16, F32, F64, I8, U8
from tests.support import SOCS, assert_close, assert_matches_onnxruntime, names, node_model, oracle, random_array

F310B, F310P, F910, A2, A3, F950 = SOCS
HALVING = {"kernel_shape": [2, 2], "strides": [2, 2]}


@st.composite
def pools(draw):
    """The input's shape and the attributes that all pools share."""
    kernel = draw(st.lists(st.integers(1, 4), min_size=1, max_size=3))
    attributes = {"kernel_shape": kernel, "ceil_mode": draw(st.integers(0, 1))}
    dilations, padding = [1] * len(kernel), draw(st.sampled_from(["even", "any", "VALID", "SAME_UPPER", "SAME_LOWER"]))
    if padding.startswith("SAME"):
        attributes |= {"auto_pad": padding, "strides": [draw(st.integers(1, k)) for k in kernel]}
    else:
        if draw(st.booleans()):
            dilations = [draw(st.integers(1, 3)) for _ in kernel]
        attributes |= {"strides": [draw(st.integers(1, 4)) for _ in kernel], "dilations": dilations}
    if padding == "even":
        attributes["pads"] = [draw(st.integers(0, k // 2)) for k in kernel] * 2
    elif padding == "any":
        attributes["pads"] = [draw(st.integers(0, k - 1)) for k in kernel * 2]
    elif padding == "VALID":
        attributes["auto_pad"] = padding
    plane = [(k - 1) * d + draw(st.integers(1, 6)) for k, d in zip(kernel, dilations)]
    return (draw(st.integers(1, 2)), draw(st.integers(1, 3)), *plane), attributes


@pytest.mark.parametrize("outputs", [1, 2])
@given(pools(), st.sampled_from(SOCS), st.sampled_from([F32, F32, F16, F64, I8, U8]), st.integers(0, 1))
def test_max_pool_matches_onnxruntime_even_in_ties(outputs, pool, soc, dtype, storage_order):
    x = (random_array(pool[0], I8) // 2 + 6 * (dtype == U8)).astype(dtype)
    model = node_model("MaxPool", [x], outputs=outputs, opset=22, storage_order=storage_order, **pool[1])
    assert_matches_onnxruntime(*model, tolerance=0, soc=soc)


@given(pools(), st.sampled_from(SOCS), st.integers(0, 1))
def test_average_pool_matches_onnxruntime(pool, soc, with_padding):
    assume(not (with_padding and pool[1]["ceil_mode"] and max(pool[1].get("dilations", [1])) > 1))
    model = node_model("AveragePool", [random_array(pool[0])], opset=22, count_include_pad=with_padding, **pool[1])
    assert_matches_onnxruntime(*model, soc=soc)


@given(pools(), st.sampled_from(SOCS), st.integers(1, 4))
def test_lp_pool_matches_onnxruntime(pool, soc, p):
    assert_matches_onnxruntime(*node_model("LpPool", [random_array(pool[0])], opset=22, p=p, **pool[1]), soc=soc)


@pytest.mark.parametrize("op", ["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"])
@pytest.mark.parametrize("shape", [(2, 3, 5), (2, 3, 4, 5), (1, 2, 3, 4, 5)])
def test_global_pools_match_onnxruntime(op, shape):
    assert_matches_onnxruntime(*node_model(op, [random_array(shape)]))


@pytest.mark.parametrize(
    ("op", "attributes", "soc", "call"),
    [
        ("MaxPool", HALVING, A2, "aclnnMaxPool"),
        ("MaxPool", {"kernel_shape": [3, 3], "pads": [0, 2, 1, 1]}, A2, "aclnnMaxPool"),
        ("MaxPool", {**HALVING, "auto_pad": "SAME_UPPER"}, F310P, "aclnnMaxPool2dWithMask"),
        ("MaxPool", {**HALVING, "dilations": [2, 2]}, F950, "aclnnMaxPool2dWithIndices"),
        ("AveragePool", {**HALVING, "auto_pad": "SAME_UPPER"}, A2, "aclnnAvgPool2d"),
        ("AveragePool", HALVING, F310P, "aclnnAvgPool3d"),
        ("GlobalAveragePool", {}, A2, "aclnnGlobalAveragePool"),
    ],
)
def test_common_pools_are_one_call(op, attributes, soc, call):
    model = node_model(op, [random_array((1, 3, 7, 9))], **attributes)
    assert names(assert_matches_onnxruntime(*model, soc=soc)) == [call]


def run(op, x, outputs=1, **attributes):
    model, feeds = node_model(op, [x], outputs=outputs, opset=22, **attributes)
    return list(onnx2cann.compile(model).run(feeds).values())


def test_four_spatial_axes_are_pooled():
    x = random_array((2, 2, 4, 2, 4, 6))
    windows, attributes = x.reshape(2, 2, 2, 2, 1, 2, 2, 2, 3, 2), {"kernel_shape": [2] * 4, "strides": [2] * 4}
    y, indices = run("MaxPool", x, outputs=2, **attributes)
    for maxima in y, x.ravel()[indices], *run("MaxPool", x, **attributes):
        assert_close(maxima, windows.max((3, 5, 7, 9)), 0)
    assert_close(*run("AveragePool", x, **attributes), windows.mean((3, 5, 7, 9)))


def test_bfloat16_maxima_are_exact():
    x = random_array((1, 2, 6, 6), BF16)
    want = oracle(*node_model("MaxPool", [x.astype(F32)], **HALVING))["y0"]
    assert_close(*run("MaxPool", x, **HALVING), want.astype(BF16), 0)


def test_same_padding_allows_for_dilation_as_the_standard_says():
    """onnxruntime pads for the undilated kernel, and so shortens the result."""
    x = np.arange(1, 8, dtype=F32).reshape(1, 1, 7)
    [y] = run("MaxPool", x, kernel_shape=[2], dilations=[3], auto_pad="SAME_UPPER")
    assert y.ravel().tolist() == [3, 4, 5, 6, 7, 5, 6]


def test_a_divisor_that_the_standard_and_onnxruntime_dispute_is_refused():
    window = {"kernel_shape": [3], "strides": [2], "dilations": [2], "ceil_mode": 1, "count_include_pad": 1}
    assert run("AveragePool", np.ones((1, 1, 7), F32), **window)[0].ravel().tolist() == [1, 1]
    with pytest.raises(onnx2cann.Error, match="disagree on the divisor"):
        run("AveragePool", np.ones((1, 1, 8), F32), **window)


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool"])
@pytest.mark.parametrize("opset", [7, 8, 10, 11, 12, 19])
def test_older_opsets_mean_the_same(op, opset):
    assert_matches_onnxruntime(*node_model(op, [random_array((2, 2, 5, 6))], opset=opset, pads=[1, 0, 0, 1], **HALVING))


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
def test_an_empty_batch_stays_empty(op):
    assert run(op, np.zeros((0, 2, 4, 4), F32), **HALVING)[0].shape == (0, 2, 2, 2)


@pytest.mark.parametrize(
    ("attributes", "reason"),
    [
        ({"kernel_shape": [2]}, "'kernel_shape' needs 2 values"),
        ({"kernel_shape": [2, 2], "strides": [0, 1]}, "'strides' needs 2 values above 0"),
        ({"kernel_shape": [2, 2], "pads": [1, 1]}, "'pads' needs 4 values"),
        ({"kernel_shape": [2, 2], "auto_pad": "SAME"}, "'SAME' is unknown"),
        ({"kernel_shape": [9, 2]}, "a window of 9 does not fit"),
        ({"kernel_shape": [2, 2], "pads": [2, 0, 0, 0]}, "nothing but padding"),
        ({"kernel_shape": [1, 1], "strides": [4, 4], "auto_pad": "SAME_UPPER"}, "a padding of -3"),
    ],
)
def test_senseless_windows_are_refused(attributes, reason):
    with pytest.raises(onnx2cann.Error, match=reason):
        run("MaxPool", random_array((1, 1, 8, 8)), **attributes)
