"""Faults in what the figures of a verdict do not look at."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import onnx2cann
from onnx2cann.compiler.atc import verify
from onnx2cann.compiler.compare.run.board import Board
from onnx2cann.passes.read.load import load_model
from tests.support import parse_model

RELU = parse_model("g (float[1,8] x) => (y) { y = Relu(x) }")
X = np.random.default_rng(0).random((1, 8), np.float32)
BY_COLOUR = parse_model(
    "g (float[2,3,8,8] x) => (y) { p = GlobalAveragePool(x)  f = Flatten(p)  s = Mul(f, k)  y = Softmax(s) }",
    k=np.float32(20),
)

pytestmark = pytest.mark.usefixtures("cli")


def board(folder="board", **arrays):
    Path(folder).mkdir(parents=True)
    for stem, array in arrays.items():
        np.save(f"{folder}/{stem}.npy", np.float32(array))
    return folder


def colours(folder, labels):
    """Writes a picture for each label, and returns the right rows of scores by the stems of their files."""
    for number, label in enumerate(labels):
        Path(folder, str(label)).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), tuple(255 * np.eye(3, dtype=int)[label])).save(
            f"{folder}/{label}/{folder}{number}.png"
        )
    return {f"{folder}{number}_0": np.eye(3)[label] for number, label in enumerate(labels)}


def test_one_of_two_tasks_on_an_output_cannot_be_compared():
    np.save("s.npy", X)

    def decoder(outputs):
        return {"classes": outputs["y"][0, : 8 if outputs["y"].max() < 5 else 3], "text": "a"}

    assert onnx2cann.compare(RELU, "s.npy", against=board(s_0=X + 9), decoder=decoder).status == "fail"


def test_a_tolerance_holds_the_values_that_a_decoder_ignores():
    np.save("s.npy", X)
    options = {"against": board(s_0=X + 50 * (np.arange(8) > 4))}
    options["decoder"] = lambda outputs: {"boxes": [[10, 10, 50 + outputs["y"][0, 0], 50]], "scores": [0.9]}
    assert onnx2cann.compare(RELU, "s.npy", **options).status == "pass"
    assert onnx2cann.compare(RELU, "s.npy", **options, tolerance=0.01).status == "fail"


def test_the_labels_see_every_place_of_a_batch():
    rows = {stem: [row, np.roll(row, 1)] for stem, row in colours("set", [0, 1, 2] * 3).items()}
    assert onnx2cann.compare(BY_COLOUR, "set", labels="set", max_drop=0.1, against=board(**rows)).status == "fail"


def test_max_drop_does_not_excuse_samples_without_labels():
    rows = {stem: [row] * 2 for stem, row in colours("set", [0, 1, 2]).items()}
    rows |= {stem: [np.roll(row, 1)] * 2 for stem, row in colours("more", [0, 0]).items()}
    report = onnx2cann.compare(BY_COLOUR, ["set", "more"], labels="set", max_drop=0, against=board(**rows))
    assert "on the samples without labels" in " ".join(report.to_dict()["doubts"])


def test_a_black_picture_shows_nothing_however_it_is_normalised():
    Image.new("RGB", (8, 8)).save("black.png")
    model = parse_model("g (float[1,3,8,8] x) => (y) { y = Add(x, k) }", k=X)
    assert onnx2cann.compare(model, "black.png", preset="imagenet", task="generic").status == "inconclusive"


def test_sets_of_shapes_that_never_ran_are_counted():
    model = parse_model("g (float[N,8] x) => (y) { y = Relu(x) }")

    def notes(*samples):
        return " ".join(onnx2cann.compare(model, samples, dynamic_batch_size=(1, 4)).to_dict()["notes"])

    assert "1 of the 2 sets of shapes" in notes({"x": X})
    assert "sets of shapes" not in notes({"x": X}, {"x": X.repeat(4, 0)})


def test_an_export_is_held_to_raw_values_where_no_box_is_found():
    rng = np.random.default_rng(0)
    want = rng.random((1, 84, 2100), np.float32) * np.float32([320] * 4 + [0.01] * 80)[:, None]
    got = want * np.float32([3] * 4 + [1] * 80)[:, None]
    with pytest.raises(onnx2cann.Error, match="a fault in onnx2cann") as raised:
        verify._difference(load_model(RELU), {"x": rng.random((1, 3, 320, 320), np.float32)}, {"y": got}, {"y": want})
    assert raised.value.exit_status == 3


def test_a_dump_is_told_from_outputs_by_its_name():
    board("run/out", s_0=X), board("run/dump", **{"0000.0.Conv_0": X})
    assert Board(Path("run")).has_dump and Board(Path("run")).has_outputs("s")
    dated = Board(Path(board(**{"2024.11.15_0": X})))
    assert dated.has_outputs("2024.11.15") and not dated.has_dump


def test_a_factor_that_float16_cannot_hold_is_reported(cli):
    onnx.save(parse_model("g (float[2] x) => (y) { y = Mul(x, k) }", k=np.float32(1e5)), "m.onnx")
    assert "reaches 65504" in cli("compile", "m.onnx", "--precision", "fp16").err
