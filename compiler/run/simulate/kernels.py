"""Picks what runs a call: a compiled kernel where there is one, and otherwise the operator's NumPy meaning."""

from collections.abc import Callable
from functools import partial
from typing import Any

from onnx2cann.compiler.run.memory import Memory
from onnx2cann.compiler.run.native import streams, windows
from onnx2cann.compiler.run.native.job import TYPES, Job, PreparedKernel, activation_of
from onnx2cann.compiler.run.native.library import chosen_kernels
from onnx2cann.compiler.run.simulate.ties import with_exact_sums
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.ir.sizes import always_empty
from onnx2cann.lowering.ops import arithmetic, assembly, convolution, copies, matmul, normalization, pooling, upsample
from onnx2cann.lowering.target.chips import Chip

# Adds a call's work to a job, or returns False if the compiled kernels cannot run that form of it.
JobBuilder = Callable[[Job, Any], bool]

_JOB_BUILDERS: dict[type[Op], JobBuilder] = {
    arithmetic.Add: streams.add,
    arithmetic.Mul: streams.multiply,
    arithmetic.Sub: streams.subtract,
    assembly.Cat: streams.cat,
    convolution.Convolution: windows.convolution,
    copies.Cast: streams.unary,
    copies.Copy: streams.unary,
    matmul.Matmul: windows.matmul,
    normalization.GroupNorm: streams.group_norm,
    normalization.Softmax: streams.softmax,
    pooling.MaxPool: windows.max_pool,
    upsample.Upsample: streams.resample,
}


def prepare(op: Op, chip: Chip, memory: Memory, exact_sums: bool) -> PreparedKernel:
    """Returns the kernel for a call that has no run-time sizes."""
    if exact_sums and isinstance(op, convolution.Convolution):
        return partial(with_exact_sums(op).run, chip, memory.view)
    return compiled(op, chip, memory) or partial(op.run, chip, memory.view)


def compiled(op: Op, chip: Chip, memory: Memory, activation: Op | None = None) -> PreparedKernel | None:
    """Returns the call's compiled kernel, if it has one. With `activation`, it writes that call's result instead."""
    kernels = chosen_kernels()
    build = _job_builder(op)
    if kernels is None or build is None:
        return None
    if any(always_empty(x.shape) or x.dtype not in TYPES for x in (*op.inputs, *op.outputs)):
        return None
    job = Job(kernels, chip, memory, op, activation)
    return job if build(job, op) else None


def _job_builder(op: Op) -> JobBuilder | None:
    if activation_of(op) is not None:
        return streams.unary
    for declaration, build in _JOB_BUILDERS.items():
        if isinstance(op, declaration):
            return build
    return None
