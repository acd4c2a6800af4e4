"""Picks what runs a call: a compiled kernel where there is one, and otherwise the operator's NumPy meaning."""

from collections.abc import Callable
from functools import partial
from typing import Any

from onnx2cann.compiler.run.memory import Memory
from onnx2cann.compiler.run.native import streams, windows
from onnx2cann.compiler.run.native.job import TYPES, Job, Step, activation_of
from onnx2cann.compiler.run.native.library import chosen_kernels
from onnx2cann.compiler.run.simulate.ties import with_exact_sums
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.ops import arithmetic, assembly, convolution, copies, matmul, normalization, pooling, upsample
from onnx2cann.lowering.target.chips import Chip

_JOBS: dict[type, Callable[[Job, Any], bool]] = {
    convolution.Convolution: windows.convolution,
    matmul.Matmul: windows.matmul,
    pooling.MaxPool: windows.max_pool,
    assembly.Cat: streams.cat,
    normalization.Softmax: streams.softmax,
    normalization.GroupNorm: streams.group_norm,
    upsample.Upsample: streams.resample,
    **dict.fromkeys((copies.Copy, copies.Cast), streams.unary),
    **dict.fromkeys((arithmetic.Add, arithmetic.Sub, arithmetic.Mul), streams.binary),
}


def prepare(op: Op, chip: Chip, memory: Memory, exact_sums: bool) -> Step:
    if exact_sums and isinstance(op, convolution.Convolution):
        return partial(with_exact_sums(op).run, chip, memory.view)
    return compiled(op, chip, memory) or partial(op.run, chip, memory.view)


def compiled(op: Op, chip: Chip, memory: Memory, then: Op | None = None) -> Step | None:
    """With `then`, one step for the call and the activation after it, which leaves the call's own result unwritten."""
    kernels = chosen_kernels()
    is_activation = activation_of(op) is not None
    add_steps = streams.unary if is_activation else next((_JOBS[c] for c in type(op).__mro__ if c in _JOBS), None)
    if not (kernels and add_steps and all(x.size and x.dtype in TYPES for x in (*op.inputs, *op.outputs))):
        return None
    if then and (is_activation or op.moves_only or activation_of(then) is None):
        return None
    job = Job(kernels, chip, memory, op, then)
    return job if add_steps(job, op) else None
