"""A diagram as SVG, and as Graphviz's DOT."""

from collections.abc import Sequence

from onnx2cann.compiler.view.diagram import Box
from onnx2cann.compiler.view.layout import LINE, lay_out
from onnx2cann.compiler.view.pages import render

FILLS = {"cube": "#cfe0fb", "vector": "#d3efdc", "scalar": "#fbd9b5", "none": "#f1f2f4", "port": "#fff3bf"}


def svg_text(boxes: Sequence[Box]) -> str:
    layout = lay_out(boxes)
    return render("view/graph.svg", boxes=zip(boxes, layout.places), layout=layout, fills=FILLS, line=LINE)


def dot_text(boxes: Sequence[Box]) -> str:
    lines = ["digraph program {", '  node [shape=box, style="rounded,filled", fontname="monospace", fontsize=10];']
    for index, box in enumerate(boxes):
        label = "\\n".join(line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in box.lines)
        lines.append(f'  n{index} [label="{label}", fillcolor="{FILLS[box.kind]}"];')
        lines += [f"  n{source} -> n{index}{' [style=dashed]' * dashed};" for source, dashed in box.sources.items()]
    return "\n".join([*lines, "}"])
