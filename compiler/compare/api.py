"""The public functions `onnx2cann.compare` and `onnx2cann.tune`."""

import os
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from numbers import Real
from typing import Any

from onnx2cann.compiler.arguments import as_numbers, as_path
from onnx2cann.compiler.compare.cases import list_cases
from onnx2cann.compiler.compare.comparison import run_comparison
from onnx2cann.compiler.compare.explain.explanation import LAYER_CHOICES
from onnx2cann.compiler.compare.report import Report, write_coco_results
from onnx2cann.compiler.compare.run.runner import Runner, runner_for_program
from onnx2cann.compiler.compare.settings import Settings
from onnx2cann.compiler.compare.tune import search
from onnx2cann.compiler.data.sets import Inputs
from onnx2cann.compiler.options import Options
from onnx2cann.compiler.program import Program, parts_of
from onnx2cann.compiler.tasks.task import DEFAULT_CONFIDENCE, DEFAULT_NMS_IOU, Thresholds
from onnx2cann.compiler.tasks.user_decoder import DecoderSource, UserFunction
from onnx2cann.errors import Error, refuse
from onnx2cann.passes.pictures.pixel_input import described
from onnx2cann.passes.read.load import ModelSource, load_model

PathLike = str | os.PathLike[str]


def compare(
    model: ModelSource | Program,
    inputs: Inputs | None = None,
    *,
    task: str = "auto",
    against: PathLike | None = None,
    reference: ModelSource | None = None,
    decoder: DecoderSource | None = None,
    conf: float = DEFAULT_CONFIDENCE,
    iou: float = DEFAULT_NMS_IOU,
    min_dice: float | None = None,
    tolerance: float | None = None,
    labels: PathLike | None = None,
    max_drop: float | None = None,
    save_boxes: PathLike | None = None,
    require_conclusive: bool = False,
    layers: str = "auto",
    executor: Executor | None = None,
    letterbox: bool = False,
    scale: float | None = None,
    mean: Sequence[float] = (0,),
    std: Sequence[float] = (1,),
    bgr: bool = False,
    **options: Any,
) -> Report:
    """Compiles the model with `options`, those of `compile`, and judges it against onnxruntime on the original.

    `inputs` is arrays or files by input name, a file, a folder, or any iterable of these; seeded random data if absent.
    `against` is a folder of a board's output files, to be judged in place of the simulator's. `reference` is another
    model for onnxruntime to run. `decoder` is a function, or FILE.py:NAME, that turns the outputs into boxes, masks,
    classes, text or pictures. Boxes count above `conf`, after NMS at `iou`, and each class of a mask needs `min_dice`.
    `labels` adds both sides' mAP, mIoU, Dice or top-1, of which at most `max_drop` may be lost.
    With `require_conclusive`, an inconclusive report has not `passed`. `executor` spreads the samples over threads,
    processes or a cluster that sees the same files. `layers="never"` skips the comparison layer by layer.
    `preset`, `window`, `spacing`, `tile` and `overlap` are as the flags of those names.
    """
    if layers not in LAYER_CHOICES:
        refuse("layers", layers, "auto, always or never")
    pictures = {"letterbox": letterbox, "scale": scale, "mean": mean, "std": std, "bgr": bgr}
    judging = {"task": task, "against": against, "reference": reference, "decoder": decoder, "labels": labels}
    limits = {"conf": conf, "iou": iou, "min_dice": min_dice, "tolerance": tolerance, "max_drop": max_drop}
    settings = replace(settings_from(options | pictures | judging | limits), keeps_boxes=save_boxes is not None)
    if isinstance(model, Program):
        if settings.options != Options(preprocessing=settings.options.preprocessing):
            raise Error("the program is compiled already, so no option can change it", "pass the ONNX file instead")
        module, source = parts_of(model)
        given = None if settings.options == Options() else settings.options.preprocessing
        settings = replace(settings, options=Options(preprocessing=described(given, module.pixel_inputs)))
        runner = runner_for_program(module, source, settings)
    else:
        runner = Runner(load_model(model), settings)
    comparison = run_comparison(runner, list_cases(runner, inputs), executor)
    if save_boxes is not None:
        write_coco_results(comparison, as_path("save_boxes", save_boxes))
    return Report(comparison, require_conclusive=require_conclusive, layers=layers)


def tune(
    model: ModelSource,
    inputs: Inputs | None = None,
    *,
    time_limit: float = search.DEFAULT_SECONDS,
    executor: Executor | None = None,
    **options: Any,
) -> search.Tuning:
    """Looks for layers to keep in float32 so that `compare`, with these `options`, passes. The default is fp16.

    After `time_limit` seconds, or Ctrl-C, it returns the best list so far.
    """
    if not (isinstance(time_limit, Real) and time_limit >= 0):
        refuse("time_limit", time_limit, "a number of seconds")
    if "against" in options:
        raise Error("a board's files cannot be tuned", "leave out against=")
    runner = Runner(load_model(model), settings_from({"precision": "fp16"} | options))
    return search.tune(runner, list_cases(runner, inputs), executor, time_limit, lambda trial: None)


def settings_from(keywords: dict[str, Any]) -> Settings:
    """Sorts the keywords of `compare`. What remains is for `compile`."""
    rest = dict(keywords)

    def take(name: str, convert: Any = None, default: Any = None) -> Any:
        value = rest.pop(name, default)
        return convert(name, value) if convert and value is not None else value

    # A keyword at its default cannot be told from one that is not given, so it leaves the preset's value.
    for name, default in {"mean": (0,), "std": (1,)}.items():
        if name in rest and as_numbers(name, rest[name]) == default:
            del rest[name]
    for name in ("letterbox", "bgr"):
        rest[name] = rest.get(name) or None
    return Settings(
        task=take("task", default="auto"),
        decoder=take("decoder", lambda _, source: UserFunction(source)),
        thresholds=Thresholds(
            take("conf", None, DEFAULT_CONFIDENCE), take("iou", None, DEFAULT_NMS_IOU), take("min_dice")
        ),
        tolerance=take("tolerance"),
        against=take("against", as_path),
        reference=take("reference"),
        labels=take("labels", as_path),
        max_drop=take("max_drop"),
        options=Options.named(rest),
    )
