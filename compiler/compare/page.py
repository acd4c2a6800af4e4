"""A comparison as one offline HTML page."""

import base64
import io
import math
from typing import Any

import numpy as np
from PIL import Image

from onnx2cann.compiler.compare.comparison import Comparison
from onnx2cann.compiler.data.sample import Sample
from onnx2cann.compiler.view.pages import render
from onnx2cann.passes.pictures.axes import channel_axis

_PICTURE_WIDTH = 560
_LOWEST_DECADE, _HIGHEST_DECADE = -8, 1
_CHART = {"left": 44, "right": 990, "top": 10, "bottom": 210}


def render_page(report: dict[str, Any], comparison: Comparison) -> str:
    layers = report["layers"]
    step = (_CHART["right"] - _CHART["left"]) / max(len(layers), 1)
    points = [
        {"x": round(_CHART["left"] + (i + 0.5) * step, 1), "total": _height(x["error"]), "own": _height(x["own_error"])}
        for i, x in enumerate(layers)
    ]
    decades = [(f"1e{decade}", _height(10.0**decade)) for decade in range(_LOWEST_DECADE, _HIGHEST_DECADE, 2)]
    chart = {**_CHART, "points": points, "decades": decades, "bar": max(min(step * 0.7, 14), 0.5)}
    return render("compare/report.html", report=report, chart=chart, pictures=_pictures(comparison))


def _height(error: float | str) -> float:
    decade = min(math.log10(max(float(error), 10.0**_LOWEST_DECADE)), _HIGHEST_DECADE)
    share = (decade - _LOWEST_DECADE) / (_HIGHEST_DECADE - _LOWEST_DECADE)
    return round(_CHART["bottom"] + share * (_CHART["top"] - _CHART["bottom"]), 1)


@np.errstate(all="ignore")
def _pictures(comparison: Comparison) -> list[dict[str, str]]:
    runner, decoding, pictures = comparison.runner, comparison.decoding, []
    for judged, entry in zip(comparison.worst_first, comparison.worst_entries):
        pairs = zip(decoding.tasks, judged.outcome.measurements)
        drawn = [task for task, images in pairs if task.has_pictures and images]
        if not drawn:
            continue
        sample, corner = runner.read(entry), judged.outcome.worst_window
        run, backdrop = runner.run(sample, corner), _backdrop(sample.window(corner))
        run = runner.finished(run) if decoding.cut else run
        for task in drawn:
            got, want = (task.decoder.decode(outputs, run.inputs)[0] for outputs in (run.got, run.want))
            sides = {"oracle": task.draw(backdrop, want, got), "ours": task.draw(backdrop, got, want)}
            pictures.append({side: _data_url(image) for side, image in sides.items()})
            pictures[-1].update(name=judged.outcome.name, summary="; ".join(judged.faults) or judged.summary)
    return pictures


def _backdrop(sample: Sample) -> Image.Image:
    """The picture; or for an array its first image, or the middle slice of its first volume, stretched to 0..255."""
    pixels = sample.picture
    if pixels is None:
        x = max(sample.feeds.values(), key=np.ndim)
        x = x[None] if x.ndim == 3 and channel_axis(x.shape) else x.reshape((1,) * (3 - x.ndim) + x.shape)
        x = x[0] if channel_axis(x.shape) == -1 else np.moveaxis(x[0], 0, -1)
        while x.ndim > 3:
            x = x[len(x) // 2]
        x = np.nan_to_num(np.atleast_3d(x).astype(float))
        pixels = (x - x.min()) * 255 / (np.ptp(x) or 1)
    image = Image.fromarray((pixels if pixels.shape[2] == 3 else pixels[..., 0]).clip(0, 255).astype(np.uint8))
    zoom = _PICTURE_WIDTH / max(image.size)
    return image.convert("RGB").resize((math.ceil(image.width * zoom), math.ceil(image.height * zoom)))


def _data_url(image: Image.Image) -> str:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=88, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
