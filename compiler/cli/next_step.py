"""Ends a command's output with the one that usually follows."""

import shlex
from dataclasses import fields
from typing import Any

from onnx2cann.compiler.cli.flags import CompileFlags, flag_words
from onnx2cann.errors import printable


def show_next(*words: object, flags: CompileFlags | None = None, group: Any = CompileFlags) -> None:
    """`flags` are repeated, as far as they belong to `group`."""
    command, model, *others = map(str, words)
    repeated = [word for field in fields(group) for word in flag_words(field.name, getattr(flags, field.name, None))]
    print(f"\nNext: {printable(shlex.join(['onnx2cann', command, model, *repeated, *others]))}")
