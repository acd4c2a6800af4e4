"""Makes a routine lean: fewer calls and fewer buffers, with the same results."""

from onnx2cann.compiler.optimise.cleanup import name_buffers, name_sizes, remove_dead_calls
from onnx2cann.compiler.optimise.merge import use_in_place_calls, write_into_concats
from onnx2cann.compiler.optimise.siblings import merge_sibling_convolutions
from onnx2cann.lowering.routine import Routine
from onnx2cann.lowering.target.chips import Chip
from onnx2cann.passes.pipeline import Observer


def optimise(routine: Routine, chip: Chip, observe: Observer) -> None:
    remove_dead_calls(routine)
    merge_sibling_convolutions(routine, chip)
    name_buffers(routine)
    name_sizes(routine)
    observe("lower", routine, {})
    write_into_concats(routine, chip)  # first, because it needs every buffer to be written just once
    observe("concats", routine, {})
    use_in_place_calls(routine, chip)
    observe("in-place", routine, {})
