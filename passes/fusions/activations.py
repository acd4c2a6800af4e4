"""Activations that exporters spell out."""

from onnx2cann.passes.fusions.rewrite import Rewriter, in_both_orders, rewrites
from onnx2cann.passes.graph import Node


@rewrites("Mul")
def fuse_silu(rw: Rewriter, node: Node) -> None:
    """Mul(x, Sigmoid(x)) -> Swish(x)."""
    for x, gate in in_both_orders(node):
        if (sigmoid := rw.producer(gate, "Sigmoid")) and sigmoid.inputs[0] is x:
            return rw.replace(node, "Swish", [x], [sigmoid])
