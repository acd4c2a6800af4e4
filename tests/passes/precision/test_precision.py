import numpy as np
import pytest

import onnx2cann
from onnx2cann.lowering.ir.dtypes import BF16, F16
from onnx2cann.models import yolo
from tests.support import assert_close, calls_of, from_torch, oracle, parse_model, random_array, random_feeds, to_torch

W, V = random_array((8, 4, 3, 3)), random_array((6, 5), seed=1)
NET = parse_model(
    """g (float[1,4,8,8] x) => (y) {
        [conv] c = Conv(x, w)  [act] r = Sigmoid(c)  [dense] m = MatMul(r, v)  [soft] y = Softmax(m) }""",
    w=W,
    v=V,
)


def dtypes_by_node(program):
    return {call.nodes[-1]: call.op.outputs[0].dtype.name for call in calls_of(program) if call.name != "aclnnCast"}


@pytest.mark.parametrize(("precision", "dtype"), [("fp16", F16), ("force_fp16", F16), ("bf16", BF16)])
def test_half_precision_sums_in_float32_and_rounds_each_result_as_pytorch_does(precision, dtype):
    torch = pytest.importorskip("torch")
    feeds = random_feeds(NET)
    x, w, v = (to_torch(array.astype(dtype)) for array in (feeds["x"], W, V))
    want = from_torch((torch.nn.functional.conv2d(x, w).sigmoid() @ v).softmax(-1)).astype(np.float32)
    got = onnx2cann.compile(NET, precision=precision).run(feeds)["y"]
    assert got.dtype == np.float32 and np.mean(got == want) > 0.97
    assert np.abs(got - want).max() < np.abs(got - oracle(NET, feeds)["y"]).max()


def test_hf32_rounds_only_the_factors_of_matrix_products():
    model = parse_model("g (float[1,1] x) => (y) <float[1,1] one = {1}> { [product] y = MatMul(x, one) }")
    x = {"x": np.float32([[1 + 2**-11 + 2**-20]])}
    results = [onnx2cann.compile(model, soc, "hf32").run(x)["y"].item() for soc in ("Ascend910B4", "Ascend950PR_9599")]
    assert results == [1 + 2**-11, 1 + 2**-10]
    assert onnx2cann.compile(model, precision="hf32", keep_dtype=["product"]).run(x)["y"] == x["x"]


@pytest.mark.parametrize(("soc", "want"), [("Ascend910B4", np.inf), ("Ascend310B4", 65504), ("Ascend310P3", 65504)])
def test_overflow_follows_the_chip(soc, want):
    model = parse_model("g (float[1] x) => (y) { y = Mul(x, x) }")
    assert onnx2cann.compile(model, soc, "fp16").run({"x": [300]})["y"] == want


@pytest.mark.parametrize(
    "content", [b"act\nOpType::SoftmaxV2\n", b"\xef\xbb\xbfact \r\n\r\nOpType::Softmax", "act\nsoft".encode("utf-16")]
)
def test_a_keep_list_leaves_nodes_in_float32(tmp_path, content):
    (tmp_path / "keep.cfg").write_bytes(content)
    program = onnx2cann.compile(NET, precision="fp16", keep_dtype=tmp_path / "keep.cfg")
    assert dtypes_by_node(program) == {"conv": "float16", "act": "float32", "dense": "float16", "soft": "float32"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "fp16", "keep_dtype": ["dens"]}, "did you mean 'dense'"),
        ({"precision": "force_fp32"}, "same as ATC's"),
        ({"precision": "fp61"}, "not a precision"),
        ({"precision": "bf16", "soc": "Ascend310P3"}, "cannot compute"),
    ],
)
def test_bad_precision_options_are_explained(options, message):
    with pytest.raises(onnx2cann.Error, match=message):
        onnx2cann.compile(NET, **options)


def test_indices_held_as_floats_never_drop():
    model = parse_model("""g (int64[2] label, float[2] box) => (offset, back) <float step = {7680}> {
        f = Cast<to = 1>(label)  scaled = Mul(f, step)  offset = Add(scaled, box)
        far = Add(box, step)  back = Cast<to = 7>(far) }""")
    feeds = {"label": np.array([79, 3]), "box": np.float32([1, 3])}
    got = onnx2cann.compile(model, precision="fp16").run(feeds)
    for name, want in oracle(model, feeds).items():
        assert_close(got[name], want, 0)


def test_mixed_keeps_the_head_and_casts_where_that_is_cheapest():
    program = onnx2cann.compile(yolo(64), precision="mixed")
    dtypes = dtypes_by_node(program)
    assert {dtypes[node] for node in dtypes if "Conv" in node} == {"float16"}
    assert {dtypes[f"/head/{op}"] for op in ("Softmax", "Sub", "Mul", "Sigmoid")} == {"float32"}
    # The image; the joined box logits and the softmax of them; the distances; the joined class logits.
    assert sum(call.name == "aclnnCast" for call in calls_of(program)) == 5
