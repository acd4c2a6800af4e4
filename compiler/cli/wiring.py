"""Turns a function that takes groups of flags into one that typer can call, and fills in the settings file."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from onnx2cann.compiler.cli.flags import CompileFlags, JudgingFlags, PictureFlags, SampleFlags
from onnx2cann.compiler.cli.settings_file import DEFAULT_FILE, as_flag_values, read_settings
from onnx2cann.errors import Error


def _names(group: Any) -> set[str]:
    return {field.name for field in fields(group)}


# A decoder is code, which a file that merely lies in the folder must not run. A reference belongs to one command.
SETTINGS = (_names(SampleFlags) | _names(JudgingFlags)) - {"decoder", "reference"}


def _shared_parameters(
    ctx: Context,
    settings: Annotated[Path | None, Option(metavar="FILE", help=f"Flags, as TOML.  [default: {DEFAULT_FILE}]")] = None,
    no_settings: Annotated[bool, Option("--no-settings", help="Read no settings file.")] = False,
) -> None:
    """Only its signature is used."""


def wired(command: Callable[..., None]) -> Callable[..., None]:
    """Shows typer the fields of each dataclass parameter as flags of the command itself."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {name: p.annotation for name, p in parameters.items() if is_dataclass(p.annotation)}
    flags = [p for name, p in parameters.items() if name not in groups]
    flags += [p for group in groups.values() for p in inspect.signature(group).parameters.values()]
    takes_settings = "model" in parameters
    if takes_settings:
        flags += inspect.signature(_shared_parameters).parameters.values()

    @functools.wraps(command)
    def run(**values: Any) -> None:
        if takes_settings:
            values |= _from_the_file(values.pop("ctx"), values.pop("settings"), values.pop("no_settings"), values)
        grouped = {name: group(**{key: values.pop(key) for key in _names(group)}) for name, group in groups.items()}
        command(**values, **grouped)

    flags = [flag.replace(kind=flag.KEYWORD_ONLY) for flag in flags]
    vars(run)["__signature__"] = inspect.Signature(flags)
    run.__annotations__ = {flag.name: flag.annotation for flag in flags}
    return run


def _from_the_file(ctx: Context, path: Path | None, is_off: bool, values: dict[str, Any]) -> dict[str, Any]:
    """A typed flag wins, and a setting that does not apply to this command and model is passed over."""
    from onnx2cann.compiler.store.read import is_program_file

    if is_off and path:
        raise Error("--settings and --no-settings contradict each other", "give one of them")
    if is_off or not (path or DEFAULT_FILE.exists()):
        return {}
    path = path or DEFAULT_FILE
    settings = read_settings(path, SETTINGS)
    passed_over = {name for name in values if getattr(ctx.get_parameter_source(name), "name", "") == "COMMANDLINE"}
    has_camera = any(values.get(name) or settings.get(name) for name in ("pixels", "aipp"))
    is_compiled = is_program_file(values["model"])
    if is_compiled:
        passed_over |= _names(CompileFlags) - _names(PictureFlags) - {"board"}
    if "inputs" not in values and ctx.command.name != "export" and (is_compiled or not has_camera):
        passed_over |= _names(PictureFlags)
    return as_flag_values(ctx, path, {name: value for name, value in settings.items() if name not in passed_over})
