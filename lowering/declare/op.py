"""The base of the aclnn operator declarations. Everything else about an operator derives from its class."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

import numpy as np

from onnx2cann.lowering.declare.checks import Checks
from onnx2cann.lowering.declare.l0 import Chain
from onnx2cann.lowering.declare.parameters import Marker, Parameter, Role, c_name, result, updated
from onnx2cann.lowering.ir.dtypes import F16, saturated, widened
from onnx2cann.lowering.ir.refusal import Refusal, Status
from onnx2cann.lowering.ir.sizes import Dim, are_static, high
from onnx2cann.lowering.ir.tensor import Array, Tensor, TensorType
from onnx2cann.lowering.target.chips import NO_FAMILY, Chip, Family


@dataclass(frozen=True)
class Api:
    """A C function: `name`GetWorkspaceSize takes the parameters, and `name` launches the call."""

    name: str
    header: str
    parameters: tuple[Parameter, ...]
    unlisted: Family  # families that the vendor's support table leaves out
    op: type[Op]

    @property
    def on_host(self) -> bool:
        """Whether it is a step of our own runtime, and no aclnn function."""
        return self.name.startswith("host.")

    def is_listed(self, chip: Chip) -> bool:
        return chip.family not in self.unlisted


@dataclass(frozen=True)
class InPlace:
    """The twin that has no `out` and overwrites its first parameter, which it calls `target`."""

    name: str
    target: str = "selfRef"
    unlisted: Family | None = None  # None: as the plain function


APIS: dict[str, Api] = {}


@dataclass_transform(field_specifiers=(c_name, result, updated), eq_default=False)
class Op:
    """One call. Its annotated fields are the C parameters in order; a redeclared field moves to the end."""

    parameters: ClassVar[dict[str, Parameter]] = {}
    input_parameters: ClassVar[tuple[Parameter, ...]]
    output_parameters: ClassVar[tuple[Parameter, ...]]
    plain_api: ClassVar[Api]
    in_place_api: ClassVar[Api | None]
    source: ClassVar[str]

    kernel: ClassVar[str] = ""  # the L0 kernel of the default `expand`, if not the class's name
    passes: ClassVar[float] = 1  # its vector operations for each output element
    moves_only: ClassVar[bool] = False  # results are copies of input elements: never widened or saturated
    finds_positions: ClassVar[bool] = False  # its last result holds indices, which are never negative
    magnifies_ties: ClassVar[bool] = False  # it is part of unpooling, where a near tie moves a value to another pixel

    def __init_subclass__(cls) -> None:
        cls.parameters = dict(cls.parameters)
        for field, annotation in inspect.get_annotations(cls, eval_str=True).items():
            if getattr(annotation, "__origin__", annotation) is not ClassVar:
                cls.parameters.pop(field, None)
                cls.parameters[field] = Parameter.declared(field, annotation, cls.__dict__.get(field, Marker()))
        tensors = [parameter for parameter in cls.parameters.values() if parameter.holds_tensors]
        cls.input_parameters = tuple(p for p in tensors if p.role is not Role.WRITTEN)
        cls.output_parameters = tuple(p for p in tensors if p.role is not Role.READ)

    def __init__(self, *positional: Any, **named: Any) -> None:
        fields = [field for field, p in self.parameters.items() if p.role is not Role.WRITTEN]
        given = dict(zip(fields, positional), **named)
        if len(positional) + len(named) != len(fields) or given.keys() != set(fields):
            raise TypeError(f"{type(self).__name__} takes {', '.join(fields)}")
        for field, parameter in self.parameters.items():
            setattr(self, field, parameter.plain(given.get(field)))

    # What a declaration defines.

    def check(self, c: Checks) -> None:
        """The vendor's parameter checks and documented limits, in the vendor's order."""
        raise NotImplementedError

    def infer(self) -> TensorType | Sequence[TensorType | None]:
        """The type of each result, or None for an optional one left out. By default, the first input's."""
        return self.inputs[0].type

    def expand(self, l0: Chain) -> None:
        """The L0 steps. By default one vector kernel, between Contiguous and ViewCopy."""
        inputs = [l0.contiguous(tensor) for tensor in self.inputs]
        types = [tensor.type for tensor in self.outputs]
        step = l0.vector(self.kernel or type(self).__name__, *inputs, out=types, passes=self.passes)
        for tensor in self.outputs:
            l0.view_copy(step, tensor)

    def simulate(self, *arrays: Any, **unused: Any) -> Any:
        """The meaning, in NumPy: an array for each input tensor in, and one for each result out."""
        raise NotImplementedError

    def execute(self, chip: Chip, arrays: Sequence[Any]) -> Any:
        """`simulate` as the chip computes it: half-precision inputs are widened, to be rounded once, later."""
        if self.moves_only:
            return self.simulate(*arrays)
        return self.simulate(*(widened(a) if isinstance(a, np.ndarray) else a for a in arrays))

    def caveat(self, chip: Chip) -> str | None:
        """What users must be told about this call on this chip, continuing "N calls of aclnnName ..."."""
        return None

    # What follows from it.

    @property
    def inputs(self) -> list[Tensor]:
        return [tensor for parameter in self.input_parameters for tensor in parameter.tensors(self)]

    @property
    def outputs(self) -> list[Tensor]:
        return [tensor for parameter in self.output_parameters for tensor in parameter.tensors(self)]

    @property
    def api(self) -> Api:
        """The function to call: the in-place twin if the result is the first input."""
        twin = self.in_place_api
        if twin and getattr(self, self.output_parameters[0].field) == getattr(self, twin.parameters[0].field):
            return twin
        return self.plain_api

    @property
    def arguments(self) -> list[tuple[Parameter, Any]]:
        return [(parameter, getattr(self, parameter.field)) for parameter in self.api.parameters]

    @property
    def run_time_sizes(self) -> list[int]:
        numbers = [n for x in (*self.inputs, *self.outputs) for n in x.sizes]
        for argument in vars(self).values():
            numbers += argument if isinstance(argument, tuple) else [argument]
        return [] if are_static(numbers) else [number for number in numbers if isinstance(number, Dim)]

    @property
    def defines(self) -> tuple[int, ...]:
        """The variables that it sets."""
        return ()

    @property
    def synchronises(self) -> bool:
        """Whether the host waits for the device here."""
        return False

    def with_sizes(self, value: Callable[[int], int]) -> Self:
        """The call that it is when each run-time size has that value, and those that it sets their largest."""

        def number(n: Any) -> Any:
            return n if not isinstance(n, Dim) else high(n) if n in self.defines else value(n)

        numbers = {f: tuple(map(number, a)) if isinstance(a, tuple) else number(a) for f, a in vars(self).items()}
        return self.replace(**numbers).map_tensors(lambda x: x if x.is_static else x.with_sizes(number))

    def at_bounds(self) -> Self:
        """The call with every size at its bound, which is what is checked and estimated at compile time."""
        if not self.output_parameters or not self.run_time_sizes:
            return self
        op = self.with_sizes(high)
        pairs = ((p.field, getattr(op, p.field), type) for p, type in zip(op.output_parameters, op.result_types()))
        fitted = {f: Tensor.dense(y.buffer, t.shape).with_format(y.format) for f, y, t in pairs if t and y.type != t}
        return op.replace(**fitted)

    def overwrites(self, x: Tensor) -> bool:
        """Whether `x` is passed as a parameter that the function both reads and writes."""
        return any(p.role is Role.UPDATED and argument == x for p, argument in self.arguments)

    @staticmethod
    def from_arguments(api: Api, arguments: Sequence[Any]) -> Op:
        op = object.__new__(api.op)
        for parameter, argument in zip(api.parameters, arguments, strict=True):
            setattr(op, parameter.field, parameter.plain(argument))
        if api is op.in_place_api:
            setattr(op, op.output_parameters[0].field, arguments[0])
        return op

    def replace(self, **arguments: Any) -> Self:
        changed = object.__new__(type(self))
        changed.__dict__.update(self.__dict__, **arguments)
        return changed

    def map_tensors(self, change: Callable[[Tensor], Tensor]) -> Self:
        changes: dict[str, Any] = {}
        for parameter in (*self.input_parameters, *self.output_parameters):
            if (argument := getattr(self, parameter.field)) is not None:
                single = isinstance(argument, Tensor)
                changes[parameter.field] = change(argument) if single else tuple(map(change, argument))
        return self.replace(**changes)

    def result_types(self) -> Sequence[TensorType | None]:
        types = self.infer()
        return (types,) if isinstance(types, TensorType) else types

    def result_format(self, type: TensorType) -> str:
        """A result of the first input's rank carries that input's format."""
        return next((x.format for x in self.inputs[:1] if x.rank == len(type.shape)), "ND")

    def holds(self, given: TensorType, needed: TensorType | None) -> bool:
        """Whether a tensor that is given for a result can take it."""
        return given == needed

    def validate(self, chip: Chip) -> None:
        """Raises the Refusal that GetWorkspaceSize would return on this chip."""
        c = Checks(self, chip)
        for parameter, argument in self.arguments:
            if argument is None and not parameter.nullable:
                c.refuse(f"needs '{parameter.name}', got a null pointer", status=Status.NULL_POINTER)
        self.check(c)
        for parameter in self.input_parameters:
            if parameter.dense:
                c.contiguous(parameter.field)
        for parameter, expected in zip(self.output_parameters, self.result_types()):
            for tensor in parameter.tensors(self):
                if not self.holds(tensor.type, expected):
                    c.refuse(f"writes {expected} to '{parameter.name}', which is {tensor.type}")

    def is_legal(self, chip: Chip) -> bool:
        try:
            self.at_bounds().validate(chip)
        except Refusal:
            return False
        return True

    def chain(self, chip: Chip) -> Chain:
        l0 = Chain(chip)
        if any(tensor.size for tensor in self.outputs):  # aclnn returns at once from an empty call
            self.at_bounds().expand(l0)
        return l0

    def arrays(self, view: Callable[[Tensor], Array]) -> list[Any]:
        """What `execute` takes."""
        arguments = (getattr(self, parameter.field) for parameter in self.input_parameters)
        return [a and (view(a) if isinstance(a, Tensor) else list(map(view, a))) for a in arguments]

    def run(self, chip: Chip, view: Callable[[Tensor], Array]) -> None:
        """Computes the results and rounds them into the memory that `view` gives for each tensor."""
        if not any(tensor.size for tensor in self.outputs):
            return
        with np.errstate(all="ignore"):
            results = self.execute(chip, self.arrays(view))
            for parameter, array in zip(self.output_parameters, results if isinstance(results, tuple) else [results]):
                for tensor in parameter.tensors(self):
                    saturates = chip.saturates and tensor.dtype == F16 and not self.moves_only
                    np.copyto(view(tensor), saturated(array) if saturates else array, casting="unsafe")


Declaration = TypeVar("Declaration", bound=type[Op])


def aclnn(
    name: str, header: str, source: str, *, unlisted: Family = NO_FAMILY, in_place: InPlace | None = None
) -> Callable[[Declaration], Declaration]:
    """Declares the class as the aclnn function `name`, of aclnnop/`header`, read from the vendor's `source`."""

    def register(op: Declaration) -> Declaration:
        parameters = tuple(op.parameters.values())
        op.source, op.in_place_api = source, None
        op.plain_api = APIS[name] = Api(name, f"aclnnop/{header}", parameters, unlisted, op)
        if in_place:
            first, *rest = (parameter for parameter in parameters if parameter.role is not Role.WRITTEN)
            op.in_place_api = APIS[in_place.name] = replace(
                op.plain_api,
                name=in_place.name,
                parameters=(replace(first, name=in_place.target, role=Role.UPDATED), *rest),
                unlisted=unlisted if in_place.unlisted is None else in_place.unlisted,
            )
        return op

    return register
