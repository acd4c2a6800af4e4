"""Decides which nodes of a float32 model compute in less. docs/precision.md states the policy for users."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import product

from onnx2cann.errors import Error, UnsupportedError, did_you_mean
from onnx2cann.lowering.ir.dtypes import BF16, F16, F32, I32, I64, INTEGERS, DType
from onnx2cann.lowering.target.chips import Chip
from onnx2cann.passes.graph import Array, Graph, Node, Value

MODES = {"origin": F32, "hf32": F32, "fp16": F16, "bf16": BF16, "mixed": F16}
_ATC_MODES = {
    "must_keep_origin_dtype": "origin",
    "force_fp16": "fp16",
    **dict.fromkeys(("allow_mix_precision", "allow_mix_precision_fp16", "mixed_float16"), "mixed"),
}
_ATC_ONLY = ("force_fp32", "cube_", "allow_fp32_to_", "allow_mix_precision_bf16", "mixed_bfloat16", "mixed_hif8")
# ATC's `OpType::` lines name Ascend IR operators. Most are called as in ONNX.
_ASCEND_TYPES = {
    **dict.fromkeys(("Conv2D", "Conv3D", "DepthwiseConv2D"), ("Conv",)),
    **dict.fromkeys(("Conv2DTranspose", "Conv2DTransposeD", "Conv3DTranspose"), ("ConvTranspose",)),
    **dict.fromkeys(("MatMulV2", "BatchMatMul", "BatchMatMulV2"), ("MatMul", "Gemm")),
    "SoftmaxV2": ("Softmax",),
    "LogSoftmaxV2": ("LogSoftmax",),
    "RealDiv": ("Div",),
    "ConcatD": ("Concat",),
    "BatchNorm": ("BatchNormalization",),
    "LayerNorm": ("LayerNormalization",),
    "MaxPoolV3": ("MaxPool",),
}

_CUBE = {"Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul"}
_MOVING = {
    *("Concat", "DepthToSpace", "Dropout", "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Pad"),
    *("Reshape", "Slice", "SpaceToDepth", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"),
}
_SENSITIVE = {
    *("CumProd", "CumSum", "Exp", "Log", "LogSoftmax", "LpNormalization", "Pow", "Reciprocal", "Softmax", "Sqrt"),
    *("ReduceL2", "ReduceLogSumExp", "ReduceProd", "ReduceSum"),
}
_COORDINATE_INPUTS = {
    *(("AffineGrid", 0), ("GridSample", 1), ("NonMaxSuppression", 0), ("OneHot", 0), ("Resize", 1), ("RoiAlign", 1)),
    *product(("NPUIou", "NPURotatedIou", "NPURotatedOverlaps"), (0, 1)),
    *product(("npu::NPUIou", "npu::NPURotatedIou", "npu::NPURotatedOverlaps"), (0, 1)),
    ("mmdeploy::NMSRotated", 0),
}


def find_mode(name: str, chip: Chip) -> str:
    spelled = str(name).strip().lower()
    mode = _ATC_MODES.get(spelled, spelled)
    if mode.startswith(_ATC_ONLY):
        raise Error(f"no precision here means the same as ATC's '{name}'", f"choose from {', '.join(MODES)}")
    if mode not in MODES:
        raise Error(f"'{name}' is not a precision", did_you_mean(spelled, MODES))
    if (mode == "bf16" and not chip.has_bf16) or (mode == "hf32" and not chip.has_fp32_cube):
        raise UnsupportedError(f"{chip.name} cannot compute a model in {mode}", "choose fp16 or mixed")
    return mode


@dataclass(frozen=True)
class Precision:
    mode: str = "origin"
    reduced: Collection[Node] = frozenset()
    kept: frozenset[str] = frozenset()

    def within(self, subgraph: Graph) -> "Precision":
        return plan_precision(subgraph, self.mode, self.kept)

    def asks_for_hf32(self, node: Node) -> bool:
        return self.mode == "hf32" and node in self.reduced

    def operand_dtype(self, node: Node, position: int) -> DType | None:
        """The type in which the node takes a float32 input, or None for whichever it has."""
        if node.op == "Cast" or (node.op == "CastLike" and position == 0):
            return None
        narrow = (
            node in self.reduced and node.op not in ("If", "Loop") and (node.op, position) not in _COORDINATE_INPUTS
        )
        return MODES[self.mode] if narrow else F32


def plan_precision(graph: Graph, mode: str, keep: Iterable[str]) -> Precision:
    kept = _named_nodes(graph, keep)
    if mode == "origin":
        return Precision()
    full = {node for node in graph.nodes if not kept.isdisjoint(node.origins)} | _index_arithmetic(graph)
    if mode == "mixed":
        full |= {node for node in graph.nodes if node.op in _SENSITIVE} | _after_the_last_product(graph)
    for node in graph.nodes:  # merely moving a value must not undo the keeping of it
        if node.op in _MOVING and any(value.producer in full for value in _floats(node.operands)):
            full.add(node)
    if mode == "mixed":
        full = _with_fewest_casts(graph, full)
    return Precision(mode, set(graph.nodes) - full, frozenset(kept))


def _floats(values: Iterable[Value]) -> list[Value]:
    return [value for value in values if value.data is None and value.dtype is not None and value.dtype == F32]


def _named_nodes(graph: Graph, lines: Iterable[str]) -> set[str]:
    names = set()
    for line in lines:
        if line.startswith("OpType::"):
            kind = line.removeprefix("OpType::").strip()
            matching = {name for name, op in graph.node_types.items() if op in _ASCEND_TYPES.get(kind, (kind,))}
            if not matching and kind not in _ASCEND_TYPES:
                cause = f"--keep-dtype: {graph.label} has no node of type '{kind}'"
                raise Error(cause, did_you_mean(kind, graph.node_types.values()))
            names |= matching
        elif line in graph.node_types:
            names.add(line)
        else:
            raise Error(f"--keep-dtype: {graph.label} has no node '{line}'", did_you_mean(line, graph.node_types))
    return names


def _index_arithmetic(graph: Graph) -> set[Node]:
    """The nodes that work on indices or coordinates held as floats, up to the nearest matrix product."""
    from_indices: set[Node | None] = set()
    for node in graph.nodes:
        is_index = node.op in ("Cast", "CastLike") and any(x.dtype in (I32, I64) for x in node.operands[:1])
        is_index |= node.op.startswith("Gather") and _holds_whole_numbers(node.constant(0))
        if is_index or (node.op not in _CUBE and any(v.producer in from_indices for v in _floats(node.operands))):
            from_indices.add(node)
    to_indices: set[Node | None] = set()
    for node in reversed(graph.nodes):
        if node.op not in _CUBE:
            is_index = node in to_indices or (node.op in ("Cast", "CastLike") and node.outputs[0].dtype in INTEGERS)
            inputs = [v for i, v in enumerate(node.inputs) if v and (is_index or (node.op, i) in _COORDINATE_INPUTS)]
            to_indices.update(value.producer for value in _floats(inputs))
    return {node for node in from_indices | to_indices if node and node.op not in _CUBE}


def _holds_whole_numbers(table: Array | None) -> bool:
    return table is not None and table.dtype == F32 and bool((table == table.round()).all())


def _after_the_last_product(graph: Graph) -> set[Node]:
    """The arithmetic of a head that decodes boxes or scores: little work, on values of very different sizes."""
    before: set[Node | None] = set()
    for node in reversed(graph.nodes):
        if node.op in _CUBE or node in before:
            before.update((node, *(value.producer for value in node.operands)))
    return {node for node in graph.nodes if node not in before and node.op not in _MOVING}


def _with_fewest_casts(graph: Graph, full: set[Node]) -> set[Node]:
    """A minimum cut between the matrix products and the `full` nodes, in which each tensor costs one cast."""
    import networkx

    touching: dict[Value, list[object]] = {
        v: ["full"] for v in _floats([*graph.inputs.values(), *graph.outputs.values()])
    }
    for node in graph.nodes:
        for value in _floats([*node.operands, *node.outputs]):
            touching.setdefault(value, []).append("full" if node in full else "half" if node.op in _CUBE else node)
    network = networkx.DiGraph()
    network.add_nodes_from(["half", "full"])
    for value, ends in touching.items():
        network.add_edge((value, "in"), (value, "out"), capacity=1)
        network.add_edges_from(edge for end in ends for edge in ((end, (value, "in")), ((value, "out"), end)))
    _, (_, with_full) = networkx.minimum_cut(network, "half", "full")
    return full | {node for node in with_full if isinstance(node, Node)}
