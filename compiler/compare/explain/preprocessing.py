"""Tests whether a board that fails was simply fed other inputs than the oracle."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from onnx2cann.compiler.compare.explain.layers import Layer
from onnx2cann.compiler.compare.run.runner import Arrays, Run, Runner
from onnx2cann.compiler.compare.score.distance import overall_error
from onnx2cann.compiler.data.images import channel_axis
from onnx2cann.compiler.preprocessing import IMAGENET_MEAN, IMAGENET_STD
from onnx2cann.lowering.ir.dtypes import widened
from onnx2cann.lowering.ir.tensor import Array

_CLOSER = 4  # how many times nearer a changed input must bring the oracle to the board, to explain it
_FAR = 0.1  # an overall error that local damage does not reach
_CHECK = "check the board's channel order, scale, mean and resizing, or feed it the files of `run --save-inputs`"
FROM_THE_FIRST_LAYER = f"the board differs from the first layer on, so suspect the preprocessing: {_CHECK}"

# Each takes and gives pixels with their channels last.
_MISTAKES: dict[str, Callable[[Array], Array]] = {
    "red and blue swapped": lambda x: x[..., ::-1],
    "values 255 times as large": lambda x: x * 255,
    "values 255 times as small": lambda x: x / 255,
    "values from -1 to 1 in place of 0 to 1": lambda x: x * 2 - 1,
    "values from 0 to 1 in place of -1 to 1": lambda x: (x + 1) / 2,
    "ImageNet's mean and deviation applied": lambda x: (x - IMAGENET_MEAN) / IMAGENET_STD,
    "ImageNet's mean and deviation left out": lambda x: x * IMAGENET_STD + IMAGENET_MEAN,
}


def suspect_preprocessing(runner: Runner, run: Run, layers: Sequence[Layer], rounding: float) -> list[str]:
    """Returns a note, if there is a reason for one."""
    from_the_start = bool(layers) and layers[0]["error"] > rounding
    if (layers and not from_the_start) or any(y.shape != run.want[name].shape for name, y in run.got.items()):
        return []
    distance = _distance(run.got, run.want)
    for mistake, feeds in _mistaken_feeds(run.inputs):
        want = {name: widened(y) for name, y in runner.oracle_outputs(feeds).items()}
        if _distance(run.got, want) * _CLOSER < distance:
            return [f"suspect the preprocessing: the board's outputs are those of an input with {mistake}"]
    if from_the_start:
        return [FROM_THE_FIRST_LAYER]
    if distance > _FAR and any(channel_axis(x.shape) for x in run.inputs.values()):
        return [f"if the board prepared the pictures itself, suspect the preprocessing: {_CHECK}"]
    return []


def _distance(got: Arrays, want: Arrays) -> float:
    return max(overall_error(y, want[name]) for name, y in got.items())


def _mistaken_feeds(feeds: Arrays) -> Iterator[tuple[str, Arrays]]:
    for name, x in feeds.items():
        if (axis := channel_axis(x.shape)) is None:
            continue
        pixels = np.moveaxis(widened(x), axis, -1)
        for mistake, apply in _MISTAKES.items():
            changed = np.moveaxis(apply(pixels.astype(np.float32)), -1, axis)
            if changed.shape == x.shape and not np.array_equal(changed, x):
                yield mistake, feeds | {name: changed}
        other_order = pixels if axis != -1 else np.moveaxis(pixels, -1, -3)
        yield "its channels first and last confused", feeds | {name: other_order.reshape(x.shape)}
