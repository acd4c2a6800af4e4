import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onnx2cann
from tests.lowering.rules.movement import assert_refused, axes_of, ints, lowered, socs, tensors
from tests.support import assert_close, assert_matches_onnxruntime, node_model, parse_model, random_array

X = random_array((1, 2, 3, 4))


@given(st.data(), tensors(dtypes=(np.float32, np.float16, np.uint16, bool)), socs)
def test_concat(data, x, soc):
    axis, lengths = data.draw(axes_of(x)), data.draw(st.lists(st.integers(0, 3), min_size=1, max_size=4))
    pieces = [random_array(x.take([0] * n, axis).shape, x.dtype, seed) for seed, n in enumerate(lengths)]
    lowered("Concat", pieces, (1,), soc, axis=axis)


@given(st.data(), tensors(dtypes=(np.float32, np.int64)), socs)
def test_tile(data, x, soc):
    lowered("Tile", [x, ints(*(data.draw(st.sampled_from([1, 2, 1, 3, 0])) for _ in x.shape))], (1,), soc)


@given(st.data(), tensors(dtypes=(np.float32, np.int32)), socs, st.sampled_from(["constant", "reflect", "edge"]))
def test_pad_crops_and_then_pads(data, x, soc, mode):
    axes = data.draw(st.lists(axes_of(x), min_size=1, unique_by=lambda axis: axis % x.ndim))
    crops = [data.draw(st.integers(0, x.shape[axis] - 1)) for axis in axes]
    most = [x.shape[axis] - crop - 1 if mode == "reflect" else 5 for axis, crop in zip(axes, crops)]
    before = [-crop or data.draw(st.integers(0, n)) for crop, n in zip(crops, most)]
    pads = ints(*before, *(data.draw(st.integers(0, n)) for n in most))
    constants = (1, 2, 3) if data.draw(st.booleans()) else (1, 3)
    lowered("Pad", [x, pads, x.dtype.type(3), ints(*axes)], constants, soc, mode=mode)


@pytest.mark.parametrize("mode", ["reflect", "wrap"])
def test_pads_longer_than_the_axis_go_round_again(mode):
    model, feeds = node_model("Pad", [X, ints(2, 0, 7, 1, 0, 5, 0, 9)], (1,), mode=mode)
    want = np.pad(X, [(2, 0), (0, 5), (7, 0), (1, 9)], mode)
    assert_close(onnx2cann.compile(model).run(feeds)["y0"], want, 0)


@pytest.mark.parametrize(
    ("mode", "call"),
    [("constant", "aclnnConstantPadNd"), ("reflect", "aclnnReflectionPad2d"), ("edge", "aclnnReplicationPad2d")],
)
def test_padding_an_image_is_one_call(mode, call):
    assert lowered("Pad", [X], mode=mode, pads=[0, 0, 1, 2, 0, 0, 0, 3], opset=10) == [call]


@pytest.mark.parametrize("operands", ["rows, empty", "empty, rows"])
def test_an_empty_constant_adds_its_length_along_the_axis(operands):
    text = f"""g (float[2,2] x, bool[2] wanted) => (int64[2] y) {{
        rows = Compress<axis=0>(x, wanted)  joined = Concat<axis=1>({operands})  y = Shape(joined) }}"""
    feeds = {"x": np.ones((2, 2), np.float32), "wanted": np.zeros(2, bool)}
    assert_matches_onnxruntime(parse_model(text, empty=np.zeros((0, 3), np.float32)), feeds)


def test_an_empty_tensor_can_be_padded():
    assert lowered("Pad", [X[:, :0], ints(0, 1, 0, 0, 0, 2, 0, 1), np.float32(2)], (1, 2)) == ["aclnnConstantPadNd"]


def test_tiling_avoids_unlisted_calls_when_asked():
    assert "aclnnIndex" in lowered("Tile", [X, ints(1, 2, 1, 3)], (1,), "Ascend310B4", strict=True)


def test_nonsense_is_refused():
    assert_refused("cannot be joined", "Concat", [X, X[..., 1:]], axis=1)
    assert_refused("a count of 0 or more", "Tile", [X, ints(2)], (1,))
    assert_refused("two pads for each", "Pad", [X, ints(1, 1)], (1,))
    assert_refused("crop more", "Pad", [X, ints(0, -2, 0, 0, 0, -1, 0, 0)], (1,))
    assert_refused("no elements to pad with", "Pad", [X[:0], ints(1, 0, 0, 0, 0, 0, 0, 0)], (1,), mode="edge")
