"""`compare --against` on the layer dumps of a .om."""

import copy

import numpy as np
import pytest
from onnx import numpy_helper

import onnx2cann
from onnx2cann.compiler.compare.run.dump_names import NodeIndex
from tests import om_dumps
from tests.om_dumps import FEEDS, MODEL, on_device, tensors, write_dump, write_file
from tests.support import parse_model, random_array

STEPS = "dump/20260102030405/0/model/1"


def judged(folder, model=MODEL, feeds=FEEDS):
    return onnx2cann.compare(model, feeds, against=folder).to_dict()


def with_wrong(weight):
    model = copy.deepcopy(MODEL)
    tensor = next(tensor for tensor in model.graph.initializer if tensor.name == weight)
    tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor) * np.float32(1.3), weight))
    return tensors(model)


def test_a_sound_dump_passes_without_lowering(tmp_path, monkeypatch):
    monkeypatch.delattr("onnx2cann.compiler.compare.run.runner.lower_graphs")
    write_dump(tmp_path)
    write_file(tmp_path, "TransData.trans_TransData_0", [on_device(FEEDS["x"], om_dumps.C04)], 9)
    report = judged(tmp_path)
    assert (report["status"], report["first_wrong_layer"]) == ("pass", None)
    assert [layer["tensor"] for layer in report["layers"]] == list("bdef")
    assert report["layers"][1]["nodes"] == ["/block.1/Conv", "/block.1/bn"]
    assert all(max(layer["error"], layer["own_error"]) < 1e-3 for layer in report["layers"])
    assert "4 of 5 dump files" in report["notes"][0]
    assert report["notes"][0].endswith("1 did not, by name, shape or layout: trans_TransData_0")


@pytest.mark.parametrize("oracle_bytes", [1, 2**28])
@pytest.mark.parametrize(("weight", "node"), [("w1", "conv1"), ("w2", "/block.1/Conv"), ("w3", "head")])
def test_the_first_wrong_layer_is_named(tmp_path, monkeypatch, weight, node, oracle_bytes):
    monkeypatch.setattr("onnx2cann.compiler.compare.explain.layers.ORACLE_BYTES", oracle_bytes)
    write_dump(tmp_path, with_wrong(weight))
    report = judged(tmp_path)
    assert (report["status"], report["first_wrong_layer"]) == ("fail", node)
    assert [layer["node"] for layer in report["layers"] if layer["own_error"] > 1e-3] == [node]
    assert any("preprocessing" in note for note in report["notes"]) == (node == "conv1")


def test_swapped_colours_are_recognised(tmp_path):
    write_dump(tmp_path, tensors(feeds={"x": FEEDS["x"][:, ::-1].copy()}))
    assert any("red and blue swapped" in note for note in judged(tmp_path)["notes"])


def test_a_dump_that_starts_late_does_not_blame_the_first_layer(tmp_path):
    write_dump(tmp_path, with_wrong("w2"), only="ef")
    notes = " ".join(judged(tmp_path)["notes"])
    assert "no layer before pool" in notes
    assert "from the first layer on" not in notes


@pytest.mark.parametrize(("arrays", "culprit"), [(None, None), (with_wrong("w2"), "/block.1/Conv")])
def test_without_the_outputs_it_fails_and_still_has_layers(tmp_path, arrays, culprit):
    write_dump(tmp_path, arrays, only="bde")
    report = onnx2cann.compare(MODEL, FEEDS, against=tmp_path)
    content = report.to_dict()
    assert (report.passed, content["first_wrong_layer"], len(content["layers"])) == (False, culprit, 3)
    assert "no file for the output 'y'" in content["verdict"]
    report.save_html(tmp_path / "report.html")
    assert "conv1_relu" in (tmp_path / "report.html").read_text()


def test_output_files_decide_the_verdict(tmp_path):
    write_dump(tmp_path / "out" / STEPS / "0")
    (run := tmp_path / "out/2026_01_02-03_04_05").mkdir()
    (inputs := tmp_path / "in").mkdir()
    for stem, gain in (("good", 1), ("bad", 2)):
        np.save(inputs / f"{stem}.npy", FEEDS["x"])
        np.save(run / f"{stem}_0.npy", tensors()["y"] * gain)
    good, bad, both = (judged(tmp_path / "out", feeds=inputs / name) for name in ("good.npy", "bad.npy", ""))
    assert [(r["status"], len(r["layers"])) for r in (good, bad, both)] == [("pass", 4), ("fail", 4), ("fail", 0)]
    assert "dump is not read" in both["notes"][0]
    with pytest.raises(onnx2cann.Error, match="holds one sample"):
        judged(tmp_path / "out/dump", feeds=inputs)


def test_only_the_last_step_of_the_newest_run_is_read(tmp_path):
    for step in ("dump/20250102030405/0/model/1/11", f"{STEPS}/9"):
        write_dump(tmp_path / step)
    write_dump(tmp_path / STEPS / "10", with_wrong("w3"))
    assert judged(tmp_path)["first_wrong_layer"] == "head"
    write_dump(tmp_path / "dump/20260102030405/0/other/2/0")
    with pytest.raises(onnx2cann.Error, match="only one model"):
        judged(tmp_path)


@pytest.mark.parametrize("layout", [om_dumps.ND, 4])  # FRACTAL_Z is not read
def test_a_sound_part_does_not_excuse_a_later_one(tmp_path, layout):
    write_dump(tmp_path)
    write_file(tmp_path, "Cast.head_Cast", [{"array": tensors()["f"] * 2, "layout": layout}], 7)
    assert judged(tmp_path)["status"] == "fail"


def test_original_op_and_numbered_files(tmp_path):
    write_dump(tmp_path, only="bde")
    path = write_file(tmp_path, "Fused.unheard_of", [{"array": tensors()["f"], "origin": ("head", 0)}], 7)
    path.rename(tmp_path / "1234567890")
    (tmp_path / "mapping.csv").write_text(f"1234567890,{path.name}\n")
    report = judged(tmp_path)
    assert (report["status"], report["layers"][-1]["node"]) == ("pass", "head")


def test_several_outputs_and_narrowed_indices(tmp_path):
    model, feeds = (
        parse_model('g (float[2,9] x) => (v, i) { ["top"] v, i = TopK(x, k) }', k=[3]),
        {"x": random_array((2, 9))},
    )
    v, i = tensors(model, feeds).values()
    for shift, status in ((0, "pass"), (1, "fail")):
        write_file(tmp_path, "TopK.top", [{"array": v}, {"array": i.astype(np.int32) + shift}])
        report = judged(tmp_path, model, feeds)
        assert (report["status"], [layer["tensor"] for layer in report["layers"]]) == (status, ["v", "i"])


@pytest.mark.parametrize("layout", ["NHWC", "ND", "NC1HWC0", "C04", "FRACTAL_NZ", "NDC1HWC0"])
def test_every_layout_is_restored_exactly(tmp_path, layout):
    rng = np.random.default_rng(0)
    for trial in range(8):
        rank = {"NDC1HWC0": 5, "FRACTAL_NZ": 2 + trial % 3}.get(layout, 4)
        shape = [int(n) for n in rng.choice([1, 2, 3, 16, 19], rank, p=[0.2, 0.2, 0.2, 0.1, 0.3])]
        x = random_array(shape, np.float16).astype(np.float32)
        output = on_device(-x, getattr(om_dumps, layout))
        write_file(tmp_path, "Neg.n", [output | {"original": ()} if trial % 2 else output])
        report = judged(tmp_path, parse_model(f'g (float{shape} x) => (y) {{ ["n"] y = Neg(x) }}'), {"x": x})
        assert [(layer["shape"], layer["error"]) for layer in report["layers"]] == [(shape, 0)]


@pytest.mark.parametrize(
    ("name", "members"),
    [
        ("Conv_1Relu_2", (["Conv_1", "Relu_2"], False)),
        ("Relu_2Conv_12", (["Conv_12", "Relu_2"], False)),
        ("_up_0_Resize", (["/up.0/Resize"], False)),
        ("_up_0_Resize_Gather_1", (["/up.0/Resize"], True)),
        ("_up_0_Resize_MulRelu_2", (["/up.0/Resize", "Relu_2"], False)),
        ("PartitionedCall_Conv_12_Conv2D_7", (["Conv_12"], True)),
        ("PartitionedCall_Conv_1_Conv2D_7Relu_2", (["Conv_1", "Relu_2"], False)),
        ("PartitionedCall_Conv_13_Conv2D_7", None),
        ("Conv_13", None),
        ("a_b", None),  # two nodes are spelled so
    ],
)
def test_names(name, members):
    names = ["Conv_1", "Conv_12", "/up.0/Resize", "Relu_2", "a/b", "a_b"]
    body = " ".join(f'["{node}"] y{i} = Neg(x)' for i, node in enumerate(names))
    assert NodeIndex(parse_model(f"g (float[1] x) => (y0) {{ {body} }}").graph).members(name) == members


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: b"", "missing or cut short"),
        (lambda content: content[:20], "missing or cut short"),
        (lambda content: content[:-9], "cut short at"),
        (lambda content: b"\xff" * 8 + content[8:], "over the limit"),
        (lambda content: content[:8] + b"\xff" * len(content), "not a DumpData"),
        (lambda content: om_dumps.dump_bytes([{"array": FEEDS["x"], "shape": [2**40, 2**40]}]), "too few"),
        (lambda content: om_dumps.dump_bytes([{"array": FEEDS["x"], "shape": [1] * 99}]), "over 16 axes"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, damage, cause):
    path = write_dump(tmp_path)[0]
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(onnx2cann.Error, match=f"conv1conv1_relu.*{cause}"):
        judged(tmp_path)
