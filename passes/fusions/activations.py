"""Activations that exporters spell out."""

from onnx2cann.passes.fusions.rewrite import Rewriter, rewrites
from onnx2cann.passes.graph import Node


@rewrites("Mul")
def fuse_silu(rw: Rewriter, node: Node) -> None:
    """Mul(x, Sigmoid(x)) -> Swish(x)."""
    for x, gate in (node.operands, node.operands[::-1]):
        if (sigmoid := rw.producer(gate, "Sigmoid")) and sigmoid.inputs[0] is x:
            return rw.replace(node, "Swish", [x], [sigmoid])
