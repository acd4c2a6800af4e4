"""Picks what runs a call: a compiled kernel where there is one, and otherwise the operator's NumPy meaning."""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

from onnx2cann.compiler.run.memory import Memory
from onnx2cann.compiler.run.native import matrices, sampling, streams, windows
from onnx2cann.compiler.run.native.job import CAST_TYPES, FLOAT_TYPES, TYPES, Job, activation_of
from onnx2cann.compiler.run.native.launches import PreparedKernel
from onnx2cann.compiler.run.native.library import chosen_kernels
from onnx2cann.compiler.run.simulate.ties import with_exact_sums
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.ir.sizes import always_empty
from onnx2cann.lowering.ir.tensor import Storage
from onnx2cann.lowering.ops import (
    activations,
    arithmetic,
    assembly,
    average_pooling,
    convolution,
    copies,
    grid_sample,
    matmul,
    normalization,
    pooling,
    reductions,
    unpooling,
    upsample,
)
from onnx2cann.lowering.target.chips import Chip

# Adds a call's work to a job, or returns False if the compiled kernels cannot run that form of it.
JobBuilder = Callable[[Job, Any], bool]

_JOB_BUILDERS: dict[type[Op], JobBuilder] = {
    activations.Prelu: streams.prelu,
    arithmetic.Add: streams.binary,
    arithmetic.Adds: streams.with_scalar,
    arithmetic.Div: streams.binary,
    arithmetic.Mul: streams.binary,
    arithmetic.Muls: streams.with_scalar,
    arithmetic.Sub: streams.binary,
    assembly.Cat: streams.cat,
    assembly.ConstantPadNd: streams.pad,
    average_pooling.AvgPool2d: windows.average_pool,
    average_pooling.AvgPool3d: windows.average_pool,
    average_pooling.GlobalAveragePool: streams.global_average_pool,
    convolution.Convolution: windows.convolution,
    copies.Cast: streams.unary,
    copies.Copy: streams.unary,
    grid_sample.GridSampler2D: sampling.grid_sample,
    matmul.Addmm: matrices.addmm,
    matmul.Matmul: matrices.matmul,
    normalization.GroupNorm: streams.group_norm,
    normalization.LayerNorm: streams.layer_norm,
    normalization.Softmax: streams.softmax,
    pooling.IndexingPool: windows.max_pool,
    pooling.MaxPool: windows.max_pool,
    reductions.Mean: streams.mean,
    unpooling.Unpool: streams.unpool,
    upsample.Upsample: sampling.resample,
}


def prepare(op: Op, chip: Chip, memory: Memory, exact_sums: bool) -> PreparedKernel:
    """Returns the kernel for a call that has no run-time sizes."""
    if job := compiled(op, chip, memory, exact_sums=exact_sums):
        return job
    if exact_sums and isinstance(op, convolution.Convolution):
        op = with_exact_sums(op)
    return in_numpy(op, chip, memory)


def in_numpy(op: Op, chip: Chip, memory: Memory) -> PreparedKernel:
    """Only the program's inputs and outputs move from run to run, so other calls keep their views."""
    if any(x.buffer.storage in (Storage.INPUT, Storage.OUTPUT) for x in (*op.inputs, *op.outputs)):
        return partial(op.run, chip, memory.view)
    return op.bound_to(chip, memory.view)


def compiled(op: Op, chip: Chip, memory: Memory, activation: Op | None = None, exact_sums: bool = False) -> Job | None:
    """Returns the call's compiled kernel, if it has one. With `activation`, it writes that call's result instead."""
    kernels = chosen_kernels()
    build: JobBuilder | None = streams.unary if activation_of(op) else _job_builder(op)
    if kernels is None or build is None or not _has_tensors_for_the_kernels(op):
        return None
    if exact_sums and isinstance(op, convolution.Convolution):
        build = cast(JobBuilder, partial(windows.convolution, sums_in_blocks=True))
    job = Job(kernels, chip, memory, op, activation)
    return job if build(job, op) else None


def _job_builder(op: Op) -> JobBuilder | None:
    return next((build for base, build in _JOB_BUILDERS.items() if isinstance(op, base)), None)


def _has_tensors_for_the_kernels(op: Op) -> bool:
    """They compute in floats. Other types are only moved, or are indices, or one side of a cast."""
    if any(always_empty(x.shape) for x in (op.outputs if isinstance(op, assembly.Cat) else (*op.inputs, *op.outputs))):
        return False
    types = {x.dtype for x in (*op.inputs, *op.outputs)}
    if isinstance(op, assembly.Cat | copies.Copy) and len(types) == 1:
        return types <= TYPES.keys()
    if isinstance(op, copies.Cast | pooling.IndexingPool | unpooling.Unpool):
        return types <= CAST_TYPES.keys() and not types.isdisjoint(FLOAT_TYPES)
    return types <= FLOAT_TYPES.keys()
