"""How a vector step could be cut to fit the unified buffer. On a device, aclnn chooses its own tiles.

The temporary sizes are Ascend C's Get...MaxMinTmpSize functions (asc-devkit/impl/adv_api/tiling).
"""

from dataclasses import dataclass

from onnx2cann.lowering.declare.l0 import Step
from onnx2cann.lowering.target.chips import Chip

VECTOR_BYTES = 256  # what the vector unit takes in one cycle
LOGICAL_ORS_ARCHITECTURES = ("DAV_3510", "DAV_9201")
_NEEDING_TEMPORARY = ("Asin", "Exp", "GeluV2", "Sigmoid", "SoftmaxV2", "Tanh")


class Untileable(Exception):
    """The size query, or the unified buffer, refuses the step."""


@dataclass(frozen=True)
class Tiling:
    function: str  # the Ascend C function whose temporary size was asked
    cores: int
    tiles: int  # for each core
    elements: int  # in a tile
    temporary: int  # bytes, as are the bounds that it was chosen between
    minimum: int
    maximum: int

    def __str__(self) -> str:
        text = f"{self.cores} core{'s' * (self.cores > 1)} x {self.tiles} tile{'s' * (self.tiles > 1)}"
        text += f" of {self.elements}"
        if self.maximum or self.function == "LogicalOrs":
            text += f", {self.function} temporary {self.temporary} B of {self.minimum}..{self.maximum}"
        return text


def temporary_size(function: str, elements: int, width: int, architecture: str, row: int = 1) -> tuple[int, int]:
    """The least and the most scratch bytes for a tile of `elements`, each `width` bytes wide."""
    if function == "LogicalOrs":
        if architecture not in LOGICAL_ORS_ARCHITECTURES:
            raise Untileable(f"LogicalOrs exists on {' and '.join(LOGICAL_ORS_ARCHITECTURES)}, not {architecture}")
        if width not in (1, 2, 4, 8):
            raise Untileable(f"LogicalOrs takes type sizes of 1, 2, 4 or 8, got {width}")
    if function not in _NEEDING_TEMPORARY:
        return 0, 0
    if function == "SoftmaxV2":
        least = 4 * (32 // width + row + 64)
        return least, least * (elements // row)
    if function == "GeluV2":
        return 768, max(12 * elements, 768)
    for_half, for_float = {"Asin": (6, 2), "Exp": (4, 3), "Sigmoid": (1, 1), "Tanh": (4, 1)}[function]
    factor = for_half if width == 2 else for_float
    return 256 * factor, factor * max(elements * (4 if function == "Exp" else width), 256)


def tile(step: Step, chip: Chip) -> Tiling:
    """Splits the work over the cores, then takes the largest double-buffered tile that leaves the least temporary."""
    types = [x.type for x in step.inputs] + list(step.results)
    size, width = max(type.size for type in types), max(type.dtype.itemsize for type in types)
    with_scalar = step.name == "LogicalOr" and min(type.size for type in types) == 1
    function = "LogicalOrs" if with_scalar and chip.architecture in LOGICAL_ORS_ARCHITECTURES else step.name
    unit = step.row or VECTOR_BYTES // width
    units = -(-size // unit)
    share = -(-units // chip.vector_cores)
    cores = -(-units // share)  # rounding a share up may leave the last cores nothing
    unit_bytes = 2 * unit * sum(type.nbytes for type in types) / size
    least, _ = temporary_size(function, unit, width, chip.architecture, unit)
    fitting = min(share, int((chip.unified_buffer_bytes - least) // unit_bytes))
    if fitting < 1:
        needed = round(unit_bytes + least)
        raise Untileable(f"one row needs {needed} B, and the unified buffer has {chip.unified_buffer_bytes}")
    least, most = temporary_size(function, fitting * unit, width, chip.architecture, unit)
    left = int(chip.unified_buffer_bytes - fitting * unit_bytes)
    return Tiling(function, cores, -(-share // fitting), fitting * unit, min(most, left), least, most)
