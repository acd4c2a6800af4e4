"""Damage that resembles what is forgiven, and sound results that resemble damage."""

from pathlib import Path

import numpy as np
import pytest

import onnx2cann
from onnx2cann.compiler.tasks.clues import CutOffs
from tests.compiler.tasks.judging import verdict_on
from tests.support import parse_model, random_array


def confident_list():
    corners = np.float32([[4 * i, 5, 4 * i + 3, 30] for i in range(12)]) * 8
    return {"boxes": corners, "scores": np.linspace(0.99, 0.95, 12, dtype=np.float32), "labels": np.arange(12)}


@pytest.mark.parametrize("limits", [(), (12,)])
def test_a_full_list_of_close_scores_cannot_all_move(limits):
    want = confident_list()
    got = {"boxes": want["boxes"] + np.float32([0, 300, 0, 300])}
    assert verdict_on(got, want, (1, 3, 640, 640), cut_offs=CutOffs(row_limits=limits)).status == "fail"


def test_only_a_models_own_limit_excuses_its_last_row():
    want = confident_list()
    got = {"boxes": np.vstack([want["boxes"][:-1], np.float32([500, 500, 600, 600])])}
    assert verdict_on(got, want, (1, 3, 640, 640)).status == "fail"
    assert verdict_on(got, want, (1, 3, 640, 640), cut_offs=CutOffs(row_limits=(12,))).status == "pass"


def test_indices_are_right_or_wrong():
    assert "1 of them differ" in verdict_on(np.array([[954, 3]]), np.array([[950, 3]])).faults[0]


def square(side, value=1, background=0, dtype=np.int64):
    plane = np.full((128, 128), background, dtype)
    plane[4 : 4 + side, 4 : 4 + side] = value
    return plane


def test_a_label_map_has_patches_and_a_lone_small_lesion_is_no_pass():
    bitten = square(120) - square(12)
    assert "patch" in verdict_on(bitten[None], square(120)[None], (1, 3, 128, 128)).faults[0]
    assert verdict_on(square(0)[None], square(6)[None], (1, 3, 128, 128)).status == "inconclusive"


def test_an_inner_mask_that_never_wins_is_still_missed():
    want = np.stack([square(124, 9, -9, np.float32), square(12, 3, -3, np.float32)])[None]
    got = np.stack([want[0, 0], square(0, 3, -3, np.float32)])[None]
    assert "class 1 is gone" in verdict_on(got, want, (1, 3, 128, 128)).faults[0]


def test_a_matte_keeps_its_alpha():
    want = square(60, 1, 0, np.float32)[None, None]
    assert "probabilities change" in verdict_on(0.49 + want / 50, want, (1, 3, 128, 128)).faults[0]


def test_each_label_of_a_classifier_counts_and_three_classes_can_tie():
    want = np.float32([[0.99, 0.9, 0.002, 0.001]])
    assert verdict_on(want[:, [0, 2, 1, 3]], want, task="classification").status == "fail"
    tied = np.float32([[0.499, 0.4992, 0.0018]])
    assert verdict_on(tied[:, [1, 0, 2]], tied).status == "pass"


def test_blanks_do_not_hide_the_characters_confidence():
    want = np.eye(11, dtype=np.float32)[[0] * 37 + [1, 2, 3]][None]
    got = np.concatenate([want[:, :37], want[:, 37:] * 0.12 + 0.08], 1)
    assert "confidence" in verdict_on(got, want, (1, 3, 32, 320)).faults[0]


PASS_THROUGH = parse_model("g (float[1,2,16,16] x) => (a, b) { a = Relu(x)  b = GlobalAveragePool(x) }")
FEEDS = {"x": random_array((1, 2, 16, 16))}


def write_board(folder, **changes):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for index, (name, y) in enumerate(onnx2cann.compile(PASS_THROUGH).run(FEEDS).items()):
        np.save(f"{folder}/x_{index}.npy", changes.get(name, lambda y: y)(y))
    np.save("x.npy", FEEDS["x"])


def test_an_older_run_does_not_fill_in_for_a_crashed_one(cli):
    write_board("board/2026_01_01-10_00_00")
    write_board("board/2026_01_02-10_00_00")
    assert onnx2cann.compare(PASS_THROUGH, "x.npy", against="board").status == "pass"
    Path("board/2026_01_02-10_00_00/x_1.npy").unlink()
    with pytest.raises(onnx2cann.Error, match="2026_01_02-10_00_00 has no x_1"):
        onnx2cann.compare(PASS_THROUGH, "x.npy", against="board")
    write_board("board")
    with pytest.raises(onnx2cann.Error, match="only one run"):
        onnx2cann.compare(PASS_THROUGH, "x.npy", against="board")


def test_every_result_of_a_decoder_is_judged(cli):
    write_board("board", b=np.negative)
    report = onnx2cann.compare(
        PASS_THROUGH, "x.npy", against="board", decoder=lambda y: {"masks": y["a"][0], "classes": y["b"][0] * 100}
    )
    assert "top class has changed" in report.to_dict()["verdict"]


def test_an_output_that_only_the_reference_has_is_no_pass():
    model = parse_model("g (float[1,2,16,16] x) => (a) { a = Relu(x) }")
    assert (
        "lacks the reference's output 'b'"
        in onnx2cann.compare(model, FEEDS, reference=PASS_THROUGH).to_dict()["verdict"]
    )
