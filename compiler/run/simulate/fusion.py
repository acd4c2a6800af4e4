"""Whether the memory plan lets a call and the next one run as a single step."""

from collections.abc import Mapping

from onnx2cann.lowering.declare.run_time import run_time_sizes
from onnx2cann.lowering.ir.tensor import Buffer, Storage, Tensor
from onnx2cann.lowering.routine import Call


def can_fuse(call: Call, following: Call, last_read: Mapping[Buffer, Call], offsets: Mapping[Buffer, int]) -> bool:
    """One step leaves the first result unwritten, and writes the second while it still reads the call's inputs."""
    op, then = call.op, following.op
    if not (op.outputs and then.outputs) or run_time_sizes(op) or run_time_sizes(then):
        return False
    y, z = op.outputs[0].with_format("ND"), then.outputs[0]
    if then.inputs != [y]:
        return False
    dies = y.buffer.storage is Storage.ARENA and last_read[y.buffer] is following
    return z == y or (dies and not any(_overlap(z, x, offsets) for x in (*op.inputs, *op.outputs[1:])))


def _overlap(a: Tensor, b: Tensor, offsets: Mapping[Buffer, int]) -> bool:
    if a.buffer is not b.buffer and not (a.buffer in offsets and b.buffer in offsets):
        return False
    (a_start, a_end), (b_start, b_end) = (
        [offsets.get(x.buffer, 0) + edge * x.dtype.itemsize for edge in (x.offset, x.end)] for x in (a, b)
    )
    return max(a_start, b_start) < min(a_end, b_end)
