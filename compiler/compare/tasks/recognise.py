"""Tells the task from the model's metadata and from the oracle's outputs for one sample."""

import re
from collections.abc import Mapping
from dataclasses import replace
from math import prod

import numpy as np

from onnx2cann.compiler.compare.tasks.base import Outputs, Task
from onnx2cann.compiler.compare.tasks.detection import Detection
from onnx2cann.compiler.compare.tasks.heads import Head, recognise_head
from onnx2cann.compiler.compare.tasks.labels import Classification, Segmentation
from onnx2cann.compiler.compare.tasks.lists import recognise_lists
from onnx2cann.compiler.data.images import channel_axis
from onnx2cann.errors import Error, did_you_mean
from onnx2cann.lowering.ir.sizes import StaticShape
from onnx2cann.lowering.ir.tensor import Array, TensorType

TASKS = ("auto", "detection", "segmentation", "classification", "generic")
_ULTRALYTICS_TASKS = {"classify": "classification"} | dict.fromkeys(("detect", "segment", "pose", "obb"), "detection")


def recognise_task(
    asked: str, metadata: Mapping[str, str], image: StaticShape, outputs: Mapping[str, Array]
) -> Task | None:
    """None means that every output is judged channel by channel."""
    if asked not in TASKS:
        raise Error(f"'{asked}' is not a task", did_you_mean(asked, TASKS))
    if asked == "generic":
        return None
    known = _ULTRALYTICS_TASKS.get(metadata.get("task", ""), "auto") if asked == "auto" else asked
    sure, channels_last = known != "auto", channel_axis(image) == -1
    extent = image[1:-1] if channels_last else image[2:]
    if known in ("auto", "detection") and (axis := channel_axis(image)):
        height, width = image[-2:] if axis == -3 else image[-3:-1]
        if lists := recognise_lists(outputs, (height, width)):
            return Detection(lists.names[0], True, lists)
    for name, output in outputs.items():
        if output.ndim < 2 or not output.size:
            continue
        if known in ("auto", "detection") and len(extent) == 2:
            classes = len(re.findall(r"[{,]\s*\d+: ['\"]", metadata.get("names", ""))) or None
            extras = next((y.shape[1] for y in outputs.values() if y.ndim == 4), 0)  # mask prototypes
            if head := recognise_head(output, (extent[0], extent[1]), classes, extras * (len(outputs) == 2), sure):
                return Detection(name, True, _with_extras(replace(head, names=(name,)), metadata, outputs))
        if known in ("auto", "segmentation") and (task := _segmentation(name, output, image, extent, sure)):
            return task
        is_row = output[0].size == output.shape[1] > 1 and output.dtype.kind == "f"
        if known in ("auto", "classification") and is_row and (sure or (len(outputs) == 1 and len(image) > 3)):
            return Classification(name, sure)
    if asked != "auto":
        types = ", ".join(str(TensorType(y.dtype, y.shape)) for y in outputs.values())
        raise Error(f"none of the outputs ({types}) is laid out for {asked}", "use --task generic")
    return None


def _with_extras(head: Head, metadata: Mapping[str, str], outputs: Outputs) -> Head:
    """What the columns behind the scores are."""
    count, task = head.extras(outputs).shape[-1], metadata.get("task")
    prototypes = next((name for name, y in outputs.items() if y.ndim == 4 and y.shape[1] == count), "")
    width = 2 if metadata.get("kpt_shape", "").rstrip(" ])").endswith("2") else 3
    if task != "pose" or not count or count % width:
        width = 0
    return replace(head, prototypes=prototypes, keypoint_width=width, turned=task == "obb" and count == 1)


def _segmentation(name: str, output: Array, image: StaticShape, extent: StaticShape, sure: bool) -> Task | None:
    if output.ndim < 3 or len(extent) < 2:
        return None
    fits = {None: output.shape[1:], 1: output.shape[2:], -1: output.shape[1:-1]}
    axes = [axis for axis, shape in fits.items() if shape == extent] or [None if output.ndim == 3 else 1] * sure
    if not axes or output.dtype.kind != "f":
        return Segmentation(name, True, None, 0) if axes else None
    classes = 1 if axes[0] is None else output.shape[axes[0]]
    low, is_share = output.min(), bool(output.min() >= 0 and output.max() <= 1)
    if classes == 1:
        plausible = is_share or low < 0  # else a depth map, or the like
    else:  # with the input's channels, perhaps a restored picture
        plausible = classes * prod(extent) != prod(image[1:]) or low < -1.1 or np.allclose(output.sum(axes[0]), 1, 0.01)
    return Segmentation(name, sure, axes[0], 0.5 * is_share) if sure or plausible else None
