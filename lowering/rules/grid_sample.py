"""GridSample."""

import math
from collections.abc import Sequence

import numpy as np

from onnx2cann.lowering.build.attributes import choose
from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.guards import agree
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.ir.dtypes import F32, F64, FLOATS, DType, short_name
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import always_empty, always_equal, static_sizes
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
    if grid.rank > 0:
        x, grid = agree(b, x, 0, grid, 0)
    grid_fits = (
        grid.rank == x.rank and always_equal(grid.shape[0], x.shape[0]) and always_equal(grid.shape[-1], spatial)
    )
    if not grid_fits or always_empty(x.shape[2:]):
        raise Decline(f"a grid of {grid.type} cannot sample {x.type}")
    if x.dtype not in FLOATS and (method is not Mode.NEAREST or x.dtype.itemsize > 4):
        raise Decline(f"{mode} sampling of {short_name(x.dtype)} is not exact", "cast to float32 before the GridSample")

    dtype = _common_dtype(x.dtype, grid.dtype)
    image, points = b.cast(x, dtype), b.cast(grid, dtype)
    if spatial == 1:  # a row is an image of height 1, sampled at y = 0
        image = b.reshape(image, (*x.shape[:2], 1, x.shape[2]))
        points = b.lower("Pad", b.reshape(points, (x.shape[0], 1, *grid.shape[1:])), [0, 0, 0, 0, 0, 0, 0, 1])
    if method is Mode.CUBIC:
        y = b.first(
            lambda: _sample(b, image, points, method, padding, bool(align_corners)),
            lambda: _cubic_from_nearest(b, image, points, padding, bool(align_corners)),
        )
    else:
        y = _sample(b, image, points, method, padding, bool(align_corners))
    return b.reshape(b.cast(y, x.dtype), (*x.shape[:2], *grid.shape[1:-1]))


def _common_dtype(image: DType, grid: DType) -> DType:
    """Returns a type that holds both the image and the grid exactly, because aclnn wants one type for the two."""
    if image == grid:
        return image
    for dtype in (image, grid):
        is_32_bit_integer = dtype not in FLOATS and dtype.itemsize == 4
        if dtype == F64 or is_32_bit_integer:
            return F64
    return F32


def _sample(b: Builder, x: Tensor, grid: Tensor, mode: Mode, padding: Padding, align_corners: bool) -> Tensor:
    sampler = GridSampler2D if x.rank == 4 else GridSampler3D
    return b.call(sampler(x, grid, mode, padding, align_corners))


def _cubic_from_nearest(b: Builder, x: Tensor, grid: Tensor, padding: Padding, align_corners: bool) -> Tensor:
    """Fetches 4 samples along each axis around a point with the nearest sampler, which also pads, and weighs them."""
    x, grid = without_halves(b, x), without_halves(b, grid)
    batch, channels, *size = x.shape
    spatial, count = len(size), math.prod(grid.shape[1:-1])

    def constant(values: Array | Sequence[float]) -> Tensor:
        return b.constant(values, x.dtype)

    lengths = np.array(static_sizes(reversed(size)))  # a grid has x before y
    centres = constant((lengths - 1) / 2)
    radii = (lengths - 1) / 2 if align_corners else lengths / 2
    positions = b.lower("Add", b.lower("Mul", b.reshape(grid, (batch, count, 1, spatial)), constant(radii)), centres)
    floors = b.lower("Floor", positions)
    offsets = np.indices([4] * spatial).reshape(spatial, -1).T - 1
    from_centre = b.lower("Sub", b.lower("Add", floors, constant(offsets)), centres)
    neighbours = b.lower("Div", from_centre, constant(np.maximum(radii, 0.5)))
    neighbours = b.reshape(neighbours, (batch, count, *[1] * (spatial - 2), len(offsets), spatial))
    y = _sample(b, x, neighbours, Mode.NEAREST, padding, align_corners)

    fractions = b.reshape(b.lower("Sub", positions, floors), (batch, 1, count, spatial, 1))
    weights = constant(_CUBIC_WEIGHTS[0])
    for coefficients in _CUBIC_WEIGHTS[1:]:  # Horner's scheme
        weights = b.lower("Add", b.lower("Mul", weights, fractions), constant(coefficients))
    for axis in reversed(range(spatial)):
        terms = b.reshape(y, (batch, channels, count, 4**axis, 4))
        y = b.lower("ReduceSum", b.lower("Mul", terms, weights.slice(3, axis, axis + 1)), [4], keepdims=0)
    return y
