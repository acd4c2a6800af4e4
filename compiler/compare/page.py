"""A comparison as one offline HTML page."""

import html
import math
from typing import Any

from onnx2cann.compiler.compare.pictures import Pictures
from onnx2cann.compiler.tasks.drawing import DIFFERENCE
from onnx2cann.compiler.view.pages import render

_LOWEST_DECADE, _HIGHEST_DECADE = -8, 1
_CHART = {"left": 44, "right": 990, "top": 10, "bottom": 210}
_WORST_LAYERS = 5


def render_page(report: dict[str, Any], pictures: Pictures, *, is_framed: bool = False) -> str:
    layers = report["layers"]
    step = (_CHART["right"] - _CHART["left"]) / max(len(layers), 1)
    points = [
        {"x": round(_CHART["left"] + (i + 0.5) * step, 1), "total": _height(x["error"]), "own": _height(x["own_error"])}
        for i, x in enumerate(layers)
    ]
    decades = [(f"{10.0**decade:g}", _height(10.0**decade)) for decade in range(_LOWEST_DECADE, _HIGHEST_DECADE, 2)]
    chart = {**_CHART, "points": points, "decades": decades, "bar": max(min(step * 0.7, 14), 0.5)}
    content = {"chart": chart, "pictures": pictures, "worst_layers": worst_layers(report), "is_framed": is_framed}
    return render("compare/report.html", report=report, difference_colour=DIFFERENCE, **content)


def render_frame(report: dict[str, Any], pictures: Pictures) -> str:
    """Returns the page in a frame, which keeps its styles and its script out of a notebook."""
    page = html.escape(render_page(report, pictures, is_framed=True))
    style = "width: 100%; height: 560px; border: 0; resize: vertical"
    return f'<iframe title="onnx2cann report" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'


def worst_layers(report: dict[str, Any]) -> list[int]:
    """Returns the positions of the first layer to go wrong and of those that add most error, the worst first."""
    layers, culprit = report["layers"], report["first_wrong_layer"]
    ranked = sorted(range(len(layers)), key=lambda i: (layers[i]["node"] != culprit, -float(layers[i]["own_error"])))
    return ranked[:_WORST_LAYERS]


def _height(error: float | str) -> float:
    decade = min(math.log10(max(float(error), 10.0**_LOWEST_DECADE)), _HIGHEST_DECADE)
    share = (decade - _LOWEST_DECADE) / (_HIGHEST_DECADE - _LOWEST_DECADE)
    return round(_CHART["bottom"] + share * (_CHART["top"] - _CHART["bottom"]), 1)
