"""Makes the folds into convolutions that are right only for some chips and precisions."""

from functools import cache, partial
from typing import Any

import numpy as np

from onnx2cann.passes.fusions.fuse import CONVOLUTION_FOLDS, fuse
from onnx2cann.passes.graph import Graph, Node
from onnx2cann.passes.precision.modes import FLOAT16, FLOAT32, MODES
from onnx2cann.passes.precision.policy import float32_nodes
from onnx2cann.passes.simplify.subgraph import Subgraph


def fold_for_target(imported: Graph, mode: str, kept: frozenset[str], has_fp32_cube: bool) -> Graph:
    """Returns the graph with the arithmetic folded that computes in the same type as its convolution.

    The given graph is unchanged, so it can serve other chips and modes too.
    """
    graph = imported.copy()

    @cache
    def left_in_float32() -> set[Node]:
        return float32_nodes(graph, mode, kept)

    def compute_type(node: Node) -> np.dtype[Any] | None:
        if node.outputs[0].dtype != FLOAT32:
            return node.outputs[0].dtype
        if MODES[mode] != FLOAT32 and node not in left_in_float32():
            return MODES[mode]
        return FLOAT16 if graph.traits_of(node.op).multiplies_matrices and not has_fp32_cube else FLOAT32

    fuse(graph, CONVOLUTION_FOLDS, compute_type)
    same_pass = partial(fold_for_target, mode=mode, kept=kept, has_fp32_cube=has_fp32_cube)
    for node in graph.nodes:
        for name, content in node.attributes.items():
            if isinstance(content, Subgraph):
                node.attributes[name] = content.followed_by(same_pass)
    return graph
