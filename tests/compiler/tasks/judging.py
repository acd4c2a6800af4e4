"""Judges edited outputs as a board's, without a model."""

import numpy as np

from onnx2cann.compiler.compare.decode import Decoding
from onnx2cann.compiler.compare.run.runner import Run
from onnx2cann.compiler.compare.score.outcome import measure
from onnx2cann.compiler.compare.score.standard import FLOAT16
from onnx2cann.compiler.compare.score.verdict import judge_samples
from onnx2cann.compiler.tasks.clues import NO_CUT_OFFS, Clues
from onnx2cann.compiler.tasks.recognise import recognise_tasks
from onnx2cann.compiler.tasks.task import Thresholds


def by_name(outputs):
    return outputs if isinstance(outputs, dict) else {"y": outputs}


def image_of(image):
    return {"x": np.random.default_rng(0).random(image, np.float32) if isinstance(image, tuple) else image}


def tasks_for(want, image=(1, 3, 64, 64), task="auto", metadata=None, cut_offs=NO_CUT_OFFS, **thresholds):
    clues = Clues(image_of(image), by_name(want), metadata or {}, {}, cut_offs)
    return recognise_tasks(task, clues, Thresholds(**thresholds))


def verdict_on(got, want, image=(1, 3, 64, 64), **options):
    """`got` need only hold the outputs that differ. `image` is the input, or its shape."""
    decoding = Decoding(tasks_for(want, image, **options))
    run = Run(image_of(image), by_name(want) | by_name(got), by_name(want))
    return judge_samples([measure("x", run, None, decoding)], decoding, FLOAT16)
