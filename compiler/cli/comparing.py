"""What `compare` and `tune` do once their flags are parsed."""

import sys
from pathlib import Path

from onnx2cann.compiler.cli.flags import JudgingFlags, SampleFlags, warn
from onnx2cann.compiler.cli.verdict import show_progress
from onnx2cann.compiler.cli.workers import worker_processes
from onnx2cann.compiler.compare.cases import Cases, list_cases
from onnx2cann.compiler.compare.comparison import Comparison, run_comparison
from onnx2cann.compiler.compare.run.runner import Runner, runner_for_program
from onnx2cann.compiler.compare.settings import Settings
from onnx2cann.compiler.compare.tune.search import Trial, tune
from onnx2cann.compiler.data.sample import assign_files
from onnx2cann.compiler.files import write_text
from onnx2cann.compiler.module import Module
from onnx2cann.compiler.options import Options
from onnx2cann.compiler.store.read import is_program_file
from onnx2cann.compiler.tasks.task import Thresholds
from onnx2cann.compiler.tasks.user_decoder import UserFunction
from onnx2cann.compiler.tasks.words import counted
from onnx2cann.errors import printable
from onnx2cann.passes.read.load import load_model

_NODES_SHOWN = 12


def make_runner(
    path: Path,
    flags: SampleFlags,
    judging: JudgingFlags,
    against: Path | None = None,
    keeps_boxes: bool = False,
) -> Runner:
    source = flags.open(path) if is_program_file(path) else load_model(path)
    if isinstance(source, Module):
        options = Options(preprocessing=flags.preprocessing_for(source))
    else:
        options = flags.options(source)
    settings = Settings(
        options=options,
        task=judging.task,
        decoder=None if judging.decoder is None else UserFunction(judging.decoder),
        thresholds=Thresholds(judging.conf, judging.iou, judging.min_dice),
        tolerance=judging.tolerance,
        against=against,
        reference=judging.reference,
        labels=judging.labels,
        max_drop=judging.max_drop,
        keeps_boxes=keeps_boxes,
        program_file=path if isinstance(source, Module) else None,
        keep_file=flags.keep_dtype,
    )
    runner = runner_for_program(source, None, settings) if isinstance(source, Module) else Runner(source, settings)
    for warning in runner.warnings:
        warn(warning)
    return runner


def compare_files(runner: Runner, judging: JudgingFlags) -> Comparison:
    with worker_processes(judging.jobs) as executor:
        return run_comparison(runner, _cases(runner, judging), executor, show_progress)


def run_tuning(runner: Runner, judging: JudgingFlags, seconds: float, output: Path) -> bool:
    def on_trial(trial: Trial) -> None:
        kept = f"{counted(len(trial.candidate.layers), 'layer')}, {trial.candidate.description}"
        print(printable(f"keeping {kept}: {'passes' if trial.passes else 'fails'}; {trial.figure}"), file=sys.stderr)

    with worker_processes(judging.jobs) as executor:
        tuning = tune(runner, _cases(runner, judging), executor, seconds, on_trial)
    lines = [tuning.summary, *tuning.notes]
    if tuning.passed or tuning.keep:
        write_text(output, "".join(f"{name}\n" for name in tuning.keep))
        lines[0] += f". {'Use' if tuning.passed else 'For the best, use'} --precision {runner.precision}"
        lines[0] += f" --keep-dtype {output}"
        lines += tuning.keep[:_NODES_SHOWN]
    if tuning.keep[_NODES_SHOWN:]:
        lines.append(f"and {len(tuning.keep) - _NODES_SHOWN} more")
    print(*map(printable, lines), sep="\n  ")
    return tuning.passed


def _cases(runner: Runner, judging: JudgingFlags) -> Cases:
    return list_cases(runner, assign_files(runner.input_types, judging.inputs) if judging.inputs else None)
