from math import prod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onnx2cann
from tests.support import SOCS, assert_matches_onnxruntime, calls_of, names, node_model, parse_model, random_array

HALVING = {"kernel_shape": [2, 2], "strides": [2, 2]}


def pool_and_unpool(shape, kernel=2, stride=2, output_shape=None, outputs="float[] y"):
    rank = len(shape) - 2
    window = f"<kernel_shape = {[kernel] * rank}, strides = {[stride] * rank}>"
    text = f"""g (float{list(shape)} x) => ({outputs}) {{
        pooled, indices = MaxPool{window}(x)
        y = MaxUnpool{window}(pooled, indices{", size" if output_shape else ""})
    }}"""
    return parse_model(text, **({"size": output_shape} if output_shape else {}))


@pytest.mark.parametrize("planes", [(1, 1), (2, 3)])
@pytest.mark.parametrize(
    ("plane", "calls"),
    [
        ((9,), ["aclnnMaxPool2dWithIndices", "aclnnMaxUnpool2d"]),
        ((7, 6), ["aclnnMaxPool2dWithIndices", "aclnnMaxUnpool2d"]),
        ((4, 5, 6), ["aclnnMaxPool3dWithArgmax", "aclnnMaxUnpool3d"]),
    ],
)
def test_a_pool_feeds_an_unpool_without_index_arithmetic(planes, plane, calls):
    model = pool_and_unpool(planes + plane, output_shape=planes + plane)
    assert names(assert_matches_onnxruntime(model, tolerance=0)) == calls


@pytest.mark.parametrize("soc", SOCS)
def test_indices_can_also_leave_as_an_output(soc):
    model = pool_and_unpool((2, 3, 7, 9), kernel=3, outputs="float[] y, int64[] indices")
    assert_matches_onnxruntime(model, tolerance=0, soc=soc)


@pytest.mark.parametrize("output_shape", [(2, 3, 7, 7), (2, 3, 4, 9)])
def test_indices_count_over_an_output_of_another_shape(output_shape):
    assert_matches_onnxruntime(pool_and_unpool((2, 3, 6, 6), output_shape=output_shape), tolerance=0)


@given(st.lists(st.integers(1, 3), min_size=3, max_size=5), st.sampled_from(SOCS), st.integers(0, 2), st.data())
def test_indices_that_arrive_as_an_input_may_point_anywhere(shape, soc, extra, data):
    kernel, strides = ([data.draw(st.integers(low, 3)) for _ in shape[2:]] for low in (2, 1))
    pads = [data.draw(st.integers(0, k - 2)) for k in kernel] + [data.draw(st.integers(0, 1))] * len(kernel)
    columns = zip(shape[2:], kernel, strides, pads, pads[len(kernel) :])
    size = shape[:2] + [(n - 1) * s + k - before - after + extra for n, k, s, before, after in columns]
    indices = np.random.default_rng(0).integers(prod(size), size=shape)
    inputs = [random_array(shape), indices] + [np.array(size)] * bool(extra)
    model = node_model("MaxUnpool", inputs, constants=[2], kernel_shape=kernel, strides=strides, pads=pads)
    assert_matches_onnxruntime(*model, tolerance=0, soc=soc)


def test_an_output_smaller_than_the_input_is_scattered():
    indices = np.array([[[0, 1, 1, 2]]])
    model = node_model("MaxUnpool", [np.float32([[[5, 7, 7, 6]]]), indices], kernel_shape=[2], pads=[1, 1])
    assert_matches_onnxruntime(*model, tolerance=0)


def test_a_chip_without_unpooling_uses_listed_calls():
    model = node_model("MaxUnpool", [random_array((1, 2, 1, 1)), np.reshape([6, 1], (1, 2, 1, 1))], **HALVING)
    assert names(assert_matches_onnxruntime(*model, soc="Ascend310P3", strict=True))[-1] == "aclnnInplacePut"


@pytest.mark.parametrize("soc", SOCS)
@pytest.mark.parametrize("index", [-1, 8])
def test_an_index_out_of_range_is_an_error(index, soc):
    model, feeds = node_model("MaxUnpool", [random_array((1, 2, 1, 1)), np.full((1, 2, 1, 1), index)], **HALVING)
    with pytest.raises(onnx2cann.Error, match=f"'node'.*index {index} is out of range"):
        onnx2cann.compile(model, soc=soc).run(feeds)


def test_an_empty_input_needs_no_unpooling():
    shape = (0, 2, 3, 3)
    model, feeds = node_model("MaxUnpool", [random_array(shape), np.zeros(shape, np.int64)], **HALVING)
    program = onnx2cann.compile(model)
    assert program.run(feeds)["y0"].shape == (0, 2, 6, 6)
    assert "aclnnMaxUnpool2d" not in names(calls_of(program))


def test_indices_of_another_shape_are_refused():
    model, _ = node_model("MaxUnpool", [random_array((1, 1, 2, 2)), np.zeros((1, 1, 2, 3), np.int64)], **HALVING)
    with pytest.raises(onnx2cann.Error, match="indices of that shape"):
        onnx2cann.compile(model)
