"""Classes, text and pictures, and the outputs that no task may claim."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import data, metrics

from onnx2cann.compiler.tasks.text import edit_distance
from tests.compiler.tasks.judging import tasks_for, verdict_on
from tests.support import random_array

LINE = (1, 3, 32, 320)


def test_top_1_forgives_a_tie_but_not_a_change():
    want = np.float32([[5, 4.99, 1, 0, 0, -1]])
    orders = ([1, 0, 2, 3, 4, 5], [5, 4, 3, 2, 1, 0])
    tied, changed = (verdict_on(want[:, order], want, task="classification") for order in orders)
    figures = tied.findings[0].figures
    assert [figures[key] for key in ("images", "top1", "top5", "near_ties")] == [1, 0, 1, 1] and tied.status == "pass"
    assert changed.findings[0].figures["top5"] == 0.8 and changed.status == "fail"


def test_large_logits_make_no_tie_of_a_clear_lead():
    want = np.float32([[20, 19.2, 1, 0]])
    assert verdict_on(want[:, [1, 0, 2, 3]], want, task="classification").status == "fail"


def steps(labels, lead=10.0):
    logits = np.zeros((1, 80, 11), np.float32)
    logits[0, np.arange(80), np.pad(np.array(labels, int), (0, 80 - len(labels)))] = lead
    return logits


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)


def test_text_is_read_as_pytorch_collapses_it():
    torch = pytest.importorskip("torch")
    labels = [0, 3, 3, 0, 3, 5, 5, 0, 0, 1]
    [task] = tasks_for(softmax(steps(labels)), LINE, metadata={"character": "\n".join("abcdefghij")})
    collapsed = [label for label in torch.unique_consecutive(torch.tensor(labels)).tolist() if label]
    assert task.decoder.decode({"y": softmax(steps(labels))}, {})[0].text == "".join(
        " abcdefghij"[n] for n in collapsed
    )


@pytest.mark.parametrize("steps_first", [False, True])
def test_text_is_judged_by_its_strings(steps_first):
    def verdict(got, want):
        return verdict_on(*(softmax(y).swapaxes(0, 1) if steps_first else softmax(y) for y in (got, want)), LINE)

    want = steps([3, 0, 5, 0, 0, 7])
    assert verdict(steps([3, 0, 5, 0, 7, 7]), want).status == "pass"
    changed = verdict(steps([3, 0, 6, 0, 0, 7]), want)
    assert "'3 5 7' is read as '3 6 7'" in changed.faults[0] and changed.findings[0].figures["character_errors"] == 1
    got = want.copy()
    want[0, 2, 6], got[0, 2, 6] = 9.99, 10.01
    assert verdict(got, want).status == "pass"
    assert verdict(steps([]), steps([])).status == "inconclusive"


@given(st.text("abc", max_size=6), st.text("abc", max_size=6))
def test_the_edit_distance_is_the_fewest_edits(a, b):
    def fewest(a, b):
        if not a or not b:
            return len(a) + len(b)
        return min(fewest(a[1:], b) + 1, fewest(a, b[1:]) + 1, fewest(a[1:], b[1:]) + (a[0] != b[0]))

    assert edit_distance(a, b) == fewest(a, b)


PHOTO = data.astronaut()[:256:2, 128:384:2].transpose(2, 0, 1)[None].astype(np.float32) / 255


@pytest.mark.parametrize("white", [1, 255])
def test_psnr_and_ssim_are_scikit_images_and_a_checkerboard_fails(white):
    got = PHOTO + (np.indices((128, 128)).sum(0) % 2 - 0.5).astype(np.float32) * 0.07
    verdict = verdict_on(got * white, PHOTO * white, PHOTO[..., ::2, ::2])
    figures = verdict.findings[0].figures
    assert figures["psnr"] == pytest.approx(metrics.peak_signal_noise_ratio(PHOTO, got, data_range=1), 1e-5)
    assert figures["ssim"] == pytest.approx(
        metrics.structural_similarity(PHOTO[0], got[0], data_range=1, channel_axis=0), 1e-4
    )
    assert "PSNR is 29.1 dB" in verdict.faults[0]


def test_a_rounded_picture_passes_and_a_local_blemish_fails():
    assert verdict_on(PHOTO.astype(np.float16).astype(np.float32), PHOTO, PHOTO).status == "pass"
    got = PHOTO.copy()
    got[..., 60:66, 60:66] += 0.1
    assert "a patch" in verdict_on(got, PHOTO, PHOTO).faults[0]


@pytest.mark.parametrize(
    "want",
    [
        random_array((605, 95)),
        random_array((1, 512)),
        random_array((1, 197, 384)),
        abs(random_array((1, 1, 64, 64))) * 5,
        np.random.default_rng(0).random((1, 80, 84), np.float32),
        {f"p{s}": np.maximum(random_array((1, 144, 64 // s, 64 // s)), 0) for s in (8, 16, 32)},
    ],
    ids=["rows", "embedding", "tokens", "depth", "class scores alone", "feature pyramid"],
)
def test_no_task_is_guessed_from_a_weak_sign(want):
    assert not tasks_for(want)


def test_keypoint_coordinates_do_not_hide_their_confidences():
    want = np.random.default_rng(0).random((1, 51, 400), np.float32) * np.tile([640, 640, 1], 17)[:, None]
    assert verdict_on(want * np.tile([1, 1, 0], 17)[:, None], want).status == "fail"
