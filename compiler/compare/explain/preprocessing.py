"""Tests whether a board or a program that fails was simply fed other inputs than the oracle."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from onnx2cann.compiler.compare.explain.layers import Layer
from onnx2cann.compiler.compare.run.runner import Arrays, Run, Runner
from onnx2cann.compiler.compare.score.distance import overall_error
from onnx2cann.compiler.data.sample import Sample, with_frames_decoded
from onnx2cann.lowering.ir.dtypes import widened
from onnx2cann.lowering.ir.tensor import Array
from onnx2cann.passes.pictures.axes import channel_axis
from onnx2cann.passes.pictures.preprocessing import IMAGENET_MEAN, IMAGENET_STD

_CLOSER = 4  # how many times nearer a changed input must bring the oracle to the board, to explain it
_PARTLY_CLOSER = 1.1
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
    for mistake, feeds in _mistaken_feeds(run.inputs):
        if _explains(runner, run, feeds):
            return [f"suspect the preprocessing: the board's outputs are those of an input with {mistake}"]
    if from_the_start:
        return [FROM_THE_FIRST_LAYER]
    if _distance(run.got, run.want) > _FAR and any(channel_axis(x.shape) for x in run.inputs.values()):
        return [f"if the board prepared the pictures itself, suspect the preprocessing: {_CHECK}"]
    return []


def from_its_frames(runner: Runner, sample: Sample) -> Sample:
    """Returns the sample with the oracle fed from the program's bytes, so that no layer is blamed for their loss."""
    if not sample.frames:
        return sample
    return with_frames_decoded(Sample(sample.name, sample.stem, sample.program_feeds), runner.pixel_inputs)


def suspect_the_frames(runner: Runner, from_bytes: Sample, run: Run) -> list[str]:
    """For a program that takes a camera's bytes: is the loss in the bytes, or in what is done to them?"""
    if _explains(runner, run, from_bytes.feeds):
        return [f"the difference is {_in_the_frames(runner)}"]
    for mistake, feeds in _mistaken_feeds(run.inputs):
        if _explains(runner, run, feeds):
            return [f"suspect the preprocessing: the program's outputs are those of an input with {mistake}"]
    return []


def share_of_the_frames(runner: Runner, from_bytes: Sample, run: Run) -> list[str]:
    if _explains(runner, run, from_bytes.feeds, _PARTLY_CLOSER):
        return [f"part of the difference is {_in_the_frames(runner)}"]
    return []


def _in_the_frames(runner: Runner) -> str:
    return (
        f"in the {runner.pixel_inputs[0].frame.format} frames, which hold less colour than the photos. --labels "
        "with --max-drop measures what that costs, and raw frames as --input judge the program alone"
    )


def _explains(runner: Runner, run: Run, feeds: Arrays, closer: float = _CLOSER) -> bool:
    if any(y.shape != run.want[name].shape for name, y in run.got.items()):
        return False
    want = {name: widened(y) for name, y in runner.oracle_outputs(feeds).items()}
    return _distance(run.got, want) * closer < _distance(run.got, run.want)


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
