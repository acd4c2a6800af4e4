"""The public function `onnx2cann.compare`."""

import os
from collections.abc import Sequence
from concurrent.futures import Executor
from numbers import Real
from typing import Any

from onnx2cann.compiler.arguments import as_numbers, as_path, refuse
from onnx2cann.compiler.compare.comparison import Comparison
from onnx2cann.compiler.compare.judge import Judge
from onnx2cann.compiler.compare.reach import within_reach
from onnx2cann.compiler.compare.report import Report, report_on
from onnx2cann.compiler.data.images import Preprocessing
from onnx2cann.compiler.data.sets import Inputs
from onnx2cann.compiler.options import Options
from onnx2cann.compiler.pipeline import build
from onnx2cann.passes.read.load import ModelSource, load_model


def compare(
    model: ModelSource,
    inputs: Inputs | None = None,
    *,
    task: str = "auto",
    against: str | os.PathLike[str] | None = None,
    tolerance: float | None = None,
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
    `against` is a folder of a board's output files, to be judged in place of the simulator's. `executor` spreads
    the samples over threads, processes or a cluster that sees the same files.
    """
    file, compiled_with = within_reach(load_model(model)), Options.named(options)
    judge = Judge(file, build(file, compiled_with), None if against is None else as_path("against", against))
    if not isinstance(scale, Real | None):
        refuse("scale", scale, "a number")
    preprocessing = Preprocessing(letterbox, scale, as_numbers("mean", mean), as_numbers("std", std), bgr)
    return report_on(Comparison(judge, compiled_with, inputs, preprocessing, task, tolerance, executor))
