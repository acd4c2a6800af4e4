"""What the host does between aclnn calls: it keeps the run-time sizes, and decides branches and loops."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from onnx2cann.lowering.declare.checks import Checks
from onnx2cann.lowering.declare.l0 import Chain
from onnx2cann.lowering.declare.op import APIS, Api, Declaration, Op
from onnx2cann.lowering.declare.parameters import SizeArray, c_name, result
from onnx2cann.lowering.declare.run_time import DefinesSizes
from onnx2cann.lowering.ir.dtypes import BOOL, I32, I64, DType
from onnx2cann.lowering.ir.refusal import KernelFault
from onnx2cann.lowering.ir.sizes import Shape, Size, Values, always_equal, is_variable, static_sizes
from onnx2cann.lowering.ir.tensor import Array, Tensor, TensorType
from onnx2cann.lowering.target.chips import NO_FAMILY

SIZE_TYPES = (BOOL, I32, I64)


def host(header: str = "host_steps.h") -> Callable[[Declaration], Declaration]:
    """Declares the class X as the call host.X, which the emitted project's `header` has as the function host::X."""

    def register(op: Declaration) -> Declaration:
        name = f"host.{op.__name__}"
        op.source = "a host step"
        op.in_place_api = None
        op.plain_api = APIS[name] = Api(name, header, tuple(op.parameters.values()), NO_FAMILY, op)
        return op

    return register


class HostOp(Op):
    """A call that runs on the host. If it touches a tensor, it first waits for the device, and needs it dense."""

    def check(self, c: Checks) -> None:
        c.contiguous(*self.inputs)

    def expand(self, l0: Chain) -> None:
        pass

    @property
    def synchronises(self) -> bool:
        return bool(self.inputs or self.outputs)


class Bookkeeping(HostOp):
    """A host call without results, which acts on the sizes alone."""

    has_effect: ClassVar[bool] = True  # other than setting its variables

    def infer(self) -> tuple[()]:
        return ()

    def act(self, values: Values, view: Callable[[Tensor], Array]) -> None:
        """Does what the call does to the sizes of one run."""


class Assignment(Bookkeeping, DefinesSizes):
    """A host call that sets variables."""

    variables: SizeArray

    has_effect = False

    @property
    def defined(self) -> Shape:
        return tuple(self.variables)

    def check(self, c: Checks) -> None:
        super().check(c)
        c.require(all(map(is_variable, self.variables)), "can set only variables")


@host()
class Read(Assignment):
    """Takes the elements of a small tensor as sizes."""

    x: Tensor = c_name("self")

    def check(self, c: Checks) -> None:
        super().check(c)
        c.dtype(self.x, *SIZE_TYPES)
        c.require(always_equal(self.x.size, len(self.variables)), "needs a variable for each element")

    def act(self, values: Values, view: Callable[[Tensor], Array]) -> None:
        values.set(self.variables, map(int, view(self.x).flat))


@host()
class Set(Assignment):
    """Sets variables. All the values are computed before any variable changes."""

    values: SizeArray

    def check(self, c: Checks) -> None:
        super().check(c)
        c.require(len(self.values) == len(self.variables), "needs a value for each variable")

    def act(self, values: Values, view: Callable[[Tensor], Array]) -> None:
        values.set(self.variables, map(values, self.values))


@host()
class Write(HostOp):
    """Puts sizes into a tensor."""

    values: SizeArray
    dtype: DType
    out: Tensor = result()

    def check(self, c: Checks) -> None:
        c.dtype(self.out, *SIZE_TYPES)

    def infer(self) -> TensorType:
        return TensorType(self.dtype, (len(self.values),))

    def simulate(self) -> Array:
        return np.array([value % 2**64 for value in static_sizes(self.values)], np.uint64).view(I64)


@host()
class Require(Bookkeeping):
    """Stops the run with `message`, in which {} stands for `value`, unless the condition is positive."""

    condition: Size
    message: str
    value: Size

    def act(self, values: Values, view: Callable[[Tensor], Array]) -> None:
        if values(self.condition) <= 0:
            raise KernelFault(self.message.replace("{}", str(values(self.value)), 1))


class Block(Bookkeeping):
    """The start of a block. The calls up to its End run only if the condition is positive."""

    condition: Size


@host()
class If(Block):
    """Runs its block once, or not at all."""


@host()
class While(Block):
    """Runs its block for as long as the condition is positive."""


@host()
class End(Bookkeeping):
    """Closes the innermost open block."""
