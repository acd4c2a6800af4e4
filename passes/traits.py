"""What the passes may assume of an ONNX operator. Each operator's traits are stated with its lowering rule."""

from dataclasses import dataclass, fields, replace
from enum import Enum


class Selection(Enum):
    """Among which elements of the first input an operator chooses, with their indices as its second output."""

    IN_WINDOWS = "in windows"
    ALONG_AXIS = "along an axis"


@dataclass(frozen=True, kw_only=True)
class Traits:
    """Facts about one operator. The defaults describe plain arithmetic."""

    multiplies_matrices: bool = False  # it runs on the cube unit, so `mixed` computes it in float16
    moves_data: bool = False  # its results are copies of input elements
    needs_float32: bool = False  # float16 harms its result, so `mixed` keeps it
    coordinate_inputs: tuple[int, ...] = ()  # the inputs that hold positions, which always stay in float32
    constant_inputs: tuple[int, ...] = ()  # the inputs that act as attributes; its rules' annotations give them
    converts_type: bool = False  # it gives its first input in another type
    indexes_table: bool = False  # it looks up elements of its first input
    optional_outputs: bool = False  # trailing outputs that nothing reads can be dropped
    selection: Selection | None = None
    ascend_types: tuple[str, ...] = ()  # what ATC's `OpType::` lines call it, where that is not its ONNX name

    def merged_with(self, other: "Traits") -> "Traits":
        """Returns these traits, together with every fact that `other` states."""
        stated = {field.name: fact for field in fields(other) if (fact := getattr(other, field.name))}
        return replace(self, **stated)
