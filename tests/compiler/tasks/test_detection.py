import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnx2cann.compiler.tasks.clues import CutOffs
from tests.compiler.tasks.judging import tasks_for, verdict_on

IMAGE = (1, 3, 640, 640)


@pytest.mark.parametrize("kind", ["yolov8", "yolov5", "yolox", "rows"])
def test_each_kind_of_head_decodes_to_the_same_box(kind):
    cells = 8 * 8 + 4 * 4 + 2 * 2
    table = np.zeros(
        (1, {"yolov5": 3 * cells, "rows": 100}.get(kind, cells), 6 if kind in ("yolov8", "rows") else 7), "f4"
    )
    table[0, 9] = {  # the second cell of the second row
        "yolov8": [12, 20, 16, 8, 0.1, 0.72],
        "yolov5": [12, 20, 16, 8, 0.9, 0.1, 0.8],
        "yolox": [0.5, 1.5, np.log(2), 0, 0.9, 0.1, 0.8],
        "rows": [4, 16, 20, 24, 0.72, 1],
    }[kind]
    table[0, 0, 0] = -3 * (kind == "yolox")
    output = table.swapaxes(1, 2) if kind == "yolov8" else table
    [task] = tasks_for(output)
    boxes = task.decoder.decode({"y": output}, {})[0].detections(0.25, 0.45)
    assert task.decoder.kind == kind
    rows = np.column_stack([boxes.corners, boxes.scores, boxes.labels])
    np.testing.assert_allclose(rows, [[4, 16, 20, 24, 0.72, 1]], rtol=1e-6)


BOXES = np.float32([[4, 4, 30, 20], [30, 30, 60, 60]])
LISTS = {"boxes": BOXES, "labels": np.array([1, 2]), "scores": np.float32([0.9, 0.6])}


def test_instance_masks_are_judged():
    masks = np.zeros((2, 1, 64, 64), np.float32)
    masks[:, :, 10:20, 10:30] = 1
    verdict = verdict_on({"masks": np.roll(masks, 5, -1)}, LISTS | {"masks": masks})
    assert (
        verdict.findings[0].figures["mask_iou"] == pytest.approx(15 / 25) and "masks have changed" in verdict.faults[0]
    )

    rows = np.zeros((1, 20, 8), np.float32)
    rows[0, 0] = [0, 0, 64, 64, 0.9, 0, 1, 0]
    planes = np.stack(np.indices((16, 16)) - 7.5)[None].astype(np.float32)
    verdict = verdict_on(
        {"y": rows[..., [0, 1, 2, 3, 4, 5, 7, 6]]}, {"y": rows, "p": planes}, metadata={"task": "segment"}
    )
    assert verdict.findings[0].figures["mask_iou"] == pytest.approx(1 / 3) and verdict.status == "fail"


def test_keypoints_are_judged():
    points = np.full((2, 17, 3), 20, np.float32)
    assert verdict_on({"points": points + 0.2}, LISTS | {"points": points}).status == "pass"
    assert verdict_on({"points": points * np.float32([1, 1, 0])}, LISTS | {"points": points}).faults
    verdict = verdict_on({"points": points + np.float32([3, 4, 0])}, LISTS | {"points": points})
    assert verdict.findings[0].figures["keypoint_shift"] == pytest.approx(5 / 50) and verdict.status == "fail"

    raw = np.zeros((1, 5 + 6, 84), np.float32)
    raw[0, :, 0] = [30, 30, 30, 40, 0.9, 20, 20, 1, 40, 40, 1]
    moved = raw + np.float32([0] * 5 + [5, 0, 0] * 2)[:, None]
    verdict = verdict_on(
        {"y": moved}, {"y": raw}, metadata={"task": "pose", "names": "{0: 'person'}", "kpt_shape": "[2, 3]"}
    )
    assert "keypoints have moved by 10.0%" in verdict.faults[0]


def test_rotated_boxes_are_matched_as_rotated():
    from shapely import affinity, box

    upright = box(12, 27, 52, 37)
    turned = affinity.rotate(upright, 0.2, use_radians=True)
    iou = upright.intersection(turned).area / upright.union(turned).area
    raw = np.zeros((1, 6, 84), np.float32)
    raw[0, :, 0] = [32, 32, 40, 10, 0.9, 0]
    other = raw + np.float32([0, 0, 0, 0, 0, 0.2])[:, None]
    dets = {"dets": np.float32([[[32, 32, 40, 10, 0, 0.9]]]), "labels": np.array([[3]])}
    for verdict in (
        verdict_on({"y": other}, {"y": raw}, metadata={"task": "obb", "names": "{0: 'ship'}"}),
        verdict_on({"dets": dets["dets"] + np.float32([0, 0, 0, 0, 0.2, 0])}, dets),
    ):
        assert verdict.findings[0].figures["mean_iou"] == pytest.approx(iou, 1e-4) and verdict.status == "fail"


def test_end_to_end_rows_may_swap_but_not_repeat():
    rng = np.random.default_rng(0)
    corners, scores = rng.uniform(0, 500, (100, 2)), np.geomspace(0.9, 0.001, 100)
    want = np.column_stack([corners, corners + 30, scores, rng.integers(0, 80, 100), rng.random((100, 8))])[None]
    assert verdict_on(want[:, ::-1], want, IMAGE).status == "pass"
    assert "extra" in verdict_on(want[:, np.where(scores > 0.2, np.arange(100), 0)], want, IMAGE).faults[0]


def raw_head(*boxes):
    """A YOLOv8 table of two classes, from rows of centre, size and scores."""
    table = np.zeros((1, 6, 8400), np.float32)
    table[0, :4] = np.array([[320], [320], [8], [8]])
    table[0, :, : len(boxes)] = np.transpose(boxes)
    return table


CROWD = [(40 + 60 * (n % 10), 40 + 60 * (n // 10), 40, 40, 0.9, 0) for n in range(99)]


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [
        ([(600, 600, 40, 40, 0.26, 0)], [(600, 600, 40, 40, 0.24, 0)], "pass"),
        ([(600, 600, 40, 40, 0.26, 0)], [(600, 600, 40, 40, 0, 0)], "fail"),
        ([(600, 600, 40, 40, 0.9, 0)], [(600, 600, 40, 40, 0.5, 0)], "fail"),
        ([(600, 600, 40, 40, 0.9, 0)], [(608, 600, 40, 40, 0.9, 0)], "fail"),
        ([(600, 600, 6, 6, 0.9, 0)], [(601, 600, 6, 6, 0.9, 0)], "pass"),
        ([(600, 600, 40, 40, 0.501, 0.5)], [(600, 600, 40, 40, 0.5, 0.501)], "pass"),
        ([(600, 600, 40, 40, 0.6, 0.1)], [(600, 600, 40, 40, 0.1, 0.6)], "fail"),
        (
            [(600, 600, 40, 40, 0.801, 0), (608, 600, 40, 40, 0.8, 0)],
            [(600, 600, 40, 40, 0.8, 0), (608, 600, 40, 40, 0.801, 0)],
            "pass",
        ),
    ],
)
def test_one_box_in_a_hundred_is_forgiven_only_for_a_near_tie(before, after, status):
    assert verdict_on(raw_head(*CROWD, *after), raw_head(*CROWD, *before), IMAGE).status == status


@given(st.integers(0, 98), st.sampled_from([1, 1 / 640]))
def test_any_lost_or_moved_box_fails_whatever_the_unit(index, unit):
    scale = np.float32([unit] * 4 + [1, 1])[:, None]
    want, lost, moved = raw_head(*CROWD), raw_head(*CROWD), raw_head(*CROWD)
    lost[0, 4, index], moved[0, 0, index] = 0, moved[0, 0, index] + 10
    statuses = [verdict_on(got * scale, want * scale, IMAGE, task="detection").status for got in (want, lost, moved)]
    assert statuses == ["pass", "fail", "fail"]


def lists(*scores):
    corners = np.float32([[100 * n, 0, 100 * n + 50, 50] for n in range(len(scores))]).reshape(-1, 4)
    return {"boxes": corners, "scores": np.float32(scores), "labels": np.zeros(len(scores), np.int64)}


def test_a_box_may_cross_the_models_own_threshold_and_no_other():
    own = CutOffs(scores=(0.5,))
    assert verdict_on(lists(0.9), lists(0.9, 0.51), IMAGE, cut_offs=own).status == "pass"
    assert verdict_on(lists(0.9), lists(0.9, 0.51), IMAGE).status == "fail"
    assert verdict_on(lists(0.9), lists(0.9, 0.7), IMAGE, cut_offs=own).status == "fail"
    assert verdict_on(lists(), lists(0.9), IMAGE, cut_offs=own).status == "fail"


def test_conf_and_iou_decide_which_boxes_count():
    want = raw_head((100, 100, 40, 40, 0.9, 0), (108, 100, 40, 40, 0.7, 0), (300, 300, 40, 40, 0.15, 0))
    counts = [
        verdict_on(want, want, IMAGE, **options).findings[0].figures["boxes"]
        for options in ({}, {"conf": 0.1}, {"iou": 0.7})
    ]
    assert counts == [1, 2, 2]


def test_detr_is_judged_on_the_queries_that_score():
    rng = np.random.default_rng(0)
    logits, boxes = rng.normal(size=(1, 100, 5)).astype("f4"), rng.uniform(0.2, 0.6, (1, 100, 4)).astype("f4")
    logits[0, 3:, -1], logits[0, :3, 1] = 9, 9
    want = {"logits": logits, "boxes": boxes}
    idle, found = boxes.copy(), boxes.copy()
    idle[0, 50, 0] += 0.3
    found[0, 1, 0] += 0.3
    assert verdict_on({"boxes": idle}, want, IMAGE).status == "pass"
    verdict = verdict_on({"boxes": found}, want, IMAGE)
    assert (verdict.status, verdict.findings[0].figures["head"], verdict.findings[0].figures["boxes"]) == (
        "fail",
        "detr",
        3,
    )
