import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from tests.compiler.tasks.judging import verdict_on
from tests.support import random_array

IMAGE = (1, 1, 128, 128)


def disc(radius, y=64, x=64):
    return np.hypot(*(np.indices((128, 128)) - np.array([y, x])[:, None, None])) < radius


def logits(mask, margin=4.0):
    lead = np.where(mask, margin, -20).astype(np.float32)
    return np.stack([8 - lead / 2, 8 + lead / 2])[None]


def test_dice_and_iou_are_scikit_learns():
    want = random_array((2, 4, 9, 9))
    got = want + random_array(want.shape, seed=1) / 2
    [finding] = verdict_on(got, want, (2, 3, 9, 9), task="segmentation").findings
    labels = want.argmax(1).ravel(), got.argmax(1).ravel()
    assert [c["dice"] for c in finding.figures["classes"]] == pytest.approx(metrics.f1_score(*labels, average=None))
    assert [c["iou"] for c in finding.figures["classes"]] == pytest.approx(metrics.jaccard_score(*labels, average=None))
    assert finding.figures["changed_pixels"] == np.sum(labels[0] != labels[1]) and finding.faults


@given(st.integers(5, 12), st.floats(0.001, 0.3))
def test_a_lost_region_fails_however_close_its_scores_and_however_large_its_class(radius, margin):
    want = logits(disc(40, 80, 80))
    want[0, 1][disc(radius, 15, 15)] = want[0, 0][disc(radius, 15, 15)] + margin
    got = want - np.float32([0, 2 * margin])[:, None, None]
    assert "a region of class 1 is gone" in verdict_on(got, want, IMAGE).faults[0]
    assert "a region of class 1 has appeared" in verdict_on(want, got, IMAGE).faults[0]


def test_a_thin_line_is_no_boundary():
    line = np.zeros((128, 128), bool)
    line[3, 10:110] = True
    assert "is gone" in verdict_on(logits(disc(40)), logits(disc(40) | line), IMAGE).faults[0]


@pytest.mark.parametrize(
    ("mask", "status"),
    [
        (disc(40.5), "pass"),
        (disc(40) | disc(1.5, 5, 5), "pass"),
        (disc(40) & ~disc(1.5), "pass"),
        (disc(40, x=67), "fail"),
        (disc(40) & ~disc(3), "fail"),
        (disc(40) & ~disc(6, x=100), "fail"),
    ],
)
def test_only_boundary_pixels_and_specks_are_forgiven(mask, status):
    assert verdict_on(logits(mask), logits(disc(40)), IMAGE, task="segmentation").status == status


def test_a_label_map_without_scores_is_judged_by_its_regions():
    want = (disc(40, 80, 80) | disc(6, 15, 15))[None].astype(np.int64)
    assert verdict_on(want, want, IMAGE).status == "pass"
    assert "is gone" in verdict_on(want * ~disc(6, 15, 15), want, IMAGE).faults[0]


def test_a_volume_loses_a_lesion():
    want = np.full((1, 1, 32, 32, 32), -9, np.float32)
    want[..., 2:18, 2:18, 2:18] = want[..., 24:28, 24:28, 24:28] = 0.1
    got = want.copy()
    got[..., 24:28, 24:28, 24:28] = -0.1
    assert "64 pixels, near [26, 26, 26]" in verdict_on(got, want, (1, 1, 32, 32, 32)).faults[0]


@pytest.mark.parametrize("activation", [lambda y: y, lambda y: 1 / (1 + np.exp(-y))])
def test_nested_masks_are_judged_channel_by_channel(activation):
    want = np.stack([np.where(disc(r), top, -12) for r, top in ((40, 12), (20, 8), (5, 0.1))])[None].astype("f4")
    verdict = verdict_on(activation(want - np.float32([0, 0, 0.2])[:, None, None]), activation(want), IMAGE)
    assert verdict.findings[0].figures["multi_label"] and "class 2 is gone" in verdict.faults[0]


def test_a_class_of_a_few_pixels_is_too_small_to_judge_and_an_absent_one_is_named():
    want = np.concatenate([logits(disc(40)), np.zeros((1, 2, 128, 128), "f4")], 1)
    got = want.copy()
    want[0, 2, 0, :2] = 19
    verdict = verdict_on(got, want, IMAGE)
    assert verdict.status == "pass" and "Dice 0.0" not in verdict.summary
    assert "class 2 with 2 pixels" in verdict.notes[0] and verdict.findings[0].figures["unseen_classes"] == [3]


def test_min_dice_is_held_against_the_plain_dice():
    got, want = logits(disc(40, x=67)), logits(disc(40))
    dice = metrics.f1_score(disc(40).ravel(), disc(40, x=67).ravel())
    statuses = [verdict_on(got, want, IMAGE, task="segmentation", min_dice=dice + d).status for d in (-0.001, 0.001)]
    assert statuses == ["pass", "fail"]


def test_a_guessed_task_does_not_excuse_wrong_values():
    flow, image = random_array((1, 2, 16, 16)), (1, 3, 16, 16)
    assert [verdict_on(got, flow, image).status for got in (flow * 1.001, flow * 10 + 100)] == ["pass", "fail"]


def test_one_extreme_logit_makes_no_ties():
    want = random_array((1, 2, 16, 16))
    want[0, 0, 0, 0] = -500
    assert any("Dice" in fault for fault in verdict_on(np.minimum(want, want[:, :1]), want, (1, 3, 16, 16)).faults)


def test_every_output_that_holds_masks_is_judged():
    want = {"road": logits(disc(40)), "lane": logits(disc(6), 0.1)}
    assert "is gone" in verdict_on({"lane": logits(disc(6), -0.1)}, want, IMAGE).faults[0]
