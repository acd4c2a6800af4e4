import re

import numpy as np
import pytest

import onnx2cann
from tests.support import parse_model, random_array

TEXT = """g (float[N,4,8,8] x) => (y) {
    [scale] s = Div(x, k)  [conv] c = Conv(s, w)  [act] r = Relu(c)  [soft] y = Softmax(r)
}"""


def compiled(path, text=TEXT, **options):
    model = parse_model(text, w=random_array((4, 4, 1, 1)), k=np.float32(255))
    program = onnx2cann.compile(model, **options)
    program.save(path)
    return program.describe()


def microseconds(text, nodes):
    """Returns the change, and the time in A and in B."""
    [line] = [line for line in text.splitlines() if line.endswith(f"  {nodes}")]
    return [float(number) for number in re.findall(r"(\S+) us", line)]


def test_a_keep_list_shows_at_the_node_that_it_names(cli):
    a = compiled("a.cann", precision="fp16")
    b = compiled("b.cann", precision="fp16", keep_dtype=["act"])
    result = cli("diff", "a.cann", "b.cann")
    assert result.status == 0 and "2 of 3 layers differ" in result.out and "scale, conv" not in result.out
    assert re.search(r"  act\n +- aclnnInplaceRelu f16\n +\+ aclnnCast f32, aclnnInplaceRelu f32\n", result.out)
    assert re.search(rf"^calls +{len(a['calls'])} +{len(b['calls'])} ", result.out, re.MULTILINE)
    change = microseconds(result.out, "act")[0] + microseconds(result.out, "soft")[0]
    assert change == pytest.approx((b["estimate"]["seconds"] - a["estimate"]["seconds"]) * 1e6, abs=0.11)


def test_nodes_that_only_one_chip_fuses_are_one_layer(cli):
    a, b = compiled("a.cann", soc="Ascend910B4"), compiled("b.cann", soc="Ascend310P3")
    assert a["calls"][0]["nodes"] == ["scale", "conv"] and b["calls"][0]["nodes"] == ["scale"]
    expected = [1e6 * sum(c["estimate"]["seconds"] for c in calls) for calls in (a["calls"][:1], b["calls"][:2])]
    assert microseconds(cli("diff", "a.cann", "b.cann").out, "scale, conv")[1:] == pytest.approx(expected, abs=0.06)


def test_half_precision_halves_a_layer_s_results(cli):
    text = "g (float[1,250] x) => (y) { a = Exp(x)  [soft] b = Softmax(a)  y = Softmax(b) }"
    compiled("a.cann", text)
    compiled("b.cann", text, precision="fp16")
    assert re.search(r" -500 B +0  soft\n", cli("diff", "a.cann", "b.cann").out)


def test_shapes_are_paired_and_those_left_over_are_named(cli):
    compiled("a.cann", dynamic_batch_size=[1, 2])
    compiled("b.cann", dynamic_batch_size=[2, 4])
    compiled("c.cann", input_shapes={"x": (8, 4, 8, 8)})
    text = cli("diff", "a.cann", "b.cann").out
    assert "For x: f32[2,4,8,8]:" in text and "No node differs" in text
    assert "Only A takes x: f32[1,4,8,8]." in text and "Only B takes x: f32[4,4,8,8]." in text
    assert "The inputs differ: A takes x: f32[1,4,8,8], and B x: f32[8,4,8,8]." in cli("diff", "a.cann", "c.cann").out


def test_another_model_and_a_missing_file_are_refused(cli):
    compiled("a.cann")
    compiled("b.cann", "g (float[2] x) => (y) { [other] y = Relu(x) }")
    for second, cause in (("b.cann", "no ONNX node in common"), ("c.cann", "cannot read c.cann")):
        result = cli("diff", "a.cann", second)
        assert result.status == 2 and cause in result.err
