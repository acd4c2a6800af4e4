"""A few seeds of each fuzzing target, and what longer runs have found."""

import numpy as np
import pytest

import onnx2cann
from onnx2cann.passes.schema import NEWEST_OPSET
from tests.fuzz import try_seed, with_header
from tests.support import SOCS, node_model, parse_model

MODEL = parse_model("g (float[2] x) => (y) { y = Relu(x) }")


@pytest.mark.parametrize(
    ("target", "seeds"),
    [
        ("model", 300),
        ("program", 60),
        ("options", 1000),
        ("dump", 100),
        ("aipp", 150),
        ("probe", 60),
        ("labels", 100),
        ("settings", 60),
    ],
)
def test_nothing_but_an_error_of_ours_comes_out(target, seeds, tmp_path):
    for seed in range(seeds):
        try_seed(target, seed, tmp_path)


@pytest.mark.parametrize(
    "call",
    [
        lambda: onnx2cann.load(3),
        lambda: onnx2cann.load("a\0b"),
        lambda: onnx2cann.compile("a\0b"),
        lambda: onnx2cann.compile(MODEL, keep_dtype=3),
        lambda: onnx2cann.compile(MODEL, keep_dtype="a\0b"),
        lambda: onnx2cann.compile(MODEL, keep_dtype=[[]]),
        lambda: onnx2cann.compile(MODEL, out_nodes=3),
        lambda: onnx2cann.compile(MODEL, out_nodes=[[]]),
        lambda: onnx2cann.compile(MODEL, dynamic_batch_size=0.5),
        lambda: onnx2cann.compile(MODEL, dynamic_image_size=[3]),
        lambda: onnx2cann.compare(MODEL, against=0.5),
        lambda: onnx2cann.compare(MODEL, tolerance="x"),
    ],
)
def test_an_argument_of_the_wrong_kind(call):
    with pytest.raises(onnx2cann.Error, match="help:"):
        call()


def test_what_could_not_be_loaded_again_is_not_compiled():
    model = parse_model(f"g (float[{2**40},2] x) => (y) {{ y = Shape(x) }}")
    with pytest.raises(onnx2cann.Error, match=r"the input 'x' .* over the limit"):
        onnx2cann.compile(model)


def test_the_estimate_of_a_product_of_empty_matrices():
    model, _ = node_model("MatMul", [np.zeros((2, 3, 0), np.float32), np.zeros((7, 0), np.float32).T])
    for soc in SOCS:
        assert onnx2cann.compile(model, soc).describe()["estimate"]["seconds"] > 0


def test_a_convolution_in_millions_of_strips_is_refused():
    model = parse_model(f"g (float[1,1,{2**31},5] x) => (y) {{ y = Conv(x, w) }}", w=np.ones((1, 1, 3, 3), np.float32))
    with pytest.raises(onnx2cann.Error, match="over 256 strips"):
        onnx2cann.compile(model, "Ascend310P3")


def test_the_calls_for_one_node_are_bounded():
    model = parse_model(f"g (float[2] x) => (y) {{ y = Sum({', '.join(['x'] * 20_002)}) }}")
    with pytest.raises(onnx2cann.Error, match="over 20000 calls"):
        onnx2cann.compile(model)


@pytest.mark.parametrize(
    "body",
    [
        "y = LogCumSumExp(x)",
        "a = ConstantOfShape(n)  b = Expand(one, n)  c = Expand(two, n)  y = Concat<axis=0>(x, a, b, c)",
        "a = Expand(one, n)  b = Concat<axis=0>(x, a)  c = Expand(two, n)  y = Concat<axis=0>(b, c)",
    ],
)
def test_constants_that_each_fit_are_bounded_together(body, monkeypatch):
    constants = {"n": [768], "one": np.float32([1]), "two": np.float32([2])}
    model = parse_model(f"g (float[2048] x) => (y) {{ {body} }}", NEWEST_OPSET, **constants)
    onnx2cann.compile(model)
    monkeypatch.setattr("onnx2cann.lowering.build.folding.MAX_GROWTH_BYTES", 4096)
    with pytest.raises(onnx2cann.Error, match="expanded up to here are over the limit"):
        onnx2cann.compile(model)


def test_a_pool_behind_a_vast_padding_is_refused_at_once():
    model = parse_model(f"g (float[1,1,4] x) => (y) {{ y = MaxPool<kernel_shape=[5], pads=[{2**31},0]>(x) }}")
    with pytest.raises(onnx2cann.Error, match="over the limit"):
        onnx2cann.compile(model)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("y = Cast<to=1>()", "cannot take 0 inputs"),
        ("c = ConstantOfShape(vast)  y = Shape(c)", "over the limit"),
        ("b = Cast<to=2>(x)  y = Unpack<bits=-2>(b, eight)", "Unpack"),
    ],
)
def test_a_malformed_node_in_reduced_precision(body, cause):
    model = parse_model(f"g (float[3] x) => (y) {{ {body} }}", NEWEST_OPSET, vast=[2, 2**63 - 1], eight=8)
    with pytest.raises(onnx2cann.Error, match=cause):
        onnx2cann.compile(model, precision="fp16")


def test_a_stored_scalar_that_does_not_fit_its_tensor(tmp_path):
    model, feeds = node_model("Add", [np.ones(2, np.int8)] * 2)
    onnx2cann.compile(model).save(path := tmp_path / "m.cann")
    path.write_bytes(with_header(path.read_bytes(), lambda h: h["variants"][0]["calls"][0]["args"].__setitem__(2, 999)))
    with pytest.raises(onnx2cann.Error, match="out of bounds for int8"):
        onnx2cann.load(path).run(feeds)


def test_a_kernel_that_runs_out_of_memory(monkeypatch):
    monkeypatch.setattr("onnx2cann.compiler.run.simulate.schedule.prepare", lambda *_: lambda: bytearray(2**62))
    with pytest.raises(onnx2cann.Error, match=r"aclnnRelu .* ran out of memory"):
        onnx2cann.compile(MODEL).run({"x": [1, 2]})
