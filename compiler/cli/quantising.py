"""What `quantize` does once its flags are parsed."""

import shlex
from functools import partial
from pathlib import Path

from onnx2cann.compiler.cli.flags import JudgingFlags, warn
from onnx2cann.compiler.cli.tables import print_table
from onnx2cann.compiler.cli.verdict import heading, show_progress
from onnx2cann.compiler.cli.workers import worker_processes
from onnx2cann.compiler.command_words import path_word, without_settings
from onnx2cann.compiler.compare.run.runner import Runner
from onnx2cann.compiler.data.sample import assign_files
from onnx2cann.compiler.own_flags import camera_flags, picture_flags
from onnx2cann.compiler.quantise.api import quantize_model
from onnx2cann.compiler.view.text import time_text
from onnx2cann.errors import Error, printable
from onnx2cann.lowering.estimate.om import is_calibrated


def run_quantising(runner: Runner, judging: JudgingFlags, output: Path) -> bool:
    if judging.reference:
        raise Error("quantize judges its own result against the model", "leave out --reference")
    inputs = assign_files(runner.input_types, judging.inputs) if judging.inputs else None
    with worker_processes(judging.jobs) as executor:
        result = quantize_model(
            runner, inputs, output, executor, lambda counted: partial(show_progress, counted=counted)
        )
    for note in result.notes:
        warn(note)
    before, after = time_text(result.float_om_seconds), time_text(result.int8_om_seconds)
    basis = "" if is_calibrated(runner.chip) else ", uncalibrated for this chip"
    share = min(result.int8_share, 0.999) if result.float_layers else result.int8_share  # never rounded up to all
    print(printable(f"{output}: {share:.1%} of the multiplications are in INT8"))
    print(f"The .om is estimated at {after} on the {runner.chip.name}, and at {before} in {runner.precision}{basis}\n")
    if result.int8_om_seconds >= result.float_om_seconds:
        warn("INT8 may not be faster here, since rounding costs more than the cube saves; time both on a board")
    if result.float_layers:
        print_table(["left in float", "why"], map(list, result.float_layers.items()))
        print()
    print("On samples that did not calibrate it:")
    print(*map(printable, heading(result.report.to_dict())), sep="\n  ")
    if result.passed and result.report.status != "pass":
        print("\nThis verdict does not decide the exit status; only --max-drop does.")
    if result.passed:
        print(f"\nNext: {printable(_export_command(runner, output))}")
    return result.passed


def _export_command(runner: Runner, output: Path) -> str:
    """The file holds neither the precision nor the camera's format, with which it was judged."""
    options = runner.settings.options
    flags = ["--soc", runner.chip.name, *(["--precision", "mixed"] if runner.precision == "mixed" else [])]
    flags += [*camera_flags(options), *picture_flags(options.preprocessing)]
    return shlex.join(["onnx2cann", "export", path_word(output), *flags, "-o", "atc", *without_settings()])
