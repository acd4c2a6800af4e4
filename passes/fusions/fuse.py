"""Applies the rewrites until none matches."""

from collections import Counter
from collections.abc import Sequence

from onnx2cann.passes.fusions import activations, convolution, gates, normalization, scalars, softmax, unpooling
from onnx2cann.passes.fusions.rewrite import ComputeType, Rewrite, Rewriter
from onnx2cann.passes.graph import Graph

CONVOLUTION_FOLDS = (
    convolution.fold_pad_into_conv,
    convolution.fold_channel_order_into_conv,
    convolution.fold_input_scale_into_conv,
    convolution.fold_batch_norm_into_conv,
    convolution.fold_channel_constant_into_conv,
)
# Where several match at one node, the first applies.
REWRITES = (
    unpooling.fold_plane_starts,
    unpooling.cancel_offsets,
    unpooling.fuse_max_unpool,
    activations.fuse_silu,
    *CONVOLUTION_FOLDS,
    scalars.merge_scales,
    scalars.merge_shifts,
    gates.fuse_gelu_and_hard_swish,
    gates.fuse_mish,
    normalization.fuse_layer_norm,
    normalization.fuse_group_norm,
    normalization.fuse_affine_into_norm,
    softmax.fuse_softmax,
    softmax.fuse_log_softmax,
)


def fuse(
    graph: Graph, rewrites: Sequence[Rewrite] = REWRITES, compute_type: ComputeType = lambda node: None
) -> Counter[str]:
    """Rewrites the graph in place, and returns how often each rewrite applied."""
    by_op: dict[str, list[Rewrite]] = {}
    for rewrite in rewrites:
        for op in rewrite.ops:
            by_op.setdefault(op, []).append(rewrite)
    applied = Counter[str]()
    while names := _rewrite_each_node_once(graph, by_op, compute_type):
        applied.update(names)
    return applied


def _rewrite_each_node_once(graph: Graph, by_op: dict[str, list[Rewrite]], compute_type: ComputeType) -> list[str]:
    rewriter, nodes, applied = Rewriter(graph, compute_type), [], []
    for node in graph.nodes:
        candidates = by_op.get(node.op, []) if node.sound else []
        for rewrite in candidates:
            rewrite.apply(rewriter, node)
            if rewriter.changed:
                applied.append(rewrite.name)
                break
        nodes += [*rewriter.inserted, node]
        rewriter.changed, rewriter.inserted = False, []
    graph.nodes = nodes
    graph.remove_dead_nodes()
    return applied
