"""What `quantize` does once its flags are parsed."""

import shlex
from functools import partial
from pathlib import Path

from onnx2cann.compiler.cli.flags import JudgingFlags, warn
from onnx2cann.compiler.cli.tables import print_table
from onnx2cann.compiler.cli.verdict import heading, show_progress
from onnx2cann.compiler.cli.workers import worker_processes
from onnx2cann.compiler.compare.run.runner import Runner
from onnx2cann.compiler.data.sample import assign_files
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
    print(printable(f"{output}: {result.int8_share:.1%} of the multiplications are in INT8"))
    print(f"The .om is estimated at {after} on the {runner.chip.name}, and at {before} in {runner.precision}{basis}\n")
    if result.int8_om_seconds >= result.float_om_seconds:
        warn("INT8 may not be faster here, since rounding costs more than the cube saves; time both on a board")
    if result.float_layers:
        print_table(["left in float", "why"], map(list, result.float_layers.items()))
        print()
    print("On samples that did not calibrate it:")
    print(*map(printable, heading(result.report.to_dict())), sep="\n  ")
    command = shlex.join(["onnx2cann", "export", str(output), "--soc", runner.chip.name, "-o", "atc"])
    print(f"\nNext: {printable(command)}")
    return result.passed
