"""Runs a call whose sizes only a run knows."""

from onnx2cann.caching import cached_property
from onnx2cann.compiler.run.memory import Memory
from onnx2cann.compiler.run.native.launches import PreparedKernel
from onnx2cann.compiler.run.simulate.kernels import in_numpy, prepare
from onnx2cann.errors import Error
from onnx2cann.lowering.declare.measuring import Measuring
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.declare.run_time import AnyOp, run_time_sizes, with_sizes
from onnx2cann.lowering.ir.sizes import Values, always_empty, high
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.arithmetic import Add, Div, Mul, Muls, Sub
from onnx2cann.lowering.ops.matmul import MatrixProduct
from onnx2cann.lowering.target.chips import Chip

# The sizes of a loop's steps come back in every run, so the kernels of small calls are kept.
_MOST_KEPT, _SMALL_TENSOR = 1024, 2**16


class ResizingKernel:
    """Checks and prepares a call anew whenever its run-time sizes change, as the C++ builds a new executor."""

    def __init__(self, op: Op, chip: Chip, memory: Memory, values: Values, exact_sums: bool) -> None:
        self._op = op
        self._sizes = list({id(size): size for size in run_time_sizes(op)}.values())
        self._chip = chip
        self._memory = memory
        self._values = values
        self._exact_sums = exact_sums
        self._prepared: dict[tuple[int, ...], PreparedKernel] = {}

    def __call__(self) -> None:
        if isinstance(self._op, Measuring):
            length = self._checked(self._op).measure(self._chip, self._memory.view)
            self._values.set(self._op.defined, [length])
            return
        sizes = tuple(map(self._values, self._sizes))
        if sizes not in self._prepared:
            op = self._checked(self._op)
            if not _is_small(op) or len(self._prepared) >= _MOST_KEPT:
                self._prepared.clear()
            self._prepared[sizes] = self._quickest(op)
        self._prepared[sizes]()

    @cached_property
    def is_always_small(self) -> bool:
        return _is_small(self._op)

    def for_many_runs(self) -> PreparedKernel:
        """Returns a kernel for the sizes that the call has now."""
        return prepare(self._checked(self._op), self._chip, self._memory, self._exact_sums)

    def _quickest(self, op: Op) -> PreparedKernel:
        """Describing a job takes longer than NumPy takes to run these, and both give the same bits."""
        if op.moves_only or (isinstance(op, Add | Sub | Mul | Div | Muls) and _is_small(op)):
            return in_numpy(op, self._chip, self._memory)
        return prepare(op, self._chip, self._memory, self._exact_sums)

    def _checked(self, declared: AnyOp) -> AnyOp:
        op = with_sizes(declared, self._values)
        for tensor in (*op.inputs, *op.outputs):
            require_inside_buffer(tensor)
        measures_nothing = isinstance(op, Measuring) and always_empty(op.inputs[0].shape)
        if not op.writes_nothing and not measures_nothing:
            op.validate(self._chip)
        return op


def _is_small(op: Op) -> bool:
    """Whether its kernel holds little memory. A job may copy any tensor, except a matrix product's weight."""
    tensors = [x for x in (*op.inputs, *op.outputs) if not (isinstance(op, MatrixProduct) and x.is_constant)]
    return all(high(x.size) <= _SMALL_TENSOR for x in tensors)


def require_inside_buffer(x: Tensor) -> None:
    if min(x.sizes) < 0 or x.end > x.buffer.size:
        cause = f"{x.type} does not fit the memory that was planned for '{x.buffer.name}'"
        raise Error(cause, "compile the model again")
