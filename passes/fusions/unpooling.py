"""Pooling indices and unpooling as PyTorch's exporters spell them.

PyTorch counts indices within each plane, and ONNX over the whole tensor. So the exporters subtract the start of
each plane after a MaxPool; to unpool they add it again, and then scatter or call MaxUnpool.
"""

from math import prod

import numpy as np

from onnx2cann.passes.fusions.rewrite import Rewriter, in_both_orders, rewrites
from onnx2cann.passes.graph import Array, Node, StaticShape, Value


def plane_starts(shape: StaticShape) -> Array:
    """Returns the flat index at which each plane of a channels-first tensor begins, shaped to broadcast over it."""
    starts = np.arange(prod(shape[:2]), dtype=np.int64) * prod(shape[2:])
    return starts.reshape(shape[:2] + (1,) * (len(shape) - 2))


@rewrites("Sub")
def fold_plane_starts(rw: Rewriter, node: Node) -> None:
    """Sub(i, Slice(indices of a MaxPool whose windows are single elements)) -> Sub(i, constant)."""
    corner = rw.producer(node.inputs[1], "Slice", shared=True)
    pool = corner and _pool_of(rw, corner.inputs[0])
    if not corner or not pool:
        return
    shape, begin = pool.operands[0].static_shape, corner.constant(1)
    if shape is None or begin is None:
        return
    starts = plane_starts(shape)
    single = set(pool.attributes["kernel_shape"]) == {1}  # the first window is then the first element
    if single and not begin.any() and corner.outputs[0].static_shape == starts.shape:
        rw.replace(node, "Sub", [node.inputs[0], Value.constant("plane_starts", starts)], [pool, corner])


@rewrites("Add")
def cancel_offsets(rw: Rewriter, node: Node) -> None:
    """Add(Sub(i, c), c) -> i, for integers and with any reshaping between the two."""
    total = node.outputs[0]
    if (shape := total.static_shape) is None:
        return
    for shifted, added in in_both_orders(node):
        if added.data is None or added.data.dtype.kind != "i":
            continue
        difference, reshapes = _before_reshaping(rw, shifted)
        sub = rw.producer(difference, "Sub", shared=True)
        if not sub or (taken := sub.constant(1)) is None or _size(sub.operands[0]) != prod(shape):
            continue
        if difference.static_shape is None:
            continue
        subtracted = np.broadcast_to(taken, difference.static_shape)
        if np.array_equal(subtracted.ravel(), np.broadcast_to(added.data, shape).ravel()):
            target = Value.constant(f"{total.name}.shape", np.array(shape, np.int64))
            return rw.replace(node, "Reshape", [sub.inputs[0], target], [sub, *reshapes], allowzero=1)


@rewrites("Reshape")
def fuse_max_unpool(rw: Rewriter, node: Node) -> None:
    """Reshape(ScatterND(flat zeros, a MaxPool's flat indices, flat y)) -> MaxUnpool(y, the indices)."""
    scatter = rw.producer(node.inputs[0], "ScatterND")
    if not scatter or scatter.attributes.get("reduction", "none") != "none":
        return
    zeros = scatter.constant(0)
    indices, index_reshapes = _before_reshaping(rw, scatter.operands[1])
    pool = _pool_of(rw, indices)
    if not pool or zeros is None:
        return
    shape, pooled_shape = pool.operands[0].static_shape, indices.static_shape
    if shape is None or pooled_shape is None or zeros.shape != (prod(shape),) or zeros.any():
        return
    y, reshapes = _before_reshaping(rw, scatter.operands[2])
    if _size(y) != prod(pooled_shape):
        return
    absorbed, result = [*index_reshapes, *reshapes, scatter], node.outputs[0]
    if y.static_shape != pooled_shape:
        pooled = Value(f"{result.name}.pooled", y.dtype, indices.shape)
        y = rw.insert(scatter, "Reshape", [y, Value.constant("shape", pooled_shape)], pooled, allowzero=1)
    inputs, kernel = [y, indices, Value.constant("output_shape", shape)], pool.attributes["kernel_shape"]
    if result.static_shape == shape:
        return rw.replace(node, "MaxUnpool", inputs, absorbed, kernel_shape=kernel)
    unpooled = rw.insert(
        scatter, "MaxUnpool", inputs, Value(f"{result.name}.planes", y.dtype, shape), kernel_shape=kernel
    )
    rw.replace(node, "Reshape", [unpooled, node.inputs[1]], absorbed, **node.attributes)


def _pool_of(rw: Rewriter, indices: Value | None) -> Node | None:
    pool = rw.producer(indices, "MaxPool", shared=True)
    return pool if pool and indices is not pool.outputs[0] else None


def _before_reshaping(rw: Rewriter, value: Value) -> tuple[Value, list[Node]]:
    """Returns the value that holds the same elements in the same order, and the nodes that reshaped it."""
    nodes: list[Node] = []
    while (node := value.producer) and node.op in ("Reshape", "Flatten", "Squeeze", "Unsqueeze"):
        if not rw.producer(value, node.op, shared=True):
            break
        nodes.insert(0, node)
        value = node.operands[0]
    return value, nodes


def _size(value: Value) -> int | None:
    shape = value.static_shape
    return None if shape is None else prod(shape)
