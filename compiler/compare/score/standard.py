"""How far raw values may be off, by the arithmetic that the judged side uses."""

from dataclasses import dataclass, replace

from onnx2cann.compiler.compare.run.runner import Runner
from onnx2cann.lowering.ir.dtypes import BF16, F16
from onnx2cann.lowering.ops.cube import CubeOp


@dataclass(frozen=True)
class Standard:
    tolerance: float  # of an output, channel by channel
    overall: float  # of an output as a whole, by its norm
    rounding: float  # of one layer, and between values that count as tied
    is_exact: bool = False  # whether raw values must agree even where a task judges them
    is_asked: bool = False  # whether the user has set the tolerance


FLOAT32 = Standard(tolerance=1e-3, overall=0.03, rounding=1e-4, is_exact=True)
FLOAT16 = Standard(tolerance=0.05, overall=0.03, rounding=0.005)
BFLOAT16 = Standard(tolerance=0.05, overall=0.05, rounding=0.04)
GUESS_TOLERANCE = 0.05  # of the mean overall error, where a task is only guessed from the outputs
GUESS_TOLERANCE_OF_A_SAMPLE = 0.15


def standard_for(runner: Runner) -> Standard:
    standard = _by_arithmetic(runner)
    if (tolerance := runner.settings.tolerance) is None:
        return standard
    return replace(standard, tolerance=tolerance, overall=float("inf"), is_exact=True, is_asked=True)


def _by_arithmetic(runner: Runner) -> Standard:
    if runner.module is None:
        return BFLOAT16 if runner.precision == "bf16" else FLOAT16
    routine = runner.module.routine
    types = {buffer.dtype for buffer in routine.buffers()}
    if BF16 in types:
        return BFLOAT16
    rounds = any(isinstance(call.op, CubeOp) and call.op.rounds_operands(runner.chip) for call in routine.calls)
    is_another_model = runner.settings.reference is not None
    # One last bit can change a code, and the step that follows from it changes many more.
    is_lossy = runner.module.is_quantised or not all(pixels.is_lossless for pixels in runner.pixel_inputs)
    return FLOAT16 if F16 in types or rounds or runner.board or is_another_model or is_lossy else FLOAT32
