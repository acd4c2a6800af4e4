"""Chooses inputs for which a call is safe to make, and has one right result."""

from math import prod

from onnx2cann.compiler.deploy.fills import (
    Fill,
    distinct_floats,
    distinct_indices,
    random_floats,
    random_integers,
    repeated,
)
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.ir.dtypes import BOOL, FLOATS, UNSIGNED
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.indexing import GatherAlongDim, Index, IndexPut, Scatter
from onnx2cann.lowering.ops.unpooling import Put, Unpool

# By function, without "aclnn".
_POSITIVE = {"Log", "Log1p", "Sqrt", "PowTensorScalar", "PowTensorTensor", "BatchNorm"}
_WITHIN_ONE = {"Asin", "Acos", "Atanh", "Tan", "GridSampler2D", "GridSampler3D"}
_ROUNDED_QUOTIENTS = {"FloorDivide", "DivMod", "FmodTensor", "RemainderTensorTensor"}
_RANKING = {"Topk", "ArgMax", "ArgMin", "MaxPool2dWithIndices", "MaxPool2dWithMask", "MaxPool3dWithArgmax"}
_BOXES = (
    (0.25, 0.5, 3.5, 2.75),
    (1.25, 0.25, 4.5, 3.5),
    (0.5, 0.75, 3.25, 2.5),
    (2.5, 3.25, 6.25, 5.5),
    (5, 0.5, 7, 2),
)


def input_fills(op: Op) -> list[tuple[Tensor, Fill]]:
    special = _indices(op) | _boxes(op)
    return [
        (x, special.get(x) or _values(op, parameter.field, x))
        for parameter in op.input_parameters
        for x in parameter.tensors(op)
    ]


def has_one_answer(op: Op, result: Tensor) -> bool:
    """Whether the result is free of ties, which the vendor does not say how it breaks."""
    if _name(op) == "Topk" and result is op.outputs[-1]:
        x = op.inputs[0]
        return x.dtype in FLOATS and x.static_shape[vars(op)["dim"]] <= distinct_floats(x.dtype).count
    if _name(op) == "NonMaxSuppression":
        scores = op.inputs[1]
        return scores.static_shape[-1] <= distinct_floats(scores.dtype).count
    return True


def _name(op: Op) -> str:
    return op.plain_api.name.removeprefix("aclnn")


def _values(op: Op, field: str, x: Tensor) -> Fill:
    name = _name(op)
    if x.dtype == BOOL or name == "NonzeroV2":
        return random_integers(0, 2) if x.dtype not in FLOATS else repeated(x.dtype, [0, 1, 2, 0, 0, -1, 0])
    if x.dtype not in FLOATS:
        if name == "ProdDim":
            return repeated(x.dtype, [1])
        return random_integers(1, 4 if name.startswith("Pow") else 12)  # no divisor is 0, and no product overflows
    if name in _RANKING or field == "scores":
        return distinct_floats(x.dtype)
    if name in _ROUNDED_QUOTIENTS and field == "other":
        return random_floats(x.dtype, 0.5, 2, signed=True, fraction_bits=0)  # so that the quotient is exact
    if name in _WITHIN_ONE:
        return random_floats(x.dtype, 1 / 16, 1, signed=True, fraction_bits=5)
    if name == "Acosh":
        return random_floats(x.dtype, 2, 8, signed=False)
    if name == "ProdDim":
        return repeated(x.dtype, [2, 0.5, -1, 0.25, 4])
    is_positive = name in _POSITIVE or any(y.dtype in UNSIGNED for y in op.outputs)
    return random_floats(x.dtype, 1 / 8, 4, signed=not is_positive)


def _indices(op: Op) -> dict[Tensor, Fill]:
    """A device does not check an index. Nor does it say which of two values for one place wins."""
    if isinstance(op, GatherAlongDim):
        return {op.index: random_integers(0, max(op.x.static_shape[op.dim], 1))}
    if isinstance(op, Index):
        return {index: random_integers(0, max(length, 1)) for index, length in zip(op.indices, op.x.static_shape)}
    if isinstance(op, IndexPut):
        lengths = op.x.static_shape[: len(op.indices)]
        digits = [distinct_indices(length, prod(lengths[axis + 1 :])) for axis, length in enumerate(lengths)]
        return dict(zip(op.indices, digits)) | _one_value_if(op.indices[0].static_size > prod(lengths), op.values)
    if isinstance(op, Scatter):
        dim, shape = op.dim % op.x.rank, op.index.static_shape
        limit = op.x.static_shape[dim]
        return {op.index: distinct_indices(limit, prod(shape[dim + 1 :]))} | _one_value_if(shape[dim] > limit, op.src)
    if isinstance(op, Put):
        limit = op.x.static_size
        return {op.index: distinct_indices(limit)} | _one_value_if(op.index.static_size > limit, op.values)
    if isinstance(op, Unpool):
        return {op.indices: distinct_indices(prod(op.outputs[0].static_shape[-op.dimensions :]))}
    return {}


def _one_value_if(indices_repeat: bool, values: Tensor) -> dict[Tensor, Fill]:
    return {values: repeated(values.dtype, [1])} if indices_repeat else {}


def _boxes(op: Op) -> dict[Tensor, Fill]:
    """Corners are in order, and a region is of the first image."""
    corners = [number for box in _BOXES for number in box]
    match _name(op), op.inputs:
        case "RoiAlign", [_, rois, images]:
            return {rois: repeated(rois.dtype, corners), images: repeated(images.dtype, [0])}
        case "RoiAlignV2", [_, rois]:
            return {rois: repeated(rois.dtype, [number for box in _BOXES for number in (0, *box)])}
        case "NonMaxSuppression", [boxes, _]:
            return {boxes: repeated(boxes.dtype, corners)}
        case "Iou", both:
            return {boxes: repeated(boxes.dtype, corners) for boxes in both}
    return {}
