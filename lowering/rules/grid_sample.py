"""GridSample and AffineGrid."""

import math
from collections.abc import Sequence

import numpy as np

from onnx2cann.lowering.build.attributes import choose
from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.guards import agree
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.ir.dtypes import F32, F64, FLOATS, short_name
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.tensor import Array, Tensor
from onnx2cann.lowering.ops.grid_sample import GridSampler2D, GridSampler3D
from onnx2cann.lowering.reference.grid_sample import CUBIC_A, Mode, Padding
from onnx2cann.lowering.rules.casts import without_halves
from onnx2cann.passes.traits import Traits

_MODES = {mode.name.lower(): mode for mode in Mode}
_PADDINGS = {padding.name.lower(): padding for padding in Padding}

# The weights of the four samples around a position, as polynomials in its fraction. The highest power is first.
_CUBIC_WEIGHTS = (
    (CUBIC_A, CUBIC_A + 2, -CUBIC_A - 2, -CUBIC_A),
    (-2 * CUBIC_A, -CUBIC_A - 3, 2 * CUBIC_A + 3, CUBIC_A),
    (CUBIC_A, 0, -CUBIC_A, 0),
    (0, 1, 0, 0),
)


@lowers("GridSample", traits=Traits(coordinate_inputs=(1,)))
def grid_sample(
    b: Builder, x: Tensor, grid: Tensor, *, mode: str = "linear", padding_mode: str = "zeros", align_corners: int = 0
) -> Tensor:
    method, padding = choose("mode", mode, _MODES), choose("padding_mode", padding_mode, _PADDINGS)
    spatial = x.rank - 2
    if not 1 <= spatial <= 3:
        raise Decline(f"aclnn samples along 1 to 3 spatial axes, but the input is {x.type}")
    if grid.rank:
        x, grid = agree(b, x, 0, grid, 0)
    if grid.rank != x.rank or (grid.shape[0], grid.shape[-1]) != (x.shape[0], spatial) or 0 in x.shape[2:]:
        raise Decline(f"a grid of {grid.type} cannot sample {x.type}")
    if x.dtype not in FLOATS and (method is not Mode.NEAREST or x.dtype.itemsize > 4):
        raise Decline(f"{mode} sampling of {short_name(x.dtype)} is not exact", "cast to float32 before the GridSample")

    # aclnn wants one type for both, so take one that holds either exactly.
    needs_f64 = any(t.dtype == F64 or (t.dtype not in FLOATS and t.dtype.itemsize == 4) for t in (x, grid))
    dtype = x.dtype if x.dtype == grid.dtype else F64 if needs_f64 else F32
    image, points = b.cast(x, dtype), b.cast(grid, dtype)
    if spatial == 1:  # a row is an image of height 1, sampled at y = 0
        image = b.reshape(image, (*x.shape[:2], 1, x.shape[2]))
        points = b.lower("Pad", b.reshape(points, (x.shape[0], 1, *grid.shape[1:])), [0] * 7 + [1])
    if method is Mode.CUBIC:
        y = b.first(
            lambda: _sample(b, image, points, method, padding, bool(align_corners)),
            lambda: _cubic_from_nearest(b, image, points, padding, bool(align_corners)),
        )
    else:
        y = _sample(b, image, points, method, padding, bool(align_corners))
    return b.reshape(b.cast(y, x.dtype), (*x.shape[:2], *grid.shape[1:-1]))


def _sample(b: Builder, x: Tensor, grid: Tensor, mode: Mode, padding: Padding, align_corners: bool) -> Tensor:
    sampler = GridSampler2D if x.rank == 4 else GridSampler3D
    return b.call(sampler(x, grid, mode, padding, align_corners))


def _cubic_from_nearest(b: Builder, x: Tensor, grid: Tensor, padding: Padding, align_corners: bool) -> Tensor:
    """Fetches the 4 samples an axis around each point with the nearest sampler, which also pads, and weighs them."""
    x, grid = without_halves(b, x), without_halves(b, grid)
    batch, channels, *size = x.shape
    spatial, count = len(size), math.prod(grid.shape[1:-1])

    def constant(values: Array | Sequence[float]) -> Tensor:
        return b.constant(values, x.dtype)

    lengths = np.array(size[::-1])
    centres, radii = constant((lengths - 1) / 2), (lengths - align_corners) / 2
    positions = b.lower("Add", b.lower("Mul", b.reshape(grid, (batch, count, 1, spatial)), constant(radii)), centres)
    whole = b.lower("Floor", positions)
    offsets = np.indices([4] * spatial).reshape(spatial, -1).T - 1
    from_centre = b.lower("Sub", b.lower("Add", whole, constant(offsets)), centres)
    neighbours = b.lower("Div", from_centre, constant(np.maximum(radii, 0.5)))
    neighbours = b.reshape(neighbours, (batch, count, *[1] * (spatial - 2), len(offsets), spatial))
    y = _sample(b, x, neighbours, Mode.NEAREST, padding, align_corners)

    fractions = b.reshape(b.lower("Sub", positions, whole), (batch, 1, count, spatial, 1))
    weights = constant(_CUBIC_WEIGHTS[0])
    for coefficients in _CUBIC_WEIGHTS[1:]:
        weights = b.lower("Add", b.lower("Mul", weights, fractions), constant(coefficients))
    for axis in reversed(range(spatial)):
        terms = b.reshape(y, (batch, channels, count, 4**axis, 4))
        y = b.lower("ReduceSum", b.lower("Mul", terms, weights.slice(3, axis, axis + 1)), [4], keepdims=0)
    return y


@lowers("AffineGrid", traits=Traits(coordinate_inputs=(0,)))
def affine_grid(b: Builder, theta: Tensor, size: Array, *, align_corners: int = 0) -> Tensor:
    """A sum of one term an axis, of which only the last is full-sized. The cube would round the coordinates."""
    lengths = size.tolist()[2:]
    spatial = len(lengths)
    if spatial not in (2, 3) or theta.shape[1:] != (spatial, spatial + 1) or min(lengths) < 0:
        raise Decline(f"a theta of {theta.type} does not fit the size {size.tolist()}")
    if align_corners and 1 in lengths:
        raise Decline("with align_corners, ONNX does not say where the one point of an axis lies, and runtimes differ")
    matrices = without_halves(b, theta)

    def column(index: int) -> Tensor:
        return b.reshape(matrices.slice(2, index, index + 1), (theta.shape[0], *[1] * spatial, spatial))

    grid = column(spatial)
    for index, length in enumerate(reversed(lengths)):
        points = np.linspace(-1, 1, length) if align_corners else (2 * np.arange(length) + 1) / length - 1
        along_axis = b.constant(points.reshape(length, *[1] * (index + 1)), matrices.dtype)
        grid = b.lower("Add", grid, b.lower("Mul", column(index), along_axis))
    return b.cast(grid, theta.dtype)
