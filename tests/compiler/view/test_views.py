import re
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import onnx
import pytest

import onnx2cann
from onnx2cann.compiler.view.diagram import Box, diagram
from onnx2cann.compiler.view.export import export_onnx
from onnx2cann.compiler.view.layout import lay_out
from onnx2cann.compiler.view.text import summary
from onnx2cann.models import BUILDERS, segnet, unet
from tests.support import parse_model, random_array

MARKUP = '/down0/</script><b id="x">&"\\'


@pytest.fixture(autouse=True)
def model_file(cli):
    model = unet(32, 4)
    model.graph.node[1].name = MARKUP
    onnx.save(model, "m.onnx")


def test_the_summary_and_the_filter(cli):
    text = cli("inspect", "m.onnx").out
    assert "not a measurement" in text and "costliest calls" in text
    text = cli("inspect", "m.onnx", "--node", "/up0/Con", "--level", "l0").out
    assert text.count(" = aclnn") == 3 and "cores x" in text and "Concat /up0/Concat needs no copy" in text
    assert "did you mean" in cli("inspect", "m.onnx", "--node", "/upp0/Conv").err


def test_the_estimate_is_the_sum_of_its_calls():
    description = onnx2cann.compile("m.onnx").describe()
    total = description["estimate"]
    assert 0 < total["floor_seconds"] < total["seconds"] == sum(c["estimate"]["seconds"] for c in description["calls"])


@pytest.mark.parametrize(("soc", "calibrated"), [("Ascend310P3", True), ("Ascend310P1", False), ("Ascend910B4", False)])
def test_every_view_gives_the_time_of_the_om_and_says_if_it_is_uncalibrated(cli, soc, calibrated):
    total = onnx2cann.compile("m.onnx", soc, "fp16").describe()["estimate"]
    assert 0 < total["om_seconds"] < total["seconds"] and total["om_calibrated"] is calibrated
    flags = ("m.onnx", "--soc", soc, "--precision", "fp16")
    cli("inspect", *flags, "-o", "m.html")
    for text in (cli("inspect", *flags).out, Path("m.html").read_text()):
        assert f"estimated {total['om_seconds'] * 1e6:.1f} us as a fused .om" in text
        assert ("uncalibrated" in text) is not calibrated


def test_the_graph_after_each_pass_and_what_it_changed(cli):
    onnx.save(parse_model("g (float[2,2] x) => (y) { s = Sigmoid(x)  m = Mul(x, s)  y = Relu(m) }"), "s.onnx")
    assert (
        "applied 1 fuse_silu\n  removed 1 Sigmoid, 1 Mul\n  added 1 Swish" in cli("inspect", "s.onnx", "--passes").out
    )
    assert "%m = Swish(%x) : float32[2,2]" in cli("inspect", "s.onnx", "--after", "fuse").out
    assert "= aclnnRelu(" in cli("inspect", "s.onnx", "--after", "lower").out
    assert "choose from parse, resolve" in cli("inspect", "s.onnx", "--after", "nothing").err


@pytest.mark.parametrize("level", ["aclnn", "l0"])
def test_svg_and_dot_hold_names_as_text(cli, level):
    texts = [
        element.text
        for element in ElementTree.fromstring(cli("inspect", "m.onnx", "--format", "svg", "--level", level).out).iter()
    ]
    assert MARKUP in texts and ("TransData" in texts) == (level == "l0")
    dot = cli("inspect", "m.onnx", "--format", "dot", "--level", level).out.splitlines()[2:-1]
    statement = r'  n\d+ (-> n\d+( \[style=dashed\])?|\[label="([^"\\]|\\.)*", fillcolor="#\w+"\]);'
    assert len(dot) > 90 and all(re.fullmatch(statement, line) for line in dot)


@pytest.mark.parametrize("name", BUILDERS)
def test_boxes_never_overlap_and_the_onnx_form_passes_the_checker(cli, name):
    onnx.save(BUILDERS[name](64), "b.onnx")
    program = onnx2cann.compile("b.onnx")
    for level in ("aclnn", "l0"):
        places = sorted(lay_out(diagram(program._module, level)).places, key=lambda place: (place.layer, place.x))
        for a, b in pairwise(places):
            assert a.x + a.width / 2 < b.x - b.width / 2 if a.layer == b.layer else a.y + a.height < b.y
    assert cli("inspect", "b.onnx", "-o", "calls.onnx").status == 0
    onnx.checker.check_model(exported := onnx.load("calls.onnx"), full_check=True)
    calls = [node.op_type for node in exported.graph.node if node.op_type != "View"]
    assert calls == [call["op"] for call in program.describe()["calls"]]


def test_work_on_weights_is_drawn_beside_the_step_that_reads_it():
    boxes = diagram(onnx2cann.compile(segnet(16, 4))._module, "l0")
    places = lay_out(boxes).places
    convolutions = [(box, place) for box, place in zip(boxes, places) if box.lines[0] == "Conv2D"]
    assert all(places[source].layer == place.layer - 1 for box, place in convolutions for source in box.sources)
    assert len(convolutions) == 13 and int(lay_out(boxes).view_box.split()[2]) < 1000


def test_skips_and_indices_are_arrows():
    boxes = diagram(onnx2cann.compile(unet(32, 4))._module)
    assert sum(len(box.sources) == 2 for box in boxes) == 4
    unpools = [box for box in diagram(onnx2cann.compile(segnet(16, 4))._module) if "Unpool" in box.lines[0]]
    assert [list(box.sources.values()) for box in unpools] == [[False], [False, True], [False, True]]
    assert all("ZerosLike -> ScatterElements" in box.lines[3] for box in unpools)


def test_a_drawing_gives_a_chinese_character_the_width_of_two_letters():
    chinese, latin = lay_out([Box("cube", ["卷积层"]), Box("cube", ["Conv_1"])]).places
    assert chinese.width == latin.width


def test_the_summary_of_several_shapes_says_which_it_is_about(cli):
    onnx.save(parse_model("g (float[N,4] x) => (y) { y = Relu(x) }"), "n.onnx")
    assert "times here are for x: f32[1,4]" in cli("inspect", "n.onnx", "--dynamic-batch-size", "1,8").out


def test_a_box_in_a_loop_has_the_time_of_all_its_runs():
    model = parse_model("""g (float[4] x) => (y) <int64 n = {5000}, bool go = {1}> {
        y = Loop(n, go, x) <body = b (int64 i, bool c, float[4] v) => (bool d, float[4] w) {
            d = Identity(c)  w = Tanh(v)
        }>
    }""")
    program = onnx2cann.compile(model)
    [call] = [call for call in program.describe()["calls"] if "Tanh" in call["op"]]
    [box] = [box for box in diagram(program._module) if "Tanh" in box.lines[0]]
    assert box.lines[2] == f"f32[4], est. {call['estimate']['seconds'] * 1e3:.2f} ms for 5000 runs"


def test_launches_count_the_kernels_that_a_call_hides():
    model = parse_model("g (float[1,4,6,6] x) => (y) { c = Conv(x, w)  y = Relu(c) }", w=random_array((4, 4, 3, 3)))
    program = onnx2cann.compile(model, "Ascend910B4")
    assert program.describe()["estimate"]["launches"] == 5  # three TransData, Conv2D and Relu
    assert "estimated 5 kernel launches in a run" in summary(program._module)


def test_both_branches_of_an_if_lead_to_its_result():
    model = parse_model("""g (float[4] x, bool c) => (y) {
        y = If(c) <then_branch = t () => (float[4] a) { a = Exp(x) },
                   else_branch = e () => (float[4] b) { b = Sin(x) }>
    }""")
    module = onnx2cann.compile(model)._module
    boxes = diagram(module)
    copies = [boxes[source] for source in boxes[-1].sources]
    assert [boxes[source].lines[0] for copy in copies for source in copy.sources] == ["aclnnExp", "aclnnSin"]
    *calls, result = export_onnx(module).graph.node
    assert list(result.input) == [call.output[0] for call in calls if call.op_type == "aclnnInplaceCopy"]
