"""Writes detector.cpp, which tells the example how the model lays out its boxes."""

from collections.abc import Mapping

import numpy as np

from onnx2cann.compiler.emit.literals import c_braces, c_number, c_string
from onnx2cann.compiler.limits import require_memory
from onnx2cann.compiler.module import Module
from onnx2cann.compiler.run.simulate.machine import Simulator
from onnx2cann.compiler.tasks.clues import Clues
from onnx2cann.compiler.tasks.detection.detection import Detection
from onnx2cann.compiler.tasks.detection.grid import pyramid_of
from onnx2cann.compiler.tasks.detection.lists import Field, Lists
from onnx2cann.compiler.tasks.detection.separate import BoxesAndScores
from onnx2cann.compiler.tasks.detection.tables import Table
from onnx2cann.compiler.tasks.recognise import recognise_tasks
from onnx2cann.compiler.tasks.task import Thresholds
from onnx2cann.errors import Error, printable
from onnx2cann.lowering.ir.dtypes import FLOATS, widened
from onnx2cann.lowering.ir.sizes import StaticShape, high

Members = dict[str, object]  # of detect.h's Layout, as C++


class NoExample(Exception):
    """The example cannot decode this detector. The message continues "since"."""


def find_detector(module: Module, metadata: Mapping[str, str]) -> Detection | None:
    """Recognises a detector as `compare` does, from the simulator's outputs for a picture of noise."""
    variant = module.variants[0]
    inputs, rng = variant.routine.inputs, np.random.default_rng(0)
    has_picture = any(x.rank in (3, 4) for x in inputs.values())
    if not has_picture or not any(y.rank in (2, 3) for y in variant.routine.outputs.values()):
        return None
    try:
        require_memory(variant)
        feeds = {
            name: (rng.random(x.static_shape, np.float32) * (1 if x.dtype in FLOATS else 255)).astype(x.dtype)
            for name, x in inputs.items()
        }
        outputs = Simulator(module).run(variant, feeds)
    except Error:
        return None
    own_inputs = feeds | {pixels.name: np.zeros(pixels.shape, pixels.dtype) for pixels in variant.pixels}
    clues = Clues(own_inputs, {name: widened(y) for name, y in outputs.items()}, metadata)
    with np.errstate(all="ignore"):
        tasks = recognise_tasks("auto", clues, Thresholds())
    return next((task for task in tasks if isinstance(task, Detection)), None)


def detector_source(module: Module, detection: Detection) -> str:
    lines = [
        f"// The layout of this model's boxes: {detection.decoder.kind}. Written by onnx2cann.",
        '#include "detect.h"\n\nnamespace example {\n',
        "Layout detector_layout() {",
        "    Layout layout;",
    ]
    for name, value in _members(module, detection).items():
        lines.append(f"    layout.{name} = {value};")
    lines += [f"    layout.names.push_back({c_string(printable(name))});" for name in detection.class_names]
    lines += ["    return layout;", "}", "", "}  // namespace example"]
    return "\n".join(lines) + "\n"


def _members(module: Module, detection: Detection) -> Members:
    variant, decoder = module.variants[0], detection.decoder
    if len(variant.routine.inputs) > 1:
        raise NoExample("it has several inputs")
    outputs = _Outputs({name: tuple(map(high, y.shape)) for name, y in variant.routine.outputs.items()})
    if isinstance(decoder, Table):
        members = _table(decoder, outputs)
    elif isinstance(decoder, Lists):
        members = _lists(decoder, outputs)
    elif isinstance(decoder, BoxesAndScores) and decoder.box_form != "retinaface":
        members = _boxes_and_scores(decoder, outputs)
    else:
        raise NoExample(f"its outputs ({decoder.kind}) need anchors or a head that the model does not hold")
    if members["row_axis"] != 0 and outputs.shapes[decoder.outputs[0]][0] != 1:
        raise NoExample("it takes several frames at once")
    height, width = decoder.image_size
    picture = [0, 0, width, height]
    for pixels in variant.pixels:
        rows, columns = pixels.frame.region
        picture = [columns.start, rows.start, columns.stop, rows.stop]
    return {"width": width, "height": height, "picture": c_braces(picture), **members}


class _Outputs:
    def __init__(self, shapes: dict[str, StaticShape]) -> None:
        self.shapes = shapes

    def number(self, name: str) -> int:
        return list(self.shapes).index(name)

    def column(self, name: str, index: int, is_transposed: bool = False) -> str:
        return "Column" + c_braces([self.number(name), index, c_number(is_transposed)])

    def field(self, field: Field) -> str:
        first = field.columns if isinstance(field.columns, int) else field.columns.start or 0
        return self.column(field.output, first + self.shapes[field.output][-1] if first < 0 else first)


def _table(table: Table, outputs: _Outputs) -> Members:
    if table.is_rotated:
        raise NoExample("its boxes are rotated")
    name, row_axis = table.outputs[0], 2 if table.rows_last else 1

    def column(index: int) -> str:
        return outputs.column(name, index, table.rows_last)

    members: Members = {"row_axis": row_axis, "box": column(0), "score": column(4)}
    if table.kind == "rows":
        return members | {"label": column(5), "needs_nms": "false"}
    members["box_form"] = "BoxForm::kCentreAndSize"
    if table.kind == "yolox":
        strides = pyramid_of(table.image_size, outputs.shapes[name][row_axis])
        members |= {"box_form": "BoxForm::kYoloxGrid", "strides": c_braces(strides)}
    if table.class_columns:
        members |= {"score": column(table.class_columns.start), "classes": len(table.class_columns)}
        if table.kind != "yolov8":
            members["objectness"] = column(4)
    return members


def _lists(lists: Lists, outputs: _Outputs) -> Members:
    place, score, label = lists.columns
    if np.arange(outputs.shapes[place.output][-1])[place.columns].size == 5:
        raise NoExample("its boxes are rotated")
    members: Members = {"row_axis": 1 if lists.is_batched else 0, "needs_nms": "false"}
    members |= {"box": outputs.field(place), "score": outputs.field(score)}
    if label:
        members["label"] = outputs.field(label)
    if lists.count:
        members["count"] = outputs.number(lists.count)
    return members


def _boxes_and_scores(decoder: BoxesAndScores, outputs: _Outputs) -> Members:
    boxes, scores = decoder.outputs
    boxes_are_transposed = outputs.shapes[boxes][-1] != 4
    row_axis = 2 if boxes_are_transposed else 1
    scores_are_transposed = outputs.shapes[scores][1] != outputs.shapes[boxes][row_axis]
    members: Members = {
        "row_axis": row_axis,
        "box": outputs.column(boxes, 0, boxes_are_transposed),
        "box_form": "BoxForm::kCorners" if decoder.box_form == "corners" else "BoxForm::kCentreAndSize",
        "score": outputs.column(scores, 0, scores_are_transposed),
        "classes": outputs.shapes[scores][1 if scores_are_transposed else 2],
        "activation": f"Activation::k{decoder.activation.capitalize()}",
        "needs_nms": c_number(not decoder.is_final),
    }
    if decoder.background is not None:
        members["background"] = decoder.background
    return members
