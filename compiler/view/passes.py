"""The graph after each pass, and what each pass changed."""

from collections import Counter
from collections.abc import Iterator, Mapping

from onnx2cann.compiler.options import Options
from onnx2cann.compiler.pipeline import build
from onnx2cann.compiler.view.text import RoutineText
from onnx2cann.errors import Error, LoweringError, printable
from onnx2cann.lowering.routine import Routine
from onnx2cann.lowering.target.chips import find_chip
from onnx2cann.passes.graph import Graph, Value
from onnx2cann.passes.read.load import ModelFile


def trace_passes(model: ModelFile, options: Options, after: str) -> str:
    """The graph after the pass `after`, even of a model that cannot be lowered; or without one, every change."""
    changes: dict[str, list[str]] = {}
    shown: list[str] = []
    before = Counter[str]()

    def observe(name: str, graph: Graph | Routine, counts: Mapping[str, int]) -> None:
        nonlocal before
        if name in changes:  # a further set of shapes
            return
        is_onnx = isinstance(graph, Graph)
        now = Counter([n.op for n in graph.nodes] if isinstance(graph, Graph) else [c.name for c in graph.calls])
        parts = {"applied": Counter(counts), "removed": before - now, "added": now - before}
        changes[name] = [f"{name}: {now.total()} {'nodes' if is_onnx else 'calls'}"] + [
            f"  {verb} {', '.join(f'{count} {what}' for what, count in some.most_common())}"
            for verb, some in parts.items()
            if some
        ]
        before = now
        if name == after:
            shown.extend(
                _lines(graph) if isinstance(graph, Graph) else RoutineText(graph, find_chip(options.soc)).lines()
            )

    try:
        build(model, options, observe)
    except LoweringError:
        if not shown:
            raise
    if after and not shown:
        raise Error(f"there is no pass '{after}'", f"choose from {', '.join(changes)}")
    return "".join(f"{printable(line)}\n" for line in shown or [line for lines in changes.values() for line in lines])


def _lines(graph: Graph) -> Iterator[str]:
    def operand(value: Value | None) -> str:
        return "none" if value is None else f"{'%' if value.data is None else '@'}{value.name}"

    yield f"graph({', '.join(f'{operand(value)}: {value.type_text}' for value in graph.inputs.values())}) {{"
    for node in graph.nodes:
        attributes = (
            f"{k}={v if isinstance(v, int | float | str | tuple) else '...'}" for k, v in node.attributes.items()
        )
        arguments = ", ".join([*map(operand, node.inputs), *attributes])
        results, types = ", ".join(map(operand, node.outputs)), ", ".join(value.type_text for value in node.outputs)
        yield f"  {results} = {node.op}({arguments}) : {types}  // {', '.join(node.origins)}"
    yield f"  return {', '.join(map(operand, graph.outputs.values()))}"
    yield "}"
