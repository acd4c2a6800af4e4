"""Runs one call alone in the simulator, and keeps a little of what it gives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from onnx2cann.compiler.deploy.fills import Fill, sample_positions
from onnx2cann.compiler.deploy.probe_inputs import has_one_answer, input_fills
from onnx2cann.compiler.limits import require_bytes
from onnx2cann.compiler.run.memory import POISON, Memory
from onnx2cann.compiler.run.simulate.kernels import prepare
from onnx2cann.lowering.declare.measuring import Measuring
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.declare.run_time import at_bounds
from onnx2cann.lowering.ir.dtypes import BF16, F16, F32, F64, FLOATS
from onnx2cann.lowering.ir.sizes import static
from onnx2cann.lowering.ir.tensor import Array, Buffer, Tensor
from onnx2cann.lowering.target.chips import Chip

# As a share of a result's largest magnitude. Some chips compute float32 products in float16.
_TOLERANCES = {F16: 1e-2, BF16: 3e-2, F32: 2e-3, F64: 2e-3}
_COPY_TOLERANCE = 1e-5  # for the digits that probes.cpp keeps
_WORKING_COPIES = 4  # of a call's tensors, to fill and to measure them


@dataclass(frozen=True)
class Expected:
    """probe.h explains the fields."""

    view: Tensor
    tolerance: float
    scale: float
    magnitudes: float
    samples: Sequence[float]


@dataclass(frozen=True)
class Trial:
    op: Op
    inputs: Sequence[tuple[Tensor, Fill]]
    results: Sequence[Expected]
    length: int | None  # that the call measures


def simulate_alone(call: Op, chip: Chip) -> Trial:
    """Raises KernelFault or Refusal if the seeded inputs do not suit the call, and Error if it is too large."""
    op = _in_own_buffers(at_bounds(call))
    op.validate(chip)
    buffers = {x.buffer for x in (*op.inputs, *op.outputs)}
    require_bytes(_WORKING_COPIES * sum(buffer.nbytes for buffer in buffers))
    memory = Memory()
    storage = {buffer: np.full(buffer.nbytes, POISON, np.uint8).view(buffer.dtype) for buffer in buffers}
    for buffer, elements in storage.items():
        memory.bind(buffer, elements)
    inputs = [(_without_repeats(x), fill) for x, fill in input_fills(op)]
    for seed, (x, fill) in enumerate(inputs, 1):
        _store(fill.elements(x.dtype, x.static_size, seed), x, storage[x.buffer])

    length, results = None, [y for y in op.outputs if has_one_answer(op, y)]
    if isinstance(op, Measuring):
        [y] = op.outputs
        length = op.measure(chip, memory.view)
        results = [Tensor.dense(y.buffer, op.with_length(y.type, length).shape, y.offset)]
    else:
        prepare(op, chip, memory, exact_sums=False)()
    for own, original in zip(op.inputs, call.inputs):
        if original.is_constant:  # so that the board converts a weight as the model does
            own.buffer.data = storage[own.buffer]
    return Trial(op, inputs, [_expected(op, y, memory.view(y)) for y in results if y.static_size], length)


def _in_own_buffers(op: Op) -> Op:
    """Gives each argument a buffer of its own, with the same strides and offset. An in-place call stays one."""

    def moved(x: Tensor) -> Tensor:
        size = static(x.end) if x.buffer.bounded else max(static(x.end), x.buffer.size)
        return replace(x, buffer=Buffer("", x.dtype, size))

    changed = op.map_tensors(moved)
    return Op.from_arguments(op.api, [getattr(changed, parameter.field) for parameter in op.api.parameters])


def _without_repeats(x: Tensor) -> Tensor:
    """Returns the view with each broadcast axis cut to one element."""
    return x.with_lengths([min(static(n), 1) if stride == 0 else n for n, stride in zip(x.shape, x.strides)])


def _store(elements: Array, x: Tensor, storage: Array) -> None:
    if x.is_contiguous:
        x.view_of(storage).reshape(-1)[:] = elements
    else:  # where a view overlaps itself, the later element wins, as on the board
        storage[x.view_of(np.arange(storage.size)).ravel()] = elements


def _expected(op: Op, y: Tensor, result: Array) -> Expected:
    with np.errstate(all="ignore"):
        numbers = result.astype(F32 if y.dtype in (F16, BF16, F32) else F64).ravel()
    magnitudes = abs(numbers)
    is_finite = np.isfinite(magnitudes)
    tolerance = 0.0
    if y.dtype in FLOATS:
        is_exact = op.moves_only and y.dtype == F16  # a wider type may pass through a narrower kernel
        tolerance = _COPY_TOLERANCE if is_exact else _TOLERANCES[y.dtype]
    scale = float(magnitudes.max(where=is_finite, initial=0)) or 1.0
    total = float(magnitudes.sum(dtype=F64))
    can_be_summed = is_finite.all() and (y.dtype in FLOATS or total < 2**53)
    samples = numbers[sample_positions(numbers.size)].tolist()
    return Expected(y, tolerance, scale, total if can_be_summed else float("nan"), samples)
