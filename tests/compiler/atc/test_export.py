import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import onnx2cann
from onnx2cann.compiler.atc import rewrite
from onnx2cann.lowering.rules.recurrent import MAX_UNROLLED_STEPS
from onnx2cann.models import segnet, unet, yolo
from onnx2cann.models.scene import scene_for
from tests.compiler.atc.atc_reading import as_atc_reads_it
from tests.passes.write.test_round_trip import photo_feeds
from tests.support import (
    SHARED,
    assert_close,
    needs_shared,
    node_model,
    oracle,
    parse_model,
    random_array,
    random_feeds,
)


def exported(model, **options):
    with tempfile.TemporaryDirectory() as folder:
        onnx2cann.export(model, folder, **options)
        return onnx.load(Path(folder, "model.onnx"))


def assert_atc_reads_it(model, feeds=None, tolerance=1e-5, want=None, **options):
    feeds = random_feeds(model) if feeds is None else feeds
    written = exported(model, **options)
    onnx.checker.check_model(written, full_check=True)
    got = oracle(as_atc_reads_it(written), feeds)
    for name, y in (want or oracle(model, feeds)).items():
        assert_close(got[name], y, tolerance)
    return written


def assert_atc_reads_the_node(model, feeds):
    """Forms that we refuse, or that onnxruntime reads otherwise than ONNX, are the lowering's tests' concern."""
    try:
        want = onnx2cann.compile(model).run(feeds)
        [assert_close(want[name], y) for name, y in oracle(model, feeds).items()]
    except Exception:
        assume(False)
    assert_atc_reads_it(model, feeds)


def lists(count, low, high):
    return st.lists(st.integers(low, high), min_size=count, max_size=count)


PADDINGS = st.sampled_from(["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])


WINDOWED = st.sampled_from(["MaxPool", "indices", "AveragePool", "LpPool", "Conv", "ConvTranspose"])


@settings(max_examples=120)
@given(st.data(), WINDOWED, st.integers(1, 3))
def test_windows(data, op, axes):
    x, kernel = random_array((2, 2, *data.draw(lists(axes, 5, 8)))), data.draw(lists(axes, 2, 3))
    attributes = {"strides": data.draw(lists(axes, 1, 3)), "auto_pad": data.draw(PADDINGS)}
    if attributes["auto_pad"] == "NOTSET":
        attributes |= {"pads": data.draw(lists(2 * axes, 0, 1)), "dilations": data.draw(lists(axes, 1, 2))}
    if op.startswith("Conv"):
        if op == "ConvTranspose" and data.draw(st.booleans()):
            lengths = (np.array(x.shape[2:]) - 1) * attributes["strides"] + kernel - data.draw(lists(axes, -1, 2))
            attributes = {"strides": attributes["strides"], "output_shape": lengths.tolist()}
        inputs = [x, random_array((2, 2, *kernel)), random_array(2)]
        return assert_atc_reads_the_node(*node_model(op, inputs, (1, 2), **attributes))
    attributes |= {"kernel_shape": kernel, "ceil_mode": data.draw(st.integers(0, 1))}
    if op != "LpPool":
        attributes["count_include_pad" if op == "AveragePool" else "storage_order"] = data.draw(st.integers(0, 1))
    name, outputs = ("MaxPool", 2) if op == "indices" else (op, 1)
    assert_atc_reads_the_node(*node_model(name, [x], outputs=outputs, **attributes))


@settings(max_examples=120)
@given(st.data(), st.sampled_from(["nearest", "linear", "cubic"]), st.sampled_from([1, 2, 2, 2, 3]))
def test_resize(data, mode, axes):
    x = random_array((1, 2, *data.draw(lists(axes, 2, 7))))
    coordinates = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "half_pixel_symmetric"]
    attributes = {"mode": mode, "coordinate_transformation_mode": data.draw(st.sampled_from(coordinates))}
    if mode == "nearest":
        attributes["nearest_mode"] = data.draw(
            st.sampled_from(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
        )
    else:
        attributes |= data.draw(st.sampled_from([{}, {"antialias": 1}, {"cubic_coeff_a": -0.5, "exclude_outside": 1}]))
    if data.draw(st.booleans()):
        targets = [
            np.float32([1, 1, *data.draw(st.lists(st.sampled_from([0.6, 1.7, 2]), min_size=axes, max_size=axes))])
        ]
    else:
        targets = [None, np.array([1, 2, *data.draw(lists(axes, 1, 12))])]
    assert_atc_reads_the_node(*node_model("Resize", [x, None, *targets], (2, 3), **attributes))


X, WHOLE = random_array((2, 4, 3, 5)), random_array((2, 4), np.int64) * 7
DIVISORS = np.array([3, -3, 5, -2])
NODES = {
    "Mod": ("Mod", [WHOLE, DIVISORS], {}),
    "Div": ("Div", [WHOLE, DIVISORS], {}),
    "Gemm": ("Gemm", [X[0, 0], X[0, 1]], {"alpha": 3.0, "transB": 1}),
    "Gelu": ("Gelu", [X], {}),
    "Gelu by tanh": ("Gelu", [X], {"approximate": "tanh"}),
    "Mish": ("Mish", [X], {}),
    "Swish": ("Swish", [X], {"alpha": 1.7, "opset": 24}),
    "Selu": ("Selu", [X], {"alpha": 2.0}),
    "GroupNormalization": ("GroupNormalization", [X, X[0, :, 0, 0], X[1, :, 0, 0]], {"num_groups": 2}),
    "RMSNormalization": ("RMSNormalization", [X, X[0, 0, 0]], {"opset": 23}),
    "InstanceNormalization": ("InstanceNormalization", [X[:, :, 0], X[0, :, 0, 0], X[1, :, 0, 0]], {}),
    "LpNormalization": ("LpNormalization", [X * (X[..., :1] > 0)], {}),
    "GlobalMaxPool": ("GlobalMaxPool", [X[None]], {}),
    "ReduceL2": ("ReduceL2", [X, np.array([1, -1])], {"constants": [1]}),
    "ReduceMax": ("ReduceMax", [X, np.array([2])], {"constants": [1], "keepdims": 0}),
    "ArgMax": ("ArgMax", [X.round()], {"axis": 3, "select_last_index": 1}),
    "Split": ("Split", [X], {"axis": 3, "num_outputs": 2, "outputs": 2}),
    "Pad by axes": ("Pad", [X, np.array([1, 2]), None, np.array([-1])], {"constants": [1, 3], "mode": "reflect"}),
    "Pad around": ("Pad", [X, np.array([0, 0, 1, 2] * 2)], {"constants": [1], "mode": "wrap"}),
    "Transpose": ("Transpose", [X], {}),
    "Clip": ("Clip", [X], {}),
    "DepthToSpace": ("DepthToSpace", [X], {"blocksize": 1}),
    "GatherND": ("GatherND", [X, np.array([[[1, 2]], [[3, -1]]])], {"batch_dims": 1}),
    "Einsum": ("Einsum", [X, X], {"equation": "bchw,bdhw->bdc"}),
    "TopK": ("TopK", [X, np.array([2])], {"constants": [1], "outputs": 2}),
    "GridSample": ("GridSample", [X, X[..., :2] / 2], {}),
    "AffineGrid": ("AffineGrid", [X[:, :2, :, 0], np.array([2, 1, 3, 4])], {"constants": [1]}),
    "LogSoftmax 11": ("LogSoftmax", [X], {"opset": 11}),
    "Upsample 9": ("Upsample", [X, np.float32([1, 1, 2, 2])], {"constants": [1], "opset": 9, "mode": "linear"}),
    "Resize 10": ("Resize", [X, np.float32([1, 1, 0.7, 2])], {"constants": [1], "opset": 10}),
    "GRU": (
        "GRU",
        [X[0], random_array((1, 6, 5)), random_array((1, 6, 2))],
        {"hidden_size": 2, "linear_before_reset": 1},
    ),
    "LpPool": ("LpPool", [X], {"kernel_shape": [2, 2], "auto_pad": "SAME_LOWER"}),
    "MaxPool by columns": (
        "MaxPool",
        [X[..., :3]],
        {"kernel_shape": [2, 2], "strides": [1, 3], "auto_pad": "SAME_UPPER", "storage_order": 1},
    ),
    "IsInf": ("IsInf", [np.float32([1, np.inf, -np.inf])], {"detect_negative": 0}),
    "OneHot": ("OneHot", [np.array([0, -1, 4]), np.array(3), np.float32([2, 5])], {"constants": [1, 2]}),
    "Hardmax 11": ("Hardmax", [X], {"opset": 11}),
    "ScatterND by sums": ("ScatterND", [X, np.array([[1, 2], [-1, 2]]), X[0, :2]], {"reduction": "add"}),
    "Col2Im": ("Col2Im", [X[:, :, 0, :4], np.array([3, 3]), np.array([2, 2])], {"constants": [1, 2]}),
    "RNN": ("RNN", [X[0], random_array((1, 2, 5)), random_array((1, 2, 2))], {"hidden_size": 2}),
    "DeformConv": ("DeformConv", [X, random_array((3, 4, 2, 2)), random_array((2, 8, 2, 4))], {"constants": [1]}),
}


@pytest.mark.parametrize("name", NODES)
def test_each_form_that_atc_loses(name):
    op, inputs, attributes = NODES[name]
    assert_atc_reads_it(*node_model(op, inputs, **attributes))


def test_a_large_pool_is_not_left_to_atcs_padding():
    model, feeds = node_model("MaxPool", [random_array((1, 1, 17, 17)) - 1e6], kernel_shape=[16, 16], pads=[1, 2, 3, 0])
    pool = assert_atc_reads_it(model, feeds).graph.node[-1]
    assert pool.op_type == "MaxPool" and not any(onnx.helper.get_node_attr_value(pool, "pads"))


def test_indices_are_int64_and_count_from_the_start():
    written = assert_atc_reads_it(*node_model("ArgMin", [X], axis=1))
    assert [node.op_type for node in written.graph.node] == ["ArgMin", "Cast"]
    [indices] = assert_atc_reads_it(
        *node_model("GatherElements", [X[0, 0, 0], np.array([-1, 2])], [1])
    ).graph.initializer
    assert onnx.numpy_helper.to_array(indices).tolist() == [4, 2]


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "want"),
    [
        ("ScatterElements", [np.float32([3, 1]), np.array([0, 0]), np.float32([4, 8])], {"reduction": "mean"}, [5, 1]),
        ("Gemm", [X[0], X[1, 0].T], {}, X[0] @ X[1, 0].T),
    ],
)
def test_forms_newer_than_onnxruntime_are_held_against_the_simulator(cli, op, inputs, attributes, want):
    model, feeds = node_model(op, inputs, opset=onnx.defs.onnx_opset_version(), **attributes)
    assert_atc_reads_it(model, feeds, want={"y0": np.float32(want)})
    assert "our simulator" in onnx2cann.export(model, "out").notes[-1]


def test_a_node_that_needs_no_change_keeps_its_form_and_name():
    model = yolo(64)
    onnx.helper.set_model_props(model, {"names": "{0: 'cat'}"})
    written = assert_atc_reads_it(model, scene_for(model))
    assert [(n.name, n.op_type) for n in written.graph.node] == [(n.name, n.op_type) for n in model.graph.node]
    assert written.metadata_props == model.metadata_props


def test_unpooling_and_branches():
    model = segnet(32, 4)
    assert "MaxUnpool" not in {node.op_type for node in assert_atc_reads_it(model, scene_for(model)).graph.node}
    branching = parse_model("""g (float[2,3] x, bool c) => (y) {
        y = If(c) <then_branch = t () => (p) { p = Gelu(x) }, else_branch = e () => (q) { q = Identity(x) }> }""")
    for condition in (True, False):
        assert_atc_reads_it(branching, {"x": random_array((2, 3)), "c": np.array(condition)})


def test_a_loop_on_data_is_refused_with_the_place_to_cut(cli):
    model = parse_model("""g (float[2] x, int64 n) => (y) {
        r = Relu(x)
        ["loop"] y = Loop(n, , r) <body = b (int64 i, bool c, float[2] a) => (bool d, float[2] z) {
            d = Identity(c)  z = Add(a, a) }> }""", 17)  # fmt: skip
    onnx.save(model, "m.onnx")
    result = cli("export", "m.onnx", "-o", "out")
    assert result.status == 1 and "Loop 'loop'" in result.err and '--out-nodes "r"' in result.err
    assert not Path("out").exists() and "cannot repair" in cli("check", "m.onnx", "--for", "atc").out
    assert cli("export", "m.onnx", "-o", "out", "--out-nodes", "r").status == 0


GEARED = parse_model(
    """g (float[N,2,H,W] x) => (y, z) <int64[1] two = {2}, int64[1] rest = {-1}, int64 last = {3}, int64 zero = {0},
                                       int64 one = {1}, int64[1] first = {0}> {
        s = Shape(x)  n = Gather(s, first)  t = Concat<axis=0>(n, two, rest)  z = Reshape(x, t)
        w = Gather(s, last)  r = Range(zero, w, one)  f = Cast<to=1>(r)  y = Add(x, f) }"""
)


@pytest.mark.parametrize(
    ("options", "shapes", "flag"),
    [
        (
            {"dynamic_batch_size": [1, 3], "input_shapes": {"x": (-1, 2, 4, 4)}},
            [(1, 4, 4), (3, 4, 4)],
            "batch_size=1,3",
        ),
        ({"dynamic_dims": [(1, 2, 3), (2, 2, 5)]}, [(1, 2, 3), (2, 2, 5)], "dims='1,3;2,5'"),
    ],
)
def test_gears_share_one_file(cli, options, shapes, flag):
    for batch, height, width in shapes:
        assert_atc_reads_it(GEARED, {"x": random_array((batch, 2, height, width))}, **options)
    onnx2cann.export(GEARED, "out", **options)
    assert f"--dynamic_{flag}" in Path("out/convert.sh").read_text()


def test_gears_share_a_constant_that_is_repeated_for_each_of_the_batch():
    model = parse_model("""g (float[N,1] x) => (y) {
        s = Shape(x)  ones = ConstantOfShape<value = float[1] {1}>(s)  y = Concat<axis=1>(x, ones) }""")
    for batch in 1, 3:
        assert_atc_reads_it(model, {"x": random_array((batch, 1))}, dynamic_batch_size=[1, 3])


def atc_arguments(folder):
    Path("bin").mkdir(exist_ok=True)
    Path("bin/atc").write_text('#!/bin/sh\nprintf "%s\\n" "$@" > arguments\n')
    Path("bin/atc").chmod(0o755)
    path = f"{Path('bin').absolute()}:{os.environ['PATH']}"
    advice = subprocess.run([f"{folder}/convert.sh"], env={"PATH": path}, check=True, capture_output=True, text=True)
    return Path(folder, "arguments").read_text().splitlines(), advice.stdout


def test_the_script_passes_names_as_text_and_keeps_what_we_keep(cli):
    model, name = unet(32, 4), "it's $(touch hit) `x`"
    model.graph.input[0].name = model.graph.node[0].input[0] = name
    model.graph.node.append(onnx.helper.make_node("Softmax", [model.graph.output[0].name], ["p"], "soft\nmax", axis=1))
    model.graph.output[0].name = "p"
    onnx2cann.export(model, "out", soc="310p3", precision="mixed")
    arguments, advice = atc_arguments("out")
    assert arguments == [
        *("--model=model.onnx", "--framework=5", "--output=model", "--soc_version=Ascend310P3"),
        *(f"--input_shape={name}:1,3,32,32", "--precision_mode=force_fp16", "--keep_dtype=keep_dtype.txt"),
    ]
    assert "ais_bench" in advice and "--against" in advice and not Path("out/hit").exists()
    assert Path("out/keep_dtype.txt").read_text().splitlines() == [onnx.load("out/model.onnx").graph.node[-1].name]
    onnx2cann.export(model, "out")
    assert "--precision_mode=must_keep_origin_dtype" in atc_arguments("out")[0]
    assert not Path("out/keep_dtype.txt").exists()


def test_nothing_of_the_users_is_overwritten_and_a_wrong_rewriting_is_not_written(cli, monkeypatch):
    model, _ = node_model("Mish", [X])
    Path("out").mkdir()
    onnx.save(model, "out/model.onnx")
    assert "destroy the model" in cli("export", "out/model.onnx", "-o", "out").err
    with pytest.raises(onnx2cann.Error, match="did not write"):
        onnx2cann.export(model, "out")
    monkeypatch.setattr("onnx2cann.compiler.atc.repairs.math.sqrt", lambda x: x**0.4)
    with pytest.raises(onnx2cann.Error, match="nothing is written"):
        onnx2cann.export(node_model("Gelu", [X])[0], "other")
    assert not Path("other").exists()


def test_large_weights_go_to_a_file_of_their_own(cli, monkeypatch):
    monkeypatch.setattr(rewrite, "MOST_BYTES_INSIDE", 1000)
    model = unet(32, 4)
    assert "model.onnx.data" in onnx2cann.export(model, "out").files
    assert Path("out/model.onnx").stat().st_size < Path("out/model.onnx.data").stat().st_size
    assert_atc_reads_it(model)


def test_check_names_each_node_with_its_source_and_its_repair(cli):
    model = parse_model(
        """g (float[1,2,6,6] x) => (y, i) <float[4] s = {1, 1, 2, 2}> {
            ["pool"] p, i = MaxPool<kernel_shape=[2,2]>(x)  ["relu"] r = Relu(p)
            ["up"] y = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="ceil">(r, , s) }""",
        13,
    )
    onnx.save(model, "m.onnx")
    result = cli("check", "m.onnx", "--for", "atc", "--format", "json")
    rows = json.loads(result.out)["nodes"]
    assert [(row["node"], row["effect"]) for row in rows] == [("pool", "refused"), ("up", "silently changed")]
    assert result.status == 1 and all(row["repair"] and "_onnx_plugin.cpp" in row["source"] for row in rows)
    assert "ATC: 1 node refused, 1 node silently changed; `export` repairs them all" in cli("check", "m.onnx").out
    assert "Gather" in cli("export", "m.onnx", "-o", "out").out
    again = cli("check", "out/model.onnx", "--for", "atc")
    assert again.status == 0 and "reads this file exactly" in again.out


STATIC = ["segnet_dynamo", "segnet3d_maxunpool", "unet_bilinear_dynamic", "yolo26_narrow_end2end", "yolov8_narrow_nms"]


@needs_shared
@pytest.mark.parametrize("name", STATIC)
def test_real_exports(name):
    path = SHARED / f"corpus/{name}.onnx"
    feeds = photo_feeds(path)
    shapes = {name: x.shape for name, x in feeds.items()}
    assert_atc_reads_it(path, feeds, 1e-4, oracle(onnx.load(path), feeds), input_shapes=shapes)


@pytest.mark.parametrize(("op", "gates", "attributes"), [("GRU", 3, {"linear_before_reset": 1}), ("RNN", 1, {})])
def test_a_long_recurrent_layer_is_unrolled(op, gates, attributes):
    inputs = [
        random_array(shape) / 2 for shape in ((MAX_UNROLLED_STEPS + 1, 2, 3), (1, gates * 4, 3), (1, gates * 4, 4))
    ]
    assert_atc_reads_it(*node_model(op, inputs, (1, 2), outputs=2, hidden_size=4, **attributes))


def test_the_script_feeds_each_of_several_inputs_the_file_that_run_saves(cli):
    onnx.save(parse_model("g (float[2] a, float[2] b) => (y) { y = Add(a, b) }"), "m.onnx")
    np.savez("SAMPLE.npz", a=np.ones(2, np.float32), b=np.ones(2, np.float32))
    assert cli("export", "m.onnx", "-o", "atc").status == 0
    assert cli("run", "m.onnx", "--input", "SAMPLE.npz", "--save-inputs", "inputs").status == 0
    [fed] = re.findall(r"model.om --input (\S+)", Path("atc/convert.sh").read_text())
    assert sorted(fed.split(",")) == sorted(map(str, Path("inputs").iterdir()))
