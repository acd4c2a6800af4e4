import json

import numpy as np
import onnx
import pytest
from PIL import Image

from onnx2cann.compiler.options import Options
from onnx2cann.compiler.pipeline import build
from onnx2cann.errors import LoweringError
from onnx2cann.models import segnet, unet, yolo
from onnx2cann.passes.graph import Graph
from onnx2cann.passes.read.load import load_model
from onnx2cann.passes.write.model import write_model
from tests.fuzz import control_model
from tests.support import SHARED, assert_close, needs_shared, oracle, parse_model, random_array, random_feeds


def after_each_pass(model, **options):
    source, written = load_model(model), {}

    def observe(name, graph, counts):
        if isinstance(graph, Graph):
            written[name] = write_model(graph, source)
            onnx.checker.check_model(written[name], full_check=True)

    build(source, Options(**options), observe)
    assert list(written) == ["parse", "resolve", "fuse", "precision"]
    return written


def assert_round_trips(model, tolerance=1e-5):
    feeds = random_feeds(model)
    want = oracle(model, feeds)
    for output in model.graph.output:  # onnx's checker wants each output's rank
        y = want[output.name]
        element_type = onnx.helper.np_dtype_to_tensor_dtype(y.dtype)
        output.type.CopyFrom(onnx.helper.make_tensor_type_proto(element_type, [None] * y.ndim))
    for written in after_each_pass(model).values():
        got = oracle(written, feeds)
        assert list(got) == list(want)
        for name in want:
            assert_close(got[name], want[name], tolerance)


@pytest.mark.parametrize("make", [lambda: yolo(64), lambda: unet(32, 4), segnet, control_model])
def test_our_own_models_compute_the_same_after_every_pass(make):
    assert_round_trips(make())


@pytest.mark.parametrize(
    ("opset", "nodes"),
    [
        (9, "y = Softmax<axis = 1>(x)"),
        (9, "r = Relu(x)  y = Clip<min = 0.2>(r)"),
        (9, "r = Relu(x)  y = Pad<pads = [0, 0, 1, 0, 0, 0, 2, 1], value = 3.0>(r)"),
        (9, "s = Constant<value = float[4] {1, 1, 2, 3}>()  y = Upsample(x, s)"),
        (10, "s = Constant<value = float[4] {1, 1, 0.6, 1.7}>()  y = Resize(x, s)"),
        (11, "a, b = Split<axis = 1>(x)  y = Sub(a, b)"),
        (11, "y = ReduceMean<axes = [2]>(x)"),
        (13, "s = Shape(x)  c = ConstantOfShape<value = float[1] {2}>(s)  y = Max(x, c)"),
        (13, "y = Identity(x)"),
        (
            13,
            """m = ReduceMean<axes = [-1]>(x)  d = Sub(x, m)  q = Mul(d, d)  v = ReduceMean<axes = [-1]>(q)
            e = Constant<value = float {0.001}>()  a = Add(v, e)  r = Sqrt(a)  y = Div(d, r)""",
        ),
        (
            11,
            """top = ReduceMax<keepdims = 0>(x)  zero = Constant<value = float {0}>()  c = Greater(top, zero)
            y = If<then_branch = t () => (float[1,4,5,6] z) { z = Softmax<axis = 1>(x) },
                   else_branch = e () => (float[1,4,5,6] z) { z = Identity(x) }>(c)""",
        ),
    ],
)
def test_old_opsets_and_fused_forms_are_written_as_valid_onnx(opset, nodes):
    assert_round_trips(parse_model(f"g (float[1,4,5,6] x) => (y) {{ {nodes} }}", opset))


def test_functions_are_inlined_with_their_arguments():
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 13, "own" : 1]>
        g (float[5] x) => (float[5] y) { [call] y = own.Leak<slope = 0.3>(x) }
        <domain: "own", opset_import: ["" : 13]> Leak <slope> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }""")
    assert_round_trips(model)


NET = parse_model(
    """g (float[1,4,8,8] x) => (float[1,8,6,6] y) <float half = {0.5}> {
        [conv] c = Conv(x, w)  [scale] h = Mul(c, half)  [gate] s = Sigmoid(h)  [silu] a = Mul(h, s)
        [soft] y = Softmax(a) }""",
    w=random_array((8, 4, 3, 3)),
)


def test_nodes_keep_the_users_names_and_precision_shows_as_casts():
    written = after_each_pass(NET, precision="mixed")
    assert [node.name for node in written["parse"].graph.node] == ["conv", "scale", "gate", "silu", "soft"]
    nodes = written["precision"].graph.node
    assert [node.op_type for node in nodes] == ["Cast", "Cast", "Conv", "Cast", "Swish", "Softmax"]
    assert [(node.name, node.doc_string) for node in nodes if node.op_type != "Cast"] == [
        ("conv", "conv, scale"),
        ("silu", "gate, silu"),
        ("soft", "soft"),
    ]
    feeds = random_feeds(NET)
    assert_close(oracle(written["precision"], feeds)["y"], oracle(NET, feeds)["y"], 5e-3)


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_a_mix_of_types_that_onnx_lacks_goes_through_float32(precision):
    model = parse_model("""g (float[1,2,6,6] x, float[1,4] boxes) => (float[1,2,1,1] y) <int64[1] batch = {0}> {
        y = RoiAlign(x, boxes, batch) }""")
    written = after_each_pass(model, precision=precision)["precision"]
    feeds = {"x": random_array((1, 2, 6, 6)), "boxes": np.float32([[0.5, 1, 4, 5]])}
    assert_close(oracle(written, feeds)["y"], oracle(model, feeds)["y"], 0.05)


def test_a_model_that_cannot_be_lowered_is_still_written():
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 11, "own" : 1]>
        g (float[2,3] x) => (float[2,3] y) { a = own.Unknown(x)  y = Softmax(a) }""")
    source, written = load_model(model), []
    with pytest.raises(LoweringError):
        build(source, Options(), lambda name, graph, counts: written.append(write_model(graph, source)))
    onnx.checker.check_model(written[-1])
    assert [node.domain for node in written[-1].graph.node if node.op_type == "Unknown"] == ["own"]


def test_an_operator_without_a_rule_keeps_its_types_in_reduced_precision():
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 17, "com.microsoft" : 1]>
        g (float[2,3] x) => (float[2,3] y) <float[3] w = {1, 2, 3}> {
            a = Relu(x)  b = com.microsoft.SkipSimplifiedLayerNormalization(a, x, w)
            y = com.microsoft.SkipSimplifiedLayerNormalization(b, a, w) }""")
    source, written = load_model(model), []
    with pytest.raises(LoweringError):
        build(source, Options(precision="fp16"), lambda name, graph, counts: written.append(write_model(graph, source)))
    feeds = random_feeds(model)
    assert_close(oracle(written[-1], feeds)["y"], oracle(model, feeds)["y"], 5e-3)


def photo_feeds(path):
    """The corpus's first photo as the model's input, repeated along a batch or a depth."""
    entry = next(e for e in json.loads((SHARED / "corpus/manifest.json").read_text()) if e["file"] == path.name)
    [(name, shape)] = entry["inputs"].items()
    channels_last = entry["layout"] == "NHWC"
    height, width = shape[1:3] if channels_last else shape[-2:]
    photo = Image.open(SHARED / f"corpus/images/{entry['photos'][0]}.png").resize((width, height))
    pixels = np.asarray(photo.convert("RGB" if 3 in shape else "L"), np.float32).reshape(height, width, -1)
    pixels = pixels if channels_last else pixels.transpose(2, 0, 1)
    low, high = map(float, entry["input_range"].split(".."))
    element_type = onnx.load(path, load_external_data=False).graph.input[0].type.tensor_type.elem_type
    x = np.broadcast_to(low + pixels * (high - low) / 255, shape)
    return {name: x.astype(onnx.helper.tensor_dtype_to_np_dtype(element_type), order="C")}


@needs_shared
@pytest.mark.parametrize("path", sorted(SHARED.glob("corpus/*.onnx")), ids=lambda path: path.stem)
def test_the_corpus_computes_the_same_after_every_pass(path):
    feeds = photo_feeds(path)
    want = oracle(onnx.load(path), feeds)
    written = after_each_pass(path, input_shapes={name: x.shape for name, x in feeds.items()}, precision="fp16")
    for name in ("parse", "resolve", "fuse"):
        for output, got in oracle(written[name], feeds).items():
            assert_close(got, want[output], 1e-2 if got.dtype == np.float16 else 1e-4)
    assert list(oracle(written["precision"], feeds)) == list(want)


def test_inspect_writes_the_graph_after_a_pass(cli):
    onnx.save(NET, "m.onnx")
    assert cli("inspect", "m.onnx", "--after", "fuse", "-o", "fused.onnx").status == 0
    assert [node.op_type for node in onnx.load("fused.onnx").graph.node] == ["Conv", "Swish", "Softmax"]
    late = cli("inspect", "m.onnx", "--after", "lower", "-o", "calls.onnx")
    assert late.status == 2 and "no ONNX graph" in late.err
