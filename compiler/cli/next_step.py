"""Ends a command's output with the one that usually follows."""

import shlex
from dataclasses import fields
from typing import Any

from onnx2cann.compiler.cli.flags import CompileFlags
from onnx2cann.errors import printable

_OPPOSITES = {"letterbox": "--stretch", "bgr": "--rgb"}


def show_next(*words: object, flags: CompileFlags | None = None, group: Any = CompileFlags) -> None:
    """`flags` are repeated, as far as they belong to `group`."""
    command, model, *others = map(str, words)
    repeated = [word for field in fields(group) for word in _spelt(field.name, getattr(flags, field.name, None))]
    print(f"\nNext: {printable(shlex.join(['onnx2cann', command, model, *repeated, *others]))}")


def _spelt(name: str, value: object) -> list[str]:
    flag = f"--{name.replace('_', '-')}"
    if value is None or value is False:
        return [_OPPOSITES[name]] if value is False and name in _OPPOSITES else []
    if value is True:
        return [flag]
    texts = map(str, value if isinstance(value, list) else [value])
    return [word for text in texts for word in ([f"{flag}={text}"] if text.startswith("-") else [flag, text])]
