"""Buffer merging and the memory plan."""

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import onnx2cann
from onnx2cann.compiler.module import Variant
from onnx2cann.compiler.optimise.memory_plan import MemoryPlan, live_bytes
from onnx2cann.compiler.optimise.verify_plan import verify_plan
from onnx2cann.compiler.run.simulate.machine import Machine
from onnx2cann.lowering.ops.activations import Sigmoid
from onnx2cann.models import unet, yolo
from tests.support import SOCS, assert_matches_onnxruntime, names, oracle, parse_model, random_feeds

JOIN = """g (float[{n},4,3] x) => (y) {{
    a = Softmax(x)  left, right = Split<axis = 1, num_outputs = 2>(a)  b = Softmax(right)
    y = Concat<axis = {axis}>({pieces})
}}"""


@pytest.mark.parametrize(
    ("n", "axis", "pieces", "soc", "joining"),
    [
        (1, 1, "left, right, b", "Ascend910B4", []),
        (1, 1, "a, x, b", "Ascend910B4", ["aclnnInplaceCopy"]),
        (1, 1, "right, left, b", "Ascend910B4", ["aclnnCat"]),
        (2, 1, "a, b", "Ascend910B4", ["aclnnCat"]),
        (1, 2, "left, b", "Ascend910B4", ["aclnnCat"]),
        (1, 1, "a, b", "Ascend310P3", ["aclnnCat"]),
    ],
)
def test_producers_write_into_a_concat_only_where_that_saves_work(n, axis, pieces, soc, joining):
    calls = assert_matches_onnxruntime(parse_model(JOIN.format(n=n, axis=axis, pieces=pieces)), soc=soc)
    assert names(calls) == ["aclnnSoftmax", "aclnnSoftmax", *joining]


def test_transposes_merge_into_one_view():
    model = parse_model("""g (float[2,3,4] x) => (y) {
        a = Transpose<perm = [1, 2, 0]>(x)  b = Transpose<perm = [2, 0, 1]>(a)  y = Relu(b) }""")
    [call] = assert_matches_onnxruntime(model)
    assert call.op.x.is_contiguous


@st.composite
def random_graphs(draw):
    """Splits, joins and in-place candidates, wired at random."""
    batch, channels, lines = draw(st.sampled_from([1, 1, 1, 2])), {"x": 4}, []
    for number in range(draw(st.integers(1, 14))):
        recent = st.sampled_from([*channels, *list(channels)[-2:] * 3])
        kinds = st.sampled_from(["unary", "unary", "add", "split", "join", "join", "turn"])
        kind, x, y = draw(kinds), draw(recent), f"v{number}"
        channels[y] = channels[x]
        if kind == "join":
            pieces = [x, *draw(st.lists(recent, min_size=1, max_size=2))]
            lines.append(f"{y} = Concat<axis = 1>({', '.join(pieces)})")
            channels[y] = sum(channels[piece] for piece in pieces)
        elif kind == "split" and channels[x] % 2 == 0:
            lines.append(f"{y}, w{number} = Split<axis = 1, num_outputs = 2>({x})")
            channels[y] = channels[f"w{number}"] = channels[x] // 2
        elif kind == "add":
            other = draw(st.sampled_from([name for name in channels if name != y and channels[name] == channels[x]]))
            lines.append(f"{y} = {draw(st.sampled_from(['Add', 'Sub']))}({x}, {other})")
        elif kind == "turn":
            lines.append(f"{y} = Transpose<perm = [0, 1, 3, 2]>({x})")
        else:
            lines.append(f"{y} = {draw(st.sampled_from(['Relu', 'Sigmoid', 'Neg', 'Softmax']))}({x})")
    outputs = {y, *draw(st.lists(st.sampled_from(list(channels)[1:]), max_size=2))}
    return parse_model(f"g (float[{batch},4,3,3] x) => ({', '.join(sorted(outputs))}) {{ {' '.join(lines)} }}")


@settings(max_examples=500)
@given(random_graphs(), st.sampled_from([*SOCS, *["Ascend910B4"] * 6]))
def test_random_graphs_get_sound_plans(model, soc):
    assert_matches_onnxruntime(model, soc=soc)
    module = onnx2cann.compile(model, soc=soc)._module
    [variant] = module.variants
    verify_plan(variant.routine, variant.plan, module.chip)
    assert variant.plan.arena_bytes >= max(live_bytes(variant.routine), default=0)


def test_an_in_place_twin_that_the_chip_refuses_is_not_used(monkeypatch):
    model = parse_model("g (float[4] x) => (y) { s = Softmax(x)  y = Sigmoid(s) }")
    assert names(assert_matches_onnxruntime(model))[-1] == "aclnnInplaceSigmoid"
    monkeypatch.setattr(Sigmoid, "check", lambda op, c: c.require(op.api is op.plain_api, "is refused"))
    assert names(assert_matches_onnxruntime(model))[-1] == "aclnnSigmoid"


def test_an_overlap_is_rejected_by_the_verifier_and_shows_in_the_simulator():
    model = unet(16, 2)
    module, feeds = onnx2cann.compile(model)._module, random_feeds(model)
    [variant] = module.variants
    stacked = MemoryPlan(dict.fromkeys(variant.plan.offsets, 0), variant.plan.arena_bytes)
    with pytest.raises(ValueError, match="overwritten"):
        verify_plan(variant.routine, stacked, module.chip)
    got = Machine(Variant(variant.routine, stacked), module.chip).run(feeds)["logits"]
    assert not np.allclose(got, oracle(model, feeds)["logits"], atol=1e-3)


@pytest.mark.parametrize(("build", "calls"), [(lambda: yolo(640), 150), (lambda: unet(256), 45)])
def test_programs_are_lean(build, calls):
    description = onnx2cann.compile(build()).describe()
    assert len(description["calls"]) <= calls and description["arena_bytes"] <= 14e6


FREE = parse_model(
    "g (float[N,2,H,W] x) => (y) { c = Conv(x, w)  y = Relu(c) }", w=np.arange(54, dtype="f4").reshape(3, 2, 3, 3)
)


def test_several_shapes_share_one_file_and_its_weights(cli):
    onnx.save(FREE, "m.onnx")
    assert cli("compile", "m.onnx", "--dynamic-batch-size", "1,2", "--dynamic-image-size", "4,5;6,6").status == 0
    program = onnx2cann.load("m.cann")
    assert program.describe()["weight_bytes"] == 54 * 4
    for shape in ((1, 2, 4, 5), (2, 2, 6, 6)):
        feeds = {"x": np.arange(np.prod(shape), dtype="f4").reshape(shape)}
        np.testing.assert_array_equal(program.run(feeds)["y"], oracle(FREE, feeds)["y"])
    with pytest.raises(onnx2cann.Error, match=r"x:3,2,6,6(.|\n)*takes x:1,2,4,5(.|\n)*takes x:2,2,6,6"):
        program.run({"x": np.zeros((3, 2, 6, 6))})


def test_several_shapes_need_free_dimensions():
    with pytest.raises(onnx2cann.Error, match="free first dimension"):
        onnx2cann.compile(unet(16, 2), dynamic_batch_size=[1, 2])
    assert onnx2cann.compile(FREE, dynamic_image_size=[(4, 4)]).describe()["inputs"][0]["shape"] == [1, 2, 4, 4]
    with pytest.raises(onnx2cann.Error, match="--input-shape x:-1,2,1,1"):
        onnx2cann.compile(FREE, dynamic_batch_size=[1, 2])
    program = onnx2cann.compile(FREE, input_shapes={"x": (-1, 2, 4, 4)}, dynamic_batch_size=[1, 3])
    assert program.describe()["other_shapes"][0]["inputs"][0]["shape"] == [3, 2, 4, 4]
