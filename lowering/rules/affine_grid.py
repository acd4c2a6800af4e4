"""AffineGrid."""

import numpy as np

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import same_shape
from onnx2cann.lowering.ir.tensor import Array, Tensor
from onnx2cann.lowering.rules.casts import without_halves
from onnx2cann.passes.traits import Traits


@lowers("AffineGrid", traits=Traits(coordinate_inputs=(0,)))
def affine_grid(b: Builder, theta: Tensor, size: Array, *, align_corners: int = 0) -> Tensor:
    """Builds the grid as a sum with one term for each axis, in which only the last addition is full-sized.

    A matrix product would do too, but the cube would round the coordinates.
    """
    lengths = size.tolist()[2:]
    spatial = len(lengths)
    if spatial not in (2, 3) or not same_shape(theta.shape[1:], (spatial, spatial + 1)) or min(lengths) < 0:
        raise Decline(f"a theta of {theta.type} does not fit the size {size.tolist()}")
    if align_corners and 1 in lengths:
        raise Decline("with align_corners, ONNX does not say where the one point of an axis lies, and runtimes differ")
    matrices = without_halves(b, theta)

    def column(index: int) -> Tensor:
        return b.reshape(matrices.slice(2, index, index + 1), (theta.shape[0], *[1] * spatial, spatial))

    grid = column(spatial)  # the translation
    for index, length in enumerate(reversed(lengths)):
        points = _points_along_axis(length, bool(align_corners))
        along_axis = b.constant(points.reshape(length, *[1] * (index + 1)), matrices.dtype)
        grid = b.lower("Add", grid, b.lower("Mul", column(index), along_axis))
    return b.cast(grid, theta.dtype)


def _points_along_axis(length: int, align_corners: bool) -> Array:
    """Returns the pixels' centres, where -1 and 1 are the outermost centres if aligned, and the edges if not."""
    if align_corners:
        return np.linspace(-1, 1, length)
    return (2 * np.arange(length) + 1) / length - 1
