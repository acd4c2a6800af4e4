"""The next step is a command that runs as it is printed."""

import json
import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import onnx2cann
from tests.support import parse_model, random_array

MODEL, DATA = "./-it's a $(model).onnx", "my data; x.npy"
OVERFLOWING = """g (float[N,4] x) => (y) <float k = {60000}> {
    [up] a = Mul(x, k)  [twice] b = Add(a, a)  [root] c = Sqrt(b)  y = Neg(c) }"""
FP16 = ("--soc", "Ascend310P3", "--precision", "fp16", "--input-shape", "x:2,4")


@pytest.fixture
def step(cli):
    onnx.save(parse_model(OVERFLOWING), MODEL)
    np.save(DATA, np.linspace(1, 2, 8, dtype=np.float32).reshape(2, 4))

    def after(*arguments):
        """Returns the words of the next command, with which the terminal must end too."""
        result = cli(*arguments, "--json", "r.json")
        assert result.status in (0, 1) and result.out, result.err
        command = json.loads(Path("r.json").read_text())["next_step"]["command"]
        assert command is None or result.out.splitlines()[-1].strip() == command
        return command and shlex.split(command)[1:]

    return after


def test_the_steps_lead_from_random_input_through_tune_to_an_export(cli, step):
    real = step("compare", MODEL, *FP16)
    assert real[0] == "compare" and real[-2:] == ["--input", "DATA"]
    tune = step(*real[:-1], DATA)
    assert tune[0] == "tune" and cli(*tune).status == 0
    export = step(*real[:-1], DATA, "--keep-dtype", "keep_dtype.txt")
    assert export[0] == "export" and cli(*export).status == 0
    script = Path("atc/convert.sh").read_text()
    assert all(text in script for text in ("Ascend310P3", "force_fp16", "x:2,4", "keep_dtype"))


@pytest.mark.parametrize("as_program", [False, True])
def test_what_atc_cannot_take_is_emitted(cli, step, as_program):
    arguments = [MODEL, "--precision", "bf16", "--input-shape", "x:2,4"]
    if as_program:
        cli("compile", *arguments, "-o", "a b.cann")
        arguments = ["a b.cann", "--reference", MODEL]
    emit = step("compare", *arguments, "--input", DATA)
    assert emit[:2] == ["emit", arguments[0]] and cli(*emit).status == 0


def test_a_board_that_fails_is_asked_for_a_dump_and_one_that_passes_for_nothing(cli, step):
    arguments = [MODEL, "--input-shape", "x:2,4", "--input", DATA]
    cli("run", *arguments, "-o", "out")
    Path("board").mkdir()
    y = np.load("out/y.npy")
    np.save("board/my data; x_0.npy", y)
    assert step("compare", *arguments, "--against", "board") is None
    np.save("board/my data; x_0.npy", -y)
    assert step("compare", *arguments, "--against", "board")[-4:] == ["--input", DATA, "--against", "DUMP"]


@pytest.mark.parametrize("loss", ["int8", "nv12"])
def test_a_lossy_format_is_left_to_the_labels(cli, step, loss):
    """Each pixel's class is its strongest colour, which coarse weights and shared chroma both change."""
    head = "g (float[1,3,32,32] x) => (y) <int8[3,1,1,1] w = {1, 2, 1}, float s = {1}, float t = {0.004}>"
    onnx.save(parse_model(f"{head} {{ y = Softmax<axis = 1>(x) }}"), "float.onnx")
    int8 = "q = QuantizeLinear(x, t)  d = DequantizeLinear(q, t)  k = DequantizeLinear(w, s)  c = Conv<group = 3>(d, k)"
    onnx.save(parse_model(f"{head} {{ {int8}  y = Softmax<axis = 1>(c) }}"), "int8.onnx")
    pixels = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    Image.fromarray(pixels).save("a.png")
    Image.fromarray(pixels.argmax(-1).astype(np.uint8)).save("mask.png")
    arguments = ["int8.onnx", "--reference", "float.onnx"] if loss == "int8" else ["float.onnx", "--pixels", "nv12"]
    gated = step("compare", *arguments, "--input", "a.png", "--task", "segmentation", "--precision", "fp16")
    assert gated[-4:] == ["--labels", "LABELS", "--max-drop", "0.01"] and set(arguments) < set(gated)
    gated[-3] = "mask.png"
    assert step(*gated)[:2] == ["quantize" if loss == "int8" else "compare", "float.onnx"]


def test_the_command_repeats_every_option_of_a_call_in_python(step):
    onnx.save(parse_model("g (float[N,1,4,4] x, float[1] k) => (y, z) { y = Mul(x, k)  z = Neg(y) }"), "two.onnx")
    np.save("x.npy", np.ones((1, 1, 4, 4), np.float32))
    np.save("k.npy", np.ones(1, np.float32))
    options = {"soc": "Ascend310B4", "precision": "mixed", "dynamic_batch_size": [1, 2], "out_nodes": ["y"]}
    options |= {"max_dim": 77, "resize_strategy": "gather", "conf": 0.5, "min_dice": 0.7, "tolerance": 0.1}
    options |= {"preset": "yolox", "mean": [-0.5], "window": (-175, 250), "overlap": 0.5, "task": "generic"}
    report = onnx2cann.compare("two.onnx", {"x": "x.npy", "k": "k.npy"}, **options).to_dict()
    words = shlex.split(report["next_step"]["command"])[1:]
    assert report["status"] == "inconclusive" and words.count("DATA") == 1
    position = words.index("DATA")
    step(*words[:position], "x.npy", "--input", "k.npy", *words[position + 1 :])
    assert json.loads(Path("r.json").read_text())["options"] == report["options"] | {"input_shapes": {}}


def test_what_only_python_holds_is_named_as_a_blank():
    report = onnx2cann.compare(parse_model("g (float[4] x) => (y) { y = Neg(x) }"), random_array((4,))).to_dict()
    assert report["next_step"]["command"] == "onnx2cann export MODEL.onnx --soc Ascend910B4 -o atc"
    assert "Replace MODEL.onnx" in report["next_step"]["reason"]
