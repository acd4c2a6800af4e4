"""A diagram as SVG, and as Graphviz's DOT."""

from collections.abc import Sequence

from onnx2cann.compiler.view.diagram import Box
from onnx2cann.compiler.view.layout import LINE_HEIGHT, lay_out
from onnx2cann.compiler.view.pages import render

FILLS = {
    "cube": "#cfe0fb",
    "vector": "#d3efdc",
    "scalar": "#fbd9b5",
    "host": "#e6d4f7",
    "none": "#f1f2f4",
    "port": "#fff3bf",
}


def svg_text(boxes: Sequence[Box]) -> str:
    layout = lay_out(boxes)
    return render(
        "view/graph.svg", boxes=zip(boxes, layout.places), layout=layout, fills=FILLS, line_height=LINE_HEIGHT
    )


def dot_text(boxes: Sequence[Box]) -> str:
    lines = ["digraph program {", '  node [shape=box, style="rounded,filled", fontname="monospace", fontsize=10];']
    for index, box in enumerate(boxes):
        label = "\\n".join(map(_dot_escaped, box.lines))
        lines.append(f'  n{index} [label="{label}", fillcolor="{FILLS[box.kind]}"];')
        for source, carries_indices in box.sources.items():
            style = " [style=dashed]" if carries_indices else ""
            lines.append(f"  n{source} -> n{index}{style};")
    return "\n".join([*lines, "}"])


def _dot_escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
