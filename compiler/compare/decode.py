"""The second stage: decides how a model's outputs are read, from its graph and from the oracle's first run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import onnx

from onnx2cann.compiler.compare.run.runner import Run, Runner
from onnx2cann.compiler.tasks.clues import Clues, CutOffs
from onnx2cann.compiler.tasks.recognise import NoSuchLayout, recognise_tasks
from onnx2cann.compiler.tasks.task import AnyTask
from onnx2cann.compiler.tasks.user_decoder import user_tasks
from onnx2cann.lowering.rules.catalogue import traits_of
from onnx2cann.passes.read.load import ModelFile
from onnx2cann.passes.read.parse import names_behind

_COMPARISONS = ("Greater", "GreaterOrEqual", "Less", "LessOrEqual")
_LIMITING = ("TopK", "NonMaxSuppression", "Min", "Slice")  # may cut a list at a constant length


@dataclass(frozen=True)
class Decoding:
    tasks: Sequence[AnyTask] = ()
    cut: tuple[str, ...] = ()  # the outputs that go through the removed tail, if the tasks read what that gives


def choose_decoding(runner: Runner, run: Run) -> Decoding:
    """A cut model is finished through its tail, unless only its own outputs can be decoded."""
    settings, names = runner.settings, runner.reference.outputs
    clues = _clues(runner, run, [names[name] for name in run.want])
    if settings.decoder:
        return Decoding(user_tasks(settings.decoder, clues, settings.thresholds))
    if runner.tail and not runner.lacking:
        finished = runner.finished(run)
        try:
            tasks = recognise_tasks(settings.task, _clues(runner, finished, list(finished.want)), settings.thresholds)
        except NoSuchLayout:
            tasks = []
        if tasks:
            return Decoding(tasks, tuple(name for name in run.want if names[name] in runner.tail.cut))
    return Decoding(recognise_tasks(settings.task, clues, settings.thresholds))


def _clues(runner: Runner, run: Run, tensors: Sequence[str]) -> Clues:
    """`tensors` are the reference's names for the run's outputs."""
    model = runner.reference.model
    graph = model.proto.graph
    metadata = {entry.key: entry.value for file in (model, runner.model) for entry in file.proto.metadata_props}
    if not {output.name for output in graph.output} <= set(tensors):
        metadata.pop("task", None)  # it speaks of the whole model's outputs
    producers = {name: node for node in graph.node for name in node.output if name}
    last_operators = {name: _last_operator(producers, tensor) for name, tensor in zip(run.want, tensors)}
    return Clues(run.inputs, run.want, metadata, last_operators, _cut_offs(model, tensors))


def _last_operator(producers: dict[str, onnx.NodeProto], tensor: str) -> str:
    """Returns the operator that computes a tensor's values, behind those that only move, cast or resize them."""
    while node := producers.get(tensor):
        traits = traits_of(node.op_type)
        if not (traits.moves_data or traits.converts_type or node.op_type in ("Identity", "Resize")) or not node.input:
            return str(node.op_type)
        tensor = node.input[0]
    return ""


def _cut_offs(model: ModelFile, outputs: Sequence[str]) -> CutOffs:
    """Returns the constants that may be limits on scores, overlaps or rows ahead of these outputs."""
    graph, weights = model.proto.graph, model.weight_reader()
    behind = names_behind(graph, outputs) - {""}
    nodes = list(_with_subgraphs([node for node in graph.node if not behind.isdisjoint(node.output)]))
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    tensors |= {n.output[0]: n.attribute[0].t for n in nodes if n.op_type == "Constant" and len(n.attribute) == 1}
    sources = {n.output[0]: n.input[0] for n in nodes if n.op_type in ("Cast", "Identity", "Unsqueeze") and n.input}

    def scalars(names: Sequence[str]) -> Iterator[object]:
        for name in names:
            tensor = tensors.get(sources.get(name, name))
            if tensor is not None and tensor.data_type and all(length == 1 for length in tensor.dims):
                yield weights.read(tensor).item()

    def shares(names: Sequence[str]) -> list[float]:
        return [number for number in scalars(names) if isinstance(number, float) and 0 < number < 1]

    scores, ious, limits = list[float](), list[float](), set[int]()
    for node in nodes:
        if node.op_type in _LIMITING:
            limits.update(number for number in scalars(node.input) if isinstance(number, int))
        limits.update(attribute.i for attribute in node.attribute if attribute.name in ("k", "max_output_boxes"))
        if node.op_type == "NonMaxSuppression":
            ious += shares(node.input[3:4])
            scores += shares(node.input[4:5])
        elif node.op_type in _COMPARISONS:
            scores += shares(node.input)
        ious += [attribute.f for attribute in node.attribute if attribute.name == "iou_threshold"]
        scores += [attribute.f for attribute in node.attribute if attribute.name == "score_threshold"]
    return CutOffs(tuple(sorted(set(scores))), tuple(sorted(set(ious))), tuple(sorted(limits)))


def _with_subgraphs(nodes: Sequence[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from _with_subgraphs(attribute.g.node)
