"""The base of the aclnn operator declarations. Everything else about an operator derives from its class."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform, get_origin

import numpy as np

from onnx2cann.lowering.declare.checks import Checks
from onnx2cann.lowering.declare.l0 import Chain
from onnx2cann.lowering.declare.parameters import Marker, Parameter, Role, c_name, result, updated
from onnx2cann.lowering.declare.reports import Report
from onnx2cann.lowering.ir.dtypes import F16, saturated, widened
from onnx2cann.lowering.ir.refusal import Status
from onnx2cann.lowering.ir.sizes import always_empty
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
        """Whether it is a function of our own runtime, and no aclnn function."""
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
    """One call. Its annotated fields are the C parameters in order; a redeclared field moves to the end.

    `infer` and `caveat` may see run-time sizes. `check`, `expand` and `simulate` see a call in which numbers have
    replaced them: run_time.py makes it.
    """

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
    reports: ClassVar[Sequence[Report]] = ()  # of failures on real boards; the first that applies counts

    def __init_subclass__(cls) -> None:
        cls.parameters = dict(cls.parameters)
        for field, annotation in inspect.get_annotations(cls, eval_str=True).items():
            if ClassVar not in (annotation, get_origin(annotation)):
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
        """Applies the vendor's parameter checks and documented limits, in the vendor's order."""
        raise NotImplementedError

    def infer(self) -> TensorType | Sequence[TensorType | None]:
        """Returns the type of each result, or None for an optional one left out. By default, the first input's."""
        return self.inputs[0].type

    def expand(self, l0: Chain) -> None:
        """Records the L0 steps. By default one vector kernel, between Contiguous and ViewCopy."""
        inputs = [l0.contiguous(tensor) for tensor in self.inputs]
        types = [tensor.type for tensor in self.outputs]
        step = l0.vector(self.kernel or type(self).__name__, *inputs, out=types, passes=self.passes)
        for tensor in self.outputs:
            l0.view_copy(step, tensor)

    def simulate(self, *arrays: Any, **unused: Any) -> Any:
        """Computes the meaning in NumPy. It takes an array for each input tensor and returns one for each result."""
        raise NotImplementedError

    def execute(self, chip: Chip, arrays: Sequence[Any]) -> Any:
        """Runs `simulate` as the chip computes: half-precision inputs are widened, to be rounded once, later."""
        if self.moves_only:
            return self.simulate(*arrays)
        return self.simulate(*(widened(a) if isinstance(a, np.ndarray) else a for a in arrays))

    def caveat(self, chip: Chip) -> str | None:
        """Returns what users must be told about this call on this chip, continuing "N calls of aclnnName ..."."""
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
        """The function to call, which is the in-place twin if the result is the first input."""
        twin = self.in_place_api
        if twin is None:
            return self.plain_api
        out = getattr(self, self.output_parameters[0].field)
        first = getattr(self, twin.parameters[0].field)
        return twin if out == first else self.plain_api

    @property
    def arguments(self) -> list[tuple[Parameter, Any]]:
        return [(parameter, getattr(self, parameter.field)) for parameter in self.api.parameters]

    @property
    def synchronises(self) -> bool:
        """Whether the host waits for the device here."""
        return False

    @property
    def writes_nothing(self) -> bool:
        """Whether every result is empty in every run. aclnn returns at once from such a call."""
        return all(always_empty(tensor.shape) for tensor in self.outputs)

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
            argument = getattr(self, parameter.field)
            if isinstance(argument, Tensor):
                changes[parameter.field] = change(argument)
            elif argument is not None:
                changes[parameter.field] = tuple(map(change, argument))
        return self.replace(**changes)

    def result_types(self) -> Sequence[TensorType | None]:
        types = self.infer()
        return (types,) if isinstance(types, TensorType) else types

    def result_format(self, type: TensorType) -> str:
        """Returns the format of a result: that of the first input, if their ranks are equal."""
        inputs = self.inputs
        if inputs and inputs[0].rank == len(type.shape):
            return inputs[0].format
        return "ND"

    def holds(self, given: TensorType, needed: TensorType | None) -> bool:
        """Whether a tensor that is given for a result can take it."""
        return given == needed

    def validate(self, chip: Chip) -> None:
        """Raises the Refusal that GetWorkspaceSize would return on this chip."""
        passed = [(tensor, p) for p in self.parameters.values() if p.holds_tensors for tensor in p.tensors(self)]
        names = {id(tensor): parameter.name for tensor, parameter in passed}
        if len(names) < len(passed):
            # One tensor is passed twice. With an equal copy in each place, a refusal names the right parameter.
            return self.map_tensors(replace).validate(chip)
        api = self.api
        c = Checks(api.name, self.source, chip, names)
        for parameter in api.parameters:
            if getattr(self, parameter.field) is None and not parameter.nullable:
                c.refuse(f"needs '{parameter.name}', got a null pointer", status=Status.NULL_POINTER)
        self.check(c)
        for parameter in self.input_parameters:
            if parameter.dense:
                c.contiguous(*parameter.tensors(self))
        for parameter, expected in zip(self.output_parameters, self.result_types()):
            for tensor in parameter.tensors(self):
                if not self.holds(tensor.type, expected):
                    c.refuse(f"writes {expected} to '{parameter.name}', which is {tensor.type}")

    def arrays(self, view: Callable[[Tensor], Array]) -> list[Any]:
        """Returns what `execute` takes: for each input parameter an array, a list of them, or None."""
        arrays: list[Array | list[Array] | None] = []
        for parameter in self.input_parameters:
            argument = getattr(self, parameter.field)
            if argument is None:
                arrays.append(None)
            elif isinstance(argument, Tensor):
                arrays.append(view(argument))
            else:
                arrays.append([view(tensor) for tensor in argument])
        return arrays

    def run(self, chip: Chip, view: Callable[[Tensor], Array]) -> None:
        """Computes the results and rounds them into the memory that `view` gives for each tensor."""
        self.bound_to(chip, view)()

    def bound_to(self, chip: Chip, view: Callable[[Tensor], Array]) -> Callable[[], None]:
        """Returns what does `run` on these views, as often as it is called."""
        if self.writes_nothing:
            return lambda: None
        arrays, may_saturate = self.arrays(view), chip.saturates and not self.moves_only
        targets = [[view(tensor) for tensor in parameter.tensors(self)] for parameter in self.output_parameters]

        def run() -> None:
            with np.errstate(all="ignore"):
                results = self.execute(chip, arrays)
                for own, array in zip(targets, results if isinstance(results, tuple) else (results,)):
                    for target in own:
                        saturates = may_saturate and target.dtype == F16
                        np.copyto(target, saturated(array) if saturates else array, casting="unsafe")

        return run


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
