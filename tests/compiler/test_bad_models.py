"""Model files as people really have them give the clean result, or a message that names the cause."""

import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

from onnx2cann.models import unet
from tests.support import assert_close, oracle, parse_model, random_array

CONV = 'g (float[1,2,4,4] x) => (y) { ["conv"] c = Conv(x, w)  ["act"] y = Relu(c) }'


def conv(edit=None, text=CONV, **options):
    model = parse_model(text, w=random_array((3, 2, 3, 3)), **options)
    if edit:
        edit(model)
    return model.SerializeToString()


def external(location, content=None):
    def edit(model):
        [w] = model.graph.initializer
        if content is not None:
            Path(location).write_bytes(w.raw_data[:content])
        onnx.external_data_helper.set_external_data(w, location)
        w.ClearField("raw_data")

    return lambda: conv(edit)


def edited(edit):
    return lambda: conv(edit)


def with_attribute(**attributes):
    return edited(lambda m: m.graph.node[0].attribute.extend(helper.make_attribute(*a) for a in attributes.items()))


def text(body, signature="float[2] x", **weights):
    return lambda: parse_model(f"g ({signature}) => (y) {{ {body} }}", **weights).SerializeToString()


def doubling_functions(levels, last="y = Relu(x)"):
    """Each calls the next twice."""
    head = '<domain: "f", opset_import: ["" : 21, "f" : 1]>'
    bodies = [*(f"t = f.F{n + 1}(x)  y = f.F{n + 1}(t)" for n in range(levels)), last]
    functions = "\n".join(f"{head} F{n} (x) => (y) {{ {body} }}" for n, body in enumerate(bodies))
    model = parse_model(f"g (float[2] x) => (y) {{ y = f.F0(x) }}\n{functions}")
    model.opset_import.append(helper.make_opsetid("f", 1))
    return model.SerializeToString()


def nested_ifs(depth):
    body = "y0 = Relu(x)"
    for n in range(depth):
        other = f"else_branch = e () => (float[] o{n}) {{ o{n} = Neg(x) }}"
        body = f"y{n + 1} = If(p) <then_branch = t () => (float[] y{n}) {{ {body} }}, {other}>"
    return text(f"{body}  y = Identity(y{depth})", "float[2] x, bool p")


REFUSED = {
    "empty": (lambda: b"", "is empty"),
    "cut short": (lambda: conv()[:150], "cut short"),
    "Git LFS pointer": (lambda: b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "git lfs pull"),
    ".pt": (lambda: b"PK\x03\x04" + bytes(99), "PyTorch checkpoint"),
    "old .pt": (lambda: b"\x80\x02\x8a\nl\xfc\x9cF", "PyTorch checkpoint"),
    ".om": (lambda: b"IMOD" + bytes(99), ".om file"),
    "web page": (lambda: b"<!DOCTYPE html>", "web page"),
    "text": (lambda: b"names: [person, car]\n", "not an ONNX model"),
    "weights missing": (external("w.data"), "cannot read weights file 'w.data'"),
    "weights short": (external("w.data", 100), "holds 100 bytes"),
    "weights above the folder": (external("../w.data"), "outside the model's folder"),
    "weights at an absolute path": (external("/w.data"), "outside the model's folder"),
    "weights that are a folder": (external("."), "not a regular file"),
    "weights of the wrong size": (edited(lambda m: m.graph.initializer[0].dims.append(2)), "tensor 'w' is damaged"),
    "cycle": (text("a = Add(x, y)  y = Relu(a)"), "cycle"),
    "duplicate tensor": (text("y = Relu(x)  y = Neg(x)"), "'y' a second time"),
    "undefined tensor": (text("y = Add(x, z)"), "'z', which nothing defines"),
    "empty output name": (edited(lambda m: setattr(m.graph.output[0], "name", "")), "nothing computes the output"),
    "no outputs": (edited(lambda m: m.graph.ClearField("output")), "has no outputs"),
    "no opset": (edited(lambda m: m.ClearField("opset_import")), "which opset"),
    "newer opset": (lambda: conv(opset=99), "opset 99"),
    "stride 0": (with_attribute(strides=[0, 1]), "Conv 'conv'"),
    "group 5": (with_attribute(group=5), "group=5"),
    "unknown attribute": (with_attribute(colour=1), "no attribute 'colour'"),
    "attribute of another type": (with_attribute(group=1.5), "wrong type"),
    "strings": (text("y = Identity(x)", "string[2] x"), "not supported"),
    "free dimension": (text("y = Relu(x)", "float[3,W] x"), "--input-shape x:3,3"),
}
TERABYTE = {"s": [2**38], "one": np.float32(1)}
OVER_A_LIMIT = {
    "terabyte constant": (text("c = ConstantOfShape(s)  y = Exp(c)", **TERABYTE), "over the limit"),
    "terabyte view": (text("c = ConstantOfShape(s)  y = ReduceSum(c)", **TERABYTE), "over the limit"),
    "terabyte range": (text("y = Range(a, b, c)", a=0, b=2**40, c=1), "over the limit"),
    "terabyte tile": (text("y = Tile(x, s)", **TERABYTE), "over the limit"),
    "terabyte input": (text("y = Relu(x)", f"float[{2**40}] x"), "over the limit"),
    "terabyte resize": (
        text('y = Resize<mode="linear">(x, , s)', f"float[1,{2**40},2,2] x", s=np.float32([1, 1, 2, 2])),
        "over the limit",
    ),
    "product of constants": (text("c = ConstantOfShape(s)  y = MatMul(c, c)", s=[16000] * 2), "over the limit"),
    "many large constants": (
        text(
            "c0 = Range(a, b, c)" + "".join(f" c{n + 1} = Neg(c{n})" for n in range(99)) + " y = Abs(c99)",
            a=0,
            b=2**25,
            c=1,
        ),
        "computed constants pass",
    ),
    "doubling functions": (lambda: doubling_functions(60), "nodes once inlined"),
    "recursive function": (lambda: doubling_functions(1, "y = f.F0(x)"), "calls itself"),
    "deep branches": (nested_ifs(9), "nests If and Loop"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_model_is_refused_with_its_cause(cli, name):
    content, cause = REFUSED[name]
    Path("m.onnx").write_bytes(content())
    result = cli("compile", "m.onnx")
    assert result.status in (1, 2) and cause in result.err and "m.onnx" in result.err and "help:" in result.err
    assert not result.out and not Path("m.cann").exists()


@pytest.mark.parametrize("name", OVER_A_LIMIT)
def test_a_small_model_cannot_ask_for_unbounded_memory(name, tmp_path):
    content, cause = OVER_A_LIMIT[name]
    (tmp_path / "m.onnx").write_bytes(content())
    result = subprocess.run(
        [sys.executable, "-m", "onnx2cann", "compile", "m.onnx"],
        cwd=tmp_path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**32, 2**32)),
        capture_output=True,
        text=True,
    )
    assert result.returncode in (1, 2) and cause in result.stderr and "Traceback" not in result.stderr


def test_a_run_that_outgrows_the_machine_is_refused(cli):
    Path("m.onnx").write_bytes(text("y = Relu(x)", f"float[{2**36}] x")())
    assert "a run needs 549.8 GB" in cli("compare", "m.onnx").err


def wrong_shapes(model):
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [7, 7]))
    model.graph.value_info.append(helper.make_tensor_value_info("c", onnx.TensorProto.FLOAT, [1, 9, 9, 9]))


def named(*names):
    def edit(model):
        for node, name in zip(model.graph.node, names):
            node.name = name

    return edit


@pytest.mark.parametrize(
    "edit", [wrong_shapes, named("same", "same"), named("", ""), named("\u5377\u79ef 1", "*/ <b>")]
)
def test_a_harmless_oddity_changes_nothing(cli, edit):
    folder, x = Path("\u6a21\u578b \u6587\u4ef6"), random_array((1, 2, 4, 4))
    folder.mkdir()
    (folder / "\u6211\u7684 m.onnx").write_bytes(conv(edit))
    np.save(folder / "\u56fe x.npy", x)
    assert cli("run", folder / "\u6211\u7684 m.onnx", "--input", folder / "\u56fe x.npy", "-o", folder).status == 0
    assert_close(np.load(folder / "y.npy"), oracle(onnx.load_from_string(conv()), {"x": x})["y"])


def test_a_size_that_breaks_a_skip_connection_names_the_node_and_both_shapes(cli):
    model = unet(32, 2)
    for dim in model.graph.input[0].type.tensor_type.shape.dim[2:]:
        dim.dim_param = "side"
    onnx.save(model, "m.onnx")
    result = cli("compile", "m.onnx", "--input-shape", "1,3,36,36")
    assert result.status == 1 and all(part in result.err for part in ("/Concat'", ",9,9]", ",8,8]", "multiple"))


def test_names_cannot_choose_where_a_file_goes(cli):
    model = parse_model("g (float[2] x) => (y, z) { y = Relu(x)  z = Neg(x) }")
    for node, output, name in zip(model.graph.node, model.graph.output, ("../../y", "/tmp\\z\x1b[2J\n" + "z" * 300)):
        node.name = node.output[0] = output.name = name
    onnx.save(model, "m.onnx")
    np.save("x.npy", np.ones(2, np.float32))
    result = cli("run", "m.onnx", "--input", "x.npy", "-o", "a/b/out")
    assert result.status == 0 and "\x1b" not in result.out
    assert [path.parent for path in Path("a").rglob("*.npy")] == [Path("a/b/out")] * 2
