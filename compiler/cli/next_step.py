"""Ends a command's output with the one that usually follows."""

import shlex
from dataclasses import fields
from typing import Any

from onnx2cann.compiler.cli.flags import CompileFlags, flag_words
from onnx2cann.compiler.cli.settings_file import read_settings
from onnx2cann.compiler.cli.settings_in_force import SETTINGS, chosen_file
from onnx2cann.compiler.command_words import path_word
from onnx2cann.errors import printable


def show_next(*words: object, flags: CompileFlags | None = None, group: Any = CompileFlags) -> None:
    """`flags` are repeated, as far as they belong to `group`."""
    command, model, *others = map(str, words)
    repeated = [word for field in fields(group) for word in flag_words(field.name, getattr(flags, field.name, None))]
    print(f"\nNext: {printable(shlex.join(['onnx2cann', command, path_word(model), *repeated, *others]))}")


def your_photos(flags: CompileFlags) -> list[str]:
    """Stands for the user's samples, unless the settings name them."""
    path = chosen_file(flags.settings, flags.no_settings)
    return [] if path and read_settings(path, SETTINGS).keys() & {"inputs", "labels"} else ["--input", "YOUR_PHOTOS"]
