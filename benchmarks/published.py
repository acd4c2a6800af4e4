"""Holds the estimates against the speeds that the vendor publishes for .om models, and refits om.py's constants."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import median
from typing import NamedTuple

import numpy as np
import onnx
from scipy.optimize import least_squares

import onnx2cann
from benchmarks.stand_ins.darknet import yolov3, yolov4
from benchmarks.stand_ins.resnet import resnet
from benchmarks.stand_ins.unet import nested_unet, unet
from benchmarks.stand_ins.yolo import yolov5s, yolov8, yolox
from onnx2cann.lowering.estimate.cost import estimate
from onnx2cann.lowering.estimate.om import CALIBRATED_CHIP, FITTED, Constants, Kernel, om_kernels


class Figures(NamedTuple):
    """The published milliseconds a batch, by batch size, of one build of a model."""

    milliseconds: dict[int, float]
    soc: str = CALIBRATED_CHIP
    aipp: bool = False
    int8: bool = False


class Model(NamedTuple):
    name: str
    build: Callable[[int], onnx.ModelProto]  # for a batch size
    gflops: float  # as usually quoted for one image: two for each multiply-add
    figures: list[Figures]


# The figures are from the READMEs of Ascend/ModelZoo-PyTorch and Ascend/modelzoo-GPL.
MODELS = [
    Model("ResNet-18", partial(resnet, 18), 3.63, [Figures({1: 0.349, 4: 0.586, 8: 0.847, 64: 6.52}, aipp=True)]),
    Model(
        "ResNet-50",
        partial(resnet, 50),
        8.18,
        [
            Figures({1: 0.665, 4: 1.26, 8: 2.15, 64: 16.2}),
            Figures({64: 15.1}, aipp=True),
            Figures({1: 0.245, 4: 0.421, 8: 0.851}, aipp=True, int8=True),
        ],
    ),
    Model("ResNet-152", partial(resnet, 152), 23.03, [Figures({1: 1.38, 4: 2.54, 8: 4.34}, aipp=True)]),
    Model(
        "U-Net",
        unet,
        481,
        [Figures({1: 13.3, 4: 56.1, 8: 117}), Figures({1: 78.2, 4: 340, 8: 692}, "Ascend310B1")],
    ),
    Model("UNet++", nested_unet, 9.8, [Figures({1: 0.639, 8: 3.17})]),
    Model("YOLOv3", yolov3, 65.9, [Figures({1: 2.0, 4: 6.27, 8: 13.0})]),
    Model(
        "YOLOv4",
        yolov4,
        128.5,
        [Figures({1: 6.54, 4: 23.4, 8: 46.7}), Figures({1: 23.6, 4: 96.9, 8: 189}, "Ascend310B1")],
    ),
    Model("YOLOv5s", yolov5s, 16.5, [Figures({4: 4.84})]),
    Model("YOLOv8n", partial(yolov8, "n"), 8.7, [Figures({8: 10.6})]),
    Model("YOLOv8s", partial(yolov8, "s"), 28.6, [Figures({8: 18.0})]),
    Model("YOLOv8m", partial(yolov8, "m"), 78.9, [Figures({8: 37.4})]),
    Model("YOLOv8l", partial(yolov8, "l"), 165.2, [Figures({8: 53.8})]),
    Model("YOLOv8x", partial(yolov8, "x"), 257.8, [Figures({8: 80.0})]),
    Model("YOLOX-tiny", partial(yolox, "tiny"), 15.3, [Figures({1: 3.29, 4: 5.85, 8: 11.7})]),
    Model("YOLOX-s", partial(yolox, "s"), 26.8, [Figures({1: 1.6, 4: 5.06, 8: 13.5})]),
    Model("YOLOX-x", partial(yolox, "x"), 281.9, [Figures({1: 24.2, 4: 71.1, 8: 119})]),
]
FIT_HALF, HELD_OUT_HALF = MODELS[::2], MODELS[1::2]


class Point(NamedTuple):
    """One published time, and what is estimated for it."""

    model: Model
    figures: Figures
    batch: int
    kernels: list[Kernel]
    call_seconds: float
    floor_seconds: float
    gflops: float

    @property
    def published_seconds(self) -> float:
        return self.figures.milliseconds[self.batch] / 1e3

    def ratio(self, constants: Constants = FITTED) -> float:
        return sum(kernel.seconds(constants) for kernel in self.kernels) / self.published_seconds


def point(model: Model, figures: Figures, batch: int) -> Point:
    module = onnx2cann.compile(model.build(batch), figures.soc, "fp16")._module
    costs = [estimate(call.op, module.chip) for call in module.routine.calls]
    products = [step.step.products for cost in costs for step in cost.steps if step.step.products]
    return Point(
        model,
        figures,
        batch,
        om_kernels(module.routine, module.chip, module.node_types if figures.int8 else (), figures.aipp),
        call_seconds=sum(cost.seconds for cost in costs),
        floor_seconds=sum(cost.floor_seconds for cost in costs),
        gflops=2 * sum(map(math.prod, products)) / batch / 1e9,
    )


def points(models: Sequence[Model]) -> list[Point]:
    return [point(model, each, batch) for model in models for each in model.figures for batch in each.milliseconds]


def calibrating(every: Sequence[Point]) -> list[Point]:
    return [each for each in every if each.figures.soc == CALIBRATED_CHIP and not each.figures.int8]


def fit(fitted: Sequence[Point]) -> Constants:
    """Minimises the squared logarithms of the ratios. Each model has the same weight, and no efficiency passes 1."""
    weights = [sum(other.model is each.model for other in fitted) ** -0.5 for each in fitted]

    def residuals(logarithms: Sequence[float]) -> list[float]:
        constants = Constants(*np.exp(logarithms))
        return [weight * math.log(each.ratio(constants)) for weight, each in zip(weights, fitted)]

    return Constants(*np.exp(least_squares(residuals, np.log([5e-6, 0.7, 0.7, 0.6]), bounds=(-np.inf, 0)).x).tolist())


def table(every: Sequence[Point]) -> Iterator[str]:
    yield "| Model | Chip | Batch | Published, ms | .om / published | Calls / published | GFLOPs / quoted |"
    yield "|---|---|---|---|---|---|---|"
    for first in every:
        row = [each for each in every if each.figures is first.figures]
        if first is not row[0]:
            continue
        int8 = ", INT8" if first.figures.int8 else ""
        aipp = ", AIPP" if first.figures.aipp else ""
        cells = [
            first.model.name + int8 + aipp,
            first.figures.soc.removeprefix("Ascend"),
            ", ".join(str(each.batch) for each in row),
            ", ".join(f"{each.published_seconds * 1e3:g}" for each in row),
            ", ".join(f"{each.ratio():.2f}" for each in row),
            ""
            if first.figures.int8
            else ", ".join(f"{each.call_seconds / each.published_seconds:.1f}" for each in row),
            f"{first.gflops / first.model.gflops:.2f}",
        ]
        yield f"| {' | '.join(cells)} |"


def errors_text(every: Sequence[Point]) -> str:
    errors = [abs(each.ratio() - 1) for each in calibrating(every)]
    floor = max(each.floor_seconds / each.published_seconds for each in every if not each.figures.int8)
    return (
        f"fp16 on the {CALIBRATED_CHIP}: {sum(error <= 0.3 for error in errors)} of {len(errors)} within 30%, "
        f"median error {median(errors):.0%}, worst {max(errors):.0%}. The highest floor / published is {floor:.2f}"
    )


if __name__ == "__main__":
    fitted = points(FIT_HALF)
    print(f"In use: {FITTED}\nRefitted: {fit(calibrating(fitted))}")
    for title, half in (("Fitted", fitted), ("Held out", points(HELD_OUT_HALF))):
        print(f"\n{title}\n", *table(half), "", errors_text(half), sep="\n")
