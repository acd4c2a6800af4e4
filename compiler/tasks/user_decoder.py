"""A decoder that the user writes: a function from a model's outputs to boxes, masks, classes, text or pictures."""

import inspect
import os
import runpy
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from onnx2cann.caching import cached_property
from onnx2cann.compiler.tasks.clues import Arrays, Clues
from onnx2cann.compiler.tasks.recognise import task_classes
from onnx2cann.compiler.tasks.task import AnyTask, Decoder, Thresholds
from onnx2cann.errors import Error, did_you_mean, refuse
from onnx2cann.lowering.ir.tensor import Array

DecoderSource = str | os.PathLike[str] | Callable[..., Any]  # FILE.py:NAME, or the function


class UserFunction:
    """The user's function. One from a file crosses to another process by its path."""

    def __init__(self, source: DecoderSource) -> None:
        if not callable(source) and not isinstance(source, str | os.PathLike):
            refuse("decoder", source, "a function, or FILE.py:NAME")
        self._source = source
        self.label = getattr(source, "__name__", "function") if callable(source) else os.fsdecode(source)

    def __reduce__(self) -> tuple[type, tuple[DecoderSource]]:
        return UserFunction, (self._source if callable(self._source) else os.path.abspath(self._source),)

    @cached_property
    def function(self) -> Callable[..., Any]:
        if callable(self._source):
            return self._source
        path, _, name = self.label.rpartition(":")
        if not path or not name.isidentifier():
            raise Error(f"--decoder: '{self.label}' does not name a function", "write it as FILE.py:NAME")
        if not os.path.isfile(path):
            raise Error(f"--decoder: there is no file {path}", "check the path")
        try:
            defined = runpy.run_path(path, run_name="decoder")
        except (Exception, SystemExit) as problem:  # the user's code may raise anything
            raise self.failure("failed to load", problem) from problem
        functions: dict[str, Callable[..., Any]] = {key: item for key, item in defined.items() if callable(item)}
        if name not in functions:
            raise Error(f"--decoder: {path} has no function '{name}'", did_you_mean(name, functions))
        return functions[name]

    def __call__(self, outputs: Arrays, inputs: Arrays) -> list[Mapping[str, Any]]:
        """Returns the fields of each image."""
        function = self.function
        try:
            takes_inputs = "inputs" in inspect.signature(function).parameters
            returned = function(outputs, inputs=_Copies(inputs)) if takes_inputs else function(outputs)
        except (Exception, SystemExit) as problem:
            raise self.failure("failed", problem) from problem
        images = list(returned) if isinstance(returned, list | tuple) else [returned]
        if not images or not all(isinstance(fields, Mapping) for fields in images):
            cause = f"the decoder {self.label} returned {type(returned).__name__}, not a dictionary or a list of them"
            raise Error(cause, 'return, for example, {"boxes": corners, "scores": scores, "labels": labels}')
        return images

    def failure(self, what: str, problem: BaseException) -> Error:
        frames = traceback.extract_tb(problem.__traceback__)
        own = [frame for frame in frames if "onnx2cann" not in frame.filename and "runpy" not in frame.filename]
        places = [f"at {frame.filename}, line {frame.lineno}" for frame in own[:1]]
        return Error(f"the decoder {self.label} {what}: {problem!r}", "mend the decoder", places)


class _Copies(Mapping[str, Array]):
    """Hands out copies, which the user's code may change, and notes which arrays it has read."""

    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays
        self.read: dict[str, Array] = {}

    def __getitem__(self, name: str) -> Array:
        if name not in self.read:
            self.read[name] = self._arrays[name].copy()
        return self.read[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)


@dataclass(frozen=True)
class _UserDecoder(Decoder[Any]):
    function: UserFunction
    task: type[AnyTask]
    clues: Clues  # without any arrays
    outputs: tuple[str, ...]

    kind = "your decoder"
    reads_every_value = False

    def decode(self, outputs: Arrays, inputs: Arrays) -> Sequence[Any]:
        clues = replace(self.clues, inputs=inputs)
        try:
            return [self.task.from_user(fields, clues) for fields in self.function(_Copies(outputs), inputs)]
        except (KeyError, ValueError, TypeError) as problem:
            cause = f"lacks the key {problem}" if isinstance(problem, KeyError) else f"is not valid: {problem}"
            raise Error(
                f"what the decoder {self.function.label} returned for {self.task.results} {cause}",
                "see 'Your own decoder' in docs/outputs.md",
            ) from problem

    def fits(self, got: Arrays, want: Arrays) -> bool:
        return all(got[name].ndim == want[name].ndim for name in self.outputs)


def user_tasks(function: UserFunction, clues: Clues, thresholds: Thresholds) -> list[AnyTask]:
    """Returns a task for each key that the function returns. They stand for the outputs that it reads."""
    outputs = _Copies(clues.outputs)
    keys = list(function(outputs, clues.inputs)[0])
    by_key = {task.results: task for task in reversed(task_classes().values())}
    if "boxes" in keys and "masks" in keys:  # they are the boxes' own
        keys.remove("masks")
    tasks = [by_key[key] for key in keys if key in by_key]
    if not tasks:
        known = ", ".join(sorted(by_key))
        raise Error(f"the decoder {function.label} returned the keys {keys}", f"return one of {known}")
    if not outputs.read:
        raise Error(f"the decoder {function.label} reads none of the outputs", f"read {', '.join(clues.outputs)}")
    bare = replace(clues, inputs={}, outputs={})
    return [
        task(_UserDecoder(function, task, bare, tuple(outputs.read)), thresholds, clues.class_names) for task in tasks
    ]
