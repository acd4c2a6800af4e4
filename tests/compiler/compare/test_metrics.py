"""The figures, against established libraries."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy import spatial, stats
from sklearn import metrics

from onnx2cann.compiler.compare.explain.metrics import layer_error, msprobe_metrics
from onnx2cann.compiler.compare.score.distance import channel_error
from onnx2cann.compiler.tasks.detection.average_precision import average_precisions, claims
from onnx2cann.compiler.tasks.detection.boxes import Boxes
from tests.support import random_array


def as_coco(images):
    rows = [(image, box) for image, boxes in enumerate(images) for box in boxes]
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image} for image in range(len(images))],
        "categories": [{"id": label} for label in range(3)],
        "annotations": [
            {"id": n, "image_id": i, "bbox": [*b[:2], *b[2:4] - b[:2]], "score": b[4], "category_id": int(b[5])}
            | {"area": 1, "iscrowd": 0}
            for n, (i, b) in enumerate(rows, start=1)
        ],
    }
    coco.createIndex()
    return coco


@settings(max_examples=15)
@given(st.integers(0, 1000))
def test_map_is_cocos(seed):
    rng, images = np.random.default_rng(seed), []
    for _ in range(3):
        corners = rng.uniform(0, 100, (12, 2))
        true = np.column_stack([corners, corners + rng.uniform(20, 50, (12, 2)), np.ones(12), rng.integers(0, 3, 12)])
        found = true[rng.integers(0, 12, 14)]
        found[:, :4] += rng.normal(0, 2, (14, 4))
        found[:, 4] = rng.random(14)
        images.append((found[np.argsort(-found[:, 4])], true))
    evaluation = COCOeval(as_coco([true for _, true in images]), as_coco([found for found, _ in images]), "bbox")
    for step in (evaluation.evaluate, evaluation.accumulate, evaluation.summarize):
        step()
    found, true = ([Boxes(x[:, :4], x[:, 4], x[:, 5], np.arange(len(x))) for x in side] for side in zip(*images))
    by_class = average_precisions(list(map(claims, found, true)), np.ones((1, 3)))
    ours = np.concatenate(list(by_class.values())).mean(0)
    assert [ours.mean(), ours[0], ours[5]] == pytest.approx(list(evaluation.stats[:3]), abs=1e-6)


def test_msprobes_metrics():
    want = random_array(40_000).astype(float)
    got = want + random_array(40_000, seed=1) / 10
    p, q = (np.maximum((x - x.min()) / np.ptp(x), np.finfo("f4").eps) for x in (got, want))
    expected = {
        "CosineSimilarity": 1 - spatial.distance.cosine(got, want),
        "RelativeEuclideanDistance": spatial.distance.euclidean(got, want) / np.linalg.norm(want),
        "KullbackLeiblerDivergence": stats.entropy(p, q),
        "RootMeanSquareError": metrics.root_mean_squared_error(want, got),
        "MaxAbsoluteError": metrics.max_error(want, got),
        "MeanAbsoluteError": metrics.mean_absolute_error(want, got),
        "MeanRelativeError": metrics.mean_absolute_percentage_error(want, got),
    }
    ours = msprobe_metrics(got, want)
    assert {name: ours[name] for name in expected} == pytest.approx(expected)


def test_overflow_underflow_and_nan_are_counted():
    ours = layer_error(np.float16([np.inf, 65504, 0, np.nan, -np.inf]), np.float32([1e5, 1e5, 1e-9, 1, -np.inf]))
    assert [ours[name] for name in ("overflow", "underflow", "nan", "error")] == [2, 1, 1, np.inf]


def test_pixel_coordinates_do_not_hide_scores():
    want = np.abs(random_array((1, 84, 500))) / 1000
    want[:, :4] *= 1e5
    assert channel_error(want * (np.arange(84) < 4)[:, None], want) == 1
