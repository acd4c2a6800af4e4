"""How a vector step could be cut to fit the unified buffer. On a device, aclnn chooses its own tiles.

The temporary sizes are Ascend C's Get...MaxMinTmpSize functions (asc-devkit/impl/adv_api/tiling).
"""

from dataclasses import dataclass
from typing import NamedTuple

from onnx2cann.lowering.declare.l0 import Step
from onnx2cann.lowering.ir.sizes import ceil_div
from onnx2cann.lowering.target.chips import Chip

VECTOR_BYTES = 256  # what the vector unit takes in one cycle
LOGICAL_ORS_ARCHITECTURES = ("DAV_3510", "DAV_9201")

# How many copies of its input a function keeps in scratch memory, for 2-byte elements and for wider ones.
_HALF_COPIES = {"Asin": 6, "Exp": 4, "Sigmoid": 1, "Tanh": 4}
_FLOAT_COPIES = {"Asin": 2, "Exp": 3, "Sigmoid": 1, "Tanh": 1}


class Untileable(Exception):
    """The size query, or the unified buffer, refuses the step."""


@dataclass(frozen=True)
class Tiling:
    """How a step is spread over the cores, and cut into tiles on each."""

    function: str  # the Ascend C function whose temporary size was asked
    cores: int
    tiles: int  # for each core
    elements: int  # in a tile
    temporary: int  # bytes, as are the bounds that it was chosen between
    minimum: int
    maximum: int

    def __str__(self) -> str:
        text = f"{_counted(self.cores, 'core')} x {_counted(self.tiles, 'tile')} of {self.elements}"
        if self.maximum or self.function == "LogicalOrs":
            text += f", {self.function} temporary {self.temporary} B of {self.minimum}..{self.maximum}"
        return text


class TemporarySize(NamedTuple):
    """The bytes of scratch memory that a function needs, and the most that it can use."""

    least: int
    most: int


def temporary_size(function: str, elements: int, width: int, architecture: str, row: int = 1) -> TemporarySize:
    """Returns the scratch bytes for a tile of `elements`, each `width` bytes wide."""
    if function == "LogicalOrs":
        if architecture not in LOGICAL_ORS_ARCHITECTURES:
            raise Untileable(f"LogicalOrs exists on {' and '.join(LOGICAL_ORS_ARCHITECTURES)}, not {architecture}")
        if width not in (1, 2, 4, 8):
            raise Untileable(f"LogicalOrs takes type sizes of 1, 2, 4 or 8, got {width}")
    if function == "SoftmaxV2":
        least = 4 * (32 // width + row + 64)
        return TemporarySize(least, least * (elements // row))
    if function == "GeluV2":
        return TemporarySize(768, max(12 * elements, 768))
    copies = _HALF_COPIES if width == 2 else _FLOAT_COPIES
    if function not in copies:
        return TemporarySize(0, 0)
    tile_bytes = elements * (4 if function == "Exp" else width)
    return TemporarySize(copies[function] * VECTOR_BYTES, copies[function] * max(tile_bytes, VECTOR_BYTES))


def tile(step: Step, chip: Chip) -> Tiling:
    """Splits the work over the cores, then takes the largest double-buffered tile that leaves the least temporary."""
    types = [x.type for x in step.inputs] + list(step.results)
    size = max(type.static_size for type in types)
    width = max(type.dtype.itemsize for type in types)
    with_scalar = step.name == "LogicalOr" and min(type.static_size for type in types) == 1
    function = "LogicalOrs" if with_scalar and chip.architecture in LOGICAL_ORS_ARCHITECTURES else step.name

    row = step.row or VECTOR_BYTES // width  # the elements that are never split between tiles
    rows = ceil_div(size, row)
    rows_a_core = ceil_div(rows, chip.vector_cores)
    cores = ceil_div(rows, rows_a_core)  # rounding up may leave the last cores nothing
    row_bytes = 2 * row * sum(type.static_nbytes for type in types) / size  # of every operand, in two buffers
    reserved = temporary_size(function, row, width, chip.architecture, row).least
    rows_a_tile = min(rows_a_core, int((chip.unified_buffer_bytes - reserved) // row_bytes))
    if rows_a_tile < 1:
        needed = round(row_bytes + reserved)
        raise Untileable(f"one row needs {needed} B, and the unified buffer has {chip.unified_buffer_bytes}")

    temporary = temporary_size(function, rows_a_tile * row, width, chip.architecture, row)
    free_bytes = int(chip.unified_buffer_bytes - rows_a_tile * row_bytes)
    return Tiling(
        function,
        cores,
        tiles=ceil_div(rows_a_core, rows_a_tile),
        elements=rows_a_tile * row,
        temporary=min(temporary.most, free_bytes),
        minimum=temporary.least,
        maximum=temporary.most,
    )


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}s" if number > 1 else f"{number} {noun}"
