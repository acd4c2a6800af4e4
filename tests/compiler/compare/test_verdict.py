"""What `status` means, and the ways to get both sides' results."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

import onnx2cann
from onnx2cann.compiler import tasks
from onnx2cann.models import unet, yolo
from onnx2cann.models.scene import scene_for
from tests.support import SHARED, needs_shared, oracle, parse_model, random_array

DETECTOR = yolo(128)
[JOIN] = [node for node in DETECTOR.graph.node if node.output[0] == "output0"]
F16 = {"soc": "Ascend310P3", "precision": "fp16"}


def write_board(model, count, change=lambda outputs: outputs, feed=lambda x: x):
    """Writes frames/ and, as a board would, board/."""
    Path("frames").mkdir()
    Path("board").mkdir()
    for seed in range(count):
        [(name, x)] = scene_for(model, seed).items()
        np.save(f"frames/{seed}.npy", x)
        for index, y in enumerate(change(list(oracle(model, {name: feed(x).copy()}).values()))):
            y.tofile(f"board/{seed}_{index}.bin")


def cut_at(model, names):
    cut = onnx.ModelProto.FromString(model.SerializeToString())
    del cut.graph.output[:], cut.metadata_props[:]
    cut.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return cut


def with_domain(model, domain):
    model.opset_import.append(helper.make_opsetid(domain, 1))
    return model


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(b"cut short")])
def test_a_board_that_left_out_a_sample_fails(cli, harm):
    write_board(DETECTOR, 3)
    assert onnx2cann.compare(DETECTOR, "frames", against="board").status == "pass"
    harm(Path("board/1_0.bin"))
    report = onnx2cann.compare(DETECTOR, "frames", against="board").to_dict()
    assert (
        report["verdict"] == "FAIL: the board has no valid outputs for 1 of 3 samples" and "1_0" in report["skipped"][0]
    )


def test_an_inconclusive_verdict_exits_with_0_unless_a_conclusive_one_is_required(cli):
    onnx.save(DETECTOR, "m.onnx")
    np.save("blank.npy", np.zeros((1, 3, 128, 128), np.float32))
    plain, gated = (cli("compare", "m.onnx", "--input", "blank.npy", *flag) for flag in ([], ["--require-conclusive"]))
    assert (plain.status, gated.status) == (0, 1) and plain.out.startswith("INCONCLUSIVE") and "PASS" not in plain.out
    assert not onnx2cann.compare("m.onnx", "blank.npy", require_conclusive=True).passed


def test_a_model_that_does_not_compile_is_no_pass(cli):
    model = with_domain(parse_model("g (float[4] x) => (y) { r = Relu(x)  y = own.Unknown(r) }"), "own")
    onnx.save(model, "m.onnx")
    result = cli("compare", "m.onnx")
    assert result.status == 1 and "own::Unknown" in result.err and not result.out


def test_an_operator_that_onnxruntime_lacks_is_inconclusive_unless_a_reference_stands_in():
    model = with_domain(parse_model("g (float[3,4] x) => (y) { r = Relu(x)  o = npu.NPUIou(r, r)  y = Neg(o) }"), "npu")
    report = onnx2cann.compare(model).to_dict()
    assert report["status"] == "inconclusive" and "has no NPUIou" in report["verdict"]
    assert [output["name"] for output in report["outputs"]] == ["r"]
    model.graph.node[1].input[:] = ["x", "x"]
    assert onnx2cann.compare(model).status == "inconclusive"

    text = "g (float[1,5,3] p, int64[1,2,2] i) => (y) { y = %s }"
    custom = with_domain(parse_model(text % "npu.GroupPoints(p, i)"), "npu")
    plain = parse_model(
        "g (float[1,5,3] p, int64[1,2,2] i) => (z) { r = Gather<axis=1>(p, i)  z = Reshape(r, s) }", s=[4, 3]
    )
    assert onnx2cann.compare(custom, reference=plain).status == "pass"


def test_a_saturated_output_fails_and_a_saturated_layer_is_named_in_the_headline():
    offset = parse_model("g (float[2] x) => (y) <float k = {3501}, float b = {3500}> { o = Mul(x, k)  y = Add(o, b) }")
    verdict = onnx2cann.compare(offset, {"x": [18, 1]}, **F16).to_dict()["verdict"]
    assert verdict.startswith("FAIL") and "saturates" in verdict and "66518" in verdict
    inner = parse_model("g (float[2] x) => (y) <float k = {9000}> { [big] o = Mul(x, k)  y = Tanh(o) }")
    report = onnx2cann.compare(inner, {"x": [18, -1]}, **F16).to_dict()
    assert report["status"] == "pass" and "saturate" in report["verdict"] and "big" in report["notes"][0]


def test_a_cut_model_is_finished_through_its_tail(cli):
    assert onnx2cann.compare(DETECTOR, scene_for(DETECTOR), out_nodes=JOIN.input, **F16).status == "pass"
    write_board(cut_at(DETECTOR, JOIN.input), 2, lambda ys: [ys[0] + np.float32([9, 9, 0, 0])[:, None], ys[1]])
    report = onnx2cann.compare(DETECTOR, "frames", out_nodes=JOIN.input, against="board").to_dict()
    assert (
        report["status"] == "fail"
        and report["task"]["head"] == "yolov8"
        and "tail" in report["outputs"][0]["judged_by"]
    )


def test_a_tail_that_also_needs_the_picture_is_not_borrowed():
    report = onnx2cann.compare(DETECTOR, scene_for(DETECTOR), out_nodes=JOIN.input[1:], **F16).to_dict()
    assert report["task"]["name"] == "generic" and "--decoder" in report["notes"][0]


def test_a_reference_is_the_oracle_and_finishes_a_file_that_comes_cut():
    model, other = unet(32, 4), unet(32, 8)
    other.graph.input[0].name = other.graph.node[0].input[0] = "renamed"
    assert onnx2cann.compare(model, scene_for(model), reference=model).status == "pass"
    assert onnx2cann.compare(model, scene_for(model), reference=other).status == "fail"
    report = onnx2cann.compare(cut_at(DETECTOR, JOIN.input), scene_for(DETECTOR), reference=DETECTOR).to_dict()
    assert report["status"] == "pass" and report["task"]["head"] == "yolov8"
    with pytest.raises(onnx2cann.Error, match="do not pair up"):
        onnx2cann.compare(cut_at(DETECTOR, JOIN.input), reference=model)


def test_a_boards_outputs_need_no_lowering(cli):
    model = parse_model("g (float[3,4,4] x) => (y) { y = Det(x) }")
    np.save("x.npy", x := random_array((3, 4, 4)))
    oracle(model, {"x": x})["y"].tofile("x_0.bin")
    assert onnx2cann.compare(model, "x.npy", against=".").status == "pass"
    with pytest.raises(onnx2cann.Error, match="cannot lower"):
        onnx2cann.compare(model, "x.npy")


@pytest.mark.parametrize(("feed", "cause"), [(lambda x: x[:, ::-1], "red and blue"), (lambda x: x * 255, "255 times")])
def test_a_board_that_was_fed_wrongly_is_told_how(cli, feed, cause):
    write_board(model := unet(32, 4), 1, feed=feed)
    report = onnx2cann.compare(model, "frames", against="board").to_dict()
    assert (
        report["status"] == "fail" and "suspect the preprocessing" in report["notes"][0] and cause in report["notes"][0]
    )


DECODER = """
def boxes(outputs):
    table = outputs["output0"][0].T
    corners = table[:, [0, 1, 0, 1]] + table[:, [2, 3, 2, 3]] * [-0.5, -0.5, 0.5, 0.5]
    return {"boxes": corners, "scores": table[:, 4:]}

def typo(outputs):
    return outputs["output"]

def no_scores(outputs):
    return {"boxes": outputs["output0"][0, :4].T}
"""


def test_a_users_decoder_gives_the_verdict_of_ours_in_any_process(cli):
    onnx.save(DETECTOR, "m.onnx")
    Path("mine.py").write_text(DECODER)
    write_board(DETECTOR, 3)
    arguments = ["compare", "m.onnx", "--input", "frames", "--precision", "fp16", "--json"]
    assert (
        cli(*arguments, "a.json").status
        == cli(*arguments, "b.json", "--decoder", "mine.py:boxes", "--jobs", 2).status
        == 0
    )
    ours, theirs = (json.loads(Path(name).read_text())["task"] for name in ("a.json", "b.json"))
    assert theirs["head"] == "your decoder" and theirs["summary"] == ours["summary"]


@pytest.mark.parametrize(
    ("decoder", "message"),
    [
        ("mine.py", "FILE.py:NAME"),
        ("other.py:boxes", "no file"),
        ("mine.py:box", "did you mean 'boxes'"),
        ("mine.py:typo", "mine.py, line 8"),
        ("mine.py:no_scores", "lacks the key 'scores'"),
    ],
)
def test_a_bad_decoder_is_named(cli, decoder, message):
    onnx.save(DETECTOR, "m.onnx")
    Path("mine.py").write_text(DECODER)
    result = cli("compare", "m.onnx", "--decoder", decoder)
    assert result.status == 2 and message in result.err


@pytest.mark.parametrize(
    ("decoder", "name"),
    [
        (lambda outputs: {"masks": outputs["logits"][0].argmax(0)}, "segmentation"),
        (lambda outputs: {"masks": outputs["logits"][0] > 0}, "segmentation"),
        (lambda outputs: {"classes": outputs["logits"].mean((2, 3))}, "classification"),
        (lambda outputs, inputs: {"text": f"{outputs['logits'].argmax()} of {len(inputs)}"}, "text"),
        (lambda outputs: [{"pictures": y[0] / 10} for y in outputs["logits"]], "restoration"),
    ],
)
def test_a_callable_may_give_any_tasks_results(decoder, name):
    model = unet(32, 4)
    with ThreadPoolExecutor(2) as pool:
        report = onnx2cann.compare(model, [scene_for(model, seed) for seed in range(3)], decoder=decoder, executor=pool)
    assert (report.status, report.to_dict()["task"]["name"]) == ("pass", name)


def test_a_task_is_one_class_in_any_file_of_the_package(tmp_path, monkeypatch):
    (tmp_path / "ranking.py").write_text(
        "from onnx2cann.compiler.tasks.classification import Classification\n"
        "class Ranking(Classification):\n    name = 'ranking'\n    order = 99\n"
    )
    monkeypatch.setattr(tasks, "__path__", [*tasks.__path__, str(tmp_path)])
    model = parse_model("g (float[1,5] x) => (y) { y = Exp(x) }")
    assert onnx2cann.compare(model, task="ranking").to_dict()["task"]["name"] == "ranking"


def test_a_volume_that_was_only_partly_judged_is_inconclusive(cli):
    import nibabel

    nibabel.save(nibabel.Nifti1Image(random_array((8, 8, 4)), np.eye(4)), "v.nii")
    report = onnx2cann.compare(parse_model("g (float[1,1,4,4,4] x) => (y) { y = ReduceMax(x) }"), "v.nii").to_dict()
    assert report["status"] == "inconclusive" and "25.0%" in report["verdict"]


@needs_shared
@pytest.mark.parametrize(
    ("model", "inputs", "options", "status", "text"),
    [
        ("corpus/segnet_maxunpool", "corpus/images", {}, "fail", r"Dice of 0\.8(7[5-9]|8[0-4])"),
        ("corpus/yolox_nano_trained", None, {}, "inconclusive", "detects nothing"),
        ("corpus/yolov8_narrow_nms", "corpus/images", {"letterbox": True}, "pass", "boxes"),
        (
            "corpus/yolox_nano_trained",
            "corpus/images",
            {"letterbox": True, "scale": 1, "bgr": True, "out_nodes": ["1066", "1108", "1150"]},
            "pass",
            "boxes",
        ),
        ("trained/deeplabv3", "labelled/images/val", {"mean": 0.5, "std": 0.5}, "pass", "masks"),
    ],
)
def test_real_models_in_float16(model, inputs, options, status, text):
    report = onnx2cann.compare(SHARED / f"{model}.onnx", inputs and SHARED / inputs, **F16, **options).to_dict()
    assert report["status"] == status and re.search(text, report["verdict"])
