"""The layers that ATC can run in INT8 (ge/docs, quantization_layers_constraints.md), and their numbers."""

from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np

from onnx2cann.passes.graph import Array, Node

LAYER_OPERATORS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
LOWEST, HIGHEST = -128, 127
_MOST_BIAS = 2**30  # ATC adds the offset's share to it, in int32
_DEQUANT_BITS = 0xFFFFE000  # the chip keeps 19 bits of a float32 scale


class Grid(NamedTuple):
    """The 256 values of an activation: (code - zero) * step, for codes of int8."""

    step: float
    zero: int


@dataclass(frozen=True)
class Int8Layer:
    """The numbers with which a layer runs in INT8."""

    grid: Grid
    weight: Array  # int8, laid out as in ONNX
    weight_steps: Array  # float32: one for each place along `axis`, or a single one
    axis: int
    bias: Array | None  # int32, in steps of the grid's step times the weight's
    input_factors: Array | None = None  # by which each channel is multiplied before it is quantised

    @property
    def sum_steps(self) -> Array:
        """The value of one unit of the integer sum, for each of the weight's steps."""
        return np.float32(self.grid.step) * self.weight_steps


def why_not_int8(node: Node) -> str:
    """Returns the reason for a matrix product to stay in float, or nothing."""
    if node.op not in LAYER_OPERATORS:
        return f"ATC does not quantise {node.op}"
    x, weight, *bias = node.operands
    dilations = node.attributes.get("dilations") or (1,)
    if weight.data is None or x.data is not None or any(value.data is None for value in bias):
        return "its weights are not constant"
    if x.dtype != np.float32 or x.static_shape is None or not weight.data.size:
        return "it is not a float32 layer of a fixed size"
    if not all(np.isfinite(value.data).all() for value in (weight, *bias) if value.data is not None):
        return "its weights are not all finite"
    if node.op == "Conv" and not (x.rank == 4 or (x.rank == 5 and dilations[0] == 1)):
        return "ATC quantises only 2D convolutions, and 3D ones with no dilation in depth"
    if node.op == "ConvTranspose" and (x.rank != 4 or set(dilations) != {1}):
        return "ATC quantises only 2D transposed convolutions with no dilation"
    if node.op in ("Gemm", "MatMul") and (weight.rank != 2 or x.rank < 2 or node.attributes.get("transA")):
        return "ATC quantises only products of rows and one matrix"
    is_scaled = node.attributes.get("alpha", 1) != 1 or node.attributes.get("beta", 1) != 1
    if node.op == "Gemm" and (
        is_scaled or any(value.shape != node.outputs[0].shape[-1:] for value in bias if node.outputs[0].shape)
    ):
        return "ATC quantises a Gemm only with a plain bias, and no alpha or beta"
    return ""


def multiplications(node: Node) -> int:
    """Counts those of a matrix product, or 0 if its sizes are not fixed."""
    shapes = [value.static_shape for value in (*node.operands[:2], node.outputs[0])]
    if None in shapes or len(shapes) < 3:
        return 0
    x, weight, y = (shape or () for shape in shapes)
    if node.op == "ConvTranspose":
        return prod(x) * prod(weight[1:])
    if node.op.startswith(("Conv", "Deform")):
        return prod(y) * prod(weight[1:])
    if node.op in ("LSTM", "GRU", "RNN"):
        return prod(x[:2]) * (prod(weight) + prod(node.operands[2].static_shape or ()))
    return prod(y) * x[-2 if node.attributes.get("transA") else -1]


def steps_axis(node: Node) -> int | None:
    """Returns the weight's axis along which its steps may differ. A Gemm or a MatMul has only one step."""
    if node.op == "ConvTranspose":
        return 1 if node.attributes.get("group", 1) == 1 else None
    return 0 if node.op == "Conv" else None


def quantised_layer(node: Node, grid: Grid, weight: Array, bias: Array | None) -> Int8Layer:
    """Rounds float weights symmetrically, in steps that the chip holds exactly, and that leave the bias in int32."""
    axis = steps_axis(node)
    others = tuple(other for other in range(weight.ndim) if other != axis)
    sum_steps = np.atleast_1d(abs(weight).max(others)).astype(float) / HIGHEST * grid.step
    if bias is not None:
        sum_steps = np.maximum(sum_steps, (abs(bias) if axis is not None else abs(bias).max()) / _MOST_BIAS)
    sum_steps = nearest_dequant_scale(np.where(sum_steps > 1e-30, sum_steps, grid.step))
    steps = sum_steps / np.float32(grid.step)
    codes = np.rint(weight / along(steps, axis or 0, weight.ndim)).clip(-HIGHEST, HIGHEST).astype(np.int8)
    return Int8Layer(grid, codes, steps, axis or 0, None if bias is None else bias_codes(bias, sum_steps))


def rounded_tensor(quantiser: Node) -> str:
    """Returns the name, in the user's file, of the tensor that a QuantizeLinear rounds."""
    x = quantiser.operands[0]
    if x.producer and x.producer.origins == quantiser.origins:  # inside a QLinear operator, only the codes have one
        return quantiser.outputs[0].name
    return x.name.removesuffix("_QuantizeLinear_Input")  # onnxruntime's name for an output before its quantiser


def bias_codes(bias: Array, sum_steps: Array) -> Array:
    return np.asarray(np.rint(bias / sum_steps.astype(float)).clip(-2 * _MOST_BIAS, 2 * _MOST_BIAS - 1), np.int32)


def holds_bias(bias: Array | None, sum_steps: Array) -> bool:
    return bias is None or bool((abs(bias) <= _MOST_BIAS * sum_steps.astype(float)).all())


def nearest_dequant_scale(scales: Array) -> Array:
    """The chip would cut the other bits off, which makes every result up to 0.1% too small."""
    bits = np.asarray(scales, np.float32).view(np.uint32)
    return np.asarray((bits + np.uint32(0x1000)) & np.uint32(_DEQUANT_BITS)).view(np.float32)


def along(numbers: Array, axis: int, rank: int) -> Array:
    """Returns a vector in the shape that broadcasts along that axis."""
    return numbers.reshape(-1, *[1] * (rank - axis % rank - 1))
