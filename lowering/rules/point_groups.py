"""PointNet++'s grouping, under the two names that exporters give it: one gather of whole points."""

import numpy as np

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import always_equal, static
from onnx2cann.lowering.ir.tensor import Tensor


@lowers("npu::GroupPoints")
def group_points(b: Builder, points: Tensor, indices: Tensor) -> Tensor:
    """Gathers from [batch, point, channel] a row for each index. The exported graph reshapes the rows itself."""
    shapes_fit = points.rank == 3 and indices.rank == 3 and always_equal(points.shape[0], indices.shape[0])
    if not shapes_fit or indices.dtype.kind != "i":
        raise Decline(
            f"it needs features and integer indices of rank 3 and one batch, got {points.type} and {indices.type}"
        )
    batch, count, channels = points.shape
    if not always_equal(batch, 1):
        cloud_numbers = b.constant(np.arange(static(batch)).reshape(-1, 1, 1), indices.dtype)
        indices = b.lower("Add", indices, b.lower("Mul", cloud_numbers, count))
    return b.lower("Gather", b.reshape(points, (batch * count, channels)), b.reshape(indices, (indices.size,)))


@lowers("GroupingOperation")
def grouping_operation(b: Builder, features: Tensor, indices: Tensor) -> Tensor:
    """Gathers [batch, channel, group, member] from [batch, channel, point]."""
    rows = group_points(b, features.move_axis(1, -1), indices)
    return b.reshape(rows, (*indices.shape, features.shape[1])).move_axis(-1, 1)
