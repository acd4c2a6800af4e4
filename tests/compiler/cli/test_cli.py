import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from onnx2cann.compiler.cli import parse
from onnx2cann.lowering.build import registry
from onnx2cann.lowering.build.rule import Rule
from onnx2cann.models import segnet
from onnx2cann.models.scene import scene_for
from tests.support import assert_close, oracle, parse_model

MODEL = segnet(16, 4)
PIXELS = (scene_for(MODEL)["image"] * 255).astype(np.uint8)
X = (PIXELS / 255).astype(np.float32)


@pytest.fixture(autouse=True)
def model_file(cli):
    onnx.save(MODEL, "m.onnx")


@pytest.mark.parametrize("name", ["yolo", "unet", "segnet"])
def test_demo(cli, name):
    result = cli("demo", name)
    assert result.status == 0 and "aclnnConvolution" in result.out and "PASS" in result.out


@pytest.mark.parametrize(
    ("file", "write"),
    [
        ("x.npy", lambda path: np.save(path, X)),
        ("x.npy", lambda path: np.save(path, np.asfortranarray(X[0].astype(">f8")))),
        ("x.npz", lambda path: np.savez(path, other=[1], image=X)),
        ("x.bin", X.tofile),
        ("x.PNG", lambda path: Image.fromarray(PIXELS[0].transpose(1, 2, 0)).convert("RGBA").save(path)),
    ],
)
def test_compile_then_run_each_kind_of_input(cli, file, write):
    write(file)
    assert cli("compile", "m.onnx").status == 0
    assert cli("run", "m.cann", "--input", f"image={file}", "-o", "out").status == 0
    assert_close(np.load("out/logits.npy"), oracle(MODEL, {"image": X})["logits"])


def test_inspect_shows_the_unpooling_chain_and_both_levels(cli):
    assert "Contiguous -> Reshape -> ZerosLike -> ScatterElements" in cli("inspect", "m.onnx").out
    assert "= TransData(" in cli("inspect", "m.onnx", "--level", "l0").out
    calls = json.loads(cli("inspect", "m.onnx", "--format", "json", "--level", "l0").out)["calls"]
    assert calls[1]["l0"] == [step["op"] for step in calls[1]["steps"]] == ["Contiguous", "Relu", "ViewCopy"]


def test_a_wrong_lowering_makes_compare_fail(cli, monkeypatch):
    assert cli("compare", "m.onnx").status == 0
    monkeypatch.setitem(registry.all_rules(), "Relu", [Rule(lambda b, x: b.lower("LeakyRelu", x, alpha=0.01))])
    result = cli("compare", "m.onnx", "--json", "result.json")
    assert result.status == 1 and "FAIL" in result.out
    assert json.loads(Path("result.json").read_text())["passed"] is False


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("compile missing.onnx", "missing.onnx"),
        ("compile m.onnx -o m.onnx", "destroy the model"),
        ("compile m.onnx --soc Ascend910X4", "did you mean"),
        ("compile m.onnx --input-shape image:1,3,a,b", "not a list of sizes"),
        ("run m.onnx", "'image' is missing"),
        ("run m.onnx --input short.bin", "holds 4 bytes"),
        ("run m.onnx --input last.npy", "channels last"),
        ("run m.onnx --input pickle.npy", "plain numbers"),
        ("run m.onnx --input imag=last.npy", "did you mean 'image'"),
    ],
)
def test_bad_input_gets_a_cause_and_a_next_step(cli, arguments, message):
    Path("short.bin").write_bytes(b"1234")
    np.save("last.npy", X.transpose(0, 2, 3, 1))
    np.save("pickle.npy", np.array([{}]))
    result = cli(*arguments.split())
    assert (result.status, result.out) == (2, "") and message in result.err and "help:" in result.err


def test_names_cannot_drive_the_terminal(cli):
    model = parse_model("g (float[2,2] x) => (y) { y = Relu(x) }")
    model.graph.node[0].name = "a\x1b[31m\nb"
    onnx.save(model, "odd.onnx")
    assert "// a\\x1b[31m\\nb" in cli("inspect", "odd.onnx").out


@pytest.mark.parametrize("text", ["in:0:1,3,8", "in:0: 1x3x8", "in:0\uff1a1\uff0c3\uff0c8\uff1b", "[1, 3, 8]"])
def test_shapes_as_people_type_them(text):
    assert parse.input_shapes([text], ["in:0"]) == {"in:0": (1, 3, 8)}


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "onnx2cann", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "compile" in result.stdout and "numpy" not in result.stderr


def test_the_weights_of_a_constant_node_are_not_overwritten(cli):
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["" : 17]> g (float[2] x) => (float[2] y) { c = Constant()  y = Add(x, c) }'
    )
    value = onnx.numpy_helper.from_array(np.ones(2, np.float32))
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("value", value))
    onnx.save(model, "m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0, convert_attribute=True)
    assert "destroy the model" in cli("compile", "m.onnx", "-o", "w.bin").err
