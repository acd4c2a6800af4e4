"""Decides which of the settings file's values a command takes."""

import os
from pathlib import Path
from typing import Any

from typer import Context

from onnx2cann.compiler.cli.flags import (
    FOR_ANY_PROGRAM,
    SETTINGS_FLAGS,
    CompileFlags,
    JudgingFlags,
    PictureFlags,
    SampleFlags,
    names_of,
    warn,
)
from onnx2cann.compiler.cli.settings_file import as_flag_values, read_settings
from onnx2cann.compiler.command_words import SETTINGS_FILE
from onnx2cann.errors import Error

# A decoder is code, which a file that merely lies in the folder must not run. A reference belongs to one command.
SETTINGS = {*names_of(SampleFlags), *names_of(JudgingFlags), "require_conclusive"} - {
    "decoder",
    "reference",
    *SETTINGS_FLAGS,
}
_CAMERA = {"pixels", "frame", "frame_stride", "color_matrix", "aipp"}
# The settings that a typed flag replaces along with its own.
_REPLACED_BY = {
    "preset": names_of(PictureFlags),
    "pixels": _CAMERA,
    "aipp": _CAMERA,
    "min_dice": {"max_drop"},
    "max_drop": {"min_dice"},
}


def chosen_file(path: Path | None, is_off: bool) -> Path | None:
    if is_off and path:
        raise Error("--settings and --no-settings contradict each other", "give one of them")
    return path or (SETTINGS_FILE if SETTINGS_FILE.exists() and not is_off else None)


def settings_in_force(ctx: Context, values: dict[str, Any]) -> dict[str, Any]:
    """A typed flag wins, and a setting that does not apply to this command and model is passed over."""
    from onnx2cann.compiler.store.read import is_program_file

    if (path := chosen_file(values["settings"], values["no_settings"])) is None:
        return {}
    settings = read_settings(path, SETTINGS)
    typed = {name for name in values if getattr(ctx.get_parameter_source(name), "name", "") == "COMMANDLINE"}
    passed_over = typed.union(*(_REPLACED_BY.get(name, ()) for name in typed))

    if is_compiled := is_program_file(values["model"]):
        fixed = settings.keys() & names_of(CompileFlags) - names_of(PictureFlags) - FOR_ANY_PROGRAM
        if fixed:
            keys = ", ".join(sorted(fixed)).replace("_", "-")
            warn(f"{values['model']} is compiled already, and keeps its own in place of {path}'s {keys}")
        passed_over |= fixed
    has_camera = any(values.get(name) or settings.get(name) for name in ("pixels", "aipp"))
    if "inputs" not in values and ctx.command.name != "export" and (is_compiled or not has_camera):
        passed_over |= names_of(PictureFlags)
    if ctx.command.name == "quantize":  # the file's list is for float32, and would keep those layers out of INT8
        passed_over.add("keep_dtype")
    if ctx.command.name == "tune" and _is_same(path.parent / str(settings.get("keep_dtype")), values["output"]):
        passed_over.add("keep_dtype")
    return as_flag_values(ctx, path, {name: value for name, value in settings.items() if name not in passed_over})


def _is_same(first: Path, second: Path) -> bool:
    return os.path.abspath(first) == os.path.abspath(second)
