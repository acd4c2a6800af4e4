import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import onnx2cann
from tests.support import SOCS, assert_close, assert_matches_onnxruntime, calls_of, names, node_model, random_array


def whole_numbers(shapes, dtype=np.float32):
    """Every chip multiplies these exactly, even in float16."""
    return [random_array(shape, np.int8, seed).astype(dtype) for seed, shape in enumerate(shapes)]


@given(mutually_broadcastable_shapes(signature=np.matmul.signature, max_dims=6, max_side=3), st.sampled_from(SOCS))
def test_matmul_of_any_ranks_is_one_product(shapes, soc):
    calls = assert_matches_onnxruntime(*node_model("MatMul", whole_numbers(shapes.input_shapes)), soc=soc)
    lacks_dot = soc == "Ascend310B4" and all(len(shape) == 1 for shape in shapes.input_shapes)
    assert names(calls).count("aclnnMatmul") == (0 if lacks_dot else 1)


@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.int64])
@pytest.mark.parametrize("shapes", [[(4,), (4,)], [(2, 1, 3, 4), (5, 4, 2)]])
def test_types_that_the_cube_lacks_stay_exact(shapes, dtype):
    x, y = whole_numbers(shapes, dtype)
    assert "aclnnMatmul" not in names(assert_matches_onnxruntime(*node_model("MatMul", [x * 4099, y * 1031]), 0))


@given(
    st.booleans(),
    st.booleans(),
    st.sampled_from([1.0, -0.5]),
    st.sampled_from([1.0, 0.0, 2.0]),
    st.sampled_from([(), (1,), (3,), (2, 1), (2, 3)]),
    st.sampled_from([(), (1, 2)]),
    st.sampled_from(SOCS),
)
def test_gemm_is_one_call(trans_a, trans_b, alpha, beta, addend, constants, soc):
    arrays = whole_numbers([(4, 2) if trans_a else (2, 4), (3, 4) if trans_b else (4, 3), addend])
    model = node_model("Gemm", arrays, constants, alpha=alpha, beta=beta, transA=int(trans_a), transB=int(trans_b))
    first, *scaling = assert_matches_onnxruntime(*model, soc=soc)
    assert (first.name, len(scaling)) == (("aclnnAddmm", 0) if beta else ("aclnnMatmul", alpha != 1))


@pytest.mark.parametrize(
    ("shapes", "calls"),
    [([(4,), (4, 3), (3,)], 1), ([(5, 2, 4), (4, 3), (1, 1, 3)], 1), ([(5, 2, 4), (4, 3), (2, 1)], 2)],
)
def test_the_newest_gemm_takes_leading_axes(shapes, calls):
    x, y, addend = arrays = whole_numbers(shapes)
    model, feeds = node_model("Gemm", arrays, opset=29)
    program = onnx2cann.compile(model)
    assert_close(program.run(feeds)["y0"], x @ y + addend)
    assert len(calls_of(program)) == calls


def test_gemm_needs_no_addend():
    assert names(assert_matches_onnxruntime(*node_model("Gemm", whole_numbers([(2, 4), (4, 3)])))) == ["aclnnMatmul"]


def test_integer_gemm_takes_whole_factors_only():
    x, y, addend = arrays = whole_numbers([(2, 4), (4, 3), (3,)], np.int32)
    model, feeds = node_model("Gemm", arrays, alpha=2.0, beta=-3.0)
    assert_close(onnx2cann.compile(model).run(feeds)["y0"], 2 * x @ y - 3 * addend)
    with pytest.raises(onnx2cann.Error, match="is rounded"):
        onnx2cann.compile(node_model("Gemm", arrays, alpha=0.5)[0])


@pytest.mark.parametrize(
    ("op", "shapes", "reason"),
    [
        ("MatMul", [(2, 3), (4, 2)], "inner sizes"),
        ("Gemm", [(2, 3), (2, 3, 2)], "B a matrix"),
        ("Gemm", [(1, 3), (3, 2), (4, 2)], "does not broadcast"),
    ],
)
def test_shapes_that_do_not_fit_are_refused(op, shapes, reason):
    with pytest.raises(onnx2cann.Error, match=reason):
        onnx2cann.compile(node_model(op, whole_numbers(shapes))[0])
