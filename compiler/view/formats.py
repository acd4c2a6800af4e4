"""Every view of a program, by the name of its format."""

import json
from pathlib import Path

from onnx2cann.compiler.module import Module
from onnx2cann.compiler.view.describe import describe
from onnx2cann.compiler.view.diagram import diagram
from onnx2cann.compiler.view.drawings import dot_text, svg_text
from onnx2cann.compiler.view.export import export_onnx
from onnx2cann.compiler.view.page import page_text
from onnx2cann.compiler.view.text import listing, summary


def render_view(module: Module, title: str, format: str, level: str, node: str, errors: Path | None) -> bytes:
    """Returns the content of a view's file. The formats svg, dot and onnx show only the first set of shapes."""
    match format:
        case "onnx":
            return bytes(export_onnx(module).SerializeToString())
        case "json":
            text = json.dumps(describe(module, level), indent=1)
        case "html":
            text = page_text(module, title, errors)
        case "svg":
            text = svg_text(diagram(module, level))
        case "dot":
            text = dot_text(diagram(module, level))
        case _:
            heading = [] if node else [*summary(module), ""]
            text = "\n".join([*heading, *listing(module, level, node)])
    return f"{text}\n".encode(errors="backslashreplace")
