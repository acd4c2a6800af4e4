"""The table of operators that are restated, and those for which the original export is needed."""

import inspect
from collections.abc import Callable

from onnx2cann.passes.graph import Node, Value
from onnx2cann.passes.simplify.foreign import deform_conv, onnxruntime, qlinear
from onnx2cann.passes.simplify.foreign.efficient_nms import efficient_nms
from onnx2cann.passes.simplify.nodes import Nodes

# Each is a function `(nodes, *inputs, **attributes)` that returns the outputs, or raises a ValueError.
RESTATEMENTS: dict[str, Callable[..., list[Value]]] = {
    "com.microsoft::FusedConv": onnxruntime.fused_conv,
    "com.microsoft::FusedGemm": onnxruntime.fused_gemm,
    "com.microsoft::FusedMatMul": onnxruntime.fused_matmul,
    "com.microsoft::TransposeMatMul": onnxruntime.fused_matmul,
    "com.microsoft::QuickGelu": onnxruntime.quick_gelu,
    "com.microsoft::Gelu": onnxruntime.gelu,
    "com.microsoft::BiasGelu": onnxruntime.bias_gelu,
    "com.microsoft::FastGelu": onnxruntime.fast_gelu,
    "com.microsoft::SkipLayerNormalization": onnxruntime.skip_layer_normalization,
    "QLinearConv": qlinear.convolution("Conv"),
    "QLinearMatMul": qlinear.binary("MatMul"),
    **{f"com.microsoft::{op}": qlinear.same_as(op) for op in ("QuantizeLinear", "DequantizeLinear")},
    **{f"com.microsoft::QLinear{op}": qlinear.convolution(op) for op in ("Conv", "ConvTranspose")},
    **{f"com.microsoft::QLinear{op}": qlinear.binary(op) for op in ("Add", "Mul")},
    **{
        f"com.microsoft::QLinear{op}": qlinear.unary(op)
        for op in ("Sigmoid", "LeakyRelu", "Softmax", "AveragePool", "GlobalAveragePool", "ReduceMean")
    },
    "com.microsoft::QLinearConcat": qlinear.concat,
    "com.microsoft::QLinearWhere": qlinear.where,
    "com.microsoft::QGemm": qlinear.gemm,
    "com.microsoft::MatMulIntegerToFloat": qlinear.matmul_integer_to_float,
    "com.microsoft::DynamicQuantizeMatMul": qlinear.dynamic_quantize_matmul,
    "mmcv::MMCVDeformConv2d": deform_conv.mmcv_plain,
    "mmdeploy::MMCVDeformConv2d": deform_conv.mmcv_plain,
    "mmcv::MMCVModulatedDeformConv2d": deform_conv.mmcv_modulated,
    "mmdeploy::MMCVModulatedDeformConv2d": deform_conv.mmcv_modulated,
    "torchvision::deform_conv2d": deform_conv.torchvision,
    "EfficientNMS_TRT": efficient_nms,
    "TRT::EfficientNMS_TRT": efficient_nms,
    "trt::EfficientNMS_TRT": efficient_nms,
    "trt.plugins::EfficientNMS_TRT": efficient_nms,
}

_LAYOUT_PREFIXES = ("com.microsoft.nchwc::", "com.ms.internal.nhwc::", "com.microsoft::Nhwc")


def restate(node: Node) -> list[Node]:
    """Returns standard nodes that mean the same as a node whose inputs are typed, or the node with its problem."""
    restatement, nodes = RESTATEMENTS[node.op], Nodes(node)
    try:
        signature = inspect.signature(restatement)
        arguments = signature.bind(nodes, *node.inputs, **node.attributes).arguments
        for name, argument in arguments.items():
            if argument is None and signature.parameters[name].annotation is Value:
                raise ValueError(f"the input '{name}' is missing")
        return nodes.giving(restatement(nodes, *node.inputs, **node.attributes))
    except (ValueError, TypeError, OverflowError) as problem:  # no schema has checked its inputs and attributes
        node.problem = str(problem)
        return [node]


def is_layout_specific(op: str) -> bool:
    """Whether onnxruntime wrote the operator for the memory layout that suits one kind of processor."""
    return op.startswith(_LAYOUT_PREFIXES)
