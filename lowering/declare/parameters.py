"""The C parameters of an aclnn function, as the fields of its declaration spell them."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Annotated, Any, Literal

import numpy as np

from onnx2cann.lowering.ir.dtypes import DType
from onnx2cann.lowering.ir.sizes import Size, as_size
from onnx2cann.lowering.ir.tensor import Tensor

Tensors = Sequence[Tensor]
Ints = Sequence[int]
SizeArray = Sequence[Size]  # like `Size` in place of `int`, it says that a rule may pass run-time sizes
Floats = Sequence[float]
Scalar = Annotated[bool | int | float, "aclScalar"]
Int8 = Annotated[int, "int8_t"]
Int32 = Annotated[int, "int32_t"]
Float32 = Annotated[float, "float"]

C_TYPES: dict[object, str] = {
    Tensor: "aclTensor*",
    Tensors: "aclTensorList*",
    Ints: "aclIntArray*",
    SizeArray: "aclIntArray*",
    Floats: "aclFloatArray*",
    Scalar: "aclScalar*",
    DType: "aclDataType",
    bool: "bool",
    Int8: "int8_t",
    Int32: "int32_t",
    int: "int64_t",
    Size: "int64_t",
    Float32: "float",
    float: "double",
    str: "char*",
}
_NULLABLE = {Tensor | None: Tensor, Ints | None: Ints, Floats | None: Floats, Scalar | None: Scalar}
_TO_BUILT_IN: dict[str, Any] = {
    "aclTensorList*": tuple,
    "aclIntArray*": lambda items: tuple(map(as_size, items)),
    "aclFloatArray*": lambda items: tuple(float(np.float32(item)) for item in items),
    "aclScalar*": lambda number: number.item() if hasattr(number, "item") else number,
    "bool": bool,
    "int8_t": int,
    "int32_t": int,
    "int64_t": as_size,
    "float": lambda number: float(np.float32(number)),
    "double": float,
}


class Role(Enum):
    READ = auto()
    WRITTEN = auto()
    UPDATED = auto()


@dataclass(frozen=True)
class Marker:
    """What a field's annotation cannot say."""

    name: str = ""
    role: Role = Role.READ
    dense: bool = False


def c_name(name: str = "", *, dense: bool = False) -> Any:
    """An input whose C name is not the field's in camelCase, or (`dense`) that cannot be strided."""
    return Marker(name, Role.READ, dense)


def result(name: str = "", *, init: Literal[False] = False) -> Any:
    """A tensor that the call writes. The builder allocates it, so it is no constructor argument."""
    return Marker(name, Role.WRITTEN)


def updated(name: str = "") -> Any:
    """A tensor that the call reads and overwrites. The builder hands it a copy."""
    return Marker(name, Role.UPDATED)


@dataclass(frozen=True)
class Parameter:
    """One C parameter."""

    field: str  # its name in the declaration
    name: str  # its name in C
    c_type: str
    nullable: bool
    role: Role
    dense: bool

    @classmethod
    def declared(cls, field: str, annotation: object, marker: Marker) -> "Parameter":
        first, *rest = field.split("_")
        name = marker.name or first + "".join(word.capitalize() for word in rest)
        c_type = C_TYPES[_NULLABLE.get(annotation, annotation)]
        return cls(field, name, c_type, annotation in _NULLABLE, marker.role, marker.dense)

    @property
    def holds_tensors(self) -> bool:
        return self.c_type in ("aclTensor*", "aclTensorList*")

    def plain(self, argument: Any) -> Any:
        """Returns the argument in built-in types, so that equal calls print and store alike."""
        convert = _TO_BUILT_IN.get(self.c_type)
        return argument if argument is None or convert is None else convert(argument)

    def tensors(self, op: object) -> Sequence[Tensor]:
        """Returns the tensors that `op` passes here: none, one or a list's."""
        argument = getattr(op, self.field)
        if isinstance(argument, Tensor):
            return (argument,)
        return argument or ()
