import json
from pathlib import Path

import onnx
import pytest

from tests.support import parse_model

TEXT = "g (float[N,8] x) => (y) { [exp] a = Exp(x)  [%s] b = Relu(a)  [soft] y = Softmax(b) }"
FP16 = ("--precision", "fp16")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("m.onnx",), "r.json is for Ascend910B4 (fp16), and this program for Ascend910B4 (origin)"),
        (("m.onnx", *FP16, "--soc", "Ascend310P3"), "and this program for Ascend310P3 (fp16)"),
        (("m.onnx", *FP16, "--keep-dtype", "keep.txt"), "it has 'b' as f16[1, 8], and this one as f32[1,8]"),
        (("m.onnx", *FP16, "--input-shape", "2,8"), "it has 'a' as f16[1, 8], and this one as f16[2,8]"),
        (("other.onnx", *FP16), "r.json is about m.onnx, not other.onnx"),
        (("other.cann",), "this one has no node 'act'"),
    ],
)
def test_the_errors_of_another_program_are_refused(cli, arguments, cause):
    onnx.save(parse_model(TEXT % "act"), "m.onnx")
    onnx.save(parse_model(TEXT % "relu"), "other.onnx")
    Path("keep.txt").write_text("act\n")
    cli("compile", "other.onnx", *FP16)
    cli("compare", "m.onnx", *FP16, "--json", "r.json")
    result = cli("inspect", *arguments, "--errors", "r.json", "-o", "p.html")
    assert result.status == 2 and cause in result.err and not Path("p.html").exists()


@pytest.mark.parametrize("layers", [[], [{}], [1], None])
def test_a_report_without_readable_layers_is_refused(cli, layers):
    onnx.save(parse_model(TEXT % "act"), "m.onnx")
    report = {"model": "m.onnx", "soc": "Ascend910B4", "precision": "origin", "layers": layers}
    Path("r.json").write_text(json.dumps(report))
    result = cli("inspect", "m.onnx", "--errors", "r.json", "-o", "p.html")
    assert result.status == 2 and "layers" in result.err
