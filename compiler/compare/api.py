"""The public function `onnx2cann.compare`."""

import os
from collections.abc import Sequence
from concurrent.futures import Executor
from numbers import Real
from typing import Any

from onnx2cann.compiler.arguments import as_numbers, as_path, refuse
from onnx2cann.compiler.compare.comparison import run_comparison
from onnx2cann.compiler.compare.report import Report
from onnx2cann.compiler.compare.run.runner import Runner
from onnx2cann.compiler.compare.settings import Settings
from onnx2cann.compiler.data.images import Preprocessing
from onnx2cann.compiler.data.sets import Inputs
from onnx2cann.compiler.options import Options
from onnx2cann.compiler.tasks.task import DEFAULT_CONFIDENCE, DEFAULT_NMS_IOU, Thresholds
from onnx2cann.compiler.tasks.user_decoder import DecoderSource, UserFunction
from onnx2cann.passes.read.load import ModelSource, load_model


def compare(
    model: ModelSource,
    inputs: Inputs | None = None,
    *,
    task: str = "auto",
    against: str | os.PathLike[str] | None = None,
    reference: ModelSource | None = None,
    decoder: DecoderSource | None = None,
    conf: float = DEFAULT_CONFIDENCE,
    iou: float = DEFAULT_NMS_IOU,
    min_dice: float | None = None,
    tolerance: float | None = None,
    require_conclusive: bool = False,
    executor: Executor | None = None,
    letterbox: bool = False,
    scale: float | None = None,
    mean: Sequence[float] = (0,),
    std: Sequence[float] = (1,),
    bgr: bool = False,
    **options: Any,
) -> Report:
    """Compiles the model with `options`, those of `compile`, and judges it against onnxruntime on the original.

    `inputs` is arrays or files by input name, a file, a folder, or a list of these; seeded random data if absent.
    `against` is a folder of a board's output files, to be judged in place of the simulator's. `reference` is another
    model for onnxruntime to run. `decoder` is a function, or FILE.py:NAME, that turns the outputs into boxes, masks,
    classes, text or pictures. Boxes count above `conf`, after NMS at `iou`, and each class of a mask needs `min_dice`.
    With `require_conclusive`, an inconclusive report has not `passed`. `executor` spreads the samples over threads,
    processes or a cluster that sees the same files.
    """
    file = load_model(model)
    if not isinstance(scale, Real | None):
        refuse("scale", scale, "a number")
    settings = Settings(
        options=Options.named(options),
        preprocessing=Preprocessing(letterbox, scale, as_numbers("mean", mean), as_numbers("std", std), bgr),
        task=task,
        decoder=None if decoder is None else UserFunction(decoder),
        thresholds=Thresholds(conf, iou, min_dice),
        tolerance=tolerance,
        against=None if against is None else as_path("against", against),
        reference=reference,
    )
    return Report(run_comparison(Runner(file, settings), inputs, executor), require_conclusive=require_conclusive)
