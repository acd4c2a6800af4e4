"""Compares the layers in a .om's dump with onnxruntime's tensors. Nothing is lowered or simulated."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple, TypeVar

import numpy as np
import onnx

from onnx2cann.compiler.compare.explain import layers
from onnx2cann.compiler.compare.explain.layers import Layer
from onnx2cann.compiler.compare.explain.metrics import layer_error, msprobe_metrics
from onnx2cann.compiler.compare.run.dump_layouts import restored
from onnx2cann.compiler.compare.run.om_dump import Match, OmDump
from onnx2cann.compiler.compare.run.oracle import Oracle, OracleFailure
from onnx2cann.compiler.compare.run.reference import Reference
from onnx2cann.compiler.compare.run.runner import Arrays
from onnx2cann.compiler.compare.run.submodel import submodel
from onnx2cann.compiler.compare.score.distance import relative_error
from onnx2cann.compiler.tasks.words import counted, listed
from onnx2cann.lowering.ir.dtypes import short_name, widened
from onnx2cann.lowering.ir.tensor import Array
from onnx2cann.passes.read.load import ModelFile
from onnx2cann.passes.read.parse import names_behind

# What ATC may fold into the node before, which then keeps its own name.
_FOLDABLE = ("BatchNormalization", "Add", "Sub", "Mul", "Div", "Relu", "LeakyRelu", "Clip")
_MOST_FOLDED = 4
_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_CLOSER = 2  # how many times nearer its values must be, to overrule what a file's name or time suggests
_Item = TypeVar("_Item")


class _Pair(NamedTuple):
    """A dumped tensor that has been identified."""

    match: Match
    like: Array  # has the type and shape of the oracle's tensor, and takes no memory
    layer: Layer

    def read(self) -> Array:
        array = restored(self.match.dumped, self.like)
        assert array is not None
        return array


def compare_om_layers(
    dump: OmDump, reference: Reference, feeds: Arrays, with_msprobe: bool
) -> tuple[list[Layer], list[str]]:
    """Returns the layers in the graph's order, and notes on what was matched."""
    pairs = _identify(dump, reference, feeds, with_msprobe)
    notes = [_count_note(dump, pairs)]
    try:
        for name, own_error in _own_errors(pairs, reference.model, reference.own_feeds(feeds)):
            pairs[name].layer["own_error"] = own_error
    except OracleFailure:
        notes.append("onnxruntime cannot run on the dumped values, so some own errors are the accumulated ones")
    return [pair.layer for pair in pairs.values()], notes


def is_first_layer(model: ModelFile, layer: Layer) -> bool:
    """Whether at most one convolution or product leads to it. A dump may hold only some of the layers."""
    behind = names_behind(model.proto.graph, [layer["tensor"]])
    return sum(node.op_type in _PRODUCTS and node.output[0] in behind for node in model.proto.graph.node) <= 1


def _identify(dump: OmDump, reference: Reference, feeds: Arrays, with_msprobe: bool) -> dict[str, _Pair]:
    """Where the names leave a choice, of tensors for a file or of files for a tensor, the values make it."""
    named = {tensor for match in dump.matches for tensor in match.tensors}
    choices = []
    for match in reversed(dump.matches):
        tensors = [name for tensor in match.tensors for name in _with_folded(dump, tensor, named)]
        tensors = [name for name in tensors if name in reference.tensor_names]
        choices.append(((match, tensors), prod(match.dumped.shape) * len(tensors)))

    pairs: dict[str, _Pair] = {}
    for batch in _batches(choices):
        oracle = reference.tensors(list(dict.fromkeys(name for _, names in batch for name in names)), feeds)
        for match, names in batch:
            if (nearest := _nearest(match, {name: oracle[name] for name in names})) is None:
                continue
            name, got, error = nearest
            if name not in pairs or error * _CLOSER < pairs[name].layer["error"]:
                want = oracle[name]
                layer = _layer(dump, match, name, got, want) | (msprobe_metrics(got, want) if with_msprobe else {})
                pairs[name] = _Pair(match, np.broadcast_to(np.zeros((), want.dtype), want.shape), layer)
    return {name: pairs[name] for name in dump.index.producers if name in pairs}


def _with_folded(dump: OmDump, tensor: str, named: set[str]) -> list[str]:
    """Returns the tensor, and those that follow it through nodes that have no file and may have been folded in."""
    chain = [tensor]
    while len(chain) <= _MOST_FOLDED and len(readers := dump.index.readers[chain[-1]]) == 1:
        node = dump.index.nodes[next(iter(readers))]
        if node.op_type not in _FOLDABLE or node.output[0] in named:
            break
        chain.append(node.output[0])
    return chain


def _nearest(match: Match, oracle: Arrays) -> tuple[str, Array, float] | None:
    best = None
    for name, want in oracle.items():
        is_numeric = isinstance(want, np.ndarray) and want.dtype.kind != "O"
        if is_numeric and (got := restored(match.dumped, want)) is not None:
            error = relative_error(widened(got), want)
            if best is None or error * _CLOSER < best[2]:
                best = name, got, error
    return best


def _layer(dump: OmDump, match: Match, tensor: str, got: Array, want: Array) -> Layer:
    index = dump.index
    nodes = sorted({*match.nodes, index.producers[tensor]}, key=index.positions.__getitem__)
    errors = layer_error(got, want)
    layer: Layer = {"node": nodes[0], "op": index.nodes[nodes[0]].op_type, "nodes": nodes, "tensor": tensor}
    layer.update(call=match.dumped.path.name, dtype=short_name(got.dtype), shape=list(got.shape))
    return layer | {"own_error": errors["error"]} | errors


def _own_errors(pairs: Mapping[str, _Pair], model: ModelFile, feeds: Arrays) -> Iterator[tuple[str, float]]:
    """Has onnxruntime compute each dumped tensor from the dumped tensors before it."""
    cut, computed = _cut_at(model, list(pairs))
    for names in _batches([(name, pair.like.size) for name, pair in pairs.items()]):
        outputs = [computed[name] for name in names]
        given = {name: pairs[name] for name in sorted(names_behind(cut.proto.graph, outputs) & pairs.keys())}
        types = {
            name: onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(like.dtype), like.shape)
            for name, (_, like, _) in given.items()
        }
        oracle = Oracle(submodel(cut, outputs, types), outputs)
        arrays = oracle.run(feeds | {name: pair.read() for name, pair in given.items()})
        for name in names:
            if (want := arrays[computed[name]]).shape == pairs[name].like.shape:
                yield name, relative_error(widened(pairs[name].read()), want)


def _cut_at(model: ModelFile, tensors: Sequence[str]) -> tuple[ModelFile, dict[str, str]]:
    """Returns a copy whose nodes write these tensors under new names but read the old ones, and the new names."""
    proto = onnx.ModelProto()
    proto.CopyFrom(model.proto)
    taken, suffix = {name for node in proto.graph.node for name in (*node.input, *node.output)}, ".own"
    while any(name + suffix in taken for name in tensors):
        suffix += "_"
    renamed = {name: name + suffix for name in tensors}
    for node in proto.graph.node:
        node.output[:] = [renamed.get(name, name) for name in node.output]
    return replace(model, proto=proto), renamed


def _batches(sized: Sequence[tuple[_Item, int]]) -> Iterator[list[_Item]]:
    """Groups items, each given with its count of elements, so that the oracle's tensors for a group fit in memory."""
    batch, size = [], 0
    for item, elements in sized:
        batch.append(item)
        size += elements * 4
        if size >= layers.ORACLE_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _count_note(dump: OmDump, pairs: Mapping[str, _Pair]) -> str:
    used = {pair.match.dumped.path for pair in pairs.values()}
    note = f"{len(used)} of {counted(len(dump.files), 'dump file')} in {dump.folder} matched ONNX tensors"
    if dump.step_count > 1:
        note += f" (the last of {dump.step_count} dumped runs)"
    if others := [file.node for file in dump.files if file.path not in used]:
        note += f"; {len(others)} did not, by name, shape or layout: {listed(others)}"
    return note
