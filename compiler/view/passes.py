"""The graph after each pass, and what each pass changed."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping

from onnx2cann.compiler.options import Options
from onnx2cann.compiler.pipeline import build
from onnx2cann.compiler.view.text import RoutineText
from onnx2cann.errors import Error, LoweringError, printable
from onnx2cann.lowering.routine import Routine
from onnx2cann.lowering.target.chips import find_chip
from onnx2cann.passes.graph import Graph, Value
from onnx2cann.passes.read.load import ModelFile
from onnx2cann.passes.write.model import write_model


def changes_by_pass(model: ModelFile, options: Options) -> bytes:
    """Returns text that lists what each pass applied, removed and added."""
    lines: dict[str, list[str]] = {}
    before = Counter[str]()

    def observe(name: str, graph: Graph | Routine, applied: Mapping[str, int]) -> None:
        nonlocal before
        if name in lines:  # a further set of shapes
            return
        if isinstance(graph, Graph):
            now, unit = Counter(node.op for node in graph.nodes), "nodes"
        else:
            now, unit = Counter(call.name for call in graph.calls), "calls"
        lines[name] = [f"{name}: {now.total()} {unit}"]
        for verb, counts in {"applied": Counter(applied), "removed": before - now, "added": now - before}.items():
            if counts:
                lines[name].append(f"  {verb} {', '.join(f'{n} {what}' for what, n in counts.most_common())}")
        before = now

    build(model, options, observe)
    return _as_text(line for of_one_pass in lines.values() for line in of_one_pass)


def text_after(model: ModelFile, options: Options, pass_name: str) -> bytes:
    def render(graph: Graph | Routine) -> bytes:
        if isinstance(graph, Graph):
            return _as_text(_lines(graph))
        return _as_text(RoutineText(graph, find_chip(options.soc)).lines())

    return _rendered_after(model, options, pass_name, render)


def onnx_after(model: ModelFile, options: Options, pass_name: str) -> bytes:
    def render(graph: Graph | Routine) -> bytes:
        if not isinstance(graph, Graph):
            cause = f"after the pass '{pass_name}' there are calls, and no ONNX graph"
            raise Error(cause, "choose parse, resolve, fuse or precision; or leave out --after to get the calls")
        content: bytes = write_model(graph, model).SerializeToString()
        return content

    return _rendered_after(model, options, pass_name, render)


def _rendered_after(
    model: ModelFile, options: Options, pass_name: str, render: Callable[[Graph | Routine], bytes]
) -> bytes:
    """Renders the graph of the first set of shapes, even if the model cannot be lowered after that pass."""
    seen: list[str] = []
    rendered: list[bytes] = []

    def observe(name: str, graph: Graph | Routine, applied: Mapping[str, int]) -> None:
        if name not in seen:
            seen.append(name)
            if name == pass_name:
                rendered.append(render(graph))

    try:
        build(model, options, observe)
    except LoweringError:
        if not rendered:
            raise
    if not rendered:
        raise Error(f"there is no pass '{pass_name}'", f"choose from {', '.join(seen)}")
    return rendered[0]


def _as_text(lines: Iterable[str]) -> bytes:
    return "".join(f"{printable(line)}\n" for line in lines).encode(errors="backslashreplace")


def _lines(graph: Graph) -> Iterator[str]:
    yield f"graph({', '.join(f'{_operand(value)}: {value.type_text}' for value in graph.inputs.values())}) {{"
    for node in graph.nodes:
        attributes = [f"{name}={_attribute(content)}" for name, content in node.attributes.items()]
        arguments = ", ".join([*map(_operand, node.inputs), *attributes])
        results = ", ".join(map(_operand, node.outputs))
        types = ", ".join(value.type_text for value in node.outputs)
        yield f"  {results} = {node.op}({arguments}) : {types}  // {', '.join(node.origins)}"
    yield f"  return {', '.join(map(_operand, graph.outputs.values()))}"
    yield "}"


def _operand(value: Value | None) -> str:
    if value is None:
        return "none"
    return f"%{value.name}" if value.data is None else f"@{value.name}"


def _attribute(content: object) -> str:
    return str(content) if isinstance(content, int | float | str | tuple) else "..."
