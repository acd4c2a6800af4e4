"""Reshape to a shape that only a run knows, against onnxruntime."""

from itertools import product

import numpy as np
import pytest

import onnx2cann
from tests.lowering.rules.detection import DEVICES
from tests.support import SOCS, assert_close, assert_matches_onnxruntime, oracle, parse_model, random_array


@pytest.mark.parametrize("allowzero", [0, 1])
@pytest.mark.parametrize("tail", [[], [-1], [2]])
def test_every_small_shape_is_right_or_refused_as_by_onnxruntime(allowzero, tail):
    text = f"""g (float[3,4] x, int64[2] s) => (y) {{
        t = Concat<axis=0>(s, tail)  r = Reshape<allowzero={allowzero}>(x, t)  y = Softmax(r) }}"""
    model = parse_model(text, tail=np.array(tail, np.int64))
    program = onnx2cann.compile(model)
    for shape in product([-2, -1, 0, 1, 2, 3, 4, 12, 2**40], repeat=2):
        feeds = {"x": random_array((3, 4)), "s": np.array(shape)}
        try:
            want = oracle(model, feeds)["y"]
        except Exception:  # its errors share no narrower base
            with pytest.raises(onnx2cann.Error, match="new shape"):
                program.run(feeds)
        else:
            assert_close(program.run(feeds)["y"], want)


@pytest.mark.parametrize("device", DEVICES)
def test_the_product_of_the_lengths_is_bounded(device, tmp_path):
    model = parse_model(
        """g (float[600,500] x, int64[3] s) => (y, z) {
        r = Reshape(x, s)  t = Transpose<perm=[2,0,1]>(r)  y = Sigmoid(t)  z = ReduceMax(r, one) }""",
        one=[1],
    )
    onnx2cann.compile(model).save(tmp_path / "bounded.cann")
    program = onnx2cann.load(tmp_path / "bounded.cann")
    assert program.describe()["arena_bytes"] < 4 * 600 * 500 * 4
    for shape in ([1, 1, -1], [-1, 1, 1], [0, 50, 10], [30, -1, 100]):
        feeds = {"x": random_array((600, 500)), "s": np.array(shape)}
        got = program.run(feeds, device)
        for name, want in oracle(model, feeds).items():
            assert_close(got[name], want)


@pytest.mark.parametrize("soc", SOCS)
def test_a_mask_that_is_resized_to_its_box_and_reshaped(soc):
    text = """g (float[3,5] x, float[2] box) => (y) {
        n = Cast<to=7>(box)  r = Resize<mode="linear">(x, , , n)
        s = Concat<axis=0>(n, one)  t = Reshape(r, s)  y = Sigmoid(t) }"""
    feeds = {"x": random_array((3, 5)), "box": np.array([6, 10], np.float32)}
    assert_matches_onnxruntime(parse_model(text, one=[1]), feeds, soc=soc)


def test_a_counted_length_of_zero_that_would_copy_the_input_s_is_refused():
    text = """g (float[2,3,4] all, bool[3] keep) => (y) {
        x = Compress<axis=1>(all, keep)  n = Shape<start=1, end=2>(x)
        s = Concat<axis=0>(n, rest)  y = Reshape(x, s) }"""
    model = parse_model(text, rest=[-1])
    feeds = {"all": random_array((2, 3, 4)), "keep": np.array([True, False, True])}
    assert_matches_onnxruntime(model, feeds)
    feeds["keep"][:] = False
    assert oracle(model, feeds)["y"].shape == (2, 0)
    with pytest.raises(onnx2cann.Error, match="allowzero=1"):
        onnx2cann.compile(model).run(feeds)
