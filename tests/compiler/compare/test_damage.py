"""The quick part of the verdict's benchmark, on the seeded models."""

from collections import Counter

import pytest

from benchmarks.verdict import heads
from benchmarks.verdict.masks import Segmenter
from benchmarks.verdict.trials import Subject, trials
from onnx2cann.models import unet, yolo
from onnx2cann.models.scene import scene_for


@pytest.mark.parametrize(
    ("build", "kind"),
    [(lambda: yolo(128), heads.yolov8()), (lambda: unet(96, 8), Segmenter(1))],
    ids=["boxes", "masks"],
)
def test_no_false_pass_and_no_false_failure(build, kind):
    model = build()
    results = list(trials(Subject(model, kind, [scene_for(model, seed) for seed in range(2)])))
    assert [trial for trial in results if trial.is_false_pass or trial.is_false_failure] == []
    harms = Counter(trial.harm for trial in results)
    assert harms["broken"] >= 15 and harms["sound"] >= 8
    assert len({trial.damage for trial in results}) >= 10
