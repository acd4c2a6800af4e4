"""Finds the tasks of a model from its metadata and from the oracle's outputs for one sample."""

import importlib
import pkgutil
from dataclasses import replace

from onnx2cann.compiler import tasks
from onnx2cann.compiler.tasks.clues import Clues
from onnx2cann.compiler.tasks.task import AnyTask, Task, Thresholds
from onnx2cann.errors import Error, did_you_mean
from onnx2cann.lowering.ir.tensor import TensorType


class NoSuchLayout(Error):
    """The outputs cannot be read for the task that the user names."""


def task_classes() -> dict[str, type[AnyTask]]:
    """Returns every task that this package defines, by name, in the order in which they are tried."""
    found: set[type[AnyTask]] = set()
    for module in pkgutil.walk_packages(tasks.__path__, f"{tasks.__name__}."):
        for item in vars(importlib.import_module(module.name)).values():
            if isinstance(item, type) and issubclass(item, Task) and "name" in vars(item):
                found.add(item)
    return {task.name: task for task in sorted(found, key=lambda task: (task.order, task.name))}


def require_known_task(asked: str) -> None:
    names = ["auto", *task_classes(), "generic"]
    if asked not in names:
        raise Error(f"'{asked}' is not a task", did_you_mean(asked, names))


def recognise_tasks(asked: str, clues: Clues, thresholds: Thresholds) -> list[AnyTask]:
    """Returns a task for each group of outputs that one explains. The other outputs are judged on raw values."""
    if asked == "generic":
        return []
    classes = task_classes()
    stated = classes.get(asked)
    if stated is None:
        stated = next((task for task in classes.values() if clues.metadata.get("task") in task.in_metadata), None)
    found = _all_of(stated, replace(clues, is_stated=True), thresholds, most=1) if stated else []
    if asked != "auto" and not found:
        types = ", ".join(str(TensorType(y.dtype, y.shape)) for y in clues.outputs.values())
        cause = f"none of the outputs ({types}) is laid out for {asked} in a way that we know"
        raise NoSuchLayout(cause, "decode them with --decoder FILE.py:NAME, or use --task generic")
    for task in classes.values():
        found += _all_of(task, _without(clues, found), thresholds, most=len(clues.outputs))
    return found


def _all_of(task: type[AnyTask], clues: Clues, thresholds: Thresholds, most: int) -> list[AnyTask]:
    found: list[AnyTask] = []
    while len(found) < most and clues.outputs and (decoder := task.recognise(clues)):
        found.append(task(decoder, thresholds, clues.class_names))
        clues = _without(clues, found)
    return found


def _without(clues: Clues, found: list[AnyTask]) -> Clues:
    taken = {name for task in found for name in task.decoder.outputs}
    return replace(clues, outputs={name: y for name, y in clues.outputs.items() if name not in taken})
