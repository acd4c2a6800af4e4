"""What `compare` and `tune` do once their flags are parsed."""

import sys
from pathlib import Path

from onnx2cann.compiler.cli.flags import CompileFlags, JudgingFlags, PictureFlags, warn
from onnx2cann.compiler.cli.verdict import show_progress
from onnx2cann.compiler.cli.workers import worker_processes
from onnx2cann.compiler.compare.comparison import Comparison, run_comparison
from onnx2cann.compiler.compare.run.runner import Runner
from onnx2cann.compiler.compare.settings import Settings
from onnx2cann.compiler.compare.tune import tune
from onnx2cann.compiler.data.sample import assign_files
from onnx2cann.compiler.data.sets import Inputs
from onnx2cann.compiler.files import write_text
from onnx2cann.compiler.tasks.task import Thresholds
from onnx2cann.compiler.tasks.user_decoder import UserFunction
from onnx2cann.errors import printable
from onnx2cann.passes.read.load import load_model


def make_runner(
    path: Path, flags: CompileFlags, pictures: PictureFlags, judging: JudgingFlags, against: Path | None = None
) -> Runner:
    model = load_model(path)
    settings = Settings(
        options=flags.options(model),
        preprocessing=pictures.preprocessing(),
        task=judging.task,
        decoder=None if judging.decoder is None else UserFunction(judging.decoder),
        thresholds=Thresholds(judging.conf, judging.iou, judging.min_dice),
        tolerance=judging.tolerance,
        against=against,
        reference=judging.reference,
    )
    runner = Runner(model, settings)
    for warning in runner.warnings:
        warn(warning)
    return runner


def compare_files(runner: Runner, judging: JudgingFlags) -> Comparison:
    with worker_processes(judging.jobs) as executor:
        return run_comparison(runner, _files(runner, judging), executor, show_progress)


def run_tuning(runner: Runner, judging: JudgingFlags, output: Path) -> bool:
    def on_trial(count: int, passed: bool) -> None:
        print(f"keeping {count} layers: {'passes' if passed else 'fails'}", file=sys.stderr)

    with worker_processes(judging.jobs) as executor:
        tuning = tune(runner, _files(runner, judging), executor, on_trial)
    verdict, precision = tuning.comparison.verdict, runner.precision
    if tuning.keep is None:
        lines = [f"No set of layers helps: with all of them in float32, {verdict.faults[0]}"]
    else:
        write_text(output, "".join(f"{name}\n" for name in tuning.keep))
        kept = (
            f"{tuning.layers_kept} of {tuning.layers} layers in float32" if tuning.layers_kept else "nothing more kept"
        )
        lines = [f"{precision} passes with {kept}. Use --precision {precision} --keep-dtype {output}"]
        lines += tuning.keep
        lines += [f"but that is inconclusive: {doubt}" for doubt in verdict.doubts]
    print(*map(printable, lines), sep="\n  ")
    return tuning.keep is not None


def _files(runner: Runner, judging: JudgingFlags) -> Inputs | None:
    return assign_files(runner.input_types, judging.inputs) if judging.inputs else None
