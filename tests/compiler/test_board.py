"""`--board`, with probes that are made up from a program's own calls."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import onnx2cann
from onnx2cann.compiler import probe_file
from onnx2cann.lowering.declare.call_key import call_key
from onnx2cann.lowering.declare.reports import is_strided
from onnx2cann.lowering.declare.standing import State
from tests.support import assert_matches_onnxruntime, calls_of, names, parse_model, random_array

SOC = "Ascend910B4"
STRIDED_SILU = parse_model("""
    g (float[3,4] x) => (y) {
        t = Transpose(x)
        s = Sigmoid(t)
        [act] y = Mul(t, s)
    }""")


def write_probe(path, calls, soc=SOC, **results):
    """Every call works, but those of the functions named."""
    entries = [
        {
            "key": call_key(call.op),
            "op": call.name,
            "strided": is_strided(call.op),
            "result": results.get(call.name, "ok"),
            "status": 561103 if call.name in results else 0,
            "seconds": None if call.name in results else 1.2e-5,
        }
        for call in calls
    ]
    Path(path).write_text(json.dumps({"format": 1, "soc": soc, "toolkit": "8.1.RC1", "calls": entries}))
    return path


def compiled(model, **options):
    return calls_of(onnx2cann.compile(model, **options))


def test_contiguous_inputs_are_tried_first_and_then_another_lowering(tmp_path):
    first = write_probe(tmp_path / "1.json", compiled(STRIDED_SILU), aclnnSilu="refused")
    calls = assert_matches_onnxruntime(STRIDED_SILU, board=first)
    assert names(calls) == ["aclnnInplaceCopy", "aclnnSilu"] and "status 561103 (1.json)" in calls[0].note
    second = write_probe(tmp_path / "2.json", calls, aclnnSilu="wrong")
    for board in ([first, second], [second]):
        assert "aclnnSilu" not in names(assert_matches_onnxruntime(STRIDED_SILU, board=board))


def test_a_failure_rules_out_one_call_and_a_missing_function_all(tmp_path):
    other = parse_model("g (float[5] x) => (y) { s = Sigmoid(x) y = Mul(x, s) }")
    for result, is_used in [("crashed", True), ("missing", False)]:
        probe = write_probe(tmp_path / "p.json", compiled(STRIDED_SILU), aclnnSilu=result)
        assert ("aclnnSilu" in names(compiled(other, board=probe))) == is_used


def test_a_twin_that_failed_gives_way_to_the_plain_function(tmp_path):
    model = parse_model("g (float[4] x) => (y) { e = Exp(x) y = Cos(e) }")
    probe = write_probe(tmp_path / "p.json", compiled(model), aclnnInplaceCos="crashed")
    assert names(assert_matches_onnxruntime(model, board=probe)) == ["aclnnExp", "aclnnCos"]


def test_a_call_that_failed_in_float16_is_tried_in_float32(tmp_path):
    model = parse_model("g (float16[4] x) => (y) { y = Cos(x) }")
    probe = write_probe(tmp_path / "p.json", compiled(model), aclnnCos="failed")
    calls = assert_matches_onnxruntime(model, tolerance=1e-3, board=probe)
    assert [call.op.x.dtype for call in calls if "Cos" in call.name] == [np.float32]


@pytest.mark.parametrize(
    "body",
    [
        "y = Sigmoid(x)",
        "y = Gelu(x)",
        "y = Softmax<axis=1>(x)",
        "y = Neg(x)",
        "y = Add(x, half)",
        "y = Mul(x, half)",
        "y = Add(x, x)",
        "y = Sub(x, row)",
        "y = Less(x, row)",
        "y = Concat<axis=-1>(x, x, x)",
        "y = Conv<pads=[1,1,1,1]>(x, w, bias)",
        "y = ConvTranspose<strides=[2,2]>(x, w, bias)",
    ],
)
def test_common_functions_have_another_lowering(tmp_path, body):
    weights = {
        "half": np.float32(0.5),
        "row": random_array(5),
        "w": random_array((2, 2, 3, 3)),
        "bias": random_array(2),
    }
    model = parse_model(f"g (float[1,2,4,5] x) => (y) {{ {body} }}", **weights)
    [call] = compiled(model)
    probe = write_probe(tmp_path / "p.json", [call], **{call.name: "wrong"})
    calls = assert_matches_onnxruntime(model, tolerance=2e-6, board=probe)
    assert call_key(call.op) not in [call_key(other.op) for other in calls]


def test_a_failure_with_no_way_around_names_the_node_and_the_probe(tmp_path):
    model = parse_model("g (float[4] x) => (y) { [wave] y = Cos(x) }")
    probe = write_probe(tmp_path / "p.json", compiled(model), aclnnCos="missing")
    with pytest.raises(onnx2cann.Error, match=r"(?s)wave.*aclnnCos is missing from the board's toolkit \(p.json\)"):
        onnx2cann.compile(model, board=probe)


def test_a_call_that_worked_is_no_longer_doubted(tmp_path):
    model = parse_model("g (float[4] x) => (y) { e = Exp(x) y = Mish(e) }")
    probe = write_probe(tmp_path / "p.json", compiled(model), soc="Ascend310B1")
    assert "aclnnInplaceMish" not in names(compiled(model, soc="Ascend310B4"))
    described = onnx2cann.compile(model, soc="Ascend310B4", board=probe, strict=True).describe()
    assert [(call["op"], call["state"]) for call in described["calls"]] == [
        ("aclnnExp", State.CONFIRMED),
        ("aclnnInplaceMish", State.CONFIRMED),
    ]
    assert described["warnings"] == []


def test_check_ranks_its_doubts_and_a_probe_serves_its_own_family(cli):
    text = "g (float[1,1,3,3] x) => (y) { r = Relu(x) e = Exp(r) [conv] y = Conv(e, w) }"
    model = parse_model(text, w=random_array((1, 1, 2, 2)))
    onnx.save(model, "m.onnx")
    [row] = json.loads(cli("check", "m.onnx", "--soc", "Ascend310B4", "--format", "json").out)
    assert [doubt["state"] for doubt in row["doubts"]] == ["doubtful", "unlisted", "unlisted"]
    assert row["doubts"][0]["nodes"] == ["conv"]
    out = cli("check", "m.onnx", "--soc", "Ascend310B4").out
    assert out.index("doubtful: aclnnConvolution") < out.index("unlisted: ")
    write_probe("p.json", compiled(model, soc="Ascend310B4"), soc="Ascend310B4")
    rows = json.loads(cli("check", "m.onnx", "--soc", "all", "--board", "p.json", "--format", "json").out)
    assert not rows[0]["doubts"] and rows[1]["doubts"]


def test_a_doubtful_call_is_kept_and_named():
    [warning] = onnx2cann.compile(STRIDED_SILU).describe()["warnings"]
    assert warning.startswith("doubtful: aclnnSilu (1 call) returns 561103 for a strided input (candle-org")


def test_inspect_shows_the_measured_times(cli):
    onnx.save(STRIDED_SILU, "m.onnx")
    write_probe("p.json", compiled(STRIDED_SILU))
    cli("compile", "m.onnx")
    for source in ("m.onnx", "m.cann"):
        out = cli("inspect", source, "--board", "p.json").out
        assert "measured 12.0 us for 1 of 1 calls" in out and "toolkit 8.1.RC1" in out and "[measured 12.0 us]" in out
        described = json.loads(cli("inspect", source, "--board", "p.json", "--format", "json").out)
        assert described["measured"]["seconds"] == described["calls"][0]["measured_seconds"] == 1.2e-5


def test_a_stored_program_with_a_broken_call_loads_and_emits_with_a_warning(cli):
    model = parse_model("g (float[4] x) => (y) { y = Mish(x) }")
    probe = write_probe("p.json", compiled(model), soc="Ascend310B4")
    onnx2cann.compile(model, soc="Ascend310B4", board=probe).save("m.cann")
    result = cli("emit", "m.cann", "-o", "project")
    assert result.status == 0 and "reported broken: aclnnMish" in result.err
    assert "ACLNN(aclnnMish)" in Path("project/calls.cpp").read_text()


CALL = {"key": "a-b", "op": "aclnnCos", "strided": False, "result": "ok"}
HEAD = {"format": 1, "soc": SOC}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot read"),
        ('{"format": 1, "soc', "is not a board's probe"),
        ("[" * 5000, "is not a board's probe"),
        (" " * 20_000, "over the limit"),
        ([], "not a JSON object"),
        ({"format": 2}, "has format 2"),
        ({**HEAD, "soc": "Pentium"}, "'Pentium' is not a known chip"),
        ({**HEAD, "soc": "Ascend310B4", "calls": []}, "--soc Ascend310B4"),
        (HEAD, "has no 'calls'"),
        ({**HEAD, "calls": [{**CALL, "result": "fine"}]}, "the result of call 0"),
        ({**HEAD, "calls": [CALL, {**CALL, "key": 3}]}, "'key' of call 1"),
        ({**HEAD, "calls": [{**CALL, "seconds": float("nan")}]}, "not a time"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_probe_is_refused(cli, monkeypatch, content, message):
    monkeypatch.setattr(probe_file, "MAX_BYTES", 10_000)
    onnx.save(STRIDED_SILU, "m.onnx")
    if content is not None:
        Path("p.json").write_text(content if isinstance(content, str) else json.dumps(content))
    result = cli("compile", "m.onnx", "--board", "p.json")
    assert result.status == 2 and "p.json" in result.err and message in result.err
    assert not Path("m.cann").exists()
