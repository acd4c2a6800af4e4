"""Builds the jobs of matrix products and pointwise convolutions. Each returns whether the kernels can run it."""

from collections.abc import Sequence
from math import prod

import numpy as np

from onnx2cann.compiler.run.native.job import Fields, Job
from onnx2cann.compiler.run.native.library import C, CData
from onnx2cann.compiler.run.native.maps import dense_operand
from onnx2cann.lowering.ir.dtypes import F32
from onnx2cann.lowering.ir.sizes import ceil_div, static
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.convolution import Convolution
from onnx2cann.lowering.ops.matmul import Addmm, Matmul, MatrixProduct

_PANEL_FLOATS = 48_000  # a panel should stay in the second-level cache
_WIDEST_PANEL = 512  # and its results in the first
_FEW_ROWS = 2  # for which the right factor is not worth packing
_PACKING_COST = 12  # of a panel, in rows that are multiplied with it


def matmul(job: Job, op: Matmul) -> bool:
    return _product(job, op, op.x, op.mat2, column_bias={})


def addmm(job: Job, op: Addmm) -> bool:
    columns = op.out.static_shape[-1]
    if (op.alpha, op.beta) != (1, 1) or op.addend.static_shape not in ((columns,), (1, columns)):
        return False
    return _product(job, op, op.mat1, op.mat2, column_bias=dense_operand(job, op.addend))


def pointwise_convolution(job: Job, op: Convolution, weights: CData, bias: CData) -> bool:
    """The weights are the left factor, and each image's planes the right. Its batch is images by groups."""
    images, all_channels, *plane = op.x.static_shape
    groups, columns = static(op.groups), prod(plane)
    depth, rows = all_channels // groups, static(op.out_channels) // groups

    def planes(operand: Fields, count: int) -> Fields:
        return _matrices(operand, (groups * count * columns, count * columns, columns, 1))

    fields = {
        "left": _matrices(job.operand_at(weights, F32), (0, rows * depth, depth, 1)),
        "right": planes(dense_operand(job, op.x), depth),
        "y": planes(job.operand(job.result), rows),
        "right_rounding": job.operand_rounding(op),
        "row_bias": bias,
        "epilogue": job.epilogue(computed_in=op.operand_dtype(job.chip)),
    }
    _add(job, fields, (images, groups), rows, depth, columns)
    return True


def _product(job: Job, op: MatrixProduct, left: Tensor, right: Tensor, column_bias: Fields) -> bool:
    y = job.result
    if left.rank < 2 or right.rank < 2:
        return False
    *batch, rows, columns = y.static_shape
    depth = left.static_shape[-1]
    if right.static_size == depth * columns and (stacked := left.reshaped((prod(batch) * rows, depth))):
        left, rows, batch = stacked, prod(batch) * rows, []  # one right factor for all
    outer = prod(batch[:-1]), prod(batch[-1:])

    def matrices(x: Tensor, *matrix: int) -> Fields | None:
        shaped = x.broadcast_to((*batch, *matrix)) if batch else x
        view = shaped.reshaped((*outer, *matrix))
        return None if view is None else _matrices(job.operand(view), [static(stride) for stride in view.strides])

    factors = {
        "left": matrices(left, rows, depth),
        "right": matrices(right, depth, columns),
        "y": matrices(y, rows, columns),
    }
    if None in factors.values() or not y.is_contiguous:
        return False
    rounding = job.operand_rounding(op)
    fields = {
        "left_rounding": rounding,
        "right_rounding": rounding,
        "column_bias": column_bias,
        "epilogue": job.epilogue(),
    }
    row_stride, column_stride = map(static, right.strides[-2:])
    is_plain = right.dtype == F32 and rounding == C.EXACT and column_stride == 1
    if is_plain and rows <= _FEW_ROWS and depth * row_stride < 2**31:
        fields["row_offsets"] = job.pointer(np.arange(depth, dtype=np.int32) * row_stride)
    _add(job, factors | fields, outer, rows, depth, columns)
    return True


def _matrices(operand: Fields, strides: Sequence[int]) -> Fields:
    *batch_strides, row_stride, column_stride = strides
    return {"x": operand, "batch_strides": batch_strides, "row_stride": row_stride, "column_stride": column_stride}


def _add(job: Job, fields: Fields, batch: tuple[int, int], rows: int, depth: int, columns: int) -> None:
    panel, row_parts = _cheapest_cut(job, prod(batch), rows, depth, columns)
    sizes = {"batch": batch, "rows": rows, "depth": depth, "columns": columns, "panel": panel, "row_parts": row_parts}
    tasks = prod(batch) * ceil_div(columns, panel) * row_parts
    scratch = panel * depth + (job.kernels.tile_rows + 1) * (panel + depth + 2 * job.kernels.lanes)
    work = prod(batch) * max(rows, job.kernels.tile_rows) * max(columns, job.kernels.lanes) * (1 + depth // 16)
    job.add_launch(C.MATMUL_KERNEL, job.new("Matmul*", fields | sizes), tasks=tasks, scratch=scratch, work=work)


def _cheapest_cut(job: Job, count: int, rows: int, depth: int, columns: int) -> tuple[int, int]:
    """Returns the columns of a panel, and the parts into which the rows are divided."""
    tile, threads = job.kernels.tile_columns, job.threads
    tiles, blocks = ceil_div(columns, tile), ceil_div(rows, job.kernels.tile_rows)
    most = min(max(_PANEL_FLOATS // (depth * tile), 2 if rows > _FEW_ROWS else 8), _WIDEST_PANEL // tile)
    fewest_panels = ceil_div(tiles, most)

    def cost(cut: tuple[int, int]) -> float:
        width, parts = cut
        waves = ceil_div(count * ceil_div(tiles, width) * parts, threads) + 0.1
        return waves * (width + 0.3) * (rows / parts + _PACKING_COST)  # the left factor is fetched for each panel

    widths = {ceil_div(tiles, panels) for panels in range(fewest_panels, fewest_panels + 2 * threads)}
    width, parts = min(sorted((width, parts) for width in widths for parts in {1, min(threads, blocks)}), key=cost)
    return width * tile, parts
