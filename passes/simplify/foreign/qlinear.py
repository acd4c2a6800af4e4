"""The operators on codes, ONNX's and onnxruntime's, as float operators between DequantizeLinear and QuantizeLinear."""

from collections.abc import Callable
from typing import Any

import onnx

from onnx2cann.passes.graph import Value
from onnx2cann.passes.simplify.nodes import Nodes, numbers_like

Restatement = Callable[..., list[Value]]


def _float(nodes: Nodes, x: Value) -> Value:
    return nodes.add("Cast", x, to=onnx.TensorProto.FLOAT)


def _decoded(nodes: Nodes, codes: Value, scale: Value, zero: Value | None, axis: int = 1) -> Value:
    return nodes.add("DequantizeLinear", codes, _float(nodes, scale), zero, axis=axis)


def _encoded(nodes: Nodes, y: Value, scale: Value, zero: Value | None, like: Value) -> list[Value]:
    """Without a zero point, the codes have the type of `like`."""
    return [nodes.add("QuantizeLinear", y, _float(nodes, scale), zero or numbers_like(like, 0))]


def _bias(nodes: Nodes, bias: Value | None, x_scale: Value, weight_scale: Value) -> Value | None:
    if bias is None:
        return None
    return nodes.add("Mul", _float(nodes, bias), nodes.add("Mul", _float(nodes, x_scale), _float(nodes, weight_scale)))


def same_as(op: str) -> Restatement:
    def restatement(
        nodes: Nodes, x: Value, scale: Value, zero: Value | None = None, /, **attributes: Any
    ) -> list[Value]:
        return [nodes.add(op, x, scale, zero, **attributes)]

    return restatement


def convolution(op: str) -> Restatement:
    def restatement(
        nodes: Nodes,
        x: Value,
        x_scale: Value,
        x_zero: Value | None,
        weight: Value,
        weight_scale: Value,
        weight_zero: Value | None,
        scale: Value,
        zero: Value | None = None,
        bias: Value | None = None,
        /,
        *,
        channels_last: int = 0,
        **window: Any,
    ) -> list[Value]:
        _require_channels_first(channels_last)
        filters = _decoded(nodes, weight, weight_scale, weight_zero, axis=int(op == "ConvTranspose"))
        y = nodes.add(
            op, _decoded(nodes, x, x_scale, x_zero), filters, _bias(nodes, bias, x_scale, weight_scale), **window
        )
        return _encoded(nodes, y, scale, zero, x)

    return restatement


def binary(op: str) -> Restatement:
    def restatement(
        nodes: Nodes,
        a: Value,
        a_scale: Value,
        a_zero: Value | None,
        b: Value,
        b_scale: Value,
        b_zero: Value | None,
        scale: Value,
        zero: Value | None = None,
        /,
    ) -> list[Value]:
        # Only a matrix product has scales by row and by column.
        y = nodes.add(op, _decoded(nodes, a, a_scale, a_zero, axis=-2), _decoded(nodes, b, b_scale, b_zero, axis=-1))
        return _encoded(nodes, y, scale, zero, a)

    return restatement


def unary(op: str) -> Restatement:
    def restatement(
        nodes: Nodes,
        x: Value,
        x_scale: Value,
        x_zero: Value | None,
        scale: Value,
        zero: Value | None = None,
        /,
        *,
        channels_last: int = 0,
        opset: int | None = None,
        **attributes: Any,
    ) -> list[Value]:
        _require_channels_first(channels_last)
        y = nodes.add(op, _decoded(nodes, x, x_scale, x_zero), **attributes)
        if y.producer and (op == "ReduceMean" or opset is not None):
            y.producer.opset = opset or 13  # in whose terms the attributes are
        return _encoded(nodes, y, scale, zero, x)

    return restatement


def concat(nodes: Nodes, scale: Value, zero: Value, /, *parts: Value, axis: int) -> list[Value]:
    triples = zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    return _encoded(
        nodes, nodes.add("Concat", *(_decoded(nodes, *part) for part in triples), axis=axis), scale, zero, zero
    )


def where(nodes: Nodes, condition: Value, /, *parts: Value) -> list[Value]:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = parts
    y = nodes.add("Where", condition, _decoded(nodes, a, a_scale, a_zero), _decoded(nodes, b, b_scale, b_zero))
    return _encoded(nodes, y, scale, zero, a)


def gemm(
    nodes: Nodes,
    x: Value,
    x_scale: Value,
    x_zero: Value | None,
    weight: Value,
    weight_scale: Value,
    weight_zero: Value | None = None,
    bias: Value | None = None,
    scale: Value | None = None,
    zero: Value | None = None,
    /,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> list[Value]:
    factors = _decoded(nodes, x, x_scale, x_zero), _decoded(nodes, weight, weight_scale, weight_zero, axis=1 - transB)
    addend = _bias(nodes, bias, x_scale, weight_scale)
    y = nodes.add("Gemm", *factors, addend, alpha=alpha, beta=alpha, transA=transA, transB=transB)
    return [y] if scale is None else _encoded(nodes, y, scale, zero, x)


def matmul_integer_to_float(
    nodes: Nodes,
    a: Value,
    b: Value,
    a_scale: Value,
    b_scale: Value,
    a_zero: Value | None = None,
    b_zero: Value | None = None,
    bias: Value | None = None,
    /,
) -> list[Value]:
    y = nodes.add("MatMul", _decoded(nodes, a, a_scale, a_zero, axis=-2), _decoded(nodes, b, b_scale, b_zero, axis=-1))
    return [y if bias is None else nodes.add("Add", y, bias)]


def dynamic_quantize_matmul(
    nodes: Nodes, a: Value, b: Value, b_scale: Value, b_zero: Value | None = None, bias: Value | None = None, /
) -> list[Value]:
    codes, scale, zero = nodes.add_with_outputs(3, "DynamicQuantizeLinear", a)
    return matmul_integer_to_float(nodes, codes, b, scale, b_scale, zero, b_zero, bias)


def _require_channels_first(channels_last: int) -> None:
    if channels_last:
        raise ValueError("onnxruntime's optimiser has put its channels last; use the file from before that")
